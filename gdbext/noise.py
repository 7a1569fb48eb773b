"""A team's additions to the built-in rules on which frames say nothing about a bug."""

from __future__ import annotations

import os
from typing import NamedTuple

from gdbext.paths import exists

CONFIG_NAME = "gdbext.ini"


class Patterns(NamedTuple):
    """Shell patterns for plain function names, trailing parts of paths, and modules' names.

    One that starts with `!` exempts what it matches.
    """

    functions: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()


class Noise(NamedTuple):
    machinery: Patterns = Patterns()  # never part of a fingerprint
    shared: Patterns = Patterns()  # part of it, together with the caller


NO_NOISE = Noise()


def _may_be_there(config: str) -> bool:
    """One that cannot be read is an error later: without its rules, bugs would get other ids."""
    try:
        return exists(config) and not os.path.isdir(config)
    except PermissionError:  # another user's folder, as after sudo -u
        return False
    except OSError:
        return True


def find_config() -> str | None:
    """The nearest gdbext.ini, from the current folder up to the root of its repository."""
    try:
        folder = os.getcwd()
    except FileNotFoundError:
        return None
    while not _may_be_there(os.path.join(folder, CONFIG_NAME)):
        if folder == "/" or os.path.exists(os.path.join(folder, ".git")):
            return None
        folder = os.path.dirname(folder)
    return os.path.join(folder, CONFIG_NAME)


def load_noise(path: str | os.PathLike[str] | None = None) -> Noise:
    """The rules in the file named here, else in GDBEXT_CONFIG, else in the nearest gdbext.ini."""
    path = path or os.environ.get("GDBEXT_CONFIG") or find_config()
    if not path:
        return NO_NOISE
    from gdbext.config import read_config

    return Noise(*map(Patterns._make, read_config(os.fspath(path))))
