"""Words for a failure that nothing nearer to it has explained."""

from __future__ import annotations

import os

from gdbext import _native


def cause_and_step(error: OSError, step_for_path: str | None = None) -> str:
    """`step_for_path` is the advice if the path is at fault, and not the machine."""
    return f"{error.strerror or error}; {_native.next_step(error.errno or 0, step_for_path)}"


def explain(error: Exception) -> str:
    """The cause and the next step. gdbext's own errors have both already."""
    if not isinstance(error, OSError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    return place + cause_and_step(error)


def reason_of(error: Exception, path: str) -> str:
    """Its message without the file's name."""
    message = explain(error)
    escaped = os.fsencode(path).decode(errors="backslashreplace")
    for name in (path, escaped, "standard input", "the dump"):
        if message.startswith(f"{name}: "):
            return message[len(name) + 2 :]
    return message
