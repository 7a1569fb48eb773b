"""Whose bug it is: from source paths as a build recorded them to the owners in CODEOWNERS."""

from __future__ import annotations

import os
import re
from typing import Iterable, Iterator

from gdbext import _native
from gdbext.model import Frame, Report
from gdbext.python_frames import merged_frames
from gdbext.reports.evidence import deciding_threads
from gdbext.text_file import as_path, as_text, read_text
from gdbext.triage.codeowners import ANY_DEPTH, CodeOwners

HEADER = re.compile(r"\.(h|hh|hpp|hxx|h\+\+|inl|ipp|tcc)$")
# Where other people's code is installed or unpacked.
FOREIGN = re.compile(
    r"^/usr/(local/)?(include|lib|share)/|/(\.conan2?|\.cargo|_deps|vcpkg_installed|buildtrees)/"
    r"|/lib/python3\.\d+t?/|/(site|dist)-packages/"
)
# Where Conan 2 and Conan 1 put a package's sources, below its directory in the cache.
CONAN_SOURCES = re.compile(r"^(?:[bsp]|es|[^/]+/[^/]+/[^/]+/(?:source|(?:build|package)/\w{40}))/")
INSTALLED_PYTHON = re.compile(r".*/(?:site|dist)-packages/(.*)")


def _parts(file: str) -> list[str]:
    return [part for part in os.path.normpath(file).split("/") if part not in ("", ".", "..")]


def _package_of(file: str) -> str:
    return _native.package_of(file.encode(errors="replace")).decode()


def _own_files(frames: Iterable[Frame]) -> list[str]:
    """Those of a program that was built in a package cache come without the cache's directory."""
    files = dict.fromkeys((frame.file, frame.role) for frame in frames if frame.file)
    own_packages = {"", *(_package_of(file) for file, role in files if role == "user")}
    found = []
    for file, role in files:
        package = _package_of(file)
        # A header has its owners, but a helper fails for its caller.
        if role == "user" or (role == "shared" and HEADER.search(file) and package in own_packages):
            is_conan = "/p/" in package or "/.conan/" in package
            found.append(CONAN_SOURCES.sub("", file[len(package) :]) if is_conan else file)
    return found


def source_files(report: Report) -> Iterator[str]:
    """The files of the crashed stack that may be to blame, innermost first."""
    stacks = [_own_files(merged_frames(thread)) for thread in deciding_threads(report)]
    if report.crash.kind == "stack-overflow":
        # The innermost frame is wherever the stack happened to end.
        cycle = {
            os.path.basename(line[len("frame ") :].partition(":")[0])
            for line in report.fingerprint.inputs
            if line.startswith("frame ")
        }
        yield from sorted({file for file in stacks[0] if os.path.basename(file) in cycle})
    for files in sorted(stacks):
        yield from files


class Owners:
    """`root` is a checkout of the repository. Without one, the rules alone must place a file."""

    def __init__(self, rules: CodeOwners, root: str | None = None) -> None:
        self.rules, self.root = rules, root
        self._by_name: dict[str, list[str]] | None = None

    @classmethod
    def from_file(cls, path: str) -> Owners:
        root = os.path.dirname(os.path.abspath(path))
        folder = os.path.basename(root)
        if folder in (".github", ".gitlab", "docs"):
            root = os.path.dirname(root)
        return cls(CodeOwners(read_text(path, "--owners"), folder == ".gitlab"), root)

    def _files_named(self, root: str, name: str) -> list[str]:
        if self._by_name is None:
            self._by_name = {}
            for folder, folders, names in os.walk(root):
                folders[:] = [each for each in folders if not each.startswith(".")]
                relative = folder[len(root) :]
                for each in names if not FOREIGN.search(f"{relative}/") else ():
                    self._by_name.setdefault(as_text(each), []).append(
                        as_text(f"{relative}/{each}")
                    )
        return self._by_name.get(name, [])

    def _in_checkout(self, root: str, file: str) -> str | None:
        installed = INSTALLED_PYTHON.fullmatch(file)
        parts = _parts(installed[1] if installed else file)
        if not parts or (FOREIGN.search(file) and not installed):
            return None
        for start in range(1 if installed else len(parts)):
            if os.path.isfile(as_path(os.path.join(root, *parts[start:]))):
                return "/".join(parts[start:])
        if file.startswith("/") and not installed:
            return None
        # The path may start further down, as from a build or a package in a subfolder.
        ending = "/" + "/".join(parts)
        found = [path for path in self._files_named(root, parts[-1]) if path.endswith(ending)]
        return found[0] if len(found) == 1 else None

    def _by_rules(self, file: str) -> str:
        """The end of the path that the most specific rule from the root matches, or all of it."""
        parts = _parts(file)
        fits = [
            (sum("*" not in segment for segment in rule.segments), start)
            for rule in self.rules.rules_near("/".join(parts))
            if rule.segments[0] not in (ANY_DEPTH, "*")
            for start in range(len(parts))
            if rule.matches(parts[start:])
        ]
        return "/".join(parts[max(fits, default=(0, 0))[1] :])

    def of_files(self, files: Iterable[str]) -> tuple[str, ...]:
        """The owners of the first of these source files that is the repository's own."""
        distinct = list(dict.fromkeys(files))
        for file in distinct:
            path = self.root and self._in_checkout(self.root, file)
            if path:
                return self.rules.of(path)
        own = next((file for file in distinct if not FOREIGN.search(file)), None)
        return self.rules.of(self._by_rules(own)) if own else ()

    def of_report(self, report: Report) -> tuple[str, ...]:
        return self.of_files(source_files(report))
