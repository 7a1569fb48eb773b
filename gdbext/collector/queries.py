"""The lists that pages and the API show. Nothing here reads more rows as crashes pile up."""

from __future__ import annotations

import time
from collections import Counter
from typing import NamedTuple, Sequence

from gdbext.collector import bugs, tallies
from gdbext.collector.bugs import Bug
from gdbext.collector.database import Transaction, markers
from gdbext.collector.filters import DAY_S
from gdbext.collector.tallies import day_of, total_of

LISTED = 200


class HeldDump(NamedTuple):
    id: str
    suffix: str
    size: int
    crashed: float
    name: str
    version: str
    project: str


class Lack(NamedTuple):
    build_id: str
    module: str
    release: str
    crashes: int
    last_seen: float


class Failed(NamedTuple):
    id: str
    name: str
    received: float
    error: str


HELD = (
    "SELECT id, suffix, size, crashed, name, version, dumps.project FROM dumps "
    "JOIN crashes USING (id)"
)


def bugs_with(db: Transaction, ids: Sequence[str]) -> list[Bug]:
    found = {
        row[0]: Bug(*row) for row in db.rows(f"{bugs.SELECT} WHERE id IN {markers(ids)}", *ids)
    }
    return [found[id] for id in ids if id in found]


def every_owner(db: Transaction, projects: Sequence[str]) -> list[str]:
    sql = f"SELECT DISTINCT owners FROM bugs WHERE project IN {markers(projects)}"
    return sorted({owner for owners in db.column(sql, *projects) for owner in owners.split()})


def overall(db: Transaction, projects: Sequence[str], facet: str) -> Counter[str]:
    """The crashes of these projects, by the facet's values."""
    counts: Counter[str] = Counter()
    for project in projects:
        counts.update(tallies.values(db, total_of(project), facet))
    return counts


def last_days(count: int) -> list[str]:
    """Up to today."""
    return [day_of(time.time() - back * DAY_S) for back in reversed(range(count))]


def by_day(db: Transaction, ids: Sequence[str], days: Sequence[str]) -> dict[str, list[int]]:
    """For each bug, its crashes on each of these days."""
    counts = {id: [0] * len(days) for id in ids}
    numbers = {day: number for number, day in enumerate(days)}
    sql = f"SELECT bug, value, count FROM tallies WHERE bug IN {markers(ids)} AND facet = 'day'"
    for id, day, count in db.rows(f"{sql} AND value BETWEEN ? AND ?", *ids, days[0], days[-1]):
        counts[id][numbers[day]] = count
    return counts


def held_dumps(db: Transaction, bug: str, most: int) -> list[HeldDump]:
    sql = f"{HELD} WHERE dumps.bug = ? ORDER BY dumps.received DESC LIMIT ?"
    return [HeldDump(*row) for row in db.rows(sql, bug, most)]


def held_dump(db: Transaction, id: str) -> HeldDump | None:
    row = db.row(f"{HELD} WHERE id = ?", id)
    return HeldDump(*row) if row else None


def lacking(db: Transaction, projects: Sequence[str]) -> list[Lack]:
    rows = db.rows(
        "SELECT build, MAX(name), MAX(version), CAST(SUM(count) AS BIGINT), MAX(last_seen) "
        f"FROM lacks WHERE project IN {markers(projects)} "
        "GROUP BY build ORDER BY 4 DESC, 1 LIMIT ?",
        *(*projects, LISTED),
    )

    return list(map(Lack._make, rows))


def failures(db: Transaction, projects: Sequence[str]) -> list[Failed]:
    # Without the `|| ''`, SQLite would read all of a project's crashes through its index.
    rows = db.rows(
        "SELECT id, name, received, error FROM crashes WHERE error > '' AND error <> '' "
        f"AND project || '' IN {markers(projects)} ORDER BY received DESC LIMIT ?",
        *(*projects, LISTED),
    )

    return list(map(Failed._make, rows))


def totals(db: Transaction, projects: Sequence[str]) -> dict[str, int]:
    waiting = f"SELECT COUNT(*) FROM dumps WHERE queued > 0 AND project IN {markers(projects)}"
    return {
        "grouped": sum(overall(db, projects, "day").values()),
        "failed": sum(overall(db, projects, "failed").values()),
        "waiting": db.value(waiting, *projects),
    }
