"""Bugs in the form of `gdbext triage --format json`, which can read them back."""

from __future__ import annotations

import json
from typing import Any, Iterator, Sequence

from gdbext.collector import bug_details, queries, tallies
from gdbext.collector.bugs import Bug
from gdbext.collector.database import Database, Transaction
from gdbext.collector.queries import LISTED
from gdbext.model import SCHEMA
from gdbext.triage.model import CallPath, Failure, Member

GROUPS_AT_ONCE = 200


def summary(bug: Bug) -> dict[str, Any]:
    return {
        "id": bug.id,
        "fingerprint": bug.fingerprint,
        "project": bug.project,
        "title": bug.title,
        "program": bug.program or None,
        "count": bug.crashes,
        "machines": bug.machines,
        "users": bug.users,
        "owners": bug.owners.split(),
        "state": bug.state,
        "first_seen": bug.first_seen,
        "last_seen": bug.last_seen,
        "fixed_in": bug.fixed_in or None,
        "ignored_until": bug.ignored_until or None,
        "ticket": bug.ticket or None,
    }


def _group(db: Transaction, bug: Bug) -> str:
    sql = "SELECT member, sample, report FROM examples WHERE bug = ?"
    first, sample, report = db.row(sql, bug.id)
    sql = "SELECT id, member FROM dumps WHERE bug = ? ORDER BY received DESC LIMIT ?"
    held = {bug.example: first, **dict(db.rows(sql, bug.id, LISTED))}
    paths = {path.functions: path.crashes for path in bug_details.call_paths(db, bug.id, LISTED)}
    members = []
    for id, saved in held.items():
        process, complete, exact, functions = json.loads(saved)
        shown = tuple(name[:200] for name in functions)
        paths.setdefault(shown, 1)
        index = list(paths).index(shown)
        members.append(Member(f"dumps/{id}", process, complete, exact, index)._asdict())
    head = {
        **summary(bug),
        "dumps": [member["dump"] for member in members],
        "known": bug.state == "resolved",
        "note": None,
        "versions": tallies.counts(db, bug.id, "version", LISTED),
        "call_paths": [CallPath(*each)._asdict() for each in paths.items()],
        "members": members,
    }
    return f'{json.dumps(head)[:-1]}, "sample": {sample}, "example": {report}}}'


def document(database: Database, projects: Sequence[str], ids: Sequence[str]) -> Iterator[str]:
    """In pieces, since the reports of all bugs need not fit in memory."""
    yield f'{{"schema": {SCHEMA}, "groups": ['
    separator = "\n"
    for start in range(0, len(ids), GROUPS_AT_ONCE):
        with database.snapshot() as db:
            some = queries.bugs_with(db, ids[start : start + GROUPS_AT_ONCE])
            groups = [_group(db, bug) for bug in some]
        if groups:
            yield separator + ",\n".join(groups)
            separator = ",\n"
    with database.reading() as db:
        rows = queries.failures(db, projects)
    failed = [Failure(f"dumps/{row[0]}", row[3])._asdict() for row in rows]
    yield f'], "failed": {json.dumps(failed)}}}\n'
