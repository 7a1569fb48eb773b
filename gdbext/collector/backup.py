"""A collector's database and files as one archive, which restores into SQLite or PostgreSQL.

The archive is a tar file compressed with zstd. In order, it has `backup.json`; `tables/NAME/N`,
each a batch of rows in MessagePack; `files/PATH`; and `end.json`. Tables and columns are read from
the database itself, so a new one needs no change here.
"""

from __future__ import annotations

import contextlib
import glob
import io
import json
import os
import shutil
import tarfile
import tempfile
import time
from collections import Counter
from typing import IO, Iterator, NamedTuple

import msgpack  # type: ignore[import-untyped]
import sqlalchemy
import zstandard

from gdbext.collector.database import Database, marker_of, upgrade
from gdbext.collector.settings import MIB
from gdbext.errors import Error
from gdbext.files import flush

FORMAT = 1
BATCH_SIZE = 8 * MIB
# Rows fetched at a time: those with dumps and attachments are large.
LARGE_ROWS, SMALL_ROWS = 8, 2000
SETTINGS = ("CODEOWNERS", "gdbext.ini", "projects/*/CODEOWNERS", "projects/*/gdbext.ini")
DAMAGE = (
    tarfile.TarError,
    zstandard.ZstdError,
    msgpack.UnpackException,
    ValueError,
    LookupError,
    TypeError,
)


class Totals(NamedTuple):
    crashes: int
    files: int


def _tables(connection: sqlalchemy.Connection) -> list[str]:
    """Without the queue's: its tasks are made again from the other tables."""
    names = sqlalchemy.inspect(connection).get_table_names()
    return [name for name in names if name != "alembic_version" and not name.startswith("huey_")]


def _quoted(connection: sqlalchemy.Connection, *names: str) -> str:
    return ", ".join(map(connection.dialect.identifier_preparer.quote, names))


