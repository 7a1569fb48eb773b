"""From the paths on the command line to the files to look at."""

from __future__ import annotations

import os
import re
import stat
from typing import Iterable, NamedTuple

from gdbext.errors import Error
from gdbext.triage.model import Failure

DUMP_NAME = re.compile(
    r"core(\..*)?|\.partial\..*|.*\.(core|dmp|mdmp)(\.(zst|lz4|xz|gz|bz2|lzo|zip|7z|\d+))?",
    re.I | re.S,
)
# core.c and its like are in every other build tree.
OTHER_SUFFIX = re.compile(
    r".*\.([chados]|cc|cpp|cxx|hh|hpp|so|dwo|gcda|gcno|cmake|rs|go|py[ci]?|[cm]?js|ts|map|css|html"
    r"|md|rst|txt|log|json|xml|ya?ml|toml|sh)",
    re.I | re.S,
)


class Inputs(NamedTuple):
    files: list[str]
    failed: list[Failure]


def must_be_dump(path: str) -> bool:
    """Whether a file's name promises a crash, so that passing over it could hide one."""
    name = os.path.basename(path)
    try:
        empty = not os.path.getsize(path)
    except OSError:
        empty = True
    return bool(DUMP_NAME.fullmatch(name)) and (empty or not OTHER_SUFFIX.fullmatch(name))


def _tidy(path: str) -> str:
    # Behind a symbolic link, `..` means something other than what normpath makes of it.
    return path if ".." in path.split("/") or path == "./-" else os.path.normpath(path)


class _Search:
    def __init__(self, skipped: Iterable[str]) -> None:
        self.skipped = set(map(os.path.realpath, skipped))
        self.files: dict[str, str] = {}  # by real folder and name, so that each is read once
        self.failed: list[Failure] = []
        self.visited: set[str] = set()

    def add_named(self, path: str) -> None:
        folder, name = os.path.split(path)
        if name.endswith(".json") and os.path.isfile(path) and not os.path.getsize(path):
            self.failed.append(Failure(path, "is empty; run the job that writes it again"))
        else:
            self.files.setdefault(os.path.join(os.path.realpath(folder), name), path)

    def add_tree(self, top: str) -> None:
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            real = os.path.realpath(folder)
            if real in self.visited:
                continue
            self.visited.add(real)
            try:
                names = sorted(os.listdir(folder), reverse=True)
            except OSError as error:
                reason = f"cannot be listed: {error.strerror}; check its permissions"
                self.failed.append(Failure(folder, reason))
                continue
            for name in names:
                path, place = _tidy(os.path.join(folder, name)), os.path.join(real, name)
                if place not in self.skipped and self._add_entry(path, place):
                    waiting.append(path)

    def _add_entry(self, path: str, place: str) -> bool:
        """Returns whether it is a folder to go into."""
        try:
            mode = os.stat(path).st_mode
        except OSError as error:
            if must_be_dump(path) or isinstance(error, PermissionError):
                reason = f"cannot be read: {error.strerror}; check the path and its permissions"
                self.failed.append(Failure(path, reason))
            return False
        if stat.S_ISREG(mode):
            self.files.setdefault(place, path)
        elif not stat.S_ISDIR(mode) and must_be_dump(path):
            self.failed.append(Failure(path, "is not a regular file; name it itself to read it"))
        return stat.S_ISDIR(mode) and os.path.basename(path) != ".git"


def find_inputs(paths: Iterable[str], skipped: Iterable[str] = ()) -> Inputs:
    """Files in `skipped`, such as an earlier run's output, are left out of folders."""
    search = _Search(skipped)
    for path in sorted({path and _tidy(path) for path in paths}):
        if path == "-":
            search.files[path] = path
        elif os.path.isdir(path):
            search.add_tree(path)
        elif os.path.exists(path):
            search.add_named(path)
        else:
            raise Error(
                f"{path or repr(path)} does not exist; correct the path, or make the folder"
            )
    return Inputs(sorted(search.files.values()), search.failed)
