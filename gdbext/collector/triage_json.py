"""Bugs in the form of `gdbext triage --format json`, which can read them back."""

from __future__ import annotations

import json
from typing import Any, Iterator, Sequence

from gdbext.collector import bug_details, queries, sites, tallies
from gdbext.collector.bugs import Bug
from gdbext.collector.database import Database, Transaction, markers
from gdbext.collector.queries import LISTED
from gdbext.model import SCHEMA
from gdbext.triage.model import Failure, Member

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


def _group(db: Transaction, bug: Bug, held: dict[str, str], sample: str, report: str) -> str:
    """`held` has each dump's member. What is stored as JSON is not parsed, for speed."""
    paths, members = dict(bug_details.path_counts(db, bug.id)), []
    for id, member in held.items():
        process, complete, exact, functions = json.loads(member)
        paths.setdefault(path := sites.functions_json(functions), 1)
        index = list(paths).index(path)
        members.append(Member(f"dumps/{id}", process, complete, exact, index)._asdict())
    head = {
        **summary(bug),
        "dumps": [member["dump"] for member in members],
        "known": bug.state == "resolved",
        "note": None,
        "versions": tallies.counts(db, bug.id, "version", LISTED),
        "members": members,
    }
    listed = ", ".join(f'{{"functions": {path}, "dumps": {n}}}' for path, n in paths.items())
    rest = f'"call_paths": [{listed}], "sample": {sample}, "example": {report}'
    return f"{json.dumps(head)[:-1]}, {rest}}}"


def _groups(db: Transaction, ids: Sequence[str]) -> list[str]:
    found, test = queries.bugs_with(db, ids), f"WHERE bug IN {markers(ids)}"
    sql = f"SELECT bug, member, sample, report FROM examples {test}"
    examples = {bug: rest for bug, *rest in db.rows(sql, *ids)}
    held = {bug.id: {bug.example: examples[bug.id][0]} for bug in found}
    sql = f"SELECT bug, id, member FROM dumps {test} ORDER BY received DESC"
    for bug, id, member in db.rows(sql, *ids):
        if len(held[bug]) <= LISTED:
            held[bug][id] = member
    return [_group(db, bug, held[bug.id], *examples[bug.id][1:]) for bug in found]


def document(database: Database, projects: Sequence[str], ids: Sequence[str]) -> Iterator[str]:
    """In pieces, since the reports of all bugs need not fit in memory."""
    yield f'{{"schema": {SCHEMA}, "groups": ['
    separator = "\n"
    for start in range(0, len(ids), GROUPS_AT_ONCE):
        with database.snapshot() as db:
            groups = _groups(db, ids[start : start + GROUPS_AT_ONCE])
        if groups:
            yield separator + ",\n".join(groups)
            separator = ",\n"
    with database.reading() as db:
        rows = queries.failures(db, projects)
    failed = [Failure(f"dumps/{row.id}", row.error)._asdict() for row in rows]
    yield f'], "failed": {json.dumps(failed)}}}\n'
