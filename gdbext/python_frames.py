"""Python frames in the shape of native ones, for fingerprints, owners and the text."""

from __future__ import annotations

from gdbext.model import Frame, PythonFrame, Thread

# The engine knows a Python frame by this module, and takes its offset for the line.
PYTHON_MODULE = "<python>"


def as_frame(frame: PythonFrame) -> Frame:
    return Frame(
        *("0x0", PYTHON_MODULE, hex(frame.line or 0), frame.function, frame.file, frame.line),
        inlined=False,
        trust="cfi",
        repeat=1,
        role=frame.role,
        variables=frame.variables,
    )


def merged_frames(thread: Thread) -> tuple[Frame, ...]:
    """Each Python frame comes just before the native one that runs it, or else at the end."""
    if not thread.python:
        return thread.frames
    end = len(thread.frames)
    python = [(end if f.native is None else f.native, as_frame(f)) for f in thread.python.frames]
    ordered = sorted([*python, *enumerate(thread.frames)], key=lambda entry: entry[0])
    return tuple(frame for _, frame in ordered)


def without_python_variables(thread: Thread) -> Thread:
    if not thread.python:
        return thread
    frames = tuple(frame._replace(variables=None) for frame in thread.python.frames)
    return thread._replace(python=thread.python._replace(frames=frames))
