"""Single crashes, as their pages and the API show them."""

from __future__ import annotations

import json
from typing import NamedTuple, Sequence

from gdbext.collector import crashes, grown_logs
from gdbext.collector.crash_context import Breadcrumb, plain_id
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction


class Attached(NamedTuple):
    number: int
    name: str
    size: int
    is_kept: bool


class Details(NamedTuple):
    state: str
    name: str
    event_id: str
    error: str
    commit: str
    is_held: bool
    path_is_known: bool
    tags: dict[str, str]
    user: dict[str, str]
    breadcrumbs: list[Breadcrumb]
    attachments: list[Attached]


def find(db: Transaction, projects: Sequence[str], id: str) -> Crash | None:
    """By the id that the collector answered with, or by the one that an SDK made."""
    id = plain_id(id)
    found = crashes.where(db, "id = ?", id) or crashes.where(
        db, "id = ?", grown_logs.last_crash_of(db, id)
    )
    found += crashes.where(db, "event_id = ? AND event_id <> '' LIMIT 1000", id)
    return next((crash for crash in found if crash.project in projects), None)


def of_crash(db: Transaction, crash: Crash) -> Details:
    name, event_id, error, is_guessed, queued, breadcrumbs = db.row(
        "SELECT name, event_id, error, path_is_guessed, queued, breadcrumbs FROM crashes "
        "LEFT JOIN dumps USING (id) LEFT JOIN extras ON crash = id WHERE id = ?",
        crash.id,
    )
    sql = "SELECT commit_id FROM releases WHERE project = ? AND name = ?"
    commit = db.value(sql, crash.project, crash.version) or ""
    sql = "SELECT number, name, size, bytes IS NOT NULL FROM attachments WHERE crash = ? ORDER BY 1"
    return Details(
        "waiting" if queued else "grouped" if crash.bug else "failed",
        *(name, event_id, error, commit),
        is_held=queued is not None,
        path_is_known=bool(crash.path) and not is_guessed,
        tags=json.loads(crash.tags or "{}"),
        user=json.loads(crash.person or "{}"),
        breadcrumbs=[Breadcrumb(*each) for each in json.loads(breadcrumbs or "[]")],
        attachments=[Attached(*row) for row in db.rows(sql, crash.id)],
    )


def attachment(db: Transaction, crash: str, number: int) -> tuple[str, bytes] | None:
    sql = "SELECT name, bytes FROM attachments WHERE crash = ? AND number = ? AND bytes IS NOT NULL"
    row = db.row(sql, crash, number)
    return row and (row[0], bytes(row[1]))
