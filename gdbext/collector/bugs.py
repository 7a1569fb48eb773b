"""A bug's row: how it starts, what it shows, and where its id leads."""

from __future__ import annotations

import json
import os
import time
from typing import NamedTuple

from gdbext._native import to_json
from gdbext.collector import owners, search
from gdbext.collector.database import Transaction
from gdbext.collector.text import LABEL_MAX, clean
from gdbext.model import Frame, Report
from gdbext.python_frames import merged_frames
from gdbext.reports.evidence import deciding_threads, program_name
from gdbext.triage.model import Group
from gdbext.triage.owners import source_files
from gdbext.triage.sample import sample_of

ACTIVE = ("open", "regressed")


class Bug(NamedTuple):
    id: str
    project: str
    fingerprint: str
    title: str
    program: str
    place: str
    state: str
    owners: str
    assigned: int
    crashes: int
    machines: int
    users: int
    first_seen: float
    last_seen: float
    created: float
    resolved: float
    fixed_in: str
    ignored_until: int
    returns: int
    ticket: str
    merged_into: str
    example: str
    quality: int


class Example(NamedTuple):
    crash: str
    report: Report
    member: str  # JSON: the process, whether it is complete, its exact hash, its call path
    quality: int


SELECT = f"SELECT {', '.join(Bug._fields).replace('crashes', 'count')} FROM bugs"


def member_of(group: Group) -> str:
    return json.dumps([*group.members[0][1:4], group.call_paths[0].functions])


def example_of(crash: str, group: Group, quality: int) -> Example:
    return Example(crash, group.example, member_of(group), quality)


def find(db: Transaction, id: str) -> Bug | None:
    row = db.row(f"{SELECT} WHERE id = ?", id)
    return Bug(*row) if row else None


def get(db: Transaction, id: str) -> Bug:
    return Bug(*db.row(f"{SELECT} WHERE id = ?", id))


def merge_chain(db: Transaction, id: str) -> list[str]:
    """The bug, the one that it was merged into, and so on."""
    chain = [id]
    while id := db.value("SELECT merged_into FROM bugs WHERE id = ?", id):
        chain.append(id)
    return chain


def follow(db: Transaction, id: str) -> Bug | None:
    """The bug that an id of any age stands for today."""
    heir = db.value("SELECT bug FROM redirects WHERE id = ?", id)
    return find(db, merge_chain(db, heir or id)[-1])


def create(db: Transaction, id: str, project: str) -> None:
    db.insert(
        "bugs (id, project, state, quality, created)", [(id, project, "open", -1, time.time())]
    )
    db.insert("searches (bug)", [(id,)])
    db.run("DELETE FROM redirects WHERE id = ?", id)


def own_frame(report: Report) -> Frame | None:
    """The innermost frame in the program's own code."""
    frames = merged_frames(deciding_threads(report)[0])
    return next((frame for frame in frames if frame.role == "user"), None)


def place_of(report: Report) -> str:
    frame = own_frame(report)
    if not (frame and frame.file):
        return ""
    return clean(os.path.basename(frame.file) + (f":{frame.line}" if frame.line else ""), LABEL_MAX)


def set_example(db: Transaction, id: str, example: Example) -> None:
    report = example.report
    files = list(dict.fromkeys(source_files(report)))
    program = clean(program_name(report) or "")
    db.run(
        "UPDATE bugs SET fingerprint = ?, title = ?, program = ?, place = ?, example = ?, "
        "quality = ?, owners = CASE assigned WHEN 0 THEN ? ELSE owners END WHERE id = ?",
        *(report.fingerprint.id, clean(report.fingerprint.title), program, place_of(report)),
        *(example.crash, example.quality, owners.of_files(db, get(db, id).project, files), id),
    )
    search.set_words(db, id, report)
    db.run("DELETE FROM examples WHERE bug = ?", id)
    documents = (example.member, to_json(sample_of(report)), to_json(report), json.dumps(files))
    db.insert("examples", [(id, *documents)])
