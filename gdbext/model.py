"""The report. docs/report.md describes each field.

The engine builds these by position, and JSON mirrors them: a field with a default is left out when
it has that value. Addresses are hex strings, and what is unknown is None.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

SCHEMA = 1


class Variable(NamedTuple):
    name: str
    type: str | None
    value: str | None
    argument: bool


class Frame(NamedTuple):
    pc: str
    module: str | None
    offset: str | None
    function: str | None
    file: str | None
    line: int | None
    inlined: bool
    trust: str
    repeat: int
    role: str
    cycle: int = 0
    signal_frame: bool = False
    after_gap: bool = False
    variables: tuple[Variable, ...] | None = None
    other_names: tuple[str, ...] = ()
    within: str | None = None


class Wait(NamedTuple):
    mutex: str | None
    owner: int


class Call(NamedTuple):
    """One of a traced thread's last calls. `file` and `line` say where it was made."""

    function: str | None
    module: str | None
    offset: str
    file: str | None
    line: int | None
    depth: int
    open: bool


class PythonFrame(NamedTuple):
    function: str
    file: str
    line: int | None
    interpreter: int
    role: str
    native: int | None
    turn: int = 0
    variables: tuple[Variable, ...] | None = None


class PythonException(NamedTuple):
    type: str
    message: str | None


class PythonThread(NamedTuple):
    holds_gil: bool
    name: str | None
    frames: tuple[PythonFrame, ...]
    waits_for_gil: bool
    raising: PythonException | None = None
    handling: PythonException | None = None


class Interpreter(NamedTuple):
    id: int
    gil: str
    gil_holder: int | None
    collecting: bool


class PythonRuntime(NamedTuple):
    version: str
    free_threaded: bool
    interpreters: tuple[Interpreter, ...]


class Thread(NamedTuple):
    tid: int
    crashed: bool
    stop: str
    frames: tuple[Frame, ...]
    waits_for: Wait | None = None
    last_calls: tuple[Call, ...] = ()
    python: PythonThread | None = None

    def guilty_index(self) -> int:
        """The index of the frame to look at first: the innermost in the program's own code."""
        kept = [
            i
            for i, frame in enumerate(self.frames)
            if frame.role in ("user", "shared") and frame.module
        ]
        for index in kept:
            frame = self.frames[index]
            # Shared code is the program's own too, unless it came with the system.
            if frame.role == "user" or re.match(r"/(?!usr/(include|lib|src)/)", frame.file or ""):
                return index
        return kept[0] if kept else 0


class SplitUnit(NamedTuple):
    name: str
    path: str


class Files(NamedTuple):
    """Local files that match a module."""

    executable: str | None
    debug: str | None
    shared_debug: str | None = None
    split_debug: tuple[SplitUnit, ...] = ()
    patched: bool = False


class Module(NamedTuple):
    name: str
    path: str | None
    build_id: str | None
    start: str
    end: str
    symbols: str
    source: str | None
    matched_by: str | None
    files: Files
    tried: tuple[str, ...] = ()
    loader_path: str | None = None
    package: str | None = None


class Process(NamedTuple):
    pid: int | None
    executable: str | None
    arch: str
    command_line: tuple[str, ...] | None = None
    environment: tuple[str, ...] | None = None
    systemd: dict[str, str] | None = None

    @property
    def name(self) -> str | None:
        return os.path.basename(self.executable) if self.executable else None


class Crash(NamedTuple):
    signal: str | None
    kind: str
    address: str | None
    message: str | None
    thread: int | None
    sender: int | None = None
    deadlock: tuple[int, ...] = ()


class Fingerprint(NamedTuple):
    id: str
    title: str
    exact: str
    weak: bool
    generic: bool
    version: int
    inputs: tuple[str, ...]


class Report(NamedTuple):
    schema: int
    process: Process
    crash: Crash
    fingerprint: Fingerprint
    complete: bool
    warnings: tuple[str, ...]
    threads: tuple[Thread, ...]
    modules: tuple[Module, ...]
    python: PythonRuntime | None = None
    failures: tuple[str, ...] = ()

    def module_of(self, frame: Frame) -> Module | None:
        start = hex(int(frame.pc, 16) - int(frame.offset, 16)) if frame.offset else None
        return next((module for module in self.modules if module.start == start), None)
