"""Dumps are kept in the database, so a crash and its bytes are stored in one step."""

from __future__ import annotations

import itertools
import time
from typing import Iterator, Mapping, NamedTuple, Sequence

from gdbext.collector import chunks, crashes
from gdbext.collector.crash_context import CrashContext, id_in_project
from gdbext.collector.database import Database, Transaction, markers
from gdbext.collector.intake import Dump
from gdbext.collector.settings import MIB

KEY = "CASE source WHEN '' THEN id ELSE source END"
FAILED_KEPT = 100
EVICTED_AT_ONCE = 1000
# The values of `pinned`, in the order of eviction. A dump whose stack has a gap is in doubt: only
# the symbols can show whether it is of the same bug as the first with that stack.
IN_DOUBT, UNPINNED, FIRST_OF_STACK = -1, 0, 1
IN_DOUBT_MAX, IN_DOUBT_SIZE = 1000, 32 * MIB  # for each stack


class Arrival(NamedTuple):
    dump: Dump
    context: CrashContext

    @property
    def id(self) -> str:
        """The crash's id, which the sender is told."""
        return id_in_project(self.context.project, self.dump.id)


class Waiting(NamedTuple):
    key: str  # of its chunks
    part: int  # which crash of a log, from 1; 0 unless the log has several
    suffix: str
    project: str
    whole: bytes | None  # the content of a small one, which saves a query


def write_large_ahead(database: Database, arrivals: Sequence[Arrival]) -> dict[str, str]:
    """Returns their keys by their ids, for `add`."""
    keys = {}
    for each in (each for each in arrivals if each.dump.size > chunks.LARGE):
        with database.reading() as db:
            is_repeat = db.value("SELECT 1 FROM crashes WHERE id = ?", each.id)
        if not is_repeat:
            keys[each.id] = chunks.write_ahead(database, each.dump.file)
    return keys


def add(db: Transaction, arrivals: Sequence[Arrival], keys: Mapping[str, str]) -> list[bool]:
    """Says of each whether its bytes are new."""
    now, first = time.time(), {each.id: each for each in reversed(arrivals)}
    contexts = {id: each.context for id, each in first.items()}
    new = {id: first[id] for id in crashes.add(db, contexts, now)}
    dumps = [each.dump._replace(id=id) for id, each in new.items()]
    held = [
        (dump.id, now, now, dump.size, dump.suffix, contexts[dump.id].project) for dump in dumps
    ]
    db.insert("dumps (id, received, queued, size, suffix, project)", held)
    for id in new.keys() & keys.keys():
        chunks.keep(db, keys[id])
        db.run("UPDATE dumps SET source = ? WHERE id = ?", keys[id], id)
    rows = (row for dump in dumps if dump.id not in keys for row in chunks.rows(dump.id, dump.file))
    while some := list(itertools.islice(rows, len(dumps))):
        db.insert("chunks", some)
    return [new.get(each.id) is each for each in arrivals]


def waiting(db: Transaction, ids: Sequence[str]) -> dict[str, Waiting]:
    """Those of them that are queued."""
    whole = "SELECT bytes FROM chunks WHERE dump = dumps.id AND size < ? AND part = 0"
    sql = f"SELECT id, {KEY}, part, suffix, project, ({whole}) FROM dumps"
    rows = db.rows(f"{sql} WHERE id IN {markers(ids)} AND queued > 0", MIB // 8, *ids)
    return {id: Waiting(*rest) for id, *rest in rows}


def content(database: Database, id: str) -> Iterator[bytes]:
    with database.reading() as db:
        key = db.value(f"SELECT {KEY} FROM dumps WHERE id = ?", id)
    return chunks.read(database, key or id)


def remove(db: Transaction, ids: Sequence[str]) -> None:
    is_shared = "SELECT 1 FROM dumps WHERE source <> '' AND source = ? LIMIT 1"
    for start in range(0, len(ids), EVICTED_AT_ONCE):
        some = ids[start : start + EVICTED_AT_ONCE]
        sql = f"DELETE FROM dumps WHERE id IN {markers(some)} RETURNING id, source, size"
        sizes = {
            source or id: size
            for id, source, size in db.rows(sql, *some)
            if not (source and db.value(is_shared, source))
        }
        chunks.remove(db, sizes)


def trim(db: Transaction, bug: str, keep: int, example: str = "") -> None:
    """Leaves `keep` dumps: the example and the newest. Those that await symbols are extra."""
    sql = "SELECT id FROM dumps WHERE bug = ? AND queued = 0 AND (pinned = ? OR id = ?)"
    held = db.column(f"{sql} ORDER BY received DESC", bug, UNPINNED, example)
    remove(db, sorted(held, key=lambda id: id != example)[keep:])


def stored_bytes(db: Transaction, test: str = "1 = 1", *values: object) -> int:
    """Of the dumps that pass the test. A log counts once, however many crashes it has."""
    alone = f"SELECT SUM(size) AS size FROM dumps WHERE source = '' AND {test}"
    shared = f"SELECT MAX(size) FROM dumps WHERE source <> '' AND {test} GROUP BY source"
    sql = f"SELECT COALESCE(SUM(size), 0) FROM ({alone} UNION ALL {shared}) AS sizes"
    return int(db.value(sql, *values, *values))


def evict(db: Transaction, limit: int) -> None:
    """Removes analysed dumps until all fit in `limit` bytes, the least wanted first."""
    excess = stored_bytes(db) - limit
    if excess <= 0:
        return
    candidates = db.rows(
        "SELECT dumps.id, size FROM dumps LEFT JOIN bugs ON bugs.id = bug WHERE queued = 0 "
        "ORDER BY pinned, COALESCE(example, '') = dumps.id, received LIMIT ?",
        EVICTED_AT_ONCE,
    )
    for id, size in candidates:
        if excess > 0:
            remove(db, [id])
            excess -= size
