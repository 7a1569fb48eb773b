"""Prepares the file in which a run's processes record their calls."""

from __future__ import annotations

import os
import stat

from gdbext import _native
from gdbext.errors import Error


def start_trace(path: str) -> dict[str, str]:
    """Create an empty trace and return the variables that send the tracer's records to it."""
    target = os.path.realpath(path)
    try:
        if os.path.exists(target):
            if not stat.S_ISREG(os.stat(target).st_mode):
                raise Error(f"{path} is not a regular file, which a trace must be; name another")
            with open(target, "rb") as old:
                start = old.read(8)
            # `--trace ./app input` is an easy slip, and must not cost the program.
            if start and not _native.trace_header().startswith(start):
                raise Error(f"{path} exists and is not a trace; remove it or name another file")
            # An earlier run may still have it mapped, and would crash if it were truncated.
            os.unlink(target)
        with open(target, "xb") as file:
            file.write(_native.trace_header())
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}; name another with --trace") from None
    return {"GDBEXT_TRACE": target}
