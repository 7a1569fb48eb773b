"""Leads gdb through code that is missing or has no unwind rules, where it would only guess."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple

import gdb
import gdb.unwinder

from gdbext import _native
from gdbext.model import Report
from gdbext.processors import PROCESSORS
from gdbext.session import Session


class _FrameId(NamedTuple):
    sp: gdb.Value
    pc: gdb.Value


class CrossingUnwinder(gdb.unwinder.Unwinder):
    def __init__(self, arch: str, crossings: Iterable[_native._Crossing]) -> None:
        super().__init__("gdbext")
        self._names = [PROCESSORS[arch].pc, *PROCESSORS[arch].registers]
        # Not a global one, since other inferiors may have the same addresses.
        self._program_space = gdb.selected_inferior().progspace
        self._inherited = PROCESSORS[arch].inherited
        self._callers = {(pc, sp): (caller, *values) for pc, sp, caller, values in crossings}

    def __call__(self, pending_frame: Any) -> Any:
        try:
            pc, sp = pending_frame.read_register("pc"), pending_frame.read_register("sp")
            caller = self._callers.get((int(pc), int(sp)))
        except gdb.error:
            return None
        if caller is None:
            return None
        # Ids must grow outwards, and the callee's is this frame's stack pointer.
        found = pending_frame.create_unwind_info(_FrameId(sp + 1, pc))
        for name, value in zip(self._names, caller):
            if value is not None:
                kind = pending_frame.architecture().integer_type(8 * sp.type.sizeof, False)
                found.add_saved_register(name, gdb.Value(value).cast(kind))
        for name in self._inherited:
            found.add_saved_register(name, pending_frame.read_register(name))
        return found

    def register(self) -> None:
        gdb.unwinder.register_unwinder(self._program_space, self, replace=True)

    def unregister(self) -> None:
        unwinders = self._program_space.frame_unwinders
        unwinders[:] = [each for each in unwinders if each is not self]
        gdb.invalidate_cached_frames()


def unwinder_for(report: Report, core: str) -> CrossingUnwinder | None:
    """None if gdb can find every frame by itself."""
    lacking = {m.name for m in report.modules if not m.files.executable} - {"[vdso]"}
    is_sparse = PROCESSORS[report.process.arch].has_sparse_rules
    if not any(
        frame.module in lacking or (is_sparse and frame.trust == "scan")
        for thread in report.threads
        for frame in thread.frames
    ):
        return None
    files = (file for m in report.modules for file in (m.files.executable, m.files.debug) if file)
    with Session(set(files), offline=True, recorded_paths=False) as session:
        return CrossingUnwinder(report.process.arch, _native.crossings(session.native, core, None))
