"""The few frames of a crash that a known list keeps, and the id that they give."""

from __future__ import annotations

from gdbext.model import Fingerprint, Frame, Module, Report
from gdbext.noise import Noise
from gdbext.python_frames import merged_frames
from gdbext.reports.evidence import (
    deciding_threads,
    fingerprint_of_stacks,
    is_known_kind,
    program_name,
)
from gdbext.triage.model import Sample, SampleFrame

# More than the rules need now, so that some can turn out to be noise later.
OWN_FRAMES = 4
FRAMES_MAX = 256


def _module_of(report: Report, frame: Frame) -> Module | None:
    start = hex(int(frame.pc, 16) - int(frame.offset, 16)) if frame.offset else None
    return next((module for module in report.modules if module.start == start), None)


def _sample_frame(report: Report, frame: Frame) -> SampleFrame:
    scanned, shared = frame.trust == "scan", frame.role == "shared"
    module = _module_of(report, frame) if shared or not frame.function else None
    return SampleFrame(
        frame.function,
        frame.file,
        frame.module,
        module.path if module and shared else None,
        module.build_id if module and not frame.function else None,
        frame.offset if scanned or not frame.function else None,
        trust="scan" if scanned else "cfi",
    )


def _sample_stack(report: Report, frames: tuple[Frame, ...]) -> tuple[SampleFrame, ...]:
    """Each frame once. For a stack overflow, also how often it occurs."""
    overflow = report.crash.kind == "stack-overflow"
    turns: dict[SampleFrame, int] = {}
    own = 0
    for frame in frames:
        if frame.role not in ("user", "shared") or not (frame.module or frame.function):
            continue
        sampled = _sample_frame(report, frame)
        if sampled in turns:
            turns[sampled] += frame.repeat * overflow
        elif len(turns) < FRAMES_MAX:
            turns[sampled] = frame.repeat if overflow else 1
            own += frame.role == "user"
        if own == OWN_FRAMES and not overflow:
            break
    return tuple(frame._replace(repeat=count) for frame, count in turns.items())


def sample_of(report: Report) -> Sample:
    kind, message = report.crash.kind, report.crash.message
    # The list is committed, so it gets no data from the run, such as an exception's what().
    if kind == "uncaught-exception":
        message = message and message.partition(": ")[0]
    elif kind in ("assertion", "abort") and message and "Check failed: " in message:
        checked = report.fingerprint.title.partition("`")[2].rpartition("`")[0]
        message = f"Check failed: {checked}"
    elif kind != "assertion":
        message = None
    stacks = tuple(
        _sample_stack(report, merged_frames(thread)) for thread in deciding_threads(report)
    )
    return Sample(kind, message, program_name(report), stacks)


def fingerprint_of_sample(sample: Sample, noise: Noise) -> Fingerprint | None:
    """None for a later version's kind of crash."""
    if not is_known_kind(sample.kind):
        return None
    stacks = ([frame._asdict() for frame in stack] for stack in sample.stacks)
    return fingerprint_of_stacks(stacks, sample.kind, sample.message, sample.program, (), noise)[0]
