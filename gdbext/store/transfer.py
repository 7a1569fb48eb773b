"""Publishing one store to another: what goes along with the ELF files, and what is lost."""

from __future__ import annotations

import os
import stat
from typing import Iterator, NoReturn, Sequence

from gdbext.errors import Status
from gdbext.paths import exists, is_excluded
from gdbext.store import decay, inventory, labels, pieces, releases
from gdbext.store.base import BUILD_ID, Store, key
from gdbext.store.findings import Finding, for_each
from gdbext.store.folder import FolderStore
from gdbext.store.inventory import ElfFile
from gdbext.store.sources import is_under

SLOTS = ("debuginfo", "executable", "dwp")
MEND = "publish the build's original files to the new store"


def _entries(root: str, files: Sequence[ElfFile]) -> Iterator[str]:
    """The builds' folders at or under `root`, even those with no ELF file left in them."""
    top = os.path.abspath(root)
    lists = {os.path.dirname(file.entry) for file in files if file.entry}
    for folder in lists | {top, os.path.dirname(top), os.path.join(top, "buildid")}:
        is_near = is_under(folder, top) or folder == os.path.dirname(top)
        if is_near and os.path.basename(folder) == "buildid" and os.path.isdir(folder):
            for name in filter(BUILD_ID.fullmatch, os.listdir(folder)):
                if is_under(os.path.join(folder, name), top):
                    yield os.path.normpath(os.path.join(root, os.path.relpath(folder, top), name))


def _fault(file: ElfFile, build_id: str) -> str | None:
    is_foreign = file.build_id != build_id and not file.path.endswith("dwp")
    if file.readable().defect or file.content == inventory.NOT_ELF or is_foreign:
        return "is empty, damaged or from another build"
    return None if decay.is_readable(file) else "has DWARF that cannot be read"


def damage_in(
    roots: Sequence[str], exclude: Sequence[str], files: Sequence[ElfFile], target: Store
) -> list[Finding]:
    """The stored files under the roots that cannot be copied. Their store may be deleted next."""

    def examine(paths: list[str]) -> list[Finding]:
        entry = os.path.dirname(paths[0])
        if not any(exists(os.path.join(entry, slot)) for slot in SLOTS) and os.listdir(entry):
            return [Finding(entry, f"has no ELF files left; {MEND}", Status.ERROR)]
        stored = [inventory.inspect(path) for path in paths if exists(path)]
        distinct = {file.inode: file for file in stored}
        faults = {key: _fault(file, os.path.basename(entry)) for key, file in distinct.items()}
        return [
            Finding(file.path, f"{faults[file.inode]}, so it was not copied; {MEND}", Status.ERROR)
            for file in stored
            if faults[file.inode]
        ]

    own = os.path.realpath(target.folder) if isinstance(target, FolderStore) else None
    builds = {}
    for root in roots:
        for entry in _entries(root, files):
            paths = [os.path.join(entry, slot) for slot in SLOTS]
            paths = [path for path in paths if not is_excluded(path, root, exclude)]
            if paths and os.path.realpath(os.path.join(entry, "../..")) != own:
                builds[entry] = paths
    return for_each(list(builds.values()), examine, lambda paths: paths[0], lambda *_: None)


def copy_labels(entry: str, store: Store, build_id: str) -> bool:
    """Returns whether there were any. A folder keeps their dates, so builds age alike in both."""
    origin = FolderStore(os.path.dirname(os.path.dirname(entry)))
    dates = labels.dates_in(entry)
    for label, date in dates.items():
        place = labels.key_of(build_id, label)
        if (store.modified(place) or 0) < int(date):
            store.write_record(place, name=origin.read_record(place).get("name", ""))
            if isinstance(store, FolderStore):
                os.utime(store.path(place), (date, date))
    return bool(dates)


def releases_in(entry: str) -> list[releases.Release]:
    path = os.path.join(entry, releases.FILE)
    return releases.in_file(path) if exists(path) and not os.path.islink(path) else []


def _raise(error: OSError) -> NoReturn:
    raise error


def copy_sources(entry: str, store: Store, build_id: str) -> bool:
    """Returns whether any was missing. Links are left out: they could lead to any file."""

    def copy(path: str) -> bool:
        place = key(build_id, os.path.relpath(path, entry))
        if store.modified(place) is not None or not stat.S_ISREG(os.lstat(path).st_mode):
            return False
        with open(path, "rb") as file:
            store.write(place, file.read())
        return True

    top, record = os.path.join(entry, "source"), os.path.join(entry, "sources.json")
    if not exists(top) or os.path.islink(top):
        return False
    copied = [
        copy(os.path.join(folder, name))
        for folder, _, names in os.walk(top, onerror=_raise)
        for name in names
        if os.path.join(folder, name) != os.path.join(entry, pieces.FILE)  # they are made anew
    ]
    if exists(record):
        store.settle()  # or the record could outlast the files
        copy(record)
    return any(copied)
