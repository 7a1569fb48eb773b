"""What the pages and the API show. Nothing here reads more rows as crashes pile up."""

from __future__ import annotations

import json
import time
from typing import Iterator, NamedTuple, Sequence

from gdbext.collector.database import Database, Row, Transaction, markers
from gdbext.collector.ledger import TOTAL, day_of
from gdbext.model import SCHEMA
from gdbext.triage.model import CallPath, Failure, Member

DAY_S = 24 * 3600
NOBODY = "nobody"
ORDERS = {"count": "count DESC", "recent": "last_seen DESC", "new": "first_seen DESC"}
STATES = {
    "unresolved": "state <> 'resolved'",
    "regressed": "state = 'regressed'",
    "resolved": "state = 'resolved'",
    "all": "1 = 1",
}
SEARCH_WORDS = 16
LISTED = 200
GROUPS_AT_ONCE = 200


class Filter(NamedTuple):
    q: str = ""
    owner: str = ""
    version: str = ""
    state: str = "all"
    sort: str = "count"


class Bug(NamedTuple):
    id: str
    title: str
    program: str
    state: str
    owners: str
    assigned: int
    crashes: int
    first_seen: float
    last_seen: float
    example: str


class HeldDump(NamedTuple):
    id: str
    suffix: str
    size: int
    received: float
    name: str
    version: str


BUGS = f"SELECT {', '.join(Bug._fields).replace('crashes', 'count')} FROM bugs"
HELD = "SELECT id, suffix, size, dumps.received, name, version FROM dumps JOIN crashes USING (id)"


def _containing(text: str) -> str:
    return "%" + text.lower().replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"


def matching(db: Transaction, wanted: Filter) -> list[str]:
    """The ids of bugs, in order."""
    tests, values = [STATES[wanted.state]], []
    for word in wanted.q.split()[:SEARCH_WORDS]:
        tests.append("search LIKE ? ESCAPE '!'")
        values.append(_containing(word))
    if wanted.owner == NOBODY:
        tests.append("owners = ''")
    elif wanted.owner:
        tests.append("' ' || LOWER(owners) || ' ' LIKE ? ESCAPE '!'")
        values.append(_containing(f" {wanted.owner} "))
    if wanted.version:
        tests.append("id IN (SELECT bug FROM tallies WHERE facet = 'version' AND value = ?)")
        values.append(wanted.version)
    sql = f"SELECT id FROM bugs WHERE {' AND '.join(tests)} ORDER BY {ORDERS[wanted.sort]}, id"
    return db.column(sql, *values)


def bugs(db: Transaction, ids: Sequence[str]) -> list[Bug]:
    found = {row[0]: Bug(*row) for row in db.rows(f"{BUGS} WHERE id IN {markers(ids)}", *ids)}
    return [found[id] for id in ids if id in found]


def every_owner(db: Transaction) -> list[str]:
    lists = db.column("SELECT DISTINCT owners FROM bugs")
    return sorted({owner for owners in lists for owner in owners.split()})


def tallies(db: Transaction, bug: str, facet: str) -> list[tuple[str, int]]:
    sql = "SELECT value, count FROM tallies WHERE bug = ? AND facet = ? AND count > 0"
    return db.rows(f"{sql} ORDER BY count DESC, value LIMIT ?", bug, facet, LISTED)


def history(db: Transaction, bug: str, days: int) -> list[tuple[str, int]]:
    """(day, crashes), up to today."""
    dates = [day_of(time.time() - back * DAY_S) for back in reversed(range(days))]
    sql = "SELECT value, count FROM tallies WHERE bug = ? AND facet = 'day' AND value >= ?"
    counts = dict(db.rows(sql, bug, dates[0]))
    return [(date, counts.get(date, 0)) for date in dates]


def held_dumps(db: Transaction, bug: str) -> list[HeldDump]:
    sql = f"{HELD} WHERE dumps.bug = ? ORDER BY dumps.received DESC LIMIT ?"
    return [HeldDump(*row) for row in db.rows(sql, bug, LISTED)]


def held_dump(db: Transaction, id: str) -> HeldDump | None:
    row = db.row(f"{HELD} WHERE id = ?", id)
    return HeldDump(*row) if row else None


def lacking(db: Transaction) -> list[Row]:
    """(build ID, module, a version, crashes, when last seen)"""
    return db.rows(
        "SELECT build, MAX(name), MAX(version), SUM(count), MAX(last_seen) FROM lacks "
        "GROUP BY build ORDER BY 4 DESC, 1 LIMIT ?",
        LISTED,
    )


def failures(db: Transaction) -> list[Row]:
    """(id, name, when, why, whether the dump is held)"""
    return db.rows(
        "SELECT id, name, crashes.received, error, size IS NOT NULL FROM crashes "
        "LEFT JOIN dumps USING (id) WHERE error <> '' ORDER BY crashes.received DESC LIMIT ?",
        LISTED,
    )


def totals(db: Transaction) -> dict[str, int]:
    sums = "SELECT COALESCE(SUM(count), 0) FROM tallies WHERE bug = ? AND facet = ?"
    return {
        "grouped": int(db.value(sums, TOTAL, "day")),
        "failed": int(db.value(sums, TOTAL, "failed")),
        "waiting": db.value("SELECT COUNT(*) FROM dumps WHERE queued > 0"),
    }


def _group_json(db: Transaction, bug: Bug) -> str:
    sql = "SELECT member, sample, report FROM examples WHERE bug = ?"
    first, sample, report = db.row(sql, bug.id)
    sql = "SELECT id, member FROM dumps WHERE bug = ? ORDER BY received DESC LIMIT ?"
    held = {bug.example: first, **dict(db.rows(sql, bug.id, LISTED))}
    paths = {tuple(json.loads(path)): count for path, count in tallies(db, bug.id, "path")}
    members = []
    for id, saved in held.items():
        process, complete, exact, functions = json.loads(saved)
        paths.setdefault(tuple(functions), 1)
        index = list(paths).index(tuple(functions))
        members.append(Member(f"dumps/{id}", process, complete, exact, index)._asdict())
    head = {
        "id": bug.id,
        "title": bug.title,
        "count": bug.crashes,
        "dumps": [member["dump"] for member in members],
        "owners": bug.owners.split(),
        "known": bug.state == "resolved",
        "note": None,
        "state": bug.state,
        "first_seen": bug.first_seen,
        "last_seen": bug.last_seen,
        "versions": dict(tallies(db, bug.id, "version")),
        "call_paths": [CallPath(*each)._asdict() for each in paths.items()],
        "members": members,
    }
    return f'{json.dumps(head)[:-1]}, "sample": {sample}, "example": {report}}}'


def triage_json(database: Database, ids: Sequence[str]) -> Iterator[str]:
    """In pieces, since the reports of all bugs need not fit in memory."""
    yield f'{{"schema": {SCHEMA}, "groups": ['
    separator = "\n"
    for start in range(0, len(ids), GROUPS_AT_ONCE):
        with database.snapshot() as db:
            groups = [_group_json(db, bug) for bug in bugs(db, ids[start : start + GROUPS_AT_ONCE])]
        if groups:
            yield separator + ",\n".join(groups)
            separator = ",\n"
    with database.reading() as db:
        failed = [Failure(f"dumps/{row[0]}", row[3])._asdict() for row in failures(db)]
    yield f'], "failed": {json.dumps(failed)}}}\n'
