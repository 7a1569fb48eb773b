"""Fingerprints from frames that are already named, as in saved reports and known lists."""

from __future__ import annotations

import functools
import os
from typing import Any, Iterable, Iterator, Mapping, NamedTuple, Union

from gdbext import _native
from gdbext.model import Fingerprint, Frame, Module, Report, Thread
from gdbext.noise import NO_NOISE, Noise
from gdbext.python_frames import PYTHON_MODULE, merged_frames, task_frames
from gdbext.text_file import for_engine

AnyFrame = Union[Frame, Mapping[str, Any]]


class WaitSort(NamedTuple):
    """What a hang's id takes from a wait."""

    kind: str | None = None
    owner_state: str | None = None
    timed: bool = False


def module_of(frame: Mapping[str, Any], modules: Iterable[Module]) -> Module | None:
    """Several modules may have the frame's module's name, as a/plugin.so and b/plugin.so do."""
    named = [module for module in modules if module.name == frame.get("module")]
    if len(named) > 1 and frame.get("pc") and frame.get("offset"):
        start = int(frame["pc"], 16) - int(frame["offset"], 16)
        named = [module for module in named if int(module.start, 16) == start]
    return named[0] if named else None


def _engine_frame(frame: AnyFrame, modules: Mapping[str, list[Module]]) -> _native._Frame:
    fields: Mapping[str, Any] = frame._asdict() if isinstance(frame, Frame) else frame
    module = module_of(fields, modules.get(fields.get("module") or "", ()))
    return (
        for_engine(fields.get("function")),
        for_engine(fields.get("file")),
        for_engine(fields.get("module")),
        for_engine(module.path if module else fields.get("module_path")),
        module.build_id if module else fields.get("build_id"),
        int(fields.get("offset") or "0", 16),
        fields.get("repeat") or 1,
        fields.get("trust"),
        fields.get("role") == "handler",
        bool(fields.get("never_returns")),
        for_engine(fields.get("folder")),
        fields.get("language") == "generated",
        for_engine(fields.get("code_hash")),
    )


def fingerprint_of_stacks(
    stacks: Iterable[Iterable[AnyFrame]],
    kind: str,
    message: str | None,
    program: str | None,
    modules: Iterable[Module],
    noise: Noise,
    as_version_2: bool = False,
    waits: Iterable[WaitSort] = (),
) -> tuple[Fingerprint, tuple[str, ...]]:
    """Also returns the role of each frame, stack after stack."""
    by_name: dict[str, list[Module]] = {}
    for module in modules:
        by_name.setdefault(module.name, []).append(module)
    converted = [[_engine_frame(frame, by_name) for frame in stack] for stack in stacks]
    return _native.fingerprint(
        converted, kind, for_engine(message), for_engine(program), noise, as_version_2, list(waits)
    )


@functools.lru_cache(maxsize=64)
def is_known_kind(kind: str) -> bool:
    """A later version may have more kinds of crash. Only it can work out their ids."""
    try:
        _native.fingerprint([[]], kind, None, None, NO_NOISE)
    except ValueError:
        return False
    return True


def deciding_threads(report: Report) -> list[Thread]:
    """The threads that the fingerprint is made from. In a hang, tasks count as threads too."""
    blamed = [task for task in report.tasks if task.blamed]
    tasks = [Thread(0, False, t.stop or "outermost", task_frames(t), name=t.name) for t in blamed]
    if any(task.language == "go" for task in blamed):
        return tasks
    by_tid = {thread.tid: thread for thread in reversed(report.threads)}
    tids = report.crash.deadlock if report.crash.kind == "deadlock" else (report.crash.blocker,)
    return ([by_tid[tid] for tid in tids if tid in by_tid] or [report.threads[0]]) + tasks


def wait_sorts(threads: Iterable[Thread]) -> tuple[WaitSort, ...]:
    waits = (thread.waits_for for thread in threads if thread.waits_for)
    return tuple(dict.fromkeys(WaitSort(w.kind, w.owner_state, w.timed) for w in waits))


def program_name(report: Report) -> str | None:
    return os.path.basename(report.process.executable or "") or None


def _with_roles(thread: Thread, roles: Iterator[str]) -> Thread:
    paired = zip(merged_frames(thread), roles)
    return thread._replace(
        frames=tuple(f._replace(role=role) for f, role in paired if f.module != PYTHON_MODULE)
    )


def refingerprint(report: Report, noise: Noise) -> Report:
    """The report with the fingerprint and roles that this version gives it under these rules."""
    if not is_known_kind(report.crash.kind):
        return report
    deciding = deciding_threads(report)
    crash, stacks = report.crash, list(map(merged_frames, deciding))
    program, waits = program_name(report), wait_sorts(deciding)
    fingerprint, roles = fingerprint_of_stacks(
        stacks, crash.kind, crash.message, program, report.modules, noise, waits=waits
    )
    remaining = iter(roles)
    changed = {thread.tid: _with_roles(thread, remaining) for thread in deciding}
    threads = tuple(changed.get(thread.tid, thread) for thread in report.threads)
    needed = threads if crash.kind in ("deadlock", "killed", "snapshot") else threads[:1]
    site, saved = _native.site(report._replace(threads=needed)), report.fingerprint.site
    # The saved one had the dump, the sources and all threads. A crash's site holds unless other
    # frames count now.
    site = saved if saved and (saved.functions or saved.at == site.at) else site
    return report._replace(fingerprint=fingerprint._replace(site=site), threads=threads)
