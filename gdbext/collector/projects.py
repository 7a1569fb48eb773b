"""Projects, and which builds' symbols each may read."""

from __future__ import annotations

from typing import Iterable

from gdbext.collector.database import Transaction
from gdbext.collector.settings import DEFAULT_PROJECT
from gdbext.noise import NO_NOISE
from gdbext.reports.evidence import fingerprint_of_stacks


def rules_version() -> int:
    """Of the built-in fingerprint rules."""
    return fingerprint_of_stacks([[]], "abort", None, None, (), NO_NOISE)[0].version


def ensure(db: Transaction, name: str) -> None:
    db.insert("projects (name, rules)", [(name, rules_version())], "ON CONFLICT DO NOTHING")


def every(db: Transaction) -> list[str]:
    return sorted(db.column("SELECT name FROM projects"))


def note_used(db: Transaction, project: str, builds: Iterable[str]) -> None:
    rows = [(build, project, 0) for build in builds]
    db.insert("project_builds", rows, "ON CONFLICT DO NOTHING")


def note_published(db: Transaction, project: str, build: str) -> None:
    update = "ON CONFLICT (build, project) DO UPDATE SET published = 1"
    db.insert("project_builds", [(build, project, 1)], update)


def publishers(db: Transaction, build: str) -> list[str]:
    """The projects whose own tokens have published it."""
    return db.column("SELECT project FROM project_builds WHERE build = ? AND published = 1", build)


def withheld_from(db: Transaction, project: str) -> list[str]:
    """The builds that only other projects have published."""
    sql = "SELECT build FROM project_builds WHERE published = 1"
    return db.column(f"{sql} EXCEPT {sql} AND project = ?", project)


def users_of(db: Transaction, build: str) -> list[str]:
    """The projects that may read its symbols. If none published it with a token of its own, these
    are the default project and those that it has crashed in."""
    crashed_in = "SELECT project FROM project_builds WHERE build = ?"
    return publishers(db, build) or sorted({DEFAULT_PROJECT, *db.column(crashed_in, build)})
