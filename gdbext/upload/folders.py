"""The files in a folder of dumps, and whether their writers are done with them."""

from __future__ import annotations

import fcntl
import os
import signal
import stat
import time
from typing import Callable, Iterator, NamedTuple

from gdbext.errors import Error
from gdbext.explain import cause_and_step

# Until it has lain untouched for this long, a dump that is cut short may still be growing.
SETTLING_S = 600


class Found(NamedTuple):
    path: str
    size: int
    modified_ns: int

    @classmethod
    def at(cls, path: str, status: os.stat_result) -> Found:
        return cls(path, status.st_size, status.st_mtime_ns)

    def is_recent(self) -> bool:
        return abs(time.time() - self.modified_ns / 1e9) < SETTLING_S

    def has_changed(self) -> bool:
        try:
            return self != Found.at(self.path, os.stat(self.path))
        except FileNotFoundError:
            return True


def list_folder(top: str, complain: Callable[[Error], None]) -> Iterator[Found]:
    """Every regular file below `top`. Links are not followed: others may write to such folders."""

    def unlisted(error: OSError) -> None:
        reason = cause_and_step(error, "check the folder's permissions")
        complain(Error(f"{error.filename}: {reason}"))

    for folder, subfolders, names in os.walk(os.path.realpath(top), onerror=unlisted):
        # systemd-coredump and the crash handler hide a file until it is whole.
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for path in (os.path.join(folder, name) for name in names if not name.startswith(".")):
            try:
                status = os.lstat(path)
            except FileNotFoundError:
                continue
            except OSError as error:
                unlisted(error)
                continue
            if stat.S_ISREG(status.st_mode):
                yield Found.at(path, status)


def is_open_for_writing(path: str) -> bool:
    """The kernel grants no read lease on such a file. False where it will not say."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        # A writer that comes just now breaks the lease with a signal: let it be an ignored one.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        # NFS refuses a lease for other reasons too, so an old file gets the benefit of the doubt.
        return (
            isinstance(error, BlockingIOError) and Found.at(path, os.fstat(descriptor)).is_recent()
        )
    finally:
        os.close(descriptor)
    return False
