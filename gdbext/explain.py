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
    (errno.EBADF, errno.EPIPE): "check the command's redirections",
}


def explain(error: Exception) -> str:
    """The cause and the next step. gdbext's own errors have both already."""
    if not isinstance(error, OSError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    steps = (step for numbers, step in NEXT_STEPS.items() if error.errno in numbers)
    return f"{place}{error.strerror or error}; {next(steps, 'mend that, and run again')}"
