"""Where a notice goes, and which of its destinations have taken it."""

from __future__ import annotations

import hashlib
import logging
import time
from typing import NamedTuple, Sequence
from urllib.parse import urlsplit

from gdbext.collector import channels
from gdbext.collector.channels import Notice
from gdbext.collector.database import Database, Transaction
from gdbext.collector.settings import EVERYONE, Settings
from gdbext.collector.site import settings_in

log = logging.getLogger("gdbext.collector")

FIRST_PAUSE_S, LONGEST_PAUSE_S = 2, 3600
ATTEMPTS = 80


class Delivery(NamedTuple):
    """One attempt at a notice, with the destinations that have not taken it yet."""

    notice: Notice
    hooks: list[str]
    addresses: list[str]
    report: str
    attempts: int  # before this one
    settings: Settings


def due(db: Transaction) -> list[str]:
    return db.column("SELECT id FROM notices WHERE due <= ? ORDER BY due", time.time())


def _routed(routes: Sequence[tuple[str, str]], owners: Sequence[str]) -> list[str]:
    """Each owner's own destinations, and the general ones for an owner without any."""
    found = []
    for owner in owners:
        own = [place for whose, place in routes if whose.lower() == owner.lower()]
        found += own or [place for whose, place in routes if whose == EVERYONE]
    return list(dict.fromkeys(found))


def _mark(place: str) -> str:
    return hashlib.sha256(place.encode()).hexdigest()[:16]


def prepare(db: Transaction, id: str) -> Delivery | None:
    """None if the notice or its bug is gone."""
    row = db.row(
        "SELECT event, version, bugs.id, title, program, owners, count, report, delivered, "
        "attempts, project FROM notices JOIN bugs ON bugs.id = notices.bug "
        "JOIN examples ON examples.bug = bugs.id WHERE notices.id = ?",
        id,
    )
    if not row:
        return None
    event, version, bug, title, program, owners, count, report, delivered, attempts, project = row
    settings = settings_in(db).of_project(project)
    link = f"{settings.url}/bugs/{bug}"
    notice = Notice(id, event, version, bug, title, program, owners.split(), count, link, project)
    whose = notice.owners or [EVERYONE]
    hooks = _routed(settings.webhooks, whose)
    direct = [(owner, owner) for owner in notice.owners if not owner.startswith("@")]
    addresses = _routed([*settings.addresses, *direct], whose) if settings.smtp else []
    hooks, addresses = (
        [to for to in each if _mark(to) not in delivered] for each in (hooks, addresses)
    )
    return Delivery(notice, hooks, addresses, report, attempts, settings)


def send(database: Database, delivery: Delivery, place: str) -> bool:
    """Returns False if it must be tried again."""
    notice, is_hook = delivery.notice, place in delivery.hooks
    # If this cannot be written, neither could the delivery be, and it would be repeated.
    with database.writing() as db:
        sql = "UPDATE notices SET attempts = ? WHERE id = ?"
        if not db.run(sql, delivery.attempts + 1, notice.id):
            return True  # withdrawn while it waited for its turn
    try:
        if is_hook:
            channels.post(place, notice)
        else:
            channels.mail(place, notice, delivery.report, delivery.settings)
    except channels.FAULTS as error:
        name = urlsplit(place).hostname if is_hook else place  # the path is a secret
        advice = channels.advice(error, is_hook)
        log.warning("cannot notify %s about the bug %s: %s; %s", name, notice.bug, error, advice)
        return False
    with database.writing() as db:
        sql = "UPDATE notices SET delivered = delivered || ? WHERE id = ?"
        db.run(sql, f"{_mark(place)} ", notice.id)
    if notice.event == "new":
        with database.ledger() as db:
            db.run("UPDATE bugs SET told = told || ? WHERE id = ?", f"{_mark(place)} ", notice.bug)
    return True


def finish(database: Database, delivery: Delivery, is_sent: bool) -> None:
    id, attempts = delivery.notice.id, delivery.attempts
    with database.writing() as db:
        if is_sent or attempts + 1 >= ATTEMPTS:
            db.run("DELETE FROM notices WHERE id = ?", id)
        else:
            pause = min(FIRST_PAUSE_S * 2**attempts, LONGEST_PAUSE_S)
            db.run("UPDATE notices SET due = ? WHERE id = ?", time.time() + pause, id)
