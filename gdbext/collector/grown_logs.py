"""Recognises a log that starts with one that was counted before, so that no crash counts twice."""

from __future__ import annotations

import hashlib
from typing import Iterable, NamedTuple

from gdbext.collector.database import Database, Transaction

HEAD_SIZE = 32


class Log(NamedTuple):
    """The hashes include the project and the machine."""

    head: str  # of its first bytes, which do not change as it grows
    size: int
    digest: str
    prefixes: list[str]  # a digest for each size that an earlier log with this head had


class Counted(NamedTuple):
    crashes: int = 0
    last_crash: str = ""


def measure(database: Database, id: str, text: Iterable[bytes]) -> Log:
    with database.reading() as db:
        sender = db.value("SELECT project || ' ' || machine FROM crashes WHERE id = ?", id)
    digest = hashlib.sha256(f"{sender}\n".encode())
    head, size, prefixes = "", 0, []
    ends: list[int] = []
    for block in text:
        if not head:
            head = hashlib.sha256(digest.digest() + block[:HEAD_SIZE]).hexdigest()[:16]
            with database.reading() as db:
                ends = db.column("SELECT size FROM log_sizes WHERE head = ? ORDER BY 1 DESC", head)
        hashed = 0
        while ends and ends[-1] <= size + len(block):
            end = ends.pop() - size
            digest.update(block[hashed:end])
            prefixes.append(digest.hexdigest()[:32])
            hashed = end
        digest.update(block[hashed:])
        size += len(block)
    return Log(head, size, digest.hexdigest()[:32], prefixes)


def counted_before(db: Transaction, log: Log) -> Counted:
    """What was counted of the longest earlier log that this one starts with."""
    sql = "SELECT crashes, last_crash FROM logs WHERE digest = ? LIMIT 1"
    rows = (db.row(sql, digest) for digest in reversed(log.prefixes))
    return next((Counted(*row) for row in rows if row), Counted())


def note(db: Transaction, upload: str, log: Log, counted: Counted) -> None:
    db.insert("log_sizes", [(log.head, log.size)], "ON CONFLICT DO NOTHING")
    row = (upload, log.digest, *counted)
    db.insert("logs (upload, digest, crashes, last_crash)", [row], "ON CONFLICT DO NOTHING")


def last_crash_of(db: Transaction, upload: str) -> str:
    """Empty unless the upload is a log that was counted."""
    return str(db.value("SELECT last_crash FROM logs WHERE upload = ?", upload) or "")
