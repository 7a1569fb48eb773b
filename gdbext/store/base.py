"""What every kind of store can do, and where things are in one."""

from __future__ import annotations

import contextlib
import json
import re
from abc import ABC, abstractmethod
from typing import Any, Callable, ContextManager

from gdbext.errors import Error
from gdbext.store.inventory import ElfFile

SCHEMA = 1
BUILD_ID = re.compile(r"(?:[0-9a-f]{2}){1,64}")


class StoreFailure(Error):
    """The store as a whole is out of reach, so there is no point in trying the next file."""


def key(build_id: str, name: str) -> str:
    return f"buildid/{build_id}/{name}"


class Store(ABC):
    """Files by key: a path below the store's top, with `/` between its parts."""

    name: str  # for messages; holds no secret
    puts_atomically = False  # whether no other job can write between `put`'s check and its write

    @abstractmethod
    def modified(self, key: str) -> float | None:
        """When the file was last written (0 if the store does not say), or None if absent."""

    @abstractmethod
    def peek(self, key: str) -> ElfFile | None:
        """What the file's headers say, or None if it is absent."""

    @abstractmethod
    def fetch(self, key: str) -> ContextManager[str | None]:
        """Yield the path of the whole file, or None if it is absent."""

    @abstractmethod
    def write(self, key: str, content: bytes, expendable: bool = False) -> None:
        """Create or replace a small file in one step. A power cut may empty an `expendable` one."""

    @abstractmethod
    def read_start(self, key: str, size: int) -> tuple[bytes, int] | None:
        """The file's first bytes and its whole size, or None if it is absent."""

    @abstractmethod
    def write_file(self, key: str, path: str) -> None:
        """Like `write`, for a file of any size."""

    @abstractmethod
    def settle(self) -> None:
        """Have all that is written so far survive a power cut."""

    @abstractmethod
    def put(self, keys: list[str], path: str, replaces: Callable[[ElfFile], bool]) -> bool:
        """Copy an ELF file to each key that is absent or holds something that it `replaces`.

        Returns whether anything was written.
        """

    def exclusively(self) -> ContextManager[None]:
        """Keeps other jobs out while a file is read and written back, if the store has locks."""
        return contextlib.nullcontext()

    def was_altered(self, key: str) -> bool:
        """Whether something is known to have written to the file since it was stored."""
        return False

    def write_record(self, key: str, **fields: Any) -> None:
        self.write(key, json.dumps({"schema": SCHEMA, **fields}).encode() + b"\n", expendable=True)

    def read_record(self, key: str) -> dict[str, Any]:
        """Empty if the record is absent or damaged: publishing writes it anew."""
        with self.fetch(key) as path:
            if path is None:
                return {}
            try:
                with open(path, encoding="utf-8") as file:
                    record = json.load(file)
            except (ValueError, RecursionError):
                return {}
        if not isinstance(record, dict) or not isinstance(record.get("schema"), int):
            return {}
        if record["schema"] > SCHEMA:
            raise StoreFailure(f"{self.name}/{key} was written by a newer gdbext; upgrade gdbext")
        return record

    def recorded_units(self, build_id: str) -> list[str] | None:
        """The ids of a build's split units, or None if they were never recorded."""
        ids = self.read_record(key(build_id, "units.json")).get("dwo_ids")
        if isinstance(ids, list) and all(isinstance(i, str) and BUILD_ID.fullmatch(i) for i in ids):
            return ids
        return None
