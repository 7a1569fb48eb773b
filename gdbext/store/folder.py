"""A store in a folder. A file is written and flushed under another name, then renamed."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
from typing import Callable, ContextManager, Iterator

from gdbext.errors import Error
from gdbext.store import inventory
from gdbext.store.base import Store, StoreFailure
from gdbext.store.inventory import ElfFile

INCOMING = ".incoming"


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


class FolderStore(Store):
    def __init__(self, folder: str) -> None:
        self.name = folder.rstrip("/") or "/"
        self.folder = os.path.abspath(folder)

    def path(self, key: str) -> str:
        return os.path.join(self.folder, key)

    def modified(self, key: str) -> float | None:
        try:
            return os.stat(self.path(key)).st_mtime
        except (FileNotFoundError, NotADirectoryError):
            return None

    def peek(self, key: str) -> ElfFile | None:
        if self.modified(key) is None:
            return None
        file = inventory.inspect(self.path(key))
        if file.content == inventory.UNREADABLE:
            raise Error(f"{file.path} {file.defect}; check the store's permissions")
        return file

    def fetch(self, key: str) -> ContextManager[str | None]:
        return contextlib.nullcontext(None if self.modified(key) is None else self.path(key))

    def write(self, key: str, content: bytes) -> None:
        with self._staging() as staged:
            with open(staged, "wb") as file:
                file.write(content)
            flush(staged)
            self._move_in(staged, key)

    def put(self, keys: list[str], path: str, replaces: Callable[[ElfFile], bool]) -> bool:
        def is_wanted(key: str) -> bool:
            there = self.peek(key)
            return there is None or replaces(there)

        keys = list(filter(is_wanted, keys))
        if not keys:
            return False
        with contextlib.ExitStack() as stack:
            copies = [stack.enter_context(self._staging()) for _ in keys]
            # Never a link to the original, which the next build may rewrite in place.
            shutil.copyfile(path, copies[0])
            for twin in copies[1:]:
                try:
                    os.link(copies[0], twin)
                except OSError:
                    shutil.copyfile(copies[0], twin)
            for copy in copies:
                flush(copy)
            # Another job may have stored a better file while this one was being copied.
            with self.locked(".publish.lock"):
                moves = [(copy, key) for copy, key in zip(copies, keys) if is_wanted(key)]
                for copy, key in moves:
                    self._move_in(copy, key, durably=False)
            flush(os.path.dirname(self.path(keys[0])))
        return bool(moves)

    @contextlib.contextmanager
    def locked(self, name: str) -> Iterator[None]:
        # NFS locks only what is open for writing, and the first job's user may not be this one's.
        fd = os.open(self.path(name), os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            yield
        finally:
            os.close(fd)

    @contextlib.contextmanager
    def _staging(self) -> Iterator[str]:
        try:
            self._make_folder(self.path(INCOMING))
        except OSError as error:
            raise StoreFailure(
                f"cannot write to {self.name}: {error.strerror}; name a writable folder with --to"
            ) from None
        staged = self.path(f"{INCOMING}/{os.urandom(12).hex()}")
        try:
            yield staged
        finally:
            remove_if_there(staged)

    def _move_in(self, staged: str, key: str, durably: bool = True) -> None:
        folder = os.path.dirname(self.path(key))
        self._make_folder(folder)
        os.replace(staged, self.path(key))
        if durably:
            flush(folder)

    def _make_folder(self, folder: str) -> None:
        if os.path.isdir(folder):
            return
        self._make_folder(os.path.dirname(folder))
        os.makedirs(folder, exist_ok=True)
        flush(os.path.dirname(folder))
