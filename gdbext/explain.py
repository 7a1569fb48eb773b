"""Words for a failure that nothing nearer to it has explained."""

from __future__ import annotations

import errno

NEXT_STEPS = {
    (errno.ENOSPC, errno.EDQUOT): "free some space, or write somewhere else",
    (errno.EFBIG,): "raise `ulimit -f`",
    (errno.EACCES, errno.EPERM, errno.EROFS): "check the permissions, or name another place",
    (errno.EMFILE, errno.ENFILE): "raise `ulimit -n`",
    (errno.ENOMEM, errno.EAGAIN): "free some memory, or raise the limits in `ulimit -a`",
    (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ELOOP): "check the path",
    (errno.EIO, errno.ESTALE): "check the disk or the mount, and run again",
    (errno.EBADF, errno.EPIPE): "check the command's redirections",
}
PATH_FAULTS = (errno.EACCES, errno.EPERM, errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP)


def cause_and_step(error: OSError, step_for_path: str | None = None) -> str:
    """`step_for_path` is the advice if the path is at fault, and not the machine."""
    steps = (step for numbers, step in NEXT_STEPS.items() if error.errno in numbers)
    own = step_for_path if error.errno in PATH_FAULTS else None
    return f"{error.strerror or error}; {own or next(steps, 'mend that, and run again')}"


def explain(error: Exception) -> str:
    """The cause and the next step. gdbext's own errors have both already."""
    if not isinstance(error, OSError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    return place + cause_and_step(error)
