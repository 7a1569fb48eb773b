"""Counts of crashes by day, release, tag and so on, so that no page has to count crashes."""

from __future__ import annotations

import json
import time
from collections import Counter
from typing import Iterator, NamedTuple, Sequence

from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction

TAG = "tag:"  # and the tag's key
OF_PROJECTS = ("day", "version", "release", "environment")  # counted for the project too
ROWS_AT_ONCE = 200
# Queries repeat this to be served by the indexes, which leave out the days.
INDEXED = "facet <> 'day'"
TABLE = "tallies (bug, facet, value, count, crash)"
ADDING = (
    "ON CONFLICT (bug, facet, value) DO UPDATE SET count = tallies.count + excluded.count, "
    "crash = CASE excluded.crash WHEN '' THEN tallies.crash ELSE excluded.crash END"
)


class Key(NamedTuple):
    bug: str  # or the `total_of` a project
    facet: str
    value: str


class Tally(NamedTuple):
    value: str
    crashes: int
    crash: str | None  # a recent one


def total_of(project: str) -> str:
    return f"project {project}"


def day_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


def release_value(program: str, name: str) -> str:
    """Stored text holds no line feed."""
    return f"{program}\n{name}"


def facets_of(crash: Crash) -> Iterator[tuple[str, str]]:
    yield from (("day", day_of(crash.crashed)), ("version", crash.version))
    yield from (("site", crash.site), ("path", crash.path))
    if crash.version:
        yield "release", release_value(crash.program, crash.version)
    if crash.environment:
        yield "environment", crash.environment
    if crash.machine:
        yield "machine", crash.machine
    if crash.person:
        yield "user", next(iter(json.loads(crash.person).values()))
    for key, value in json.loads(crash.tags).items() if crash.tags else ():
        yield from (("tag", key), (TAG + key, value))


def _keys(crash: Crash) -> Iterator[tuple[str, str, str]]:
    total = total_of(crash.project)
    for facet, value in facets_of(crash):
        yield crash.bug, facet, value
        if facet in OF_PROJECTS:
            yield total, facet, value


def _add(db: Transaction, rows: Sequence[Sequence[object]]) -> Iterator[tuple[Key, int]]:
    """Yields the new counts."""
    for start in range(0, len(rows), ROWS_AT_ONCE):
        for *key, count in db.insert(
            TABLE,
            rows[start : start + ROWS_AT_ONCE],
            f"{ADDING} RETURNING bug, facet, value, count",
        ):
            yield Key(*key), count


def replace(
    db: Transaction, before: Sequence[Crash], after: Sequence[Crash]
) -> tuple[list[Key], list[Key]]:
    """Counts `after` in place of `before`. Returns the new tallies, and those that are gone."""
    changes: Counter[tuple[str, str, str]] = Counter()
    recent = {}
    for crash in sorted(after, key=lambda crash: crash.crashed):
        for key in _keys(crash):
            changes[key] += 1
            recent[key] = crash.id
    changes.subtract(Counter(key for crash in before if crash.bug for key in _keys(crash)))
    rows = [(*key, change, recent.get(key, "")) for key, change in changes.items() if change]
    counts = list(_add(db, sorted(rows)))  # in the order of the index, which a large change needs
    gone = [key for key, count in counts if count <= 0]
    if gone:
        db.run_many("DELETE FROM tallies WHERE bug = ? AND facet = ? AND value = ?", gone)
    return [key for key, count in counts if 0 < count == changes[key]], gone


def move_all(db: Transaction, old: str, new: str) -> None:
    """From one bug to another of the same project."""
    rows = "SELECT ?, facet, value, count, crash FROM tallies WHERE bug = ?"
    db.run(f"INSERT INTO {TABLE} {rows} {ADDING}", new, old)
    db.run("DELETE FROM tallies WHERE bug = ?", old)


def move(db: Transaction, moving: Sequence[Crash], old: str, new: str) -> None:
    """As `move_all`, for only some of the bug's crashes."""
    counts: Counter[tuple[str, str]] = Counter()
    recent = {}
    for crash in sorted(moving, key=lambda crash: crash.crashed):
        for key in facets_of(crash):
            counts[key] += 1
            recent[key] = crash.id
    keys = sorted(counts)
    for start in range(0, len(keys), ROWS_AT_ONCE):
        some = keys[start : start + ROWS_AT_ONCE]
        db.insert(TABLE, [(new, *key, counts[key], recent[key]) for key in some], ADDING)
        db.insert(TABLE, [(old, *key, -counts[key], "") for key in some], ADDING)
    db.run("DELETE FROM tallies WHERE bug = ? AND count <= 0", old)


def distinct(db: Transaction, bug: str, facet: str) -> int:
    return int(db.value("SELECT COUNT(*) FROM tallies WHERE bug = ? AND facet = ?", bug, facet))


def count_failures(db: Transaction, project: str, change: int) -> None:
    list(_add(db, [(total_of(project), "failed", "", change, "")]))


def values(db: Transaction, bug: str, facet: str) -> dict[str, int]:
    return dict(db.rows("SELECT value, count FROM tallies WHERE bug = ? AND facet = ?", bug, facet))


def top(db: Transaction, bug: str, facet: str, most: int) -> list[Tally]:
    """The most frequent first."""
    rows = db.rows(
        "SELECT value, count, (SELECT id FROM crashes WHERE id = crash AND crashes.bug = ?) "
        f"FROM tallies WHERE bug = ? AND facet = ? AND {INDEXED} ORDER BY count DESC LIMIT ?",
        *(bug, bug, facet, most),
    )
    return sorted((Tally(*row) for row in rows), key=lambda each: (-each.crashes, each.value))


def counts(db: Transaction, bug: str, facet: str, most: int) -> dict[str, int]:
    """As `top`, without looking up crashes."""
    sql = f"SELECT value, count FROM tallies WHERE bug = ? AND facet = ? AND {INDEXED}"
    return dict(db.rows(f"{sql} ORDER BY count DESC LIMIT ?", bug, facet, most))
