"""Blanks the minidumps that gdbext 0.2.0 stored with their environment."""

from __future__ import annotations

import tempfile

from gdbext.collector import chunks, dumps, intake
from gdbext.collector.database import Database
from gdbext.collector.settings import Settings


def _blank(database: Database, id: str, settings: Settings) -> None:
    with tempfile.TemporaryFile() as file:
        file.writelines(dumps.content(database, id))
        size = file.tell()
        try:
            limits = settings._replace(max_upload=size)
            dump = intake.recognise(file, limits)
        except intake.Refused:  # --max-unpacked has been lowered since
            dump = None
        key = chunks.write_ahead(database, dump.file) if dump else ""
    with database.ledger() as db:
        if not database.url:
            db.run("PRAGMA secure_delete = ON")
        if dump and db.run("DELETE FROM chunks WHERE dump = ?", id):
            chunks.keep(db, key)
            sql = "UPDATE dumps SET source = ?, size = ?, suffix = ? WHERE id = ?"
            db.run(sql, key, dump.size, dump.suffix, id)
        elif not dump:
            dumps.remove(db, [id])
        db.run("DELETE FROM unblanked WHERE id = ?", id)


def blank_all(database: Database, settings: Settings) -> int:
    """Returns how many there were. If it is interrupted, the next call goes on."""
    with database.reading() as db:
        ids = db.column("SELECT id FROM unblanked")
    for id in ids:
        _blank(database, id, settings)
    if ids and not database.url:
        chunks.sweep(database)
        database.give_back_space()
        with database.reading() as db:
            db.run("PRAGMA wal_checkpoint(TRUNCATE)")
    return len(ids)
