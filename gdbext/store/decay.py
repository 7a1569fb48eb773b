"""Stored files whose headers are whole, and whose content is not.

Publishing reads only the headers of what is there already. It reads the rest of a file that was
written to after it was stored, or that `verify` has found damaged on this machine.
"""

from __future__ import annotations

import contextlib
import filecmp
import os

from gdbext._native import caches
from gdbext.errors import Error, MachineError
from gdbext.files import remove_if_there
from gdbext.store import inventory, sections
from gdbext.store.inventory import ElfFile


def _notes() -> str:
    return os.path.join(caches()[0], "damaged")


def note_damaged(build_id: str) -> None:
    with contextlib.suppress(OSError):  # `verify` names --repair too, which needs no note
        os.makedirs(_notes(), exist_ok=True)
        open(os.path.join(_notes(), build_id), "wb").close()


def noted_as_damaged() -> set[str]:
    try:
        return set(os.listdir(_notes()))
    except OSError:
        return set()


def note_repaired(build_id: str) -> None:
    with contextlib.suppress(OSError):
        remove_if_there(os.path.join(_notes(), build_id))


def is_readable(file: ElfFile) -> bool:
    try:
        is_split_unit = file.content == inventory.SPLIT and file.build_id
        if is_split_unit or (file.has_dwarf and file.text != (0, 0)):
            inventory.units_of(file)
    except MachineError:
        raise
    except Error:
        return False
    return True


def is_better(file: ElfFile, stored: ElfFile) -> bool:
    """Whether a build's file should replace another form of it, going by their whole content."""
    if filecmp.cmp(file.path, stored.path, shallow=False) or not is_readable(file):
        return False
    return not sections.lacking_in(file.path, sections.removable(stored.path)) or (
        file.has_dwarf and not is_readable(stored)
    )
