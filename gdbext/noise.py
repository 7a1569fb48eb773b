"""A team's additions to the built-in rules on which frames say nothing about a bug."""

from __future__ import annotations

from typing import NamedTuple


class Patterns(NamedTuple):
    """Shell patterns for plain function names, trailing parts of paths, and modules' names."""

    functions: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()


class Noise(NamedTuple):
    machinery: Patterns = Patterns()  # never part of a fingerprint
    shared: Patterns = Patterns()  # part of it, together with the caller


NO_NOISE = Noise()
