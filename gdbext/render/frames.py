"""A thread's frames as lines of text."""

from __future__ import annotations

import itertools
import os
from typing import Iterable, Sequence

from gdbext.model import Frame
from gdbext.render.terminal import Palette, plural, printable

NAME_COLUMN_MAX = 56
PLACE_COLUMN_MAX = 40
# A stack longer than this, after folding, loses its middle.
FRAMES_SHOWN = 256
MACHINERY_FOLDED_FROM = 3
MARK_OF_TRUST = {
    "tail-call": "tail call",
    "frame-pointer": "found by frame pointer",
    "scan": "found by scan",
    "shadow-stack": "from the shadow stack",
}


def common_folder(frames: Iterable[Frame]) -> str:
    """The folder that the program's own source files are in, which need not be repeated."""
    return shared_folder({frame.file for frame in frames if frame.file and frame.role == "user"})


def shared_folder(files: Iterable[str]) -> str:
    folders = [os.path.dirname(file) for file in files if file.startswith("/")]
    folder = os.path.commonpath(folders) if folders else "/"
    if os.path.basename(folder) in ("src", "source", "lib"):
        folder = os.path.dirname(folder)
    return "" if folder == "/" else folder + "/"


def frame_name(frame: Frame) -> str:
    if frame.signal_frame:
        return "<signal handler called>"
    return frame.function or (f"{frame.module}+{frame.offset}" if frame.module else frame.pc)


def _cycles(frames: Sequence[Frame]) -> list[tuple[int, Frame]]:
    """Where each cycle ends, and its first frame."""
    return [
        (min(index + frame.cycle, len(frames)), frame)
        for index, frame in enumerate(frames)
        if frame.cycle > 0
    ]


def frame_numbers(frames: Sequence[Frame]) -> list[int]:
    """Each frame's number, then their count. As in gdb, every turn of a cycle counts."""
    steps = [0] + [1] * len(frames)
    for end, first in _cycles(frames):
        steps[end] += first.cycle * (first.repeat - 1)
    return list(itertools.accumulate(steps))


def repetition(length: int, turns: int) -> str:
    subject = "frame repeats" if length == 1 else f"{length:,} frames repeat"
    return f"the last {subject} {turns:,} times"


def _first_own(frames: Sequence[Frame]) -> int | None:
    return next((i for i, frame in enumerate(frames) if frame.role != "machinery"), None)


def _machinery_label(frames: Sequence[Frame]) -> str:
    names = {frame.function or frame.within for frame in frames}
    if names & {"__cxa_throw", "__cxxabiv1::__cxa_throw", "std::terminate()"}:
        return "abort and throw machinery"
    return "abort machinery" if "abort" in names else "runtime machinery"


