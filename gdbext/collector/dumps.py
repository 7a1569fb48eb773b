"""Dumps are kept in the database, so a crash and its bytes are stored in one step."""

from __future__ import annotations

import itertools
import time
from typing import Iterator, Sequence

from gdbext.collector.database import Database, Transaction
from gdbext.collector.intake import Dump
from gdbext.collector.settings import MIB

FAILED_KEPT = 100
EVICTED_AT_ONCE = 1000


def add(db: Transaction, dump: Dump, name: str, version: str) -> bool:
    """False if these bytes have come before."""
    now = time.time()
    sql = "INSERT INTO crashes (id, received, name, version) VALUES (?, ?, ?, ?)"
    if not db.run(f"{sql} ON CONFLICT DO NOTHING", dump.id, now, name, version):
        return False
    sql = "INSERT INTO dumps (id, received, queued, size, suffix) VALUES (?, ?, ?, ?, ?)"
    db.run(sql, dump.id, now, now, dump.size, dump.suffix)
    dump.file.seek(0)
    for number, chunk in enumerate(iter(lambda: dump.file.read(MIB), b"")):
        db.run("INSERT INTO chunks VALUES (?, ?, ?)", dump.id, number, chunk)
    return True


def content(database: Database, id: str) -> Iterator[bytes]:
    """Holds no connection between chunks, since a download may be slow."""
    for number in itertools.count():
        with database.reading() as db:
            chunk = db.value("SELECT bytes FROM chunks WHERE dump = ? AND number = ?", id, number)
        yield chunk or b""
        if len(chunk or b"") < MIB:
            return


def remove(db: Transaction, ids: Sequence[str]) -> None:
    for id in ids:
        db.run("DELETE FROM chunks WHERE dump = ?", id)
        db.run("DELETE FROM dumps WHERE id = ?", id)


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
