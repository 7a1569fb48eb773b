"""A team's additions to the built-in rules on which frames say nothing about a bug."""

from __future__ import annotations

import os
from typing import NamedTuple

from gdbext import _native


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


def load_noise(path: str | os.PathLike[str] | None = None) -> Noise:
    """The rules in the file named here, else in GDBEXT_CONFIG, else in the nearest gdbext.ini."""
    return Noise(*map(Patterns._make, _native.load_noise(path)))
