"""SQLite or PostgreSQL behind one interface. Statements are in the SQL that both speak."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import itertools
import os
import sqlite3
import time
import zlib
from typing import Any, Callable, Iterable, Iterator, Sequence, TypeVar

import sqlalchemy

from gdbext.errors import Error, UsageError
from gdbext.files import locked

Row = Any
Result = TypeVar("Result")
MIGRATIONS = os.path.join(os.path.dirname(__file__), "migrations")
CONNECTIONS = 32
PATIENCE_S = 10
SQLITE_OLDEST = (3, 35)
PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "wal_autocheckpoint = 4096",
    "journal_size_limit = 67108864",
)
# PostgreSQL's advisory locks are named by two numbers.
MIGRATION_LOCK, JOB_LOCKS = 0x67646200, 0x67646201


class Unavailable(Error):
    """The database cannot be used now. Nothing of the transaction was kept."""


class Full(Unavailable):
    """There is no room on the disk."""


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def persistently(job: Callable[[], Result]) -> Result:
    """Repeats a job through a restart of the database, for senders that never try again."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return job()
        except Unavailable as error:
            if isinstance(error, Full) or time.monotonic() > deadline:
                raise
        time.sleep(0.2)


class Transaction:
    """Runs statements, which mark their parameters with `?`."""

    def __init__(self, cursor: Any, marker: str) -> None:
        self._cursor, self._marker = cursor, marker

    def run(self, sql: str, *values: object) -> int:
        """Returns how many rows were changed."""
        self._cursor.execute(sql.replace("?", self._marker), values)
        return int(self._cursor.rowcount)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._cursor.executemany(sql.replace("?", self._marker), rows)

    def insert(self, table: str, rows: Sequence[Sequence[object]], more: str = "") -> list[Row]:
        """A few rows in one statement. Returns what `more` may ask for with RETURNING."""
        if not rows:
            return []
        sql = f"INSERT INTO {table} VALUES {', '.join(map(markers, rows))} {more}"
        self.run(sql, *itertools.chain(*rows))
        return list(self._cursor.fetchall()) if self._cursor.description else []

    def rows(self, sql: str, *values: object) -> list[Row]:
        self.run(sql, *values)
        return list(self._cursor.fetchall())

    def row(self, sql: str, *values: object) -> Row:
        return next(iter(self.rows(sql, *values)), None)

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def value(self, sql: str, *values: object) -> Any:
        return next(iter(self.column(sql, *values)), None)


def marker_of(link: sqlalchemy.Connection | sqlalchemy.Engine) -> str:
    """What the driver takes for a parameter."""
    return "?" if link.dialect.name == "sqlite" else "%s"


def markers(values: Sequence[object]) -> str:
    """For `IN`. An empty list matches nothing."""
    return f"({', '.join('?' * len(values)) or 'NULL'})"


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # Only a new file takes this up, and setting it would wait for other writers.
    if not connection.execute("PRAGMA page_count").fetchone()[0]:
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _cause_of(error: Exception) -> str:
    """On one line, and without the statement that SQLAlchemy adds."""
    return " ".join(str(getattr(error, "orig", error)).split())


