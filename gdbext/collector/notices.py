"""Tells owners of new and returning bugs, by webhook and by mail.

A notice is written with the crash that causes it, and removed once every destination has taken it.
"""

from __future__ import annotations

import base64
import email.policy
import email.utils
import hashlib
import html
import json
import logging
import os
import re
import smtplib
import ssl
import time
import urllib.request
from email.message import EmailMessage
from http.client import HTTPException
from typing import Callable, NamedTuple, Sequence
from urllib.error import URLError
from urllib.parse import unquote, urlsplit

from gdbext._native import report_text
from gdbext.collector.database import Database, Transaction
from gdbext.collector.settings import EVERYONE, Settings
from gdbext.collector.site import settings_in
from gdbext.errors import Error
from gdbext.reports.saved import load_report

log = logging.getLogger("gdbext.collector")

# Without symbols a bug has no owner, and is likely to turn into another one when they come.
HOLD_S = 900
DOUBT_S = 10
TIMEOUT_S = 15
FIRST_PAUSE_S, LONGEST_PAUSE_S = 2, 3600
ATTEMPTS = 80
REPORT_LINES = 40
AUTHENTICATED = 235
HEADINGS = {"new": "New bug", "regressed": "Bug is back", "grown": "Ignored bug has grown"}
# In `bugs.told`, in place of the destinations, which gdbext 0.2.0 did not record.
ALL_TOLD = "*"


class Notice(NamedTuple):
    id: str
    event: str
    version: str
    bug: str
    title: str
    program: str
    owners: list[str]
    crashes: int
    url: str
    project: str

    def summary(self, quote: Callable[[str], str] = str) -> str:
        """`quote` is applied to the parts that a crash's sender controls."""
        is_in_version = self.version.startswith(f"{self.program}@")  # as in Sentry's `shop@1.4`
        where = self.version if is_in_version else f"{self.program} {self.version}".strip()
        where = quote(where) if where else "a program"
        return f"{HEADINGS[self.event]} in {where}: {quote(self.title)}"


class Delivery(NamedTuple):
    """One attempt at a notice, with the destinations that have not taken it yet."""

    notice: Notice
    hooks: list[str]
    addresses: list[str]
    report: str
    attempts: int  # before this one
    settings: Settings


def add(db: Transaction, bug: str, event: str, turn: int, version: str, hold: bool = False) -> None:
    id = f"{bug}-{turn}"
    sql = "INSERT INTO notices (id, bug, event, version, due) VALUES (?, ?, ?, ?, ?)"
    db.run(f"{sql} ON CONFLICT DO NOTHING", id, bug, event, version, time.time() + hold * HOLD_S)


def release(db: Transaction, bug: str, lacks_symbols: bool, is_in_doubt: bool) -> None:
    """Makes a bug's first notice due, unless symbols may still name its owner."""
    if not lacks_symbols or db.value("SELECT owners FROM bugs WHERE id = ?", bug):
        sql = "UPDATE notices SET due = ? WHERE id = ? AND attempts = 0"
        db.run(sql, time.time() + is_in_doubt * DOUBT_S, f"{bug}-0")


def withdraw_held(db: Transaction, bug: str) -> None:
    """Someone has dealt with a bug whose first notice still waits for symbols."""
    sql = "DELETE FROM notices WHERE id = ? AND attempts = 0 AND due > ?"
    db.run(sql, f"{bug}-0", time.time() + DOUBT_S)


def hand_over(db: Transaction, old: str, heir: str) -> None:
    """A bug has a new id. Its unsent notices follow, and nobody hears of it a second time."""
    marks = db.column("SELECT told FROM bugs WHERE id IN (?, ?)", old, heir)
    told = "".join(f"{mark} " for mark in sorted(set(" ".join(marks).split())))
    sql = "UPDATE bugs SET told = ? WHERE id = ? RETURNING state, merged_into"
    state, merged_into = db.row(sql, told, heir)
    db.run(
        "INSERT INTO notices (id, bug, event, version, delivered, due) SELECT REPLACE(id, bug, ?), "
        "?, event, version, delivered, due FROM notices WHERE bug = ? ON CONFLICT DO NOTHING",
        *(heir, heir, old),
    )
    if ALL_TOLD in told or merged_into or state in ("resolved", "ignored"):
        db.run("DELETE FROM notices WHERE id = ?", f"{heir}-0")
    else:
        db.run("UPDATE notices SET delivered = ? WHERE id = ?", told, f"{heir}-0")


