"""One answer for each kind of failure."""

from __future__ import annotations

import logging

from werkzeug.exceptions import HTTPException

from gdbext.collector.database import Full, is_full
from gdbext.collector.intake import Refused
from gdbext.collector.web.context import Context
from gdbext.errors import Error
from gdbext.explain import explain
from gdbext.render.terminal import printable

log = logging.getLogger("gdbext.collector")

KINDS = (Refused, HTTPException, Error, OSError)
RETRY_AFTER_S = 30


def answer(here: Context, path: str, error: Exception) -> tuple[int, str, dict[str, str]]:
    """Counts and logs the failure. Returns the status, the message and the headers."""
    headers = {}
    if isinstance(error, Refused):
        status, message = error.status, str(error)
    elif isinstance(error, HTTPException):
        status, message = error.code or 500, error.description or ""
        headers = {name: value for name, value in error.get_headers() if name != "Content-Type"}
    else:
        log.warning("cannot answer %s: %s", printable(path[:200]), explain(error))
        full = isinstance(error, Full) or (isinstance(error, OSError) and is_full(error))
        status = 507 if full else 503
        message = f"the collector's {'disk is full' if full else 'storage failed'}; try later"
        headers["Retry-After"] = str(RETRY_AFTER_S)
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    here.refusals.labels(status).inc()
    return status, message, headers
