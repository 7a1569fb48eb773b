"""The bytes of dumps, in rows of 1 MiB under a key.

A large dump is written and removed in many short transactions, since SQLite has one writer at a
time. Meanwhile its key is in `loose_chunks`, so that what a crash leaves behind is removed later.
"""

from __future__ import annotations

import itertools
import secrets
import time
from typing import IO, Iterator, Mapping

from gdbext.collector.database import Database, Transaction, Unavailable, markers
from gdbext.collector.settings import MIB

AT_ONCE = 4
LARGE = AT_ONCE * MIB
ABANDONED_S = 900
# Lets a waiting writer take the lock.
PAUSE_S = 0.002


def rows(key: str, file: IO[bytes]) -> Iterator[tuple[str, int, bytes]]:
    file.seek(0)
    for number, chunk in enumerate(iter(lambda: file.read(MIB), b"")):
        yield key, number, chunk


def _check_not_swept(changed_rows: int) -> None:
    if not changed_rows:
        raise Unavailable("storing a dump stalled for too long; check the database")


def write_ahead(database: Database, file: IO[bytes]) -> str:
    """Returns their key, for `keep`."""
    key = secrets.token_hex(16)
    with database.writing(durable=False) as db:
        db.insert("loose_chunks", [(key, time.time())])
    left = rows(key, file)
    while some := list(itertools.islice(left, AT_ONCE)):
        with database.writing() as db:
            sql = "UPDATE loose_chunks SET written = ? WHERE dump = ? AND written > 0"
            _check_not_swept(db.run(sql, time.time(), key))
            db.insert("chunks", some)
    return key


def keep(db: Transaction, key: str) -> None:
    _check_not_swept(db.run("DELETE FROM loose_chunks WHERE dump = ? AND written > 0", key))


def read(database: Database, key: str) -> Iterator[bytes]:
    """Holds no connection between chunks, since a download may be slow."""
    for number in itertools.count():
        with database.reading() as db:
            chunk = db.value("SELECT bytes FROM chunks WHERE dump = ? AND number = ?", key, number)
        yield chunk or b""
        if len(chunk or b"") < MIB:
            return


def remove(db: Transaction, sizes: Mapping[str, int]) -> None:
    """Takes the dumps' sizes by their keys."""
    if small := [key for key, size in sizes.items() if size <= LARGE]:
        db.run(f"DELETE FROM chunks WHERE dump IN {markers(small)}", *small)
    large = [(key, 0) for key, size in sizes.items() if size > LARGE]
    db.insert("loose_chunks", large, "ON CONFLICT (dump) DO UPDATE SET written = 0")


def sweep(database: Database) -> None:
    """Deletes the chunks of large dumps that were removed, or whose upload was abandoned."""
    with database.writing(durable=False) as db:
        sql = "UPDATE loose_chunks SET written = 0 WHERE written < ? RETURNING dump"
        keys = db.column(sql, time.time() - ABANDONED_S)
    first = "SELECT number FROM chunks WHERE dump = ? ORDER BY number LIMIT ?"
    while keys:
        with database.writing(durable=False) as db:
            sql = f"DELETE FROM chunks WHERE dump = ? AND number IN ({first})"
            if not db.run(sql, keys[-1], keys[-1], AT_ONCE):
                db.run("DELETE FROM loose_chunks WHERE dump = ?", keys.pop())
        time.sleep(PAUSE_S)
