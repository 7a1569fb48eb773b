"""From the paths on the command line to the files to look at."""

from __future__ import annotations

import os
import stat
from typing import Iterable, NamedTuple, Sequence

from gdbext.archives import is_file_or_member
from gdbext.errors import Error
from gdbext.explain import cause_and_step
from gdbext.paths import exists, is_excluded
from gdbext.triage.model import Failure
from gdbext.triage.promises import may_have_led_to_crash, must_be_dump


class Inputs(NamedTuple):
    files: list[str]
    failed: list[Failure]
    passed_over: int
    exclude: Sequence[str] = ()  # for the members of archives


def _dangling(link: str) -> Failure:
    reason = f"is a link to {os.readlink(link)}, which does not exist; restore that, or remove it"
    return Failure(link, f"cannot be read: it {reason}")


def _tidy(path: str) -> str:
    # Behind a symbolic link, `..` means something other than what normpath makes of it.
    return path if ".." in path.split("/") or path == "./-" else os.path.normpath(path)


class _Search:
    def __init__(self, skipped: Iterable[str], exclude: Sequence[str]) -> None:
        self.exclude = exclude
        self.passed_over = 0
        self.skipped = set(map(os.path.realpath, skipped))
        self.files: dict[str, str] = {}  # by real folder and name, so that each is read once
        self.failed: list[Failure] = []
        self.visited: set[str] = set()

    def add_named(self, path: str) -> None:
        try:
            os.stat(path)
        except FileNotFoundError:
            self.failed.append(_dangling(path))
            return
        except OSError:
            pass  # reading it will tell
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
                reason = f"cannot be listed: {cause_and_step(error, 'check its permissions')}"
                self.failed.append(Failure(folder, reason))
                continue
            for name in names:
                path, place = _tidy(os.path.join(folder, name)), os.path.join(real, name)
                if place in self.skipped or is_excluded(
                    path, "" if top == "." else top, self.exclude
                ):
                    continue
                if self._add_entry(path, place):
                    waiting.append(path)

    def _add_entry(self, path: str, place: str) -> bool:
        """Returns whether it is a folder to go into."""
        try:
            mode = os.stat(path).st_mode
        except OSError as error:
            is_gone = isinstance(error, FileNotFoundError)
            if is_gone and os.path.islink(path):
                if may_have_led_to_crash(path, os.readlink(path)):
                    self.failed.append(_dangling(path))
                else:
                    self.passed_over += 1
            # Another program's scratch file may be gone since the folder was listed.
            elif not is_gone or must_be_dump(path, empty=True):
                reason = cause_and_step(error, "check the path and its permissions")
                self.failed.append(Failure(path, f"cannot be read: {reason}"))
            return False
        if stat.S_ISREG(mode):
            self.files.setdefault(place, path)
        elif not stat.S_ISDIR(mode) and must_be_dump(path, empty=True):
            self.failed.append(
                Failure(path, "is not a regular file; to read it, pass it as an argument")
            )
        return stat.S_ISDIR(mode) and os.path.basename(path) != ".git"


def find_inputs(
    paths: Iterable[str], skipped: Iterable[str] = (), exclude: Sequence[str] = ()
) -> Inputs:
    """Files in `skipped`, such as an earlier run's output, are left out of folders."""
    search = _Search(skipped, exclude)
    for path in sorted({path and _tidy(path) for path in paths}):
        if path == "-":
            search.files[path] = path
        elif os.path.basename(path).strip(".") and is_excluded(path, path, exclude):
            continue
        elif os.path.isdir(path):
            search.add_tree(path)
        elif exists(path) or is_file_or_member(path):
            search.add_named(path)
        else:
            raise Error(
                f"{path or repr(path)} does not exist; correct the path, or create the folder"
            )
    return Inputs(sorted(search.files.values()), search.failed, search.passed_over, exclude)