def _add(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mtime, member.mode = len(content), int(time.time()), 0o600
    archive.addfile(member, io.BytesIO(content))


def _batches(connection: sqlalchemy.Connection, table: str) -> Iterator[tuple[int, bytes]]:
    """Each has the columns' names, then lists of rows. Yields it with its number of rows."""
    columns = sqlalchemy.inspect(connection).get_columns(table)
    names = [column["name"] for column in columns]
    is_large = any(column["type"].python_type is bytes for column in columns)
    rows = connection.exec_driver_sql(
        f"SELECT {_quoted(connection, *names)} FROM {_quoted(connection, table)}",
        execution_options={"stream_results": True},
    )
    head = msgpack.packb(names)
    count, batch = 0, bytearray(head)
    for some in rows.partitions(LARGE_ROWS if is_large else SMALL_ROWS):
        count += len(some)
        batch += msgpack.packb(list(map(tuple, some)))
        if len(batch) >= BATCH_SIZE:
            yield count, bytes(batch)
            count, batch = 0, bytearray(head)
    if count:
        yield count, bytes(batch)


def _raise_unless_pruned(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _paths(folder: str, with_symbols: bool) -> Iterator[str]:
    for pattern in SETTINGS:
        yield from sorted(glob.glob(f"{glob.escape(folder)}/{pattern}"))
    if with_symbols:
        for place, _, names in os.walk(f"{folder}/symbols/buildid", onerror=_raise_unless_pruned):
            yield from (os.path.join(place, name) for name in sorted(names))


def _add_files(archive: tarfile.TarFile, folder: str, with_symbols: bool) -> int:
    count = 0
    for path in _paths(folder, with_symbols):
        # A store replaces its files and never changes them, so an open one stays whole.
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            name = f"files/{os.path.relpath(path, folder)}"
            archive.addfile(archive.gettarinfo(arcname=name, fileobj=file), file)
            count += 1
    return count


def write(database: Database, folder: str, output: IO[bytes], with_symbols: bool) -> Totals:
    """The tables are of one moment, and the collector goes on meanwhile. It changes nothing, not
    even an old schema."""
    rows: Counter[str] = Counter()
    packed = zstandard.ZstdCompressor(1, write_checksum=True).stream_writer(output, closefd=False)
    with packed, tarfile.open(fileobj=packed, mode="w|", bufsize=1 << 16) as archive:
        with database.reading_all() as connection:
            if not (tables := _tables(connection)):
                raise Error("the database is empty; give the --data or --database of `serve`")
            revision = connection.exec_driver_sql("SELECT * FROM alembic_version").scalar()
            _add(
                archive, "backup.json", json.dumps({"format": FORMAT, "schema": revision}).encode()
            )
            for table in tables:
                for count, batch in _batches(connection, table):
                    _add(archive, f"tables/{table}/{rows[table]}", batch)
                    rows[table] += count
        # After the tables, so that no crash has been grouped by symbols that the backup lacks.
        files = _add_files(archive, folder, with_symbols)
        _add(archive, "end.json", json.dumps({"rows": rows, "files": files}).encode())
    return Totals(rows["crashes"], files)


def _insert(connection: sqlalchemy.Connection, table: str, batch: IO[bytes]) -> int:
    parts = msgpack.Unpacker(batch, max_buffer_size=0, use_list=False)
    names, count = next(parts), 0
    marker = marker_of(connection)
    sql = f"INSERT INTO {_quoted(connection, table)} ({_quoted(connection, *names)})"
    for rows in parts:
        connection.exec_driver_sql(f"{sql} VALUES ({', '.join([marker] * len(names))})", list(rows))
        count += len(rows)
    return count


def _place(staging: str, name: str) -> str:
    top, *parts = name.split("/")
    is_ours = parts[0] in ("symbols", "projects", *SETTINGS)
    if top != "files" or not is_ours or {"", ".", ".."} & set(parts):
        raise ValueError(f"it has a file named {name!r}")
    return os.path.join(staging, *parts)


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, staging: str) -> None:
    path = _place(staging, member.name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if member.islnk():
        os.link(_place(staging, member.linkname), path)
        return
    with open(path, "xb") as file:
        shutil.copyfileobj(_content(archive, member), file, MIB)
    os.utime(path, (member.mtime, member.mtime))  # a label's date decides when its build is pruned
    flush(path)


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo | None) -> IO[bytes]:
    if not (member and member.isfile() and (content := archive.extractfile(member))):
        raise ValueError("a part is missing")
    return content


def _load(archive: tarfile.TarFile, connection: sqlalchemy.Connection, staging: str) -> Totals:
    members = iter(archive)
    first = next(members, None)
    if not first or first.name != "backup.json":
        raise ValueError("it does not start with backup.json")
    header = json.load(_content(archive, first))
    if header["format"] != FORMAT:
        raise Error("the backup was made by a newer gdbext; upgrade gdbext here")
    upgrade(connection, header["schema"])
    for table in _tables(connection):  # a new schema comes with a few rows
        connection.exec_driver_sql(f"DELETE FROM {_quoted(connection, table)}")
    rows: Counter[str] = Counter()
    files, end = 0, None
    for member in members:
        if member.name.startswith("tables/"):
            table = member.name.split("/")[1]
            rows[table] += _insert(connection, table, _content(archive, member))
        elif member.name == "end.json":
            end = json.load(_content(archive, member))
        else:
            _extract(archive, member, staging)
            files += 1
    if end != {"rows": rows, "files": files}:
        raise ValueError("it is cut short")
    return Totals(rows["crashes"], files)


def _move_in(staging: str, folder: str) -> None:
    for place, _, names in os.walk(staging):
        target = os.path.join(folder, os.path.relpath(place, staging))
        os.makedirs(target, exist_ok=True)
        for name in names:
            shutil.move(os.path.join(place, name), os.path.join(target, name))
        flush(target)


def restore(database: Database, folder: str, backup: IO[bytes]) -> Totals:
    """Only into an empty database, which stays empty unless the whole backup could be read."""
    scratch = tempfile.TemporaryDirectory(prefix="restoring-", dir=folder)
    with scratch as staging, database.changing_schema() as connection:
        if _tables(connection):
            raise Error(
                "the database is not empty, and restore overwrites nothing; "
                "give a new --data folder, and with PostgreSQL a new database"
            )
        frame = zstandard.ZstdDecompressor().stream_reader(backup, closefd=False)
        try:
            with tarfile.open(fileobj=frame, mode="r|", bufsize=1 << 16) as archive:
                totals = _load(archive, connection, staging)
            # zstd compares its checksum only at its end, which lies beyond tar's.
            while frame.read(MIB):
                pass
        except (*DAMAGE, sqlalchemy.exc.DataError, sqlalchemy.exc.IntegrityError) as error:
            cause = str(getattr(error, "orig", error))[:200]
            advice = "copy it again, or use another"
            raise Error(f"this is not a complete collector backup ({cause}); {advice}") from None
        upgrade(connection, "head")
        _move_in(staging, folder)
    return totals
