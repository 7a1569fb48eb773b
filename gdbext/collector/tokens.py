"""Tokens and logins. Both are random, so a plain hash is enough to keep them secret."""

from __future__ import annotations

import hashlib
import secrets
import time
from typing import NamedTuple

from gdbext.collector import projects
from gdbext.collector.database import Transaction
from gdbext.collector.settings import DEFAULT_PROJECT

RIGHTS = {
    "upload": {"upload"},
    # Publishing compares each file with what is there.
    "publish": {"publish", "symbols"},
    "read": {"read", "symbols"},
    "admin": {"upload", "publish", "symbols", "read", "change"},
}
LOGIN_S = 14 * 24 * 3600


class Token(NamedTuple):
    id: str
    role: str
    name: str
    created: float
    revoked: float
    project: str  # empty unless it is tied to one

    @property
    def sends_to(self) -> str:
        return self.project or DEFAULT_PROJECT

    def sees(self, project: str) -> bool:
        return self.project in ("", project)

    def may(self, right: str) -> bool:
        return right in RIGHTS[self.role]


FIELDS = ", ".join(Token._fields)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode("utf-8", "replace")).hexdigest()


def create(db: Transaction, role: str, name: str, project: str = "") -> tuple[str, str]:
    """Returns its id and its secret, which has the shape of a Sentry key."""
    secret = secrets.token_hex(16)
    hashed = digest(secret)
    if project:
        projects.ensure(db, project)
    row = (hashed, hashed[:12], role, name, time.time(), project)
    db.insert("tokens (hash, id, role, name, created, project)", [row])
    return hashed[:12], secret


def every(db: Transaction) -> list[Token]:
    return [Token(*row) for row in db.rows(f"SELECT {FIELDS} FROM tokens ORDER BY created")]


def revoke(db: Transaction, id_or_secret: str) -> bool:
    sql = "UPDATE tokens SET revoked = ? WHERE id = ? OR hash = ?"
    return db.run(sql, time.time(), id_or_secret, digest(id_or_secret)) > 0


def find(db: Transaction, secret: str) -> Token | None:
    row = db.row(f"SELECT {FIELDS} FROM tokens WHERE hash = ? AND revoked = 0", digest(secret))
    return Token(*row) if row else None


def log_in(db: Transaction, secret: str) -> str:
    """Returns the cookie that stands for the token."""
    cookie, now = secrets.token_hex(32), time.time()
    db.run("DELETE FROM logins WHERE expires < ?", now)
    db.run("INSERT INTO logins VALUES (?, ?, ?)", digest(cookie), digest(secret), now + LOGIN_S)
    return cookie


def log_out(db: Transaction, cookie: str) -> None:
    db.run("DELETE FROM logins WHERE hash = ?", digest(cookie))


def find_login(db: Transaction, cookie: str) -> Token | None:
    row = db.row(
        f"SELECT {FIELDS} FROM tokens JOIN logins ON token = tokens.hash "
        "WHERE logins.hash = ? AND expires > ? AND revoked = 0",
        digest(cookie),
        time.time(),
    )
    return Token(*row) if row else None
