"""The report, as named tuples that mirror its JSON. docs/report.md describes each field.

Generated from csrc/model/fields.def by scripts/generate_model.py; do not edit.
"""

from __future__ import annotations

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
    never_returns: bool = False
    folder: str | None = None
    code_hash: str | None = None
    language: str | None = None


class Wait(NamedTuple):
    mutex: str | None
    owner: int | None
    kind: str | None = None
    name: str | None = None
    timed: bool = False
    owner_state: str | None = None
    address: str | None = None
    call: str | None = None
    descriptor: int | None = None
    descriptor_type: str | None = None


class Call(NamedTuple):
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
    name: str | None = None


class Task(NamedTuple):
    name: str | None
    language: str
    state: str
    count: int  # type: ignore[assignment]
    frames: tuple[Frame, ...]
    waits_on: str | None = None
    address: str | None = None
    ids: str | None = None
    other_names: tuple[str, ...] = ()
    thread: int = 0
    crashed: bool = False
    internal: bool = False
    created_by: Frame | None = None
    stop: str | None = None
    blamed: bool = False


class SplitUnit(NamedTuple):
    name: str
    path: str


class Files(NamedTuple):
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


class SystemCall(NamedTuple):
    number: int
    name: str | None = None
    abi: str | None = None


class InstructionSet(NamedTuple):
    name: str
    missing: bool = False


class BlockEvent(NamedTuple):
    thread: str
    frames: tuple[Frame, ...]


class Exiting(NamedTuple):
    thread: int
    function: str


class Process(NamedTuple):
    pid: int | None
    executable: str | None
    arch: str
    command_line: tuple[str, ...] | None = None
    environment: tuple[str, ...] | None = None
    systemd: dict[str, str] | None = None


class Access(NamedTuple):
    type: str
    size: int = 0
    expression: str | None = None
    within: str | None = None
    virtual: bool = False


class Index(NamedTuple):
    value: int
    expression: str | None = None


class Pointer(NamedTuple):
    value: str
    expression: str | None = None
    function: str | None = None
    text: str | None = None
    bad_index: Index | None = None


class Neighbour(NamedTuple):
    address: str
    size: int
    class_: str | None = None


class Block(NamedTuple):
    state: str
    address: str
    size: int = 0
    class_: str | None = None
    offset: int | None = None
    expression: str | None = None
    damage: str | None = None
    previous: Neighbour | None = None
    unsure: bool = False


class Crash(NamedTuple):
    signal: str | None
    kind: str
    address: str | None
    message: str | None
    thread: int | None
    sender: int | None = None
    deadlock: tuple[int, ...] = ()
    access: Access | None = None
    pointer: Pointer | None = None
    system_call: SystemCall | None = None
    instruction_set: InstructionSet | None = None
    check: str | None = None
    allocated: BlockEvent | None = None
    freed: BlockEvent | None = None
    exiting: Exiting | None = None
    block: Block | None = None
    requested: int = 0
    blocker: int | None = None
    misaligned: bool = False


class Site(NamedTuple):
    at: str | None = None
    build: str | None = None
    source: str | None = None
    pointer: str | None = None
    fault: str | None = None
    finding: str | None = None
    message: str | None = None
    needs_message: bool = False
    callers: tuple[str, ...] = ()
    passed: int = 0
    distance: int = 0
    column: int = 0
    compiler: str | None = None
    functions: tuple[str, ...] = ()


class Fingerprint(NamedTuple):
    id: str
    title: str
    exact: str
    weak: bool
    generic: bool
    version: int
    inputs: tuple[str, ...]
    site: Site | None = None


class LogPlace(NamedTuple):
    crash: int
    crashes: int


class Release(NamedTuple):
    name: str
    commit: str | None = None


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
    tasks: tuple[Task, ...] = ()
    log: LogPlace | None = None
    release: Release | None = None
