"""The releases that a build was published in. csrc/report/release.c reads them for reports."""

from __future__ import annotations

import re
from typing import Iterable, NamedTuple

from gdbext.errors import UsageError
from gdbext.store.base import Store, key

# Among the build's sources, because the debuginfod protocol can fetch nothing else by name.
FILE = "source/.gdbext-releases"
NAME_MAX = 200
RELEASES_MAX = 2000
COMMIT = re.compile(r"[!-~]{1,64}")


class Release(NamedTuple):
    name: str
    commit: str = ""


def chosen(name: str | None, commit: str | None) -> Release | None:
    """From --release and --commit. A commit alone is the release's name too."""
    if commit is not None and not COMMIT.fullmatch(commit):
        raise UsageError("--commit takes up to 64 characters, as from `git rev-parse HEAD`")
    name = commit if name is None else name.strip()
    if name is None:
        return None
    if not name.isprintable() or not 0 < len(name) <= NAME_MAX:
        raise UsageError(f"--release takes 1 to {NAME_MAX} printable characters, such as shop@1.4")
    return Release(name, commit or "")


def in_file(path: str) -> list[Release]:
    """The first release comes first."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        rows = [line.rstrip("\n").split("\t") for line in file]
    return [Release(*row[:2]) for row in rows if row[0]]


def of_build(store: Store, build_id: str) -> list[Release]:
    with store.fetch(key(build_id, FILE)) as path:
        return in_file(path) if path else []


def add(store: Store, build_id: str, more: Iterable[Release]) -> bool:
    """Returns whether that changed anything. A release's commit may be corrected."""
    before = dict(of_build(store, build_id))
    commits = dict(before)
    for name, commit in more:
        commits[name] = commit or commits.get(name, "")
    if commits == before:
        return False
    lines = [f"{name}\t{commit}\n" for name, commit in commits.items()]
    store.write(key(build_id, FILE), "".join(lines[-RELEASES_MAX:]).encode())
    return True
