"""A notice as a webhook and as a mail."""

from __future__ import annotations

import base64
import email.policy
import email.utils
import html
import json
import os
import re
import smtplib
import ssl
import urllib.request
from email.message import EmailMessage
from http.client import HTTPException
from typing import Callable, NamedTuple
from urllib.error import URLError
from urllib.parse import unquote, urlsplit

from gdbext._native import report_text
from gdbext.collector.settings import Settings
from gdbext.errors import Error
from gdbext.reports.saved import load_report
from gdbext.store.connection import plain_opener

TIMEOUT_S = 15
REPORT_LINES = 40
AUTHENTICATED = 235
HEADINGS = {"new": "New bug", "regressed": "Bug is back", "grown": "Ignored bug has grown"}
FAULTS = (OSError, HTTPException, ValueError, Error)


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


def _as_code(text: str) -> str:
    """A Markdown code span, in which a chat service makes no link, mention or emphasis."""
    # Slack acts on <!channel> even there, and Discord on @everyone.
    text = re.sub(r"@(?=everyone|here)", "@\u200b", html.escape(text, quote=False))
    return "`" + text.replace("`", "'").rstrip("\\") + "`"


def post(url: str, notice: Notice) -> None:
    text = f"{notice.summary(_as_code)} {' '.join(notice.owners)} {notice.url}"
    body = json.dumps({"schema": 1, **notice._asdict(), "text": text}).encode()
    headers = {"Content-Type": "application/json", "Idempotency-Key": notice.id}
    opener = plain_opener()  # so a notice goes only where it was configured to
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


def mail(address: str, notice: Notice, report: str, settings: Settings) -> None:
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


def advice(error: Exception, is_hook: bool) -> str:
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return "if the server's certificate is private, set SSL_CERT_FILE to its CA file"
    if isinstance(error, smtplib.SMTPAuthenticationError):
        return "check the user in --smtp and GDBEXT_SMTP_PASSWORD"
    if isinstance(error, smtplib.SMTPNotSupportedError):
        return "a login needs TLS, so try smtps:// or another port in --smtp, or leave out the user"
    return "check --webhook" if is_hook else "check --smtp, --mail and --mail-from"
