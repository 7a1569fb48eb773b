"""Reads arguments and local variables through gdb."""

from __future__ import annotations

import contextlib
import json
import time
from typing import Iterator

import gdb

from gdbext.model import Report, Variable
from gdbext.plugin.frames import keeping_selection, matching_frames, threads_by_tid
from gdbext.plugin.load import load_core
from gdbext.plugin.stand_ins import with_stand_ins
from gdbext.plugin.workspace import Workspace
from gdbext.reports.debugger import Unpacked
from gdbext.reports.saved import load_report
from gdbext.reports.variables import TIME_LIMIT_S, FrameVariables, with_variables

FRAMES_MAX = 64
VARIABLES_MAX = 64
ELEMENTS_MAX = 64
DEPTH_MAX = 3
VALUE_LENGTH_MAX = 500


def _symbols(frame: gdb.Frame) -> list[gdb.Symbol]:
    """Arguments first; an inner variable hides an outer one of the same name."""
    found: dict[str, gdb.Symbol] = {}
    with contextlib.suppress(RuntimeError):
        block: gdb.Block | None = frame.block()
        while block and not block.is_static:
            for symbol in block:
                if symbol.is_argument or symbol.is_variable:
                    found.setdefault(symbol.name, symbol)
            block = None if block.function else block.superblock
    return sorted(found.values(), key=lambda symbol: not symbol.is_argument)[:VARIABLES_MAX]


def _variable(frame: gdb.Frame, symbol: gdb.Symbol) -> Variable:
    text = None
    # Pretty-printers are arbitrary code, run on memory that may be garbage.
    with contextlib.suppress(Exception):
        value = symbol.value(frame)
        text = value.format_string(max_elements=ELEMENTS_MAX, max_depth=DEPTH_MAX, deref_refs=True)
        text = text if len(text) <= VALUE_LENGTH_MAX else text[:VALUE_LENGTH_MAX] + "..."
    return Variable(symbol.name, str(symbol.type), text, symbol.is_argument)


def read_variables(report: Report) -> Iterator[FrameVariables]:
    """Raises TimeoutError if the time runs out."""
    deadline = time.monotonic() + TIME_LIMIT_S
    in_gdb = threads_by_tid()
    for thread in report.threads:
        own = [
            i for i, frame in enumerate(thread.frames) if frame.line and frame.role != "machinery"
        ]
        del own[FRAMES_MAX:]
        if not own or thread.tid not in in_gdb:
            continue
        in_gdb[thread.tid].switch()
        for index, frame in sorted(
            matching_frames(thread.frames, own[-1] + 1), key=lambda pair: pair[0]
        ):
            if time.monotonic() > deadline:
                raise TimeoutError
            if index in own:
                yield (
                    thread.tid,
                    index,
                    tuple(_variable(frame, symbol) for symbol in _symbols(frame)),
                )


def add_variables(report: Report) -> Report:
    """For the core or process that this gdb has."""
    found: list[FrameVariables] = []
    may_call = "on" if gdb.parameter("may-call-functions") else "off"
    gdb.execute("set may-call-functions off")
    try:
        with keeping_selection():
            found.extend(read_variables(report))
    except TimeoutError:
        return with_variables(report, found, "the time limit was reached")
    finally:
        gdb.execute(f"set may-call-functions {may_call}")
    return with_variables(report, found, None)


def serve(core: int, request: int, results: int) -> None:
    """The job of the gdb that gdbext.reports.variables starts. The last line says how it went."""
    with open(request, "rb") as source, open(results, "w", buffering=1) as sink:
        report = load_report(source.read(), "the request")
        unpacked, workspace = Unpacked(core), Workspace()
        workspace.add_files(with_stand_ins(report, unpacked.path, workspace.root))
        try:
            load_core(unpacked, report, workspace)
            for entry in read_variables(report):
                print(json.dumps(entry), file=sink)
        except Exception as error:
            print(json.dumps(str(error) or "the time limit was reached"), file=sink)
        else:
            print("null", file=sink)
