"""Finds the files that hold the rest of a program's debug information.

A name only says where to look: a file is taken if it has the right id.
"""

from __future__ import annotations

import functools
import os
import threading
from typing import Iterable, Sequence

from gdbext import _native
from gdbext.store import inventory
from gdbext.store.inventory import ElfFile, Unit


def folders_of(file: ElfFile) -> list[str]:
    return [os.path.dirname(file.path), os.path.dirname(os.path.realpath(file.path))]


class Companions:
    """Looks where a file says, then among `files`, then under the folders `look_in`."""

    def __init__(self, files: Sequence[ElfFile], look_in: Sequence[str]) -> None:
        self._files = files
        self._look_in = look_in
        self._lock = threading.Lock()
        self._by_build_id: dict[str | None, ElfFile] | None = None
        self._by_dwo_id: dict[str, str] | None = None
        self._split_files: list[ElfFile] = []
        self.ids_in = functools.lru_cache(None)(
            lambda path: set(map(inventory.dwo_key, _native.split_unit_ids(path)))
        )

    def debug_file(self, file: ElfFile) -> ElfFile | None:
        """The separate debug file of a stripped program."""
        name = file.debuglink or ""
        places = [
            os.path.join(top, sub, name) for top in folders_of(file) for sub in ("", ".debug")
        ]
        return self._with_dwarf(file.build_id, places if name else [])

    def dwz_file(self, file: ElfFile) -> ElfFile | None:
        if not file.dwz_id:
            return None
        places = [os.path.join(folder, file.dwz_path or "") for folder in folders_of(file)]
        return self._with_dwarf(file.dwz_id, places)

    def package(self, files: Iterable[ElfFile]) -> ElfFile | None:
        """The .dwp beside one of a build's files."""
        for file in files:
            beside = (f"{file.path}.dwp", f"{os.path.realpath(file.path)}.dwp")
            for path in (f"{file.entry}/dwp",) if file.entry else beside:
                package = inventory.inspect(path).readable()
                if package.content == inventory.SPLIT:
                    return package
        return None

    def split_file(self, file: ElfFile, unit: Unit, package: ElfFile | None) -> str | None:
        """The .dwo or .dwp that holds a split unit of `file`."""
        wanted, name = inventory.dwo_key(unit.dwo_id), unit.dwo_name or ""
        places = [f"{os.path.dirname(file.entry)}/{wanted}/debuginfo"] if file.entry else []
        places.append(os.path.join(unit.folder or "", name))
        for folder in folders_of(file):
            places += [os.path.join(folder, name), os.path.join(folder, os.path.basename(name))]
        for path in places + ([package.path] if package else []):
            if wanted in self.ids_in(path):
                return path
        self._survey()
        with self._lock:
            if self._by_dwo_id is None:
                paths = [split.path for split in self._split_files]
                self._by_dwo_id = {found: path for path in paths for found in self.ids_in(path)}
            return self._by_dwo_id.get(wanted)

    def _with_dwarf(self, build_id: str | None, places: list[str]) -> ElfFile | None:
        files = list(map(inventory.inspect, places))
        for file in files:
            if file.build_id == build_id and file.has_dwarf and not file.defect:
                return file
        found = self._survey().get(build_id)
        for file in files if not found else ():
            file.readable()
        return found

    def _survey(self) -> dict[str | None, ElfFile]:
        with self._lock:
            if self._by_build_id is None:
                files = [*inventory.find(self._look_in), *self._files]
                self._split_files = [file for file in files if file.content == inventory.SPLIT]
                self._by_build_id = {
                    file.build_id: file for file in files if file.has_dwarf and not file.defect
                }
            return self._by_build_id
