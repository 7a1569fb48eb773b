"""Python frames in the shape of native ones, for fingerprints and owners."""

from __future__ import annotations

from gdbext import _native
from gdbext.model import Frame, Task, Thread

PYTHON_MODULE = "<python>"


def merged_frames(thread: Thread) -> tuple[Frame, ...]:
    """Each Python frame comes just before the native one that runs it, or else at the end.

    It has PYTHON_MODULE as its module, and its line as its offset.
    """
    return _native.merged_frames(thread) if thread.python else thread.frames


def task_frames(task: Task) -> tuple[Frame, ...]:
    """With Python frames in the shape that `merged_frames` gives them."""
    if task.language != "python":
        return task.frames
    return tuple(f._replace(module=PYTHON_MODULE, offset=hex(f.line or 0)) for f in task.frames)
