"""Checks the token of a request that sends a file, before its body is read."""

from __future__ import annotations

import asyncio
import re

from aiohttp import web

from gdbext.collector import tokens
from gdbext.collector.database import persistently
from gdbext.collector.tokens import Token
from gdbext.collector.web import access
from gdbext.collector.web.context import CONTEXT

SENTRY_KEY = re.compile(r"sentry_key=\s*([^\s,]+)")
# Uploads that come together share one look-up. A token that is revoked lives this much longer.
BURST_S = 0.005


def _presented(request: web.Request, right: str) -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return secret.strip()
    if right != "upload":
        return ""
    found = SENTRY_KEY.search(request.headers.get("X-Sentry-Auth", secret))
    return found[1] if found else request.query.get("sentry_key", "")


async def admit(request: web.Request, right: str) -> Token:
    here, secret = request.app[CONTEXT], _presented(request, right)

    def find() -> Token | None:
        with here.database.reading() as db:
            return tokens.find(db, secret)

    if not (token := here.just_admitted.get(secret)):
        # A reader of SQLite waits for no lock, and takes less time than a switch of threads.
        token = await here.in_thread(0, persistently, find) if here.database.url else find()
        if token:
            here.just_admitted[secret] = token
            asyncio.get_running_loop().call_later(BURST_S, here.just_admitted.pop, secret, None)
    return access.require(token, right)


def sender_address(request: web.Request) -> str:
    """A proxy appends the address that it saw; what comes before is the sender's own claim."""
    forwarded = ",".join(request.headers.getall("X-Forwarded-For", ()))
    if forwarded and request.app[CONTEXT].behind_proxy:
        return forwarded.rpartition(",")[2].strip()
    return request.remote or ""
