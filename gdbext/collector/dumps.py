"""Dumps are kept in the database, so a crash and its bytes are stored in one step."""

from __future__ import annotations

import itertools
import time
from typing import Iterable, Iterator, NamedTuple, Sequence

from gdbext.collector import crashes
from gdbext.collector.crash_context import CrashContext, id_in_project
from gdbext.collector.database import Database, Transaction
from gdbext.collector.intake import Dump
from gdbext.collector.settings import MIB

FAILED_KEPT = 100
EVICTED_AT_ONCE = 1000


class Arrival(NamedTuple):
    dump: Dump
    context: CrashContext

    @property
    def id(self) -> str:
        """The crash's id, which the sender is told."""
        return id_in_project(self.context.project, self.dump.id)


def _chunks(dumps: Iterable[Dump]) -> Iterator[tuple[str, int, bytes]]:
    for dump in dumps:
        dump.file.seek(0)
        for number in range(-(-dump.size // MIB)):
            yield dump.id, number, dump.file.read(MIB)


def add(db: Transaction, arrivals: Sequence[Arrival]) -> list[bool]:
    """Says of each whether its bytes are new."""
    now, first = time.time(), {each.id: each for each in reversed(arrivals)}
    contexts = {id: each.context for id, each in first.items()}
    new = {id: first[id] for id in crashes.add(db, contexts, now)}
    dumps = [each.dump._replace(id=id) for id, each in new.items()]
    held = [
        (dump.id, now, now, dump.size, dump.suffix, contexts[dump.id].project) for dump in dumps
    ]
    db.insert("dumps (id, received, queued, size, suffix, project)", held)
    chunks = _chunks(dumps)
    while some := list(itertools.islice(chunks, len(dumps))):
        db.insert("chunks", some)
    return [new.get(each.id) is each for each in arrivals]


def content(database: Database, id: str) -> Iterator[bytes]:
    """Holds no connection between chunks, since a download may be slow."""
    for number in itertools.count():
        with database.reading() as db:
            chunk = db.value("SELECT bytes FROM chunks WHERE dump = ? AND number = ?", id, number)
        yield chunk or b""
        if len(chunk or b"") < MIB:
            return


def remove(db: Transaction, ids: Sequence[str]) -> None:
    db.run_many("DELETE FROM chunks WHERE dump = ?", [(id,) for id in ids])
    db.run_many("DELETE FROM dumps WHERE id = ?", [(id,) for id in ids])


def trim(db: Transaction, bug: str, keep: int, example: str = "") -> None:
    """Leaves `keep` dumps: the example and the newest. Those that await symbols are extra."""
    sql = "SELECT id FROM dumps WHERE bug = ? AND queued = 0 AND (pinned = 0 OR id = ?)"
    held = db.column(f"{sql} ORDER BY received DESC", bug, example)
    remove(db, sorted(held, key=lambda id: id != example)[keep:])


def stored_bytes(db: Transaction) -> int:
    return int(db.value("SELECT COALESCE(SUM(size), 0) FROM dumps"))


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
