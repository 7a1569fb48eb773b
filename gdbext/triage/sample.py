"""The few frames of a crash that a known list keeps, and the id that they give."""

from __future__ import annotations

import re

from gdbext.model import Fingerprint, Frame, Report
from gdbext.noise import Noise
from gdbext.python_frames import merged_frames
from gdbext.reports.evidence import (
    deciding_threads,
    fingerprint_of_stacks,
    is_known_kind,
    module_of,
    program_name,
    wait_sorts,
)
from gdbext.triage.model import Sample, SampleFrame

# More than the rules need now, so that some can turn out to be noise later.
OWN_FRAMES = 4
FRAMES_MAX = 256
# With line tables alone, an inlined lambda is named after its caller, which may be machinery.
BARE_LAMBDAS = ("operator()", "{closure#")
LAMBDA_ARGUMENT = re.compile(r"::(\$_|\{lambda)")


def _sample_frame(report: Report, frame: Frame) -> SampleFrame:
    scanned, shared = frame.trust == "scan", frame.role == "shared"
    module = module_of(frame._asdict(), report.modules) if shared or not frame.function else None
    return SampleFrame(
        frame.function,
        frame.file,
        frame.module,
        module.path if module and shared else None,
        module.build_id if module and not frame.function else None,
        frame.offset if scanned or not frame.function else None,
        trust="scan" if scanned else "cfi",
        never_returns=frame.never_returns,
        folder=frame.folder,
        language="generated" if frame.language == "generated" else None,
        code_hash=frame.code_hash,
    )


def _sample_stack(report: Report, frames: tuple[Frame, ...]) -> tuple[SampleFrame, ...]:
    """Each frame once. For a stack overflow, also how often it occurs."""
    overflow = report.crash.kind == "stack-overflow"
    turns: dict[tuple[SampleFrame, int], int] = {}
    own = 0
    after_lambda = False
    for index, frame in enumerate(frames):
        name = frame.function or ""
        is_kept = frame.role in ("user", "shared") and bool(frame.module or name or frame.code_hash)
        if not is_kept and not (after_lambda and LAMBDA_ARGUMENT.search(name)):
            continue
        is_lambda = is_kept and name.startswith(BARE_LAMBDAS)
        sampled = (_sample_frame(report, frame), index if is_lambda or after_lambda else -1)
        after_lambda = is_lambda
        if sampled in turns:
            turns[sampled] += frame.repeat * overflow
        elif len(turns) < FRAMES_MAX:
            turns[sampled] = frame.repeat if overflow else 1
            own += frame.role == "user"
        if own >= OWN_FRAMES and not overflow and not is_lambda:
            break
    return tuple(frame._replace(repeat=count) for (frame, _), count in turns.items())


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
    deciding = deciding_threads(report)
    stacks = tuple(_sample_stack(report, merged_frames(thread)) for thread in deciding)
    waits_count = any(line.startswith("wait ") for line in report.fingerprint.inputs)
    waits = wait_sorts(deciding) if waits_count else ()
    return Sample(kind, message, program_name(report), stacks, waits)


def fingerprint_of_sample(
    sample: Sample, noise: Noise, as_version_2: bool = False
) -> Fingerprint | None:
    """None for a later version's kind of crash."""
    if not is_known_kind(sample.kind):
        return None
    stacks = ([frame._asdict() for frame in stack] for stack in sample.stacks)
    return fingerprint_of_stacks(
        stacks, sample.kind, sample.message, sample.program, (), noise, as_version_2, sample.waits
    )[0]


def common_id(one: Sample, other: Sample, noise: Noise) -> str | None:
    """If only one of two builds declares a function never to return: the id that both crashes have
    with that declaration. None if they are different crashes even then."""
    ours, theirs = (
        {(f.function, f.never_returns) for stack in sample.stacks for f in stack}
        for sample in (one, other)
    )
    disputed = {name for name, declared in ours - theirs if (name, not declared) in theirs}
    if not disputed:
        return None

    def id_of(sample: Sample) -> str | None:
        stacks = tuple(
            tuple(f._replace(never_returns=True) if f.function in disputed else f for f in stack)
            for stack in sample.stacks
        )
        fingerprint = fingerprint_of_sample(sample._replace(stacks=stacks), noise)
        return fingerprint.id if fingerprint and not fingerprint.generic else None

    id = id_of(one)
    return id if id == id_of(other) else None
