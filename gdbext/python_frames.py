"""Python frames in the shape of native ones, for fingerprints and owners."""

from __future__ import annotations

from gdbext import _native
from gdbext.model import Frame, Thread

PYTHON_MODULE = "<python>"


def merged_frames(thread: Thread) -> tuple[Frame, ...]:
    """Each Python frame comes just before the native one that runs it, or else at the end.

    It has PYTHON_MODULE as its module, and its line as its offset.
    """
    return _native.merged_frames(thread) if thread.python else thread.frames
