"""What has been sent to one collector, kept across runs."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import sqlite3
import time
from typing import Iterator

from gdbext import paths
from gdbext.errors import Error
from gdbext.upload.client import LONGEST_WAIT_S
from gdbext.upload.folders import Found

VERSION = 1
# A folder may be only unmounted, so a file that is gone is remembered for this long.
REMEMBERED_S = 90 * 24 * 3600
# A collector's limits may be raised, or a proxy in front of it set right.
OFFERED_AGAIN_AFTER_S = 24 * 3600
WAITING, SETTLED, PUT_OFF = range(3)
SCHEMA = f"""
    BEGIN;
    CREATE TABLE files (
        path BLOB PRIMARY KEY, size INTEGER, modified_ns INTEGER,
        settled INTEGER, attempts INTEGER, noted REAL
    );
    CREATE TABLE sent (digest BLOB PRIMARY KEY, noted REAL);
    CREATE TABLE pause (until REAL);
    INSERT INTO pause VALUES (0);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""


def default_folder() -> str:
    return os.path.join(paths.xdg_folder("XDG_STATE_HOME", "~/.local/state"), "gdbext")


class Ledger:
    """A file is known by its path, size and time: one that changes is a new dump."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def attempts(self, file: Found) -> int | None:
        """How often sending it has begun; None if it is not to be sent now."""
        row = self._database.execute(
            "SELECT settled, attempts, noted FROM files "
            "WHERE path = ? AND size = ? AND modified_ns = ?",
            (os.fsencode(file.path), file.size, file.modified_ns),
        ).fetchone()
        state, attempts, noted = row or (WAITING, 0, 0)
        is_due = state == PUT_OFF and abs(time.time() - noted) > OFFERED_AGAIN_AFTER_S
        return int(attempts) if state == WAITING or is_due else None

    def _note(self, file: Found, state: int, attempts: int) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)",
            (os.fsencode(file.path), *file[1:], state, attempts, time.time()),
        )

    def begin(self, file: Found) -> None:
        self._note(file, WAITING, (self.attempts(file) or 0) + 1)

    def put_off(self, file: Found) -> None:
        self._note(file, PUT_OFF, self.attempts(file) or 0)

    def settle(self, file: Found) -> None:
        self._note(file, SETTLED, 0)

    def note_sent(self, digest: bytes) -> None:
        self._database.execute("REPLACE INTO sent VALUES (?, ?)", (digest, time.time()))

    def has_sent(self, digest: bytes) -> bool:
        query = "SELECT 1 FROM sent WHERE digest = ?"
        return bool(self._database.execute(query, (digest,)).fetchone())

    def pause_left(self) -> float:
        left = float(self._database.execute("SELECT until FROM pause").fetchone()[0]) - time.time()
        return left if 0 < left <= LONGEST_WAIT_S else 0  # else the clock was set back

    def pause(self, seconds: float) -> None:
        self._database.execute("UPDATE pause SET until = ?", (time.time() + seconds,))

    def forget_vanished(self) -> None:
        limit = (time.time() - REMEMBERED_S,)
        old = self._database.execute("SELECT path FROM files WHERE noted < ?", limit).fetchall()
        with self._database:
            self._database.execute("BEGIN")
            self._database.execute("DELETE FROM sent WHERE noted < ?", limit)
            self._database.executemany(
                "DELETE FROM files WHERE path = ?", (r for r in old if not os.path.lexists(r[0]))
            )


@contextlib.contextmanager
def open_ledger(folder: str, url: str) -> Iterator[Ledger]:
    """Waits for any other run that sends to this URL."""
    stem = os.path.join(folder, f"upload-{hashlib.sha256(url.encode()).hexdigest()[:16]}")
    with contextlib.ExitStack() as stack:
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            fcntl.flock(stack.enter_context(open(f"{stem}.lock", "w")), fcntl.LOCK_EX)
        except OSError as error:
            raise Error(
                f"cannot record what is sent in {folder}: {error.strerror}; "
                "name another folder with --state"
            ) from None
        try:
            database = sqlite3.connect(f"{stem}.sqlite", isolation_level=None)
            stack.callback(database.close)
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if not version:
                database.executescript(SCHEMA)
            elif version != VERSION:
                raise Error(f"{stem}.sqlite is from a newer gdbext; upgrade gdbext here")
            yield Ledger(database)
        except sqlite3.OperationalError as error:
            raise Error(f"{stem}.sqlite: {error}; check its disk and permissions") from None
        except sqlite3.DatabaseError as error:
            raise Error(
                f"{stem}.sqlite: {error}; remove the file; no dump will be counted twice"
            ) from None
