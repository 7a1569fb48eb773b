"""From one report to the group that holds only it."""

from __future__ import annotations

import binascii

from gdbext.model import Files, Report, Site, Thread
from gdbext.python_frames import merged_frames
from gdbext.reports.evidence import deciding_threads
from gdbext.triage.model import CallPath, Group, Member, Sighting
from gdbext.triage.sample import sample_of

CALL_PATH_FRAMES = 8
EXAMPLE_THREADS = 256
EXAMPLE_FRAMES = 1024


def _call_path(thread: Thread) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for frame in merged_frames(thread):
        if frame.role in ("user", "shared") and (frame.module or frame.function):
            names[frame.function or f"{frame.module}+{frame.offset}"] = None
            if len(names) == CALL_PATH_FRAMES:
                break
    return tuple(names)


def _process_key(report: Report) -> str:
    layout = ascii([report.crash.thread, *(module.start for module in report.modules)])
    key = f"{report.process.pid or 0}-{binascii.crc32(layout.encode()):08x}"
    return f"{key}-{report.log.crash}" if report.log and report.log.crash > 1 else key


def _example(report: Report) -> Report:
    """Bounded in size, and without what depends on the machine that read the dump."""
    threads = tuple(
        thread._replace(frames=thread.frames[:EXAMPLE_FRAMES], stop="frame-limit")
        if len(thread.frames) > EXAMPLE_FRAMES
        else thread
        for index, thread in enumerate(report.threads)
        if index < EXAMPLE_THREADS or thread.tid in (*report.crash.deadlock, report.crash.blocker)
    )
    warnings = report.warnings
    if len(threads) < len(report.threads):
        warnings += (
            f"{len(report.threads) - len(threads):,} more threads are in the full report.",
        )
    stacks = (*threads, report.crash.allocated, report.crash.freed)
    on_stacks = {frame.module for stack in stacks if stack for frame in stack.frames}
    modules = tuple(
        module._replace(source=None, files=Files(None, None), tried=())
        for module in report.modules
        if module.name in on_stacks
    )
    return report._replace(threads=threads, modules=modules, warnings=warnings)


def group_of(report: Report, dump: str, dropped: int = 0) -> Group:
    fingerprint = report.fingerprint
    # Where in its cycle a recursion ran out of stack is chance.
    threads = () if report.crash.kind == "stack-overflow" else deciding_threads(report)
    member = Member(dump, _process_key(report), report.complete, fingerprint.exact, 0, 0, dropped)
    return Group(
        id=fingerprint.id,
        title=fingerprint.title,
        count=1,
        dumps=(dump,),
        owners=(),
        known=False,
        note=None,
        call_paths=(CallPath(min(map(_call_path, threads), default=()), 1),),
        members=(member,),
        sample=sample_of(report),
        example=_example(report),
        sites=(Sighting.unjudged(fingerprint.site or Site()),),
    )
