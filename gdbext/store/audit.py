"""Proves that a program's debug information can be had, by fetching and reading all of it."""

from __future__ import annotations

import functools
from typing import Callable, Sequence

from gdbext import _native
from gdbext.errors import Error, MachineError
from gdbext.render.terminal import plural
from gdbext.store import decay, inventory, pieces
from gdbext.store.base import Store, StoreFailure, key
from gdbext.store.inventory import ElfFile

DAMAGED_UNIT = "a stored unit of its split DWARF is damaged"


def _examine_unit(file: ElfFile) -> str | None:
    return None if _native.split_unit_ids(file.path) else DAMAGED_UNIT


def _fault_of_pieces(store: Store, debug: ElfFile) -> str | None:
    build_id = debug.build_id or ""
    if debug.size < pieces.LEAST_SIZE or not pieces.is_damaged(store, build_id):
        return None
    decay.note_damaged(build_id)
    return (
        f"its pieces in {store.name} are damaged; "
        "publish the build again (on another machine, with --repair)"
    )


def _is_copy_of(program: ElfFile, stored: ElfFile) -> bool:
    is_its = stored.has_code and stored.build_id == program.build_id
    return is_its and _native.same_code(program.path, stored.path)


class Auditor:
    """Asks the stores in turn. `loose` are unstripped files that may stand in for a store's."""

    def __init__(self, stores: Sequence[Store], loose: Sequence[ElfFile] = ()) -> None:
        self._stores = stores
        self._loose = {file.build_id: file for file in loose if file.holds_debug_information}
        self._has_part = functools.lru_cache(None)(
            lambda build_id: self._search(build_id, lambda file: None) is None
        )
        self._unit_fault = functools.lru_cache(None)(
            lambda dwo_id: self._search(dwo_id, _examine_unit)
        )
        # A store that is down is no fault as long as another has everything.
        self.failures: dict[str, str] = {}
        self.without_code: list[ElfFile] = []

    def fault(self, program: ElfFile) -> str | None:
        """What keeps a debugger from getting all of the program's debug information."""
        examine = functools.partial(self._examine, program)
        return self._search(program.build_id or "", examine, program)

    def _search(
        self,
        build_id: str,
        examine: Callable[[ElfFile], str | None],
        program: ElfFile | None = None,
    ) -> str | None:
        faults = []
        if build_id in self._loose:
            faults.append(examine(self._loose[build_id]))
        for store in self._stores:
            if None in faults:
                break
            try:
                with store.fetch(key(build_id, "debuginfo")) as path:
                    file = inventory.inspect(path).readable() if path else None
                    if file and file.build_id == build_id and file.holds_debug_information:
                        faults.append(
                            examine(file)
                            or _fault_of_pieces(store, file)
                            or (self._fault_of_code(store, program, file) if program else None)
                        )
                    elif file:
                        faults.append(
                            f"what {store.name} holds under build ID {build_id} is damaged, "
                            "or is not its debug information; publish the unstripped file again"
                        )
            except StoreFailure as failure:
                self.failures[store.name] = str(failure)
        if None in faults:
            return None
        absent = f"no store has its debug information (build ID {build_id})"
        return faults[0] if faults else f"{absent}; publish the unstripped file, built with -g"

    def _fault_of_code(self, store: Store, program: ElfFile, debug: ElfFile) -> str | None:
        build_id = program.build_id or ""
        with store.fetch(key(build_id, "executable")) as path:
            copies = [inventory.inspect(path).readable()] if path else []
            # In a folder, the two are often links to one file.
            if debug.has_code and not (copies and copies[0].inode == debug.inode):
                copies.append(debug)
            if not copies:
                self.without_code.append(program)
            if all(_is_copy_of(program, copy) for copy in copies):
                return None
        decay.note_damaged(build_id)
        return (
            f"its code in {store.name} is damaged, or differs from this file's; publish the "
            "program and its debug information again (on another machine, with --repair)"
        )

    def _examine(self, program: ElfFile, debug: ElfFile) -> str | None:
        if debug.text != program.text:
            return (
                "the stored file has its build ID but different code; link with -Wl,--build-id=sha1"
            )
        try:
            units = inventory.split_ids(inventory.units_of(debug))
        except MachineError:
            raise
        except Error:
            decay.note_damaged(program.build_id or "")
            return (
                "the stored file is damaged, and its DWARF cannot be read; "
                "publish the unstripped file again (on another machine, with --repair)"
            )
        advice = "publish the unstripped file again, with --look-in"
        if debug.dwz_id and not self._has_part(debug.dwz_id):
            return f"its dwz file (build ID {debug.dwz_id}) is in no store; {advice}"
        faults = [self._unit_fault(dwo_id) for dwo_id in units]
        if DAMAGED_UNIT in faults:
            return f"{DAMAGED_UNIT}; publish the unstripped file again, with --look-in and --repair"
        lost = [fault for fault in faults if fault]
        if lost:
            return f"the split DWARF of {plural(len(lost), 'unit')} is in no store; {advice}"
        return None
