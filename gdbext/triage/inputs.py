"""From the paths on the command line to the files to look at."""

from __future__ import annotations

import json
import os
import re
import stat
from typing import Iterable, NamedTuple

from gdbext.errors import Error, NotADump
from gdbext.paths import exists
from gdbext.saved import parse_json
from gdbext.triage.model import Failure

DUMP_NAME = re.compile(
    r"core(\..*)?|\.partial\..*|.*\.(core|dmp|mdmp)(\.(zst|lz4|xz|gz|bz2|lzo|zip|7z|\d+))?",
    re.I | re.S,
)
# A program may be called core-test2, but an empty file of that name comes from `core-%e-%p`.
NEVER_EMPTY = re.compile(r"(vgcore\.|core[-_]).*\d|.*\.(json|crash|zst|lz4|xz|gz)", re.I | re.S)
# core.c and its like are in every other build tree.
OTHER_SUFFIX = re.compile(
    r".*\.([chados]|cc|cpp|cxx|hh|hpp|so|dwo|gcda|gcno|cmake|rs|go|py[ci]?|[cm]?js|ts|map|css|html"
    r"|md|rst|txt|log|json|xml|ya?ml|toml|sh)",
    re.I | re.S,
)
JSON_CHECKED = 64 << 20
LOG_CHECKED, STRAY_ZEROS = 4096, 64


class Inputs(NamedTuple):
    files: list[str]
    failed: list[Failure]


def must_be_dump(path: str, empty: bool) -> bool:
    """Whether a file's name promises a crash, so that passing over it could hide one."""
    name = os.path.basename(path)
    return bool(DUMP_NAME.fullmatch(name)) and (empty or not OTHER_SUFFIX.fullmatch(name))


def _check_json(path: str) -> None:
    with open(path, "rb") as file:
        content = file.read(JSON_CHECKED)
    try:
        json.loads(content)
    except (ValueError, RecursionError) as error:
        # `go test -json` and many logs have one object on each line.
        is_series = getattr(error, "msg", "") == "Extra data" and content.startswith(b"{")
        if not is_series and len(content) < JSON_CHECKED:
            parse_json(content, path)


def check_passed_over(path: str, verdict: NotADump) -> None:
    """Raises if the name of a file without a crash says that it should have had other content."""
    status, name = os.stat(path), os.path.basename(path).lower()
    is_empty = not status.st_size
    # What came through a pipe is gone, and was hardly given by accident.
    if not stat.S_ISREG(status.st_mode) or must_be_dump(path, is_empty):
        raise verdict
    if is_empty and NEVER_EMPTY.fullmatch(name):
        raise Error(f"{path}: is empty; run the job that writes it again")
    if name.endswith(".json"):
        _check_json(path)
    elif name.endswith(".log"):
        with open(path, "rb") as file:
            if file.read(LOG_CHECKED).lstrip(b"\0").count(0) > STRAY_ZEROS:
                raise Error(f"{path}: is UTF-16 or no text; save it as UTF-8, or remove it")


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
            # Another program's scratch file may be gone since the folder was listed.
            is_gone = isinstance(error, FileNotFoundError) and not os.path.islink(path)
            if not is_gone or must_be_dump(path, empty=True):
                reason = f"cannot be read: {error.strerror}; check the path and its permissions"
                self.failed.append(Failure(path, reason))
            return False
        if stat.S_ISREG(mode):
            self.files.setdefault(place, path)
        elif not stat.S_ISDIR(mode) and must_be_dump(path, empty=True):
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
        elif exists(path):
            search.add_named(path)
        else:
            raise Error(
                f"{path or repr(path)} does not exist; correct the path, or make the folder"
            )
    return Inputs(sorted(search.files.values()), search.failed)
