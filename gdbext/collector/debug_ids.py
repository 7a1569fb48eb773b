"""Finds the build ID that a Sentry `debug_id` stands for: it has only the first 16 bytes.

An event's log holds those bytes with a mark. They are completed at each analysis, since the symbols
may come later than the crash.
"""

from __future__ import annotations

import functools
import os
import re

from gdbext.collector.database import Transaction
from gdbext.collector.site import Site

DIGITS = 32
MARK = " from=debug-id"
MARKED = re.compile(b"(?<= build-id=)[0-9a-f]{%d}(?=%s)" % (DIGITS, MARK.encode()))


def of_build(build: str) -> str:
    """A shorter build ID, such as lld's 8 bytes, is padded with zeros."""
    return build[:DIGITS].ljust(DIGITS, "0")


@functools.lru_cache(maxsize=1)
def _in_folder(folder: str, _modified_ns: int) -> dict[str, list[str]]:
    builds: dict[str, list[str]] = {}
    for build in os.listdir(folder):
        builds.setdefault(of_build(build), []).append(build)
    return builds


def stored_builds(site: Site, debug_id: str) -> list[str]:
    folder = site.store.path("buildid")
    try:
        return _in_folder(folder, os.stat(folder).st_mtime_ns).get(debug_id, [])
    except FileNotFoundError:
        return []


def _known_builds(db: Transaction, debug_id: str) -> list[str]:
    """For a worker on another machine, and for builds that other crashes have named in full."""
    sql = "SELECT id FROM builds WHERE id BETWEEN ? AND ?"
    near = db.column(sql, debug_id[:16], f"{debug_id}g")
    return [build for build in near if of_build(build) == debug_id != build]


def completed(site: Site, log: bytes) -> bytes:
    @functools.lru_cache(None)
    def build_of(debug_id: str) -> str:
        builds = stored_builds(site, debug_id)
        if not builds:
            with site.database.reading() as db:
                builds = _known_builds(db, debug_id)
        return builds[0] if len(builds) == 1 else debug_id

    return MARKED.sub(lambda found: build_of(found[0].decode()).encode(), log)
