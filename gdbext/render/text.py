"""The report as text. It leads with the answer."""

from __future__ import annotations

from typing import Iterator, NamedTuple, Sequence

from gdbext.model import Module, Report, Thread
from gdbext.render.frames import FrameWriter, common_folder
from gdbext.render.python import (
    gil_state,
    own_frames,
    runtime_summary,
    shape_of,
    stack_lines,
    thread_names,
)
from gdbext.render.terminal import Palette, printable, table

WHY_STOPPED = {
    "memory-missing": "the dump lacks the rest of this stack",
    "no-caller": "no further caller could be verified",
    "loop": "the frames go round in a circle from here",
    "frame-limit": "the limit of frames is reached",
}


class Excerpt(NamedTuple):
    """Source lines around the one that crashed."""

    file: str
    first_line: int
    lines: Sequence[str]
    marked_line: int


def _ranges(numbers: Sequence[int]) -> str:
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ", ".join(str(low) if low == high else f"{low}-{high}" for low, high in runs)


def package_label(module: Module) -> str | None:
    """The name and version in a module's .note.package."""
    if not module.package:
        return None
    import json

    try:
        package = json.loads(module.package)
        return " ".join(str(package[key]) for key in ("name", "version") if key in package) or None
    except (ValueError, TypeError, RecursionError):
        return None


def _summary(report: Report, paint: Palette) -> Iterator[str]:
    process, crash, fingerprint = report.process, report.crash, report.fingerprint
    subject = (process.name or "the process") + (f" (pid {process.pid})" if process.pid else "")
    event = f"died of {crash.signal}" if crash.signal else "was still alive"
    yield paint.alarm(f"{subject} {event}: {crash.kind.replace('-', ' ')}")
    for line in (crash.message or "").splitlines():
        yield "  " + printable(line)
    weak = " (weak)" if fingerprint.weak else ""
    yield printable(f"  bug {fingerprint.id}{weak}: {fingerprint.title}")
    if crash.deadlock and crash.kind != "deadlock":
        yield f"  threads {_ranges(crash.deadlock)} were deadlocked as well"
    if report.python:
        yield printable(f"  {runtime_summary(report.python)}")
    on_stack = {frame.module for frame in report.threads[0].frames}
    packages = (package_label(module) for module in report.modules if module.name in on_stack)
    for label in dict.fromkeys(filter(None, packages)):
        yield printable(f"  package {label}")
    if process.systemd:
        facts = ", ".join(f"{name} {value}" for name, value in process.systemd.items())
        yield paint.faint(f"  systemd-coredump: {facts}")


def _heading(threads: Sequence[Thread]) -> str:
    first = threads[0]
    if len(threads) > 1:
        heading = (
            f"{len(threads)} threads with the same stack ({_ranges([t.tid for t in threads])})"
        )
    else:
        heading = f"Thread {first.tid}" + (" (crashed)" if first.crashed else "")
    heading += thread_names(threads) + gil_state(first)
    if first.waits_for and (first.waits_for.mutex or not first.python):
        lock = f"mutex {first.waits_for.mutex}" if first.waits_for.mutex else "a lock"
        heading += f", waiting for {lock}, which thread {first.waits_for.owner} holds"
    return heading


def _excerpt(excerpt: Excerpt, writer: FrameWriter) -> Iterator[str]:
    yield ""
    yield "  " + writer.paint.file(writer.place(excerpt.file, excerpt.marked_line))
    for number, text in enumerate(excerpt.lines, excerpt.first_line):
        marked = number == excerpt.marked_line
        line = f"  {'>' if marked else ' '} {number:>5}  {text.expandtabs(4)}".rstrip()
        yield writer.paint.heading(line) if marked else printable(line)


def _report_lines(
    report: Report, paint: Palette, show_all: bool, excerpt: Excerpt | None
) -> Iterator[str]:
    yield from _summary(report, paint)
    groups: dict[Thread, list[Thread]] = {}
    for thread in report.threads:
        groups.setdefault(shape_of(thread), []).append(thread)
    source_root = common_folder(frame for shape in groups for frame in own_frames(shape))
    writer = FrameWriter(paint, source_root, show_all)
    for shape, threads in groups.items():
        yield ""
        yield paint.heading(_heading(threads))
        if stack := "\n".join(stack_lines(shape, writer)):
            yield stack
        if shape.stop in WHY_STOPPED:
            yield writer.note(WHY_STOPPED[shape.stop])
        if excerpt and threads[0] is report.threads[0]:
            yield from _excerpt(excerpt, writer)
        if shape.last_calls:
            from gdbext.render.last_calls import report_lines

            yield from report_lines(shape.last_calls, writer)
    process = report.process
    for title, entries in (
        ("Command line", process.command_line),
        ("Environment", process.environment),
    ):
        if entries is not None:
            yield ""
            yield paint.heading(title)
            yield from ("  " + printable(entry) for entry in entries)
    if report.warnings or not report.complete:
        yield ""
        if not report.complete:
            yield paint.alarm("This report is incomplete.")
        yield from map(printable, report.warnings)


def render_report(
    report: Report, colour: bool = False, show_all: bool = False, excerpt: Excerpt | None = None
) -> str:
    return "\n".join([*_report_lines(report, Palette(colour), show_all, excerpt), ""])


def render_summary(report: Report, colour: bool = False) -> str:
    """The cause and the warnings, without the stacks."""
    lines = [*_summary(report, Palette(colour)), *map(printable, report.warnings)]
    return "\n".join(lines) + "\n"


def render_modules(modules: Sequence[Module]) -> str:
    rows = [("Start", "Module", "Build ID", "Symbols", "From")]
    for module in modules:
        rows.append(
            (
                module.start,
                module.name,
                module.build_id or "none",
                module.symbols,
                module.source or "",
            )
        )
    heading, *lines = table(rows).splitlines()
    text = [heading]
    for module, line in zip(modules, lines):
        text.append(line)
        if package_label(module):
            text.append(printable(f"    package {package_label(module)}"))
        if module.tried:
            text.append(printable(f"    tried {', '.join(module.tried)}"))
    return "\n".join(text) + "\n"
