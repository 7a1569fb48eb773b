"""Real errors of system calls on one file, through strace."""

import os

from support.tools import run


def gdbext_failing(call, path, *arguments, error="EIO", **options):
    """Run gdbext such that each such system call on the file at the absolute `path` fails."""
    strace = ("strace", "-f", "-o", os.devnull, "-P", path, f"--inject={call}:error={error}")
    return run(*strace, "gdbext", *arguments, **options)