def due(db: Transaction) -> list[str]:
    return db.column("SELECT id FROM notices WHERE due <= ? ORDER BY due", time.time())


def _routed(routes: Sequence[tuple[str, str]], owners: Sequence[str]) -> list[str]:
    """Each owner's own destinations, and the general ones for an owner without any."""
    found = []
    for owner in owners:
        own = [place for whose, place in routes if whose.lower() == owner.lower()]
        found += own or [place for whose, place in routes if whose == EVERYONE]
    return list(dict.fromkeys(found))


def _as_code(text: str) -> str:
    """A Markdown code span, in which a chat service makes no link, mention or emphasis."""
    # Slack acts on <!channel> even there, and Discord on @everyone.
    text = re.sub(r"@(?=everyone|here)", "@\u200b", html.escape(text, quote=False))
    return "`" + text.replace("`", "'").rstrip("\\") + "`"


def _post(url: str, notice: Notice) -> None:
    text = f"{notice.summary(_as_code)} {' '.join(notice.owners)} {notice.url}"
    body = json.dumps({"schema": 1, **notice._asdict(), "text": text}).encode()
    headers = {"Content-Type": "application/json", "Idempotency-Key": notice.id}
    # With no handler for redirects, a notice goes only where it was configured to.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    with opener.open(urllib.request.Request(url, body, headers), timeout=TIMEOUT_S) as reply:
        if not 200 <= reply.status < 300:
            raise OSError(f"it answered {reply.status}")


def _log_in(smtp: smtplib.SMTP, user: str, password: str) -> None:
    if (user + password).isascii():
        smtp.login(user, password)
        return
    # smtplib takes only ASCII, though the mechanism PLAIN is defined on UTF-8.
    smtp.ehlo_or_helo_if_needed()
    secret = base64.b64encode(os.fsencode(f"\0{user}\0{password}")).decode()
    status, reply = smtp.docmd("AUTH", f"PLAIN {secret}")
    if status != AUTHENTICATED:
        raise smtplib.SMTPAuthenticationError(status, reply)


def _mail(address: str, notice: Notice, report: str, settings: Settings) -> None:
    message = EmailMessage(email.policy.SMTP)
    message["From"], message["To"] = settings.mail_from, address
    # A mail reader would decode what looks like an encoded word.
    message["Subject"] = notice.summary()[:200].replace("=?", "= ?")
    message["Date"] = email.utils.formatdate()
    message["Message-ID"] = f"<{notice.id}@gdbext.invalid>"
    message["Auto-Submitted"] = "auto-generated"
    lines = report_text(load_report(report.encode(), notice.bug)).splitlines()[:REPORT_LINES]
    owners = f"Owners: {' '.join(notice.owners) or 'none'}"
    message.set_content("\n".join([notice.summary(), owners, notice.url, "", *lines]))

    server, context = urlsplit(settings.smtp), ssl.create_default_context()
    host = server.hostname or ""
    with (
        smtplib.SMTP_SSL(host, server.port or 465, timeout=TIMEOUT_S, context=context)
        if server.scheme == "smtps"
        else smtplib.SMTP(host, server.port or 25, timeout=TIMEOUT_S)
    ) as smtp:
        if server.username:
            if server.scheme != "smtps":
                smtp.starttls(context=context)
            _log_in(smtp, unquote(server.username), os.environ.get("GDBEXT_SMTP_PASSWORD", ""))
        smtp.send_message(message)


def _advice(error: Exception, is_hook: bool) -> str:
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return "if the server's certificate is private, set SSL_CERT_FILE to its CA file"
    if isinstance(error, smtplib.SMTPAuthenticationError):
        return "check the user in --smtp and GDBEXT_SMTP_PASSWORD"
    if isinstance(error, smtplib.SMTPNotSupportedError):
        return "a login needs TLS, so try smtps:// or another port in --smtp, or leave out the user"
    return "check --webhook" if is_hook else "check --smtp, --mail and --mail-from"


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
            _post(place, notice)
        else:
            _mail(place, notice, delivery.report, delivery.settings)
    except (OSError, HTTPException, ValueError, Error) as error:
        name = urlsplit(place).hostname if is_hook else place  # the path is a secret
        advice = _advice(error, is_hook)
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
