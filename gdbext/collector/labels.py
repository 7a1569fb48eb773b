"""An index of grouped crashes by release, site, environment, user, machine and tag."""

from __future__ import annotations

import functools
import hashlib
from typing import Iterable, Sequence

from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction
from gdbext.collector.tallies import TAG, facets_of

FACETS = ("version", "site", "environment", "user", "machine", TAG)


@functools.lru_cache(maxsize=4096)
def label_of(project: str, facet: str, value: str) -> int:
    """A hash keeps the rows small."""
    text = f"{project}\n{facet}\n{value}".encode()
    return int.from_bytes(hashlib.sha256(text).digest()[:8], "big", signed=True)


def _rows(crashes: Iterable[Crash]) -> set[tuple[int, float, str]]:
    return {
        (label_of(crash.project, facet, value), crash.crashed, crash.id)
        for crash in crashes
        if crash.bug
        for facet, value in facets_of(crash)
        if value and facet.startswith(FACETS)
    }


def add(db: Transaction, crashes: Iterable[Crash]) -> None:
    db.run_many("INSERT INTO labels VALUES (?, ?, ?)", sorted(_rows(crashes)))


def replace(db: Transaction, before: Sequence[Crash], after: Sequence[Crash]) -> None:
    """Both are the same crashes, in the same order."""
    changed = [
        (old, new)
        for old, new in zip(before, after)
        if (old.site, old.version) != (new.site, new.version)
    ]
    if gone := _rows(old for old, _ in changed):
        db.run_many("DELETE FROM labels WHERE label = ? AND crashed = ? AND crash = ?", gone)
    add(db, (new for _, new in changed))