class FrameWriter:
    def __init__(self, paint: Palette, source_root: str, show_all: bool) -> None:
        self.paint = paint
        self.source_root = source_root
        self.show_all = show_all
        self._cells: dict[int, tuple[str, str, str]] = {}
        self._widths: dict[int, tuple[int, int]] = {}
        self._rows: dict[tuple[int, ...], dict[int, str]] = {}
        self._adopted: dict[tuple[Frame, str], Frame] = {}

    def place(self, file: str | None, line: int | None) -> str:
        file = file or ""
        if file.startswith(self.source_root):
            file = file[len(self.source_root) :]
        return f"{file}:{line}" if file and line else file

    def cells(self, frame: Frame) -> tuple[str, str, str]:
        cells = self._cells.get(id(frame))
        if not cells:
            module = frame.module or ""
            if frame.function and frame.module and not frame.line:
                module += f"+{frame.offset}"
            marks = ["inlined" if frame.inlined else MARK_OF_TRUST.get(frame.trust, "")]
            if frame.within and not frame.function:
                marks.append(printable(f"within {frame.within}"))
            if frame.other_names:
                others = " and others" if len(frame.other_names) > 1 else ""
                marks.append(printable(f"or the identical {frame.other_names[0]}{others}"))
            cells = self._cells[id(frame)] = (
                printable(frame_name(frame)),
                printable(self.place(frame.file, frame.line)),
                "   ".join(filter(None, [module if frame.function else "", *marks])),
            )
        return cells

    def adopt(self, frame: Frame, remark: str) -> Frame:
        """Keep a frame that is not the report's, with `remark` in place of its module."""
        frame = self._adopted.setdefault((frame, remark), frame)
        place = self.place(frame.file, frame.line)
        self._cells[id(frame)] = (printable(frame_name(frame)), printable(place), remark)
        return frame

    def note(self, text: str) -> str:
        return "      " + self.paint.faint(text)

    def _row(self, frame: Frame, name_width: int, place_width: int) -> str:
        name, place, rest = self.cells(frame)
        row = (
            f"{self.paint.function(name)}{' ' * (name_width - len(name))}   "
            f"{self.paint.file(place)}{' ' * (place_width - len(place))}   "
            f"{self.paint.faint(rest)}"
        ).rstrip()
        for variable in frame.variables or ():
            value = "<unreadable>" if variable.value is None else variable.value
            row += "\n" + printable(f"          {variable.name} = {value}")
        return row

    def _measure(self, frame: Frame) -> tuple[int, int]:
        name, place, _ = self.cells(frame)
        widths = (
            len(name) if len(name) <= NAME_COLUMN_MAX else 0,
            min(len(place), PLACE_COLUMN_MAX),
        )
        self._widths[id(frame)] = widths
        return widths

    def rows(self, frames: Sequence[Frame]) -> list[str]:
        """The frames in aligned columns, each with its variables below it."""
        # Thousands of threads share a few frames, so each is measured and laid out once.
        keys = list(map(id, frames))
        needed = {self._widths.get(key) or self._measure(frame) for key, frame in zip(keys, frames)}
        widths = tuple(map(max, zip((0, 0), *needed)))
        rows = self._rows.setdefault(widths, {})
        return [
            rows.get(key) or rows.setdefault(key, self._row(frame, *widths))
            for key, frame in zip(keys, frames)
        ]

    def leading_machinery(self, frames: Sequence[Frame], crashed: bool) -> tuple[int, str]:
        """How many frames at the top are left out, and what stands in their place."""
        count = _first_own(frames) or 0
        if (
            self.show_all
            or not crashed
            or count < MACHINERY_FOLDED_FROM
            or any(frame.repeat > 1 for frame in frames[:count])
        ):
            return 0, ""
        label = _machinery_label(frames[:count])
        return count, f"{plural(count, 'frame')} of {label} (--all shows them)"

    def _hidden(self, frames: Sequence[Frame], crashed: bool) -> dict[int, tuple[int, str]]:
        """For each run of frames that is left out: where it ends, and what stands in its place."""
        leading = self.leading_machinery(frames, crashed)
        hidden = {0: leading} if leading[0] else {}
        own = _first_own(frames)
        if len(frames) > FRAMES_SHOWN and not self.show_all and own is not None:
            start = max(FRAMES_SHOWN // 2, own)
            end = max(len(frames) - FRAMES_SHOWN // 2, start + 1)
            hidden[start] = (end, f"{plural(end - start, 'more frame')} (--all shows them)")
        return hidden

    def lines(self, frames: Sequence[Frame], crashed: bool) -> list[str]:
        hidden = self._hidden(frames, crashed)
        numbers = frame_numbers(frames)
        width = max(len(str(numbers[-1] - 1)), 2)
        shown, shown_frames = list(range(len(frames))), list(frames)
        for start, (end, _) in sorted(hidden.items(), reverse=True):
            del shown[start:end], shown_frames[start:end]
        lines = {
            index: f"  #{str(numbers[index]).ljust(width)} {row}"
            for index, row in zip(shown, self.rows(shown_frames))
        }
        for index in [index for index in shown if frames[index].after_gap]:
            lines[index] = f"{self.note('frames are missing here')}\n{lines[index]}"
        notes = [(end, repetition(first.cycle, first.repeat)) for end, first in _cycles(frames)]
        for before, note in notes + [(start, note) for start, (_, note) in hidden.items()]:
            if before - 1 in lines:
                lines[before - 1] += "\n" + self.note(note)
        leading = [self.note(hidden[0][1])] if 0 in hidden else []
        return [*leading, *lines.values()]
