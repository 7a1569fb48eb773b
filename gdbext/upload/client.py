"""The collector's one endpoint for dumps."""

from __future__ import annotations

import email.utils
import json
import math
import os
import re
import time
from http.client import HTTPResponse
from typing import IO, Iterable
from urllib.parse import urlencode

from gdbext.errors import Error
from gdbext.store.base import StoreFailure
from gdbext.store.connection import (
    ATTEMPTS,
    LONGEST_PAUSE_S,
    Connection,
    PassingFault,
    describe,
    origin,
)

REFUSALS = {
    400: "it does not recognise this file as a dump; check the file with `gdbext report`",
    413: "the dump is over its size limit; leave out any --no-slim, or raise its --max-upload",
    415: "it does not recognise this file as a dump; check the file with `gdbext report`",
}
LONGEST_WAIT_S = 24 * 3600
REPLY_MAX = 1 << 16


class Refused(Error):
    """The collector does not take this dump. It may take others."""


class Postponed(Error):
    """The collector takes no dumps for now. `seconds` is how long it asked to be left alone."""

    def __init__(self, message: str, seconds: int = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


def retry_after(reply: HTTPResponse) -> int:
    """The seconds that the reply asks for, as a number or a date; 0 if it does not."""
    text = reply.getheader("Retry-After", "").strip()
    try:
        if re.fullmatch(r"[0-9]+", text):
            seconds = int(text)
        else:
            seconds = math.ceil(email.utils.parsedate_to_datetime(text).timestamp() - time.time())
    except (ValueError, TypeError, OverflowError):
        return 0
    return max(0, min(seconds, LONGEST_WAIT_S))


class Collector(Connection):
    """Raises StoreFailure where only the user can help, as with a wrong token."""

    _asked_to_wait = 0

    def send(self, body: IO[bytes], fields: Iterable[tuple[str, str | None]]) -> str:
        """Return the id under which the collector has stored the dump."""
        query = urlencode([(key, os.fsencode(value)) for key, value in fields if value])
        self._asked_to_wait = 0
        stored = self._request("POST", "api/dumps", self._read_id, body=body, query=f"?{query}")
        if not stored:
            # A login page or a catch-all proxy says 200 too.
            raise StoreFailure(f"{self.name} answered, but not as a collector does; check the URL")
        return stored

    @staticmethod
    def _read_id(reply: HTTPResponse) -> str | None:
        text = reply.read(REPLY_MAX)
        if reply.length and len(text) < REPLY_MAX:
            raise PassingFault("the reply was cut off")
        try:
            stored = json.loads(text)["id"]
        except (ValueError, TypeError, KeyError, RecursionError):
            return None
        return str(stored) if isinstance(stored, (str, int)) else None

    def _accept(self, method: str, reply: HTTPResponse) -> bool:
        status = reply.status
        answer = f"answered {describe(status)}"
        if status in (200, 201):
            return True
        if status in REFUSALS:
            raise Refused(f"{self.name} {answer}: {REFUSALS[status]}")
        if status in (408, 425, 429) or (status >= 500 and status not in (501, 505)):
            self._asked_to_wait = seconds = retry_after(reply)
            if seconds > LONGEST_PAUSE_S:
                raise Postponed(
                    f"{self.name} {answer} and asks for {seconds} s before a retry", seconds
                )
            raise PassingFault(answer, str(seconds))
        advice = "set GDBEXT_TOKEN to an upload token" if status in (401, 403) else "check the URL"
        raise StoreFailure(f"{self.name} {answer}; {advice}")

    def _run_out_of_attempts(self, cause: str) -> None:
        raise Postponed(f"{self.name}: {cause}, {ATTEMPTS} times in a row", self._asked_to_wait)

    def _redirected(self, url: str, location: str) -> str:
        target = super()._redirected(url, location)
        # A dump is as secret as the token.
        if origin(target) != origin(url):
            raise StoreFailure(f"{self.name} redirects to another server; give its final URL")
        return target
