"""The order of a project's releases, and what each one brought in and stopped."""

from __future__ import annotations

import functools
import re
from collections import Counter
from typing import Callable, Iterable, NamedTuple, Sequence

from gdbext.collector import tallies
from gdbext.collector.database import Transaction, markers
from gdbext.collector.text import LABEL_MAX, clean

VERSION = re.compile(r"(?:^|[@ ]|[a-z][-_/])v?(\d{1,18}(?:\.\d{1,18})*)([-~+._].*|(?<=\.\d)\w*)?$")
PRERELEASE = re.compile(r"~|[-._]?(a|b|alpha|beta|rc|pre|dev)(?![a-z])")
COMMIT = re.compile(r"[0-9a-f]{7,40}")


class Release(NamedTuple):
    project: str
    program: str
    name: str
    commit: str
    first_seen: float
    previous: str
    crashes: int
    new: int  # bugs that no older release had
    stopped: int  # bugs that the previous release had, and neither this nor a newer one


@functools.lru_cache(maxsize=8192)
def version_order(version: str) -> str:
    """Text that sorts as versions do; empty for one without an order, such as a commit's hash."""
    version = version.lower()
    found = VERSION.search(version)
    if not found or (COMMIT.fullmatch(version) and not version.isdecimal()):
        return ""
    release, rest = re.sub(r"(\.0+)+$", "", found[1]), (found[2] or "").partition("+")[0]
    text = release + ("!" if PRERELEASE.match(rest) else "#") + rest.lstrip("-~._")
    return re.sub(r"\d+", lambda number: number[0].zfill(18), text)


def note(db: Transaction, project: str, name: str, moment: float, commit: str = "") -> None:
    update = "UPDATE SET commit_id = excluded.commit_id" if commit else "NOTHING"
    db.insert(
        "releases", [(project, name, commit, moment)], f"ON CONFLICT (project, name) DO {update}"
    )


def note_files(db: Transaction, project: str, name: str, files: Iterable[str]) -> None:
    """They tell whose release it is, for as long as it has not crashed."""
    rows = [
        (project, name, clean(re.sub(r"\.(debug|dbg)$", "", file), LABEL_MAX)) for file in files
    ]
    db.run_many("INSERT INTO release_files VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)


def named(db: Transaction, project: str, text: str) -> str:
    """The release that a person means by its name or its commit. Empty if none is known yet."""
    sql = "SELECT name FROM releases WHERE project = ?"
    name, commit = db.value(f"{sql} AND name = ?", project, text), text.lower()
    if not name and COMMIT.fullmatch(commit):
        # Either may be the abbreviated one.
        alike = "LOWER(SUBSTR(commit_id, 1, ?)) = SUBSTR(?, 1, LENGTH(commit_id))"
        sql += f" AND LENGTH(commit_id) >= 7 AND {alike}"
        name = db.value(f"{sql} ORDER BY first_seen", project, len(commit), commit)
    return name or ""


def first_seen(db: Transaction, project: str, names: Sequence[str]) -> dict[str, float]:
    sql = f"SELECT name, first_seen FROM releases WHERE project = ? AND name IN {markers(names)}"
    return dict(db.rows(sql, project, *names))


def rank(seen: dict[str, float]) -> Callable[[str], tuple[str, float]]:
    """A key that sorts the oldest release first. Names without an order go by when they came."""
    return lambda name: (version_order(name), seen.get(name, 0))


def update_spans(db: Transaction, project: str, bug: str) -> None:
    by_program: dict[str, list[str]] = {}
    for value in tallies.values(db, bug, "release"):
        program, _, name = value.partition("\n")
        by_program.setdefault(program, []).append(name)
    db.run("DELETE FROM spans WHERE bug = ?", bug)
    for program, names in by_program.items():
        names.sort(key=rank(first_seen(db, project, names)))
        db.insert("spans", [(bug, program, project, names[0], names[-1])])


def of_project(db: Transaction, project: str) -> list[Release]:
    """By program, the newest first."""
    sql = "SELECT name, commit_id, first_seen FROM releases WHERE project = ?"
    known = {name: (commit, moment) for name, commit, moment in db.rows(sql, project)}
    crashes: dict[str, dict[str, int]] = {}
    for value, count in tallies.values(db, tallies.total_of(project), "release").items():
        program, _, name = value.partition("\n")
        crashes.setdefault(program, {})[name] = count
    programs = [program for program in crashes if program]
    sql = f"SELECT file, name FROM release_files WHERE project = ? AND file IN {markers(programs)}"
    for program, name in db.rows(sql, project, *programs):
        crashes[program].setdefault(name, 0)
    # Nothing tells whose the other releases are, unless the project has one program.
    for name in known.keys() - {name for counts in crashes.values() for name in counts}:
        crashes.setdefault(programs[0] if len(programs) == 1 else "", {})[name] = 0

    new: Counter[tuple[str, str]] = Counter()
    last: Counter[tuple[str, str]] = Counter()
    sql = "SELECT program, oldest, newest, COUNT(*) FROM spans WHERE project = ? GROUP BY 1, 2, 3"
    for program, oldest, newest, bugs in db.rows(sql, project):
        new[program, oldest] += bugs
        last[program, newest] += bugs

    found, order = [], rank({name: moment for name, (_, moment) in known.items()})
    for program, counts in sorted(crashes.items()):
        names = sorted(counts, key=order, reverse=True)
        for name, previous in zip(names, [*names[1:], ""]):
            figures = (counts[name], new[program, name], last[program, previous])
            found.append(Release(project, program, name, *known[name], previous, *figures))
    return found


def of_projects(db: Transaction, projects: Sequence[str], since: float) -> list[Release]:
    found = (release for project in projects for release in of_project(db, project))
    return [release for release in found if release.first_seen >= since]
