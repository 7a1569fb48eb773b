"""ELF files, found by content and described from their headers."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Iterable, NamedTuple, Sequence

from gdbext import _native
from gdbext.errors import Error, MachineError
from gdbext.explain import explain
from gdbext.paths import exists, is_excluded

if TYPE_CHECKING:  # a listing starts sooner without the report's types
    from gdbext.session import Progress

# The values of Content in csrc/store/inventory.h.
NOT_ELF, PROGRAM, MODULE, OBJECT, DEBUG, SPLIT, DAMAGED, UNREADABLE, PACKAGE, ARCHIVE = range(10)


class Packed(NamedTuple):
    """Where a file came from that was taken out of an archive, a package or an image."""

    archive: str
    name: str  # ARCHIVE/MEMBER
    hold: object  # keeps the copy in the cache


class ElfFile(NamedTuple):
    """InventoryEntry in csrc/store/inventory.h documents the fields."""

    path: str
    content: int
    errno: int
    is_link: bool
    inode: tuple[int, int]
    size: int
    build_id: str | None
    has_dwarf: bool
    has_symtab: bool
    has_debug_data: bool
    may_be_split: bool
    has_trailer: bool
    text: tuple[int, int]
    debuglink: str | None
    dwz_path: str | None
    dwz_id: str | None
    packed: Packed | None = None
    fault: str | None = None  # why a package could not be opened

    @property
    def name(self) -> str:
        """The path to show."""
        return self.packed.name if self.packed else self.path

    @property
    def is_archive(self) -> bool:
        return self.content in (PACKAGE, ARCHIVE)

    @property
    def has_code(self) -> bool:
        return self.content in (PROGRAM, MODULE)

    @property
    def is_stripped(self) -> bool:
        # Only a linked file can do without its symbol table.
        return not self.has_debug_data and not (self.has_symtab and self.content == PROGRAM)

    @property
    def holds_debug_information(self) -> bool:
        return self.content == SPLIT or (self.has_dwarf and not self.defect)

    @property
    def richness(self) -> int:
        """Orders the forms of one build: stripped, with a symbol table, with DWARF, with both."""
        return 2 * self.has_dwarf + self.has_symtab

    @property
    def entry(self) -> str | None:
        """The build's folder, if the file lies in a store."""
        if not self.path.endswith(("debuginfo", "executable")):
            return None
        folder = os.path.dirname(os.path.abspath(self.path))
        return folder if folder.endswith(f"/buildid/{self.build_id}") else None

    @property
    def defect(self) -> str | None:
        if self.content == UNREADABLE:
            return f"cannot be read: {explain(OSError(self.errno, os.strerror(self.errno)))}"
        if self.content == DAMAGED:
            return self.fault or "is a damaged or cut-off ELF file; build or copy it again"
        return None

    def readable(self) -> ElfFile:
        """Raises for a file of which nothing is known."""
        if self.content == UNREADABLE:
            raise MachineError(f"{self.path} {self.defect}")
        return self


class Unit(NamedTuple):
    """UnitReferences in csrc/store/references.h documents the fields."""

    name: str | None
    folder: str | None
    dwo_name: str | None
    dwo_id: int
    sources: list[str]


def inspect(path: str) -> ElfFile:
    return ElfFile(*_native.inspect_elf(path))


def _files_at(root: str, progress: Progress) -> list[ElfFile]:
    unpacked = _native.unpack_elf_files(
        os.path.normpath(root) if root.endswith("/") else root, progress
    )
    if not unpacked:
        return [ElfFile(*fields) for fields in _native.find_elf_files(root)]
    hold, files = unpacked
    return [inspect(copy)._replace(packed=Packed(root, name, hold)) for name, copy in files]


def _files_in(package: ElfFile, progress: Progress) -> list[ElfFile]:
    try:
        return _files_at(package.path, progress)
    except MachineError:
        raise
    except Error as error:
        fault = str(error).replace(f"{package.path}: ", "", 1)
        return [package._replace(content=DAMAGED, fault=fault)]


def find(
    roots: Iterable[str],
    exclude: Sequence[str] = (),
    progress: Progress = None,
    opens_packages: bool = True,
) -> list[ElfFile]:
    """The ELF files at, under or in the roots, sorted by name.

    Among them is what could not be read, and each archive in a folder that was not opened.
    """

    def wanted(files: list[ElfFile], root: str) -> list[ElfFile]:
        return [file for file in files if not (exclude and is_excluded(file.name, root, exclude))]

    found: dict[str, ElfFile] = {}
    for root in roots:
        if not exists(os.path.realpath(root)):
            raise Error(f"{root} does not exist; name a file or a folder of the build")
        for file in wanted(_files_at(root, progress), root):
            if opens_packages and file.content == PACKAGE:
                found.update((each.name, each) for each in wanted(_files_in(file, progress), root))
            else:
                found[file.name] = file
    return [found[path] for path in sorted(found)]


def units_of(file: ElfFile, dwz: ElfFile | None = None, sources: bool = False) -> list[Unit]:
    return list(map(Unit._make, _native.dwarf_units(file.path, dwz.path if dwz else "", sources)))


def dwo_key(dwo_id: int) -> str:
    """A split unit's id in the form of a build ID, under which it is stored."""
    return f"{dwo_id:016x}"


def split_ids(units: Iterable[Unit]) -> list[str]:
    return sorted({dwo_key(unit.dwo_id) for unit in units if unit.dwo_id})
