"""Which of the files that DWARF names are the project's own sources.

DWARF can name any file on the machine, so a name alone never gets one published.
"""

from __future__ import annotations

import functools
import os
import re
import stat
from typing import Iterable, Iterator, NamedTuple

from gdbext._native import depends_on_reader
from gdbext.paths import exists
from gdbext.store.inventory import Unit

SOURCE_SUFFIX = re.compile(
    r"\.([ch](pp|xx|\+\+)?|cc|hh|cppm|ixx|inl|ipp|tpp|tcc|txx|inc|def|s|asm|yy?|ll?|rl|mm?|cuh?|rs|go"
    r"|zig|d|swift|f|for|f\d\d|ad[bs]|pyx|pxd|vala|moc)$",
    re.IGNORECASE,
)
REPOSITORY_MARKS = (".git", ".hg", ".svn")
BUILD_FILES = ("CMakeLists.txt", "Makefile", "meson.build", "configure", "Cargo.toml", "go.mod")
SYSTEM_FOLDERS = ("/usr/include", "/usr/lib", "/usr/share", "/usr/local/include", "/usr/local/lib")


class SourceRules(NamedTuple):
    roots: list[str]  # empty: each unit's project
    prefix_maps: list[tuple[str, str]]  # (on disk, in DWARF), as for -fdebug-prefix-map


def is_under(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def is_hidden_below(path: str, folder: str) -> bool:
    return "/." in path[len(folder.rstrip("/")) :]


def upwards(folder: str) -> Iterator[str]:
    """The folder and its parents, short of those that hold much more than one project."""
    while folder not in ("/", "/tmp", "/var/tmp", os.path.realpath(os.path.expanduser("~"))):
        yield folder
        folder = os.path.dirname(folder)


def project_around(folder: str) -> str:
    """The repository, else the outermost folder with a build file, else the folder itself."""

    def having(names: tuple[str, ...]) -> list[str]:
        return [
            parent
            for parent in upwards(folder)
            if any(os.path.exists(os.path.join(parent, name)) for name in names)
        ]

    return [*having(REPOSITORY_MARKS), *reversed(having(BUILD_FILES)), folder][0]


def own_sources(program: str, units: Iterable[Unit], rules: SourceRules) -> dict[str, str]:
    """Map each source's name, as DWARF spells it, to its path on disk."""
    program = os.path.realpath(program)
    project = functools.lru_cache(None)(project_around)

    @functools.lru_cache(None)
    def on_disk(name: str) -> str:
        for actual, recorded in reversed(rules.prefix_maps):
            if is_under(name, recorded):
                return os.path.realpath(f"{actual}/{name[len(recorded) :]}")
        # Bazel's /proc/self/cwd/a.c would be any a.c where this runs. "/" is no project's file.
        return "/" if depends_on_reader(name) and not rules.roots else os.path.realpath(name)

    def looks_own(path: str) -> bool:
        # Package managers keep other people's sources in hidden folders, such as ~/.conan2.
        return (
            SOURCE_SUFFIX.search(path) is not None
            and not is_hidden_below(path, os.path.commonpath([path, program]))
            and not any(is_under(path, folder) for folder in SYSTEM_FOLDERS)
        )

    names: set[str] = set()
    roots = set(rules.roots)
    for unit in units:
        named = [os.path.join(unit.folder or "", name) for name in unit.sources]
        # The protocol has no way to ask for a relative name.
        named = [name for name in named if os.path.isabs(name)]
        names.update(named)
        main = os.path.join(unit.folder or "", unit.name) if unit.name else next(iter(named), "")
        main = main.partition("/@/")[0]  # rustc appends the name of the code unit
        if not rules.roots and os.path.isabs(main) and looks_own(on_disk(main)):
            roots.add(project(os.path.dirname(on_disk(main))))

    def is_own(path: str) -> bool:
        inside = any(is_under(path, root) and not is_hidden_below(path, root) for root in roots)
        is_wanted = inside and (bool(rules.roots) or looks_own(path))
        return is_wanted and exists(path) and stat.S_ISREG(os.stat(path).st_mode)

    return {name: on_disk(name) for name in names if is_own(on_disk(name))}


def plain(name: str) -> str:
    """An absolute name without `..`, which a web server resolves before it looks for a file."""
    return "/" + os.path.normpath(name).lstrip("/")


def detours(names: Iterable[str]) -> set[str]:
    """The folders that names step out of. Behind a file:// URL, they have to exist."""
    return {
        plain(name[: step.end()]) for name in names for step in re.finditer(r"/(?=\.\./)", name)
    }
