"""Finds gdb's threads and frames for those of a report."""

from __future__ import annotations

import contextlib
import itertools
from typing import Iterator, Sequence

import gdb

from gdbext.model import Frame

# How far gdb's frames may run ahead of the report's, as in a folded recursion.
LOOK_AHEAD = 64


def threads_by_tid() -> dict[int, gdb.InferiorThread]:
    return {thread.ptid[1]: thread for thread in gdb.selected_inferior().threads()}


@contextlib.contextmanager
def keeping_selection() -> Iterator[None]:
    thread, frame = gdb.selected_thread(), gdb.selected_frame()
    try:
        yield
    finally:
        thread.switch()
        frame.select()


def _physical_frames() -> Iterator[list[gdb.Frame]]:
    """Each of the current thread's frames, after those that are inlined into it."""
    group: list[gdb.Frame] = []
    with contextlib.suppress(gdb.error):
        frame: gdb.Frame | None = gdb.newest_frame()
        while frame:
            group.append(frame)
            if frame.type() != gdb.INLINE_FRAME:
                yield group
                group = []
            frame = frame.older()


def matching_frames(frames: Sequence[Frame], count: int) -> Iterator[tuple[int, gdb.Frame]]:
    """Pair indices of about the first `count` frames with gdb's frames, where it has them too."""
    # Only as far as needed: gdb reads all the DWARF of each frame's source file.
    unread = itertools.islice(_physical_frames(), count + LOOK_AHEAD)
    groups: list[list[gdb.Frame]] = []
    addresses: list[int] = []
    position = first = 0
    for index, frame in enumerate(frames):
        if frame.inlined:
            continue
        pc = int(frame.pc, 16)
        while pc not in addresses[position:] and (group := next(unread, None)):
            groups.append(group)
            addresses.append(int(group[-1].pc()))
        if pc in addresses[position:]:
            position = addresses.index(pc, position)
            # From the outside in: gdb hides inlined calls that have only just begun.
            yield from zip(range(index, first - 1, -1), reversed(groups[position]))
            position += 1
        first = index + 1
        if first >= count:
            return
