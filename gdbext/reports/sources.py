"""Source files that are known to belong to a build."""

from __future__ import annotations

import itertools
import os
import re

from gdbext import paths
from gdbext.errors import MachineError
from gdbext.model import Module, Report
from gdbext.render.text import Excerpt
from gdbext.session import Progress, Session
from gdbext.text_file import as_path, without_bom

CONTEXT_LINES = 3
SOURCE_SIZE_MAX = 64 << 20
LINE_SHOWN_MAX = 200


def depends_on_reader(file: str) -> bool:
    """Bazel records its folder as /proc/self/cwd, which now means that of whoever reads it."""
    return bool(re.match(r"/+(proc|dev/(fd|stdin))(/|$)", os.path.normpath(file)))


def _unchanged_since_build(file: str, module: Module) -> bool:
    """A download's age says nothing, but a local build is younger than all of its sources."""
    built = [module.files.debug, module.files.executable]
    local = [path for path in built if path and not path.startswith(paths.download_cache())]
    try:
        changed = os.stat(file).st_mtime_ns
        return bool(local) and all(changed <= os.stat(as_path(path)).st_mtime_ns for path in local)
    except OSError:
        return False


def find_source(
    session: Session, module: Module, file: str, progress: Progress, failures: list[str]
) -> str | None:
    """A local path with the content that `file` had when the module was built, or None.

    A download that fails adds a warning to `failures`.
    """
    if not file.startswith("/") or not module.files.debug:
        return None
    file = as_path(file)
    for store in session.symbols if module.build_id else ():
        stored = f"{store}/buildid/{module.build_id}/source{os.path.normpath(file)}"
        if os.path.isfile(stored):
            return stored
    if not depends_on_reader(file) and _unchanged_since_build(file, module):
        return file
    try:
        return session.download_source(module.build_id, file, progress) if module.build_id else None
    except MachineError as error:
        failures.append(f"Source is missing: {error}.")
        return None


def with_failures(report: Report, failures: list[str]) -> Report:
    """They leave its frames as they are, so they are not among the report's own `failures`."""
    if not failures:
        return report
    return report._replace(complete=False, warnings=(*report.warnings, *failures))


def with_excerpt(
    session: Session, report: Report, progress: Progress = None
) -> tuple[Report, Excerpt | None]:
    """The source around the crash, and the report with a warning if that could not be had."""
    failures: list[str] = []
    excerpt = _crash_excerpt(session, report, progress, failures)
    return with_failures(report, failures), excerpt


def _crash_excerpt(
    session: Session, report: Report, progress: Progress, failures: list[str]
) -> Excerpt | None:
    thread = report.threads[0]
    frame = thread.frames[thread.guilty_index()] if thread.frames else None
    module = report.module_of(frame) if frame else None
    if not (frame and frame.file and frame.line and module):
        return None
    path = find_source(session, module, frame.file, progress, failures)
    first = max(frame.line - CONTEXT_LINES, 1)
    try:
        if not path or not os.path.isfile(path) or os.path.getsize(path) > SOURCE_SIZE_MAX:
            return None
        with open(path, encoding="utf-8", errors="backslashreplace") as source:
            window = itertools.islice(source, first - 1, frame.line + CONTEXT_LINES)
            lines = [without_bom(line).rstrip()[:LINE_SHOWN_MAX] for line in window]
    except OSError as error:
        failures.append(f"Source is missing: cannot read {path}: {error.strerror}.")
        return None
    return (
        Excerpt(frame.file, first, lines, frame.line) if first + len(lines) > frame.line else None
    )
