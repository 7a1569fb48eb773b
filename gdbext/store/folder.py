"""A store in a folder. A file is written and flushed under another name, then renamed.

So a power cut leaves no file half written. It may undo the renames since the last `settle`.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import threading
from typing import Callable, ContextManager, Iterator

from gdbext.files import flush, locked, remove_if_there
from gdbext.store import inventory
from gdbext.store.base import Store, StoreFailure
from gdbext.store.inventory import ElfFile

INCOMING = ".incoming"
SET_ASIDE = ".pruning"


class FolderStore(Store):
    puts_atomically = True

    def __init__(self, folder: str) -> None:
        self.name = folder.rstrip("/") or "/"
        self.folder = os.path.abspath(folder)
        self._unsettled: set[str] = set()
        self._settling = threading.Lock()

    def path(self, key: str) -> str:
        return f"{self.folder}/{key}"

    def modified(self, key: str) -> float | None:
        try:
            return os.stat(self.path(key)).st_mtime
        except (FileNotFoundError, NotADirectoryError):
            return None

    def was_altered(self, key: str) -> bool:
        # A file is written before it is moved in, which dates its folder.
        return (self.modified(key) or 0) > (self.modified(key.rpartition("/")[0]) or 0)

    def peek(self, key: str) -> ElfFile | None:
        file = inventory.inspect(self.path(key)).readable()
        return None if file.errno in (errno.ENOENT, errno.ENOTDIR) else file

    def fetch(self, key: str) -> ContextManager[str | None]:
        return contextlib.nullcontext(None if self.modified(key) is None else self.path(key))

    def write(self, key: str, content: bytes, expendable: bool = False) -> None:
        with self._staging() as staged:
            with open(staged[0], "wb") as file:
                file.write(content)
            if not expendable:
                flush(staged[0])
            self._move_in(staged, key)

    def read_start(self, key: str, size: int) -> tuple[bytes, int] | None:
        try:
            with open(self.path(key), "rb") as file:
                return file.read(size), os.fstat(file.fileno()).st_size
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write_file(self, key: str, path: str) -> None:
        with self._staging() as staged:
            shutil.copyfile(path, staged[0])
            flush(staged[0])
            self._move_in(staged, key)

    def settle(self) -> None:
        with self._settling:  # another thread may have taken this one's folders
            while self._unsettled:
                with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
                    flush(self._unsettled.pop())

    def put(self, keys: list[str], path: str, replaces: Callable[[ElfFile], bool]) -> bool:
        def is_wanted(key: str) -> bool:
            there = self.peek(key)
            return there is None or replaces(there)

        keys = list(filter(is_wanted, keys))
        if not keys:
            return False
        with self._staging(len(keys)) as copies:
            # Never a link to the original, which the next build may rewrite in place.
            shutil.copyfile(path, copies[0])
            for twin in copies[1:]:
                try:
                    os.link(copies[0], twin)
                except OSError:
                    shutil.copyfile(copies[0], twin)
                    flush(twin)
            flush(copies[0])
            # Another job may have stored a better file while this one was being copied.
            with self.exclusively():
                keys = list(filter(is_wanted, keys))
                for key in keys:
                    self._move_in(copies, key)
        return bool(keys)

    def exclusively(self) -> ContextManager[None]:
        return self.locked(".publish.lock")

    def locked(self, name: str) -> ContextManager[None]:
        return locked(self.path(name), 0o666)  # the first job's user may not be this one's

    @contextlib.contextmanager
    def _staging(self, count: int = 1) -> Iterator[list[str]]:
        """Yields names to write under. What `_move_in` has not taken from them is removed."""
        try:
            if not os.path.isdir(self.path(INCOMING)):
                self._make_folder(self.path(INCOMING))
        except OSError as error:
            raise StoreFailure(
                f"cannot write to {self.name}: {error.strerror}; name a writable folder with --to"
            ) from None
        stem = self.path(f"{INCOMING}/{os.urandom(12).hex()}")
        staged = [f"{stem}{number}" for number in range(count)]
        try:
            yield staged
        finally:
            for path in staged:
                remove_if_there(path)

    def _move_in(self, staged: list[str], key: str) -> None:
        """Takes the last of `staged`."""
        folder = os.path.dirname(self.path(key))
        try:
            os.replace(staged[-1], self.path(key))
        except FileNotFoundError:
            self._make_folder(folder)
            os.replace(staged[-1], self.path(key))
        staged.pop()
        self._unsettled.add(folder)

    def _make_folder(self, folder: str) -> None:
        try:
            os.mkdir(folder)
        except FileNotFoundError:
            self._make_folder(os.path.dirname(folder))
            os.makedirs(folder, exist_ok=True)
        except FileExistsError:
            if not os.path.isdir(folder):
                raise
        self._unsettled.add(os.path.dirname(folder))
