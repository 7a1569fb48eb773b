"""Where gdbext's installed files and caches are."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence

from gdbext.errors import Error

PACKAGE = os.path.dirname(os.path.abspath(__file__))
LOADER = os.path.join(PACKAGE, "plugin", "gdbext")
FETCHER = os.path.join(PACKAGE, "lib", "gdbext-fetch")
DISASSEMBLER = os.path.join(PACKAGE, "lib", "libgdbext-capstone.so")
LIBARCHIVE = os.path.join(PACKAGE, "lib", "libgdbext-archive.so")
HELP = os.path.join(PACKAGE, "help")

# Where, under a `share` folder, man and the shells look for each file of HELP.
SHARE_FOLDERS = {
    "gdbext.1": "man/man1",
    "gdbext.bash": "bash-completion/completions",
    "_gdbext": "zsh/site-functions",
    "gdbext.fish": "fish/vendor_completions.d",
}

# What `gdbext path NAME` prints.
INSTALLED = {
    "loader": LOADER,
    "handler": os.path.join(PACKAGE, "lib", "libgdbext-handler.so"),
    "help": HELP,
    "pkgconfig": os.path.join(PACKAGE, "pkgconfig"),
    "schema": os.path.join(PACKAGE, "report.schema.json"),
    "cmake": os.path.join(PACKAGE, "cmake"),
    "conan-hook": os.path.join(PACKAGE, "store", "hook_gdbext.py"),
    "systemd": os.path.join(PACKAGE, "upload", "systemd"),
    "tracer": os.path.join(PACKAGE, "lib", "libgdbext-tracer.so"),
}


def exists(path: str | os.PathLike[str]) -> bool:
    """Unlike os.path.exists, it raises if it cannot tell. A link that leads nowhere exists."""
    try:
        os.lstat(path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
            raise
        return False
    return True


def is_excluded(path: str, root: str, globs: Sequence[str]) -> bool:
    """Whether a glob matches the path, or any run of its parts from the root down."""
    from fnmatch import fnmatchcase  # it brings in `re`, which a report starts sooner without

    below = f"/{path[len(root) :].lstrip('/') or os.path.basename(path)}/"
    return any(
        fnmatchcase(path, glob) or fnmatchcase(below, f"*/{os.path.normpath(glob)}/*")
        for glob in globs
    )


def expanded(path: str) -> str:
    """With the home folder for a leading `~`. A container's user may have none."""
    path = os.path.expanduser(path)
    if path.partition("/")[0] == "~":
        raise Error(f"there is no home folder for {path}; set HOME")
    return path


def xdg_folder(variable: str, default: str) -> str:
    return expanded(os.environ.get(variable) or default)
