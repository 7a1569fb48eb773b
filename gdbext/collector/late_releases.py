"""Gives a release to the crashes that came before their build was published with it."""

from __future__ import annotations

import time
from typing import Iterable, Sequence

from gdbext.collector import (
    bugs,
    crashes,
    filing,
    projects,
    regressions,
    releases,
    sites,
)
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction
from gdbext.collector.releases import version_order
from gdbext.collector.settings import DEFAULT_PROJECT
from gdbext.collector.text import LABEL_MAX, clean


def _give_release(db: Transaction, found: Sequence[Crash], name: str) -> None:
    filed = [crash._replace(version=name) for crash in found]
    filing.refile(db, found, filed)
    by_site: dict[str, list[Crash]] = {}
    for crash in filed:
        by_site.setdefault(crash.site, []).append(crash)
    for site in filter(None, (sites.find(db, id) for id in by_site)):
        if bugs.get(db, site.bug).fixed_in:  # without their release, they could not be judged
            regressions.judge(db, site, by_site[site.id], 0)
        else:
            sites.note_seen_in(db, site, version_order(name), 0)


def name_release(
    db: Transaction, build: str, name: str, commit: str = "", files: Iterable[str] = ()
) -> None:
    """A build was published with its release, under the names in `files`. Its crashes that have no
    release get that one."""
    name, commit = clean(name, LABEL_MAX), clean(commit, LABEL_MAX)
    unnamed = "version = '' AND build = ?"
    crashed_in = db.column(f"SELECT DISTINCT project FROM crashes WHERE {unnamed}", build)
    for project in projects.publishers(db, build) or {DEFAULT_PROJECT, *crashed_in}:
        releases.note(db, project, name, time.time(), commit)
        releases.note_files(db, project, name, files)
        # Without the `|| ''`, SQLite may read all of the project's crashes through its index.
        found = crashes.where(db, f"{unnamed} AND project || '' = ?", build, project)
        _give_release(db, found, name)
