"""A Python process as text: one stack for each thread, with Python and native frames in order."""

from __future__ import annotations

import re
import sys
from typing import Hashable, Iterator, NamedTuple, Sequence

from gdbext.model import Frame, PythonFrame, PythonRuntime, Thread
from gdbext.python_frames import as_frame
from gdbext.render.frames import FRAMES_SHOWN, FrameWriter, frame_numbers, repetition
from gdbext.render.terminal import plural

# A cycle of up to 64 entries that comes at least three times and covers at least twelve.
CYCLE = r"(?s)(.)\1{11,}|(..)\2{5,}|(...)\3{3,}|(.{4,64}?)\4{2,}"
REPEATS_LEAST = 8
NAMES_SHOWN = 3
INTERPRETERS_SHOWN = 8


class Entry(NamedTuple):
    """A frame or a note. Entries with equal keys are the same step of a recursion."""

    key: Hashable
    frames: int
    native: Frame | None = None
    number: int = 0
    python: PythonFrame | None = None
    note: str = ""


def _note(text: str, frames: int = 0) -> Entry:
    return Entry(text, frames, note=text)


def _python_entry(frame: PythonFrame) -> Entry:
    return Entry(frame[:4], 1, python=frame)


def runtime_summary(runtime: PythonRuntime) -> str:
    facts = [f"CPython {runtime.version}" + (", free-threaded" if runtime.free_threaded else "")]
    several = len(runtime.interpreters) > 1
    if several:
        facts.append(plural(len(runtime.interpreters), "interpreter"))
    gils = {each.gil: each for each in reversed(runtime.interpreters)}
    held = sorted(each for each in gils.values() if each.gil_holder)
    for each in held[:INTERPRETERS_SHOWN]:
        whose = f" of interpreter {each.id}" if len(gils) > 1 else ""
        facts.append(f"thread {each.gil_holder} holds the GIL{whose}")
    if not held and not runtime.free_threaded:
        facts.append("no thread holds the GIL")
    for each in [each for each in runtime.interpreters if each.collecting][:INTERPRETERS_SHOWN]:
        where = f" in interpreter {each.id}" if several else ""
        facts.append(f"the garbage collector was running{where}")
    return "; ".join(facts)


def thread_names(threads: Sequence[Thread]) -> str:
    """To follow the thread's number in a heading."""
    names = [f'"{t.python.name}"' for t in threads if t.python and t.python.name is not None]
    shown = ", ".join(names[:NAMES_SHOWN] + ["..."] * (len(names) > NAMES_SHOWN))
    return shown and " " + shown


def gil_state(thread: Thread) -> str:
    """To follow the names."""
    if not thread.python:
        return ""
    state = ", holding the GIL" if thread.python.holds_gil else ""
    if thread.python.waits_for_gil:
        holder = f", which thread {thread.waits_for.owner} holds" if thread.waits_for else ""
        state += f", waiting for the GIL{holder}"
    elif thread.waits_for and not thread.waits_for.mutex:
        state += f", waiting for thread {thread.waits_for.owner} to end"
    return state


def shape_of(thread: Thread) -> Thread:
    """What threads must have in common to be shown together."""
    return thread._replace(tid=0, python=thread.python and thread.python._replace(name=None))


def own_frames(thread: Thread) -> list[Frame]:
    """The native frames, and a frame for each Python file."""
    by_file = {frame.file: frame for frame in thread.python.frames} if thread.python else {}
    return [*thread.frames, *map(as_frame, by_file.values())]


def _kept(frames: Sequence[Frame], crashed: bool, show_all: bool) -> list[bool]:
    """Of the interpreter's frames, only those that it crashed or gave up in are shown."""
    kept = [
        show_all or frame.role != "interpreter" or "Py_FatalError" in (frame.function or "")
        for frame in frames
    ]
    below = [i for i, frame in enumerate(frames) if frame.role != "handler"] if crashed else []
    for index in below:
        frame = frames[index]
        runs_python = (frame.function or "").startswith("_PyEval_EvalFrame")
        if frame.role != "interpreter" or runs_python or frame.repeat > 1:
            break
        kept[index] = True
    return kept


