"""--full for a dump: a second gdb loads it, so that the user's own stays as it is."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from typing import Iterable, Tuple

from gdbext import paths
from gdbext._native import core_attributes, to_json
from gdbext.archives import is_file_or_member, with_archive_of
from gdbext.errors import NotADump
from gdbext.model import Report, Variable
from gdbext.processors import is_native
from gdbext.reports.debugger import find_gdb, unpack_core
from gdbext.reports.saved import load_report
from gdbext.session import Progress, Session

TIME_LIMIT_S = 30
# What gdb may take on top of that to load the symbols, or to get stuck in one value.
GRACE_S = 60

# A tid, the index of a frame, and its variables.
FrameVariables = Tuple[int, int, Tuple[Variable, ...]]


def with_variables(report: Report, found: Iterable[FrameVariables], trouble: str | None) -> Report:
    by_frame = {(tid, index): variables for tid, index, variables in found}
    threads = tuple(
        thread._replace(
            frames=tuple(
                frame._replace(variables=by_frame[thread.tid, index])
                if (thread.tid, index) in by_frame
                else frame
                for index, frame in enumerate(thread.frames)
            )
        )
        for thread in report.threads
    )
    warnings = (
        (f"Variables are missing: {trouble.rstrip('.')}. `gdbext debug` can show them.",)
        if trouble
        else ()
    )
    return report._replace(threads=threads, warnings=report.warnings + warnings)


def _ask_gdb(report: Report, core: int) -> Report:
    foreign = not is_native(report.process.arch, os.uname().machine)
    gdb = (foreign and shutil.which("gdb-multiarch")) or find_gdb()
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as results:
        request.write(to_json(report).encode())
        request.seek(0)
        descriptors = (core, request.fileno(), results.fileno())
        serve = f"python import gdbext.plugin.variables as v; v.serve{descriptors}"
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [gdb, "-nx", "-batch", "-x", paths.LOADER, "-ex", serve],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=descriptors,
                timeout=TIME_LIMIT_S + GRACE_S,
                check=False,
            )
        results.seek(0)
        entries = [json.loads(line) for line in results if line.endswith(b"\n")]
    finished = entries and not isinstance(entries[-1], list)
    trouble = entries.pop() if finished else "gdb stopped or ran out of time"
    found = (
        (tid, index, tuple(Variable(*fields) for fields in variables))
        for tid, index, variables in entries
    )
    return with_variables(report, found, trouble)


def report_with_variables(session: Session, dump: str, env: bool, progress: Progress) -> Report:
    try:
        core = unpack_core(dump, progress)
    except NotADump:
        if not is_file_or_member(dump):
            raise
        report = session.read(dump, env=env, progress=progress)
        if isinstance(report, bytes):
            return load_report(report, dump, env=env, full=True)
        return with_variables(report, (), "only cores have them")
    try:
        with with_archive_of(dump, session) as fuller:
            report = fuller.report(
                core.path_for_engine, env=env, all_modules=True, full=True, progress=progress
            )
            systemd = core_attributes(dump) or None
            report = report._replace(process=report.process._replace(systemd=systemd))
            return _ask_gdb(report, core.descriptor)
    finally:
        core.close()
