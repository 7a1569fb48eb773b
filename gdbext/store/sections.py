"""The sections that stripping removes, and whether another form of the build has them too."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from gdbext import _native

# Left to itself, eu-strip drops every section that is not loaded, and some programs read their own.
DEBUG_SECTIONS = ".debug*|.zdebug*|.gnu.debuglto_*|.gdb_index|.gnu_debugaltlink|.stab*"
SYMBOL_SECTIONS = ".symtab*|.strtab|.rel.*|.rela.*"
REMOVED = f"{DEBUG_SECTIONS}|{SYMBOL_SECTIONS}"
# Indexes and links, which say nothing that the rest does not.
DERIVED = re.compile(r"\.(gdb_index|gnu_debugaltlink|debug_(sup|names|aranges|(gnu_)?pub.*))")
# The others change their size with their form, as when dwz adds abbreviations.
SIZED = (".symtab", ".debug_info", ".debug_line")


def removable(path: str) -> dict[str, int]:
    """Each section's size, where that tells how much it holds."""
    return {
        name: size if name in SIZED else 0
        for found, size in _native.unloaded_sections(path)
        for name in [found.replace(".zdebug", ".debug")]
        if any(fnmatchcase(name, glob) for glob in REMOVED.split("|"))
        and not DERIVED.fullmatch(name)
    }


def lacking_in(path: str, wanted: dict[str, int]) -> dict[str, int]:
    """The `wanted` sections of which the file has less, or nothing."""
    held = removable(path)
    return {name: size for name, size in wanted.items() if held.get(name, -1) < size}