def _merge(thread: Thread, python: Sequence[PythonFrame], writer: FrameWriter) -> Iterator[Entry]:
    """Unrolls each native cycle that runs Python, since its turns may run different functions."""
    frames = thread.frames
    kept, numbers = _kept(frames, thread.crashed, writer.show_all), frame_numbers(frames)
    run_by: dict[int | None, dict[int, list[PythonFrame]]] = {}
    for each in python:
        known = each.native is not None and 0 <= each.native < len(frames)
        run_by.setdefault(each.native if known else None, {}).setdefault(each.turn, []).append(each)
    start, label = writer.leading_machinery(frames, thread.crashed)
    if label:
        yield _note(label)
    while start < len(frames):
        first = frames[start]
        span = range(start, min(start + max(first.cycle, 1), len(frames)))
        turns = sorted({turn for index in span for turn in run_by.get(index, ())})
        for turn in turns or [0]:
            for index in span:
                frame = frames[index]
                if frame.after_gap:
                    yield _note("frames are missing here")
                if index in run_by:
                    yield from map(_python_entry, run_by[index].get(turn, ()))
                if kept[index]:
                    yield Entry(frame[:6], 1, frame, numbers[index] + turn * first.cycle)
        shown = sum(kept[span.start : span.stop])
        if first.cycle and shown and not turns:
            yield _note(repetition(shown, first.repeat), shown * (first.repeat - 1))
        start = span.stop
    if None in run_by:
        yield _note("Python frames whose place among the native ones is unknown:")
        for unplaced in run_by[None].values():
            yield from map(_python_entry, unplaced)


def _fold_once(entries: list[Entry]) -> list[Entry]:
    """Each distinct entry becomes a letter, so that a regular expression can find the cycles."""
    ids: dict[Hashable, int] = {}
    numbers = [ids.setdefault(entry.key, len(ids)) for entry in entries]
    if len(entries) - len(ids) < REPEATS_LEAST or len(ids) > sys.maxunicode:
        return entries
    folded: list[Entry] = []
    done = 0
    for match in re.finditer(CYCLE, "".join(map(chr, numbers))):
        length = len(match[match.lastindex or 0])
        turns, end = len(match[0]) // length, match.start() + length
        frames = sum(entry.frames for entry in entries[match.start() : end])
        folded += [*entries[done:end], _note(repetition(frames, turns), frames * (turns - 1))]
        done = match.end()
    return folded + entries[done:]


def fold(entries: list[Entry]) -> list[Entry]:
    """List each recursion once, and then each one that has others inside it."""
    once = _fold_once(entries)
    return _fold_once(once) if len(once) < len(entries) else once


def stack_lines(thread: Thread, writer: FrameWriter) -> Iterator[str]:
    python = thread.python
    for verb, exception in (
        (("raising", python.raising), ("handling", python.handling)) if python else ()
    ):
        if exception:
            text = ": ".join(filter(None, exception))
            yield "      " + writer.paint.alarm(f"{verb} {text}")
    if not python or not python.frames:
        yield from writer.lines(thread.frames, thread.crashed)
        return
    entries = fold(list(_merge(thread, python.frames, writer)))
    if len(entries) > FRAMES_SHOWN and not writer.show_all:
        middle = slice(FRAMES_SHOWN // 2, -FRAMES_SHOWN // 2)
        count = sum(entry.frames for entry in entries[middle])
        entries[middle] = [_note(f"{plural(count, 'more frame')} (--all shows them)")]
    rows = [
        writer.adopt(as_frame(entry.python), _origin(entry.python))
        if entry.python
        else entry.native
        for entry in entries
    ]
    aligned = iter(writer.rows(list(filter(None, rows))))
    number_width = max(len(str(max(entry.number for entry in entries))), 2) + 1
    for entry, frame in zip(entries, rows):
        if frame:
            label = "py" if entry.python else f"#{entry.number}"
            yield f"  {label.ljust(number_width)} {next(aligned)}"
        else:
            yield writer.note(entry.note)


def _origin(frame: PythonFrame) -> str:
    return f"interpreter {frame.interpreter}" if frame.interpreter else ""
