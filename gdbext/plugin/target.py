"""Describes what gdb has loaded or is running, so that the engine can report on it."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import struct
import tempfile

import gdb

from gdbext.commands.host import ProcessExited
from gdbext.errors import Error, UsageError
from gdbext.plugin.batch import is_batch
from gdbext.plugin.frames import keeping_selection
from gdbext.plugin.load import LoadedCore
from gdbext.processors import NAMES, Processor, processor_in_gdb
from gdbext.reports.live import LiveProcess, LiveThread, Region
from gdbext.text_file import as_path

# How a debugger stops a thread, as opposed to what kills one.
STOPPING_SIGNALS = (0, signal.SIGSTOP, signal.SIGTRAP, signal.SIGINT)
FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
HARMLESS_SIGNALS = (signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH)
EXTRA_FILES_MAX = 64


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"SIG{number}")


def _register(frame: gdb.Frame, name: str, word_size: int) -> int:
    try:
        return int(frame.read_register(name)) & ((1 << 8 * word_size) - 1)
    except (ValueError, gdb.error):
        return 0


def _siginfo(word_size: int) -> bytes:
    try:
        info = gdb.parse_and_eval("$_siginfo")
        code, fields = int(info["si_code"]), info["_sifields"]
        detail = int(fields["_sigfault"]["si_addr"] if code > 0 else fields["_kill"]["si_pid"])
        return struct.pack(
            "<iiiQ" if word_size == 4 else "<iii4xQ", int(info["si_signo"]), 0, code, detail
        )
    except gdb.error:
        return bytes(24)


def _thread_name(thread: gdb.InferiorThread) -> bytes:
    try:
        return (thread.name or "").encode()
    except UnicodeError:  # the kernel cuts a name at 15 bytes, even within a character
        return b""


def _descriptor_link(inferior: gdb.Inferior, number: int) -> bytes:
    """Empty unless the process is on this machine and has such a descriptor."""
    if inferior.connection and inferior.connection.type == "native":
        with contextlib.suppress(OSError):
            return os.readlink(b"/proc/%d/fd/%d" % (inferior.pid, number))
    return b""


def _describe_thread(thread: gdb.InferiorThread, processor: Processor) -> tuple[LiveThread, bytes]:
    thread.switch()
    frame = gdb.newest_frame()
    names = [*processor.registers, processor.thread_pointer, processor.syscall]
    *values, thread_pointer, syscall = (
        _register(frame, name, processor.word_size) for name in names
    )
    argument = values[processor.registers.index(processor.syscall_argument)]
    described = LiveThread(
        thread.ptid[1],
        int(frame.pc()),
        values,
        thread_pointer,
        syscall & 0xFFFF,
        _thread_name(thread),
        _descriptor_link(thread.inferior, argument),
    )
    return described, _siginfo(processor.word_size)


def _proc_file(inferior: gdb.Inferior, tid: int, name: str) -> bytes:
    """By a thread, since the main one may have exited."""
    path = f"/proc/{inferior.pid}/task/{tid}/{name}"
    with contextlib.ExitStack() as stack:
        if inferior.connection and inferior.connection.type != "native":
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            gdb.execute(f"remote get {path} /proc/self/fd/{copy.fileno()}", to_string=True)
            path = copy.name
        with open(path, "rb") as file:
            return file.read()


def _regions(maps: bytes) -> list[Region]:
    regions = []
    for line in maps.splitlines():
        span, access, offset, _, _, *name = os.fsdecode(line).split(None, 5)
        start, end = (int(address, 16) for address in span.split("-"))
        path = name[0] if name and name[0].startswith("/") else None
        regions.append(Region(start, end, access, int(offset, 16), path))
    return regions


def _would_survive(number: int, status: bytes) -> bool:
    """gdb also stops on signals that are ignored or handled. A handled fault still counts."""
    if number in STOPPING_SIGNALS or number in FAULTS:
        return False
    masks = re.findall(rb"^Sig(?:Cgt|Ign):\s*(\w+)", status, re.MULTILINE)
    return number in HARMLESS_SIGNALS or any(int(mask, 16) >> (number - 1) & 1 for mask in masks)


def _live_process(inferior: gdb.Inferior) -> LiveProcess:
    if any(thread.is_running() for thread in inferior.threads()):
        raise Error("the process is running; stop all of it first, with `interrupt -a`")
    architecture = gdb.newest_frame().architecture()
    processor = processor_in_gdb(architecture.name())
    is_little_endian = int(gdb.Value(b"\1\0", architecture.integer_type(16, False))) == 1
    if not processor or not is_little_endian:
        raise Error(f"only little-endian {NAMES} processes can be reported on; use `bt`")
    selected = gdb.selected_thread()
    with keeping_selection():
        ordered = sorted(inferior.threads(), key=lambda thread: thread != selected)
        threads = []
        for thread in ordered:
            with contextlib.suppress(gdb.error):  # one that has exited has no registers
                threads.append(_describe_thread(thread, processor))
    threads.sort(key=lambda thread: thread[1][0] in STOPPING_SIGNALS)
    tid, siginfo = threads[0][0].tid, threads[0][1]
    if _would_survive(siginfo[0], _proc_file(inferior, tid, "status")):
        if is_batch():  # the run is unfinished, so it must not pass
            name = _signal_name(siginfo[0])
            raise Error(
                f"the program has only stopped on {name}, which does not kill it; "
                f"add -ex 'handle {name} nostop noprint' before `run`"
            )
        siginfo = bytes(len(siginfo))

    def read_memory(address: int, size: int) -> bytes:
        try:
            return bytes(inferior.read_memory(address, size))
        except gdb.MemoryError:
            return b""

    return LiveProcess(
        processor.machine,
        processor.word_size,
        inferior.pid,
        siginfo,
        _proc_file(inferior, tid, "auxv"),
        [thread for thread, _ in threads],
        _regions(_proc_file(inferior, tid, "maps")),
        read_memory,
    )


def _core_path() -> str:
    # gdb before 18 has no other way to tell.
    found = re.search(
        r"`(.*)',\s+file type", gdb.execute("info target", to_string=True).partition("core")[2]
    )
    if not found:
        raise UsageError("gdb does not say which core it has loaded; name the file")
    return as_path(found[1])


def _no_process() -> Error:
    status, number = (gdb.convenience_variable(name) for name in ("_exitcode", "_exitsignal"))
    if status is not None:
        return ProcessExited(int(status), None)
    if number is not None:
        return ProcessExited(None, _signal_name(int(number)))
    return UsageError("gdb has no core or process; name a dump, or `run` the program first")


def current_target() -> tuple[str | LiveProcess, list[str]]:
    """The core's path or the process, and the files that gdb was given for it."""
    inferior = gdb.selected_inferior()
    if not inferior.connection or not inferior.threads():
        raise _no_process()
    loaded = LoadedCore.selected()
    if loaded and loaded.core and loaded.connection == inferior.connection_num:
        return loaded.core.path_for_engine, [loaded.workspace.root, loaded.workspace.debug_folder]
    files = []
    for objfile in gdb.objfiles():
        with contextlib.suppress(UnicodeError):  # the process names its files too
            files.append(as_path(objfile.filename or ""))
    files = list(filter(os.path.isfile, files))[:EXTRA_FILES_MAX]
    try:
        return _core_path() if inferior.connection.type == "core" else _live_process(
            inferior
        ), files
    except gdb.error as error:
        raise Error(
            f"gdb cannot describe the process ({error}); stop it, or report on its gcore"
        ) from None
