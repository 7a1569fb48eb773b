"""Writes files so that a power cut or another process does no harm."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import tempfile
from typing import Iterator


def flush(path: str) -> None:
    """Have a file, or the names in a folder, survive a power cut."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def remove_if_there(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


@contextlib.contextmanager
def locked(path: str, mode: int) -> Iterator[None]:
    """Waits for the lock file, which is created with that mode."""
    fd = os.open(path, os.O_RDWR | os.O_CREAT, mode)  # NFS locks only what is open for writing
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


def replace_text(path: str, text: str) -> None:
    """A full disk, an interruption or a power cut leaves the old text. A link stays a link."""
    target = os.path.realpath(path)
    fd, draft = tempfile.mkstemp(prefix=".gdbext-", dir=os.path.dirname(target))
    try:
        with open(fd, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.write(text)
        flush(draft)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        remove_if_there(draft)