class Database:
    """`url` names a PostgreSQL database; without one, it is a file in `folder`."""

    def __init__(self, folder: str, url: str | None) -> None:
        self.url = url
        self._file = os.path.join(folder, "collector.db")
        self._faults: tuple[type[Exception], ...] = (sqlalchemy.exc.SQLAlchemyError,)
        self._advice = (
            "check the server, and --database or GDBEXT_DATABASE"
            if url
            else f"check {self._file} and its disk, or restore it from a backup"
        )
        pool = {"pool_size": CONNECTIONS, "max_overflow": CONNECTIONS, "pool_use_lifo": True}
        if url:
            import psycopg

            if not url.startswith(("postgresql://", "postgres://")):
                raise UsageError("write the database as postgresql://USER@HOST/NAME")
            self._faults += (psycopg.OperationalError, psycopg.ProgrammingError)
            self.engine = sqlalchemy.create_engine(
                "postgresql+psycopg://",
                creator=lambda: psycopg.connect(url),
                pool_pre_ping=True,  # the server may have closed an idle connection
                **pool,
            )
        else:
            if sqlite3.sqlite_version_info < SQLITE_OLDEST:
                raise Error("this Python's SQLite is older than 3.35; use another, or --database")
            self._faults += (sqlite3.OperationalError,)
            self.engine = sqlalchemy.create_engine(
                sqlalchemy.URL.create("sqlite", database=self._file),
                connect_args={"isolation_level": None, "timeout": 30},
                **pool,
            )
            sqlalchemy.event.listen(self.engine, "connect", _configure_sqlite)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Transaction]:
        try:
            with contextlib.closing(self.engine.raw_connection()) as connection:
                yield Transaction(connection.cursor(), marker_of(self.engine))
                connection.commit()
        except self._faults as error:
            cause = _cause_of(error)
            if "disk is full" in cause or "No space left" in cause:
                raise Full("the database's disk is full; free some space") from error
            if self.url:  # After a restart of the server, every pooled connection is dead.
                self.engine.dispose()
            raise Unavailable(f"the database failed: {cause}; {self._advice}") from error

    def _only_writer(self) -> contextlib.AbstractContextManager[None]:
        """SQLite's own writers poll for their turn; these are woken."""
        return locked(f"{self._file}.lock", 0o600)

    def reading(self) -> contextlib.AbstractContextManager[Transaction]:
        return self._connected()

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Transaction]:
        """For reads that must agree with each other."""
        with self._connected() as transaction:
            transaction.run(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ" if self.url else "BEGIN"
            )
            yield transaction

    @contextlib.contextmanager
    def writing(self, durable: bool = True) -> Iterator[Transaction]:
        """What is not `durable` may be undone by a power cut, but only as a whole."""
        if self.url:
            with self._connected() as transaction:
                yield transaction
            return
        with self._only_writer(), self._connected() as transaction:
            transaction.run("BEGIN IMMEDIATE")
            yield transaction
        if durable:
            self._flush_log()

    def _flush_log(self) -> None:
        """What `synchronous = FULL` does, but outside the lock: one flush serves many uploads."""
        # Without a log, all is in the database proper, which SQLite flushes itself.
        with contextlib.suppress(FileNotFoundError), open(f"{self._file}-wal", "rb", 0) as log:
            os.fdatasync(log)

    @contextlib.contextmanager
    def ledger(self, durable: bool = True) -> Iterator[Transaction]:
        """A transaction that may change bugs and their counts. One runs at a time."""
        with self.writing(durable) as transaction:
            if self.url:
                transaction.run("SELECT 1 FROM shared WHERE name = 'symbols' FOR UPDATE")
            yield transaction

    @contextlib.contextmanager
    def claim(self, job: str) -> Iterator[bool]:
        """Yields whether this process now has the job to itself. A claim ends with its process."""
        number = zlib.crc32(job.encode()) >> 1
        if self.url:
            with self._connected() as transaction:
                yield transaction.value("SELECT pg_try_advisory_xact_lock(?, ?)", JOB_LOCKS, number)
            return
        fd = os.open(f"{self._file}.jobs", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            try:
                fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
                claimed = True
            except (BlockingIOError, PermissionError):
                claimed = False
            yield claimed
        finally:
            os.close(fd)

    def give_back_space(self) -> None:
        """In short steps, so that no upload waits long for the lock."""
        for _ in range(0 if self.url else 256):
            with self._only_writer(), contextlib.closing(self.engine.raw_connection()) as raw:
                if not raw.execute("PRAGMA freelist_count").fetchone()[0]:
                    return
                raw.executescript("PRAGMA incremental_vacuum(1024)")
            time.sleep(0.002)

    @contextlib.contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except self._faults as error:
            cause = _cause_of(error)
            raise Unavailable(f"cannot {verb} the database: {cause}; {self._advice}") from None

    @contextlib.contextmanager
    def changing_schema(self) -> Iterator[sqlalchemy.Connection]:
        alone = contextlib.nullcontext() if self.url else self._only_writer()
        begin = f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK}, 0)" if self.url else "BEGIN"
        with self._explaining("open"), alone, self.engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    @contextlib.contextmanager
    def reading_all(self) -> Iterator[sqlalchemy.Connection]:
        """A snapshot in which the schema can be read too. It holds up no writer."""
        begin = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY" if self.url else "BEGIN"
        with self._explaining("read"), self.engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    def migrate(self) -> None:
        with self.changing_schema() as connection:
            upgrade(connection, "head")


def upgrade(connection: sqlalchemy.Connection, revision: str) -> None:
    from alembic import command, config, util

    settings = config.Config()
    settings.set_main_option("script_location", MIGRATIONS.replace("%", "%%"))
    settings.attributes["connection"] = connection
    try:
        command.upgrade(settings, revision)
    except util.CommandError:
        raise Error("the database was written by a newer gdbext; upgrade gdbext here") from None
