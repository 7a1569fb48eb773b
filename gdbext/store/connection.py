"""Requests to one server, with its token, redirects and further attempts."""

from __future__ import annotations

import base64
import contextlib
import os
import random
import re
import ssl
import time
import urllib.request
from abc import ABC, abstractmethod
from http.client import HTTPException, HTTPResponse, responses
from typing import IO, Callable, TypeVar
from urllib.parse import quote, unquote, urljoin, urlsplit

from gdbext import __version__
from gdbext.errors import UsageError
from gdbext.store.base import StoreFailure

T = TypeVar("T")

ATTEMPTS = 5
FIRST_PAUSE_S = 0.2
LONGEST_PAUSE_S = 30
SILENCE_LIMIT_S = 90
MAX_REDIRECTS = 5


class PassingFault(Exception):
    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.pause = int(retry_after) if re.fullmatch(r"[0-9]{1,9}", retry_after) else 0


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def describe(status: int) -> str:
    # Not the server's own words, which may repeat the token.
    return f"{status} {responses.get(status, '')}".strip()


def plain_opener(context: ssl.SSLContext | None = None) -> urllib.request.OpenerDirector:
    """It has no handlers for errors and redirects, so every reply comes back as it is."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler(context=context))
    return opener


class Connection(ABC):
    """`token` goes to the URL's own scheme, host and port; `token_for` decides for each URL."""

    def __init__(
        self, url: str, token: str = "", token_for: Callable[[str], str | None] | None = None
    ) -> None:
        try:
            parts = urlsplit(url)
            self._origin = origin(url)
        except ValueError:
            parts = urlsplit("")
        if not parts.hostname or parts.query or parts.fragment:
            raise UsageError("the URL is malformed; write http(s)://HOST[:PORT][/FOLDER]")
        if not re.fullmatch(r"[ -~]*", token):
            raise UsageError(
                "GDBEXT_TOKEN contains a character that an HTTP header cannot carry; set it again"
            )
        login, _, host = parts.netloc.rpartition("@")
        self.name = f"{parts.scheme}://{host}{quote(parts.path.rstrip('/'), safe='/%:@+,=')}"
        self._authorization = f"Bearer {token}" if token else ""
        if login and not token:
            self._authorization = "Basic " + base64.b64encode(unquote(login).encode()).decode()
        self._token_for = token_for
        self._failure: StoreFailure | None = None
        timeout = os.environ.get("DEBUGINFOD_TIMEOUT", "")
        self._timeout = int(timeout) if re.fullmatch(r"[1-9][0-9]*", timeout) else SILENCE_LIMIT_S
        context = ssl.create_default_context() if parts.scheme == "https" else None
        self._opener = plain_opener(context)

    def _request(
        self,
        method: str,
        key: str,
        receive: Callable[[HTTPResponse], T],
        headers: dict[str, str] | None = None,
        body: IO[bytes] | None = None,
        query: str = "",
    ) -> T | None:
        """Return what `receive` makes of the reply, or None if there is no such file."""
        url = f"{self.name}/{quote(os.fsencode(key))}{query}"
        for attempt in range(ATTEMPTS):
            if self._failure:
                break
            pause = FIRST_PAUSE_S * 2**attempt * random.uniform(1, 1.5)
            try:
                with self._follow(method, url, headers or {}, body) as reply:
                    return receive(reply) if self._accept(method, reply) else None
            except PassingFault as fault:
                cause, pause = str(fault), max(pause, fault.pause)
            except HTTPException:
                cause = "the reply was cut off or is not HTTP"
            except OSError as error:
                reason = getattr(error, "reason", error)
                if isinstance(reason, ssl.SSLCertVerificationError):
                    self._give_up(f"{reason.verify_message}; name its authority in SSL_CERT_FILE")
                cause = getattr(reason, "strerror", None) or str(reason)
            if attempt + 1 < ATTEMPTS and not self._failure:
                time.sleep(min(pause, LONGEST_PAUSE_S))
        else:
            self._run_out_of_attempts(cause)
        raise StoreFailure(str(self._failure))

    def _run_out_of_attempts(self, cause: str) -> None:
        self._give_up(f"{cause}, {ATTEMPTS} times in a row; check the server, then run again")

    def _give_up(self, cause: str) -> None:
        self._failure = self._failure or StoreFailure(f"{self.name}: {cause}")

    @abstractmethod
    def _accept(self, method: str, reply: HTTPResponse) -> bool:
        """Whether the reply is what was asked for. Raises PassingFault to try again."""

    def _follow(
        self, method: str, url: str, headers: dict[str, str], body: IO[bytes] | None
    ) -> HTTPResponse:
        for _ in range(MAX_REDIRECTS + 1):
            request = urllib.request.Request(url, body, headers, method=method)
            request.add_header("User-Agent", f"gdbext/{__version__}")
            if body is not None:
                request.add_header("Content-Type", "application/octet-stream")
                request.add_header("Content-Length", str(body.seek(0, os.SEEK_END)))
                body.seek(0)
            token = self._token_for(url) if self._token_for else None
            if token:
                request.add_header("Authorization", f"Bearer {token}")
            elif self._authorization and origin(url) == self._origin:
                request.add_header("Authorization", self._authorization)
            reply: HTTPResponse = self._opener.open(request, timeout=self._timeout)
            if reply.status not in (301, 302, 303, 307, 308):
                return reply
            reply.close()
            url = self._redirected(url, reply.getheader("Location", ""))
        raise StoreFailure(f"{self.name} redirects over {MAX_REDIRECTS} times; give its final URL")

    def _redirected(self, url: str, location: str) -> str:
        with contextlib.suppress(ValueError):
            target = urljoin(url, quote(location, safe="%/:?#[]@!$&'()*+,;=", encoding="latin-1"))
            scheme, host, _ = origin(target)
            if location and host and scheme in ("https", origin(url)[0]):
                return target
        raise StoreFailure(
            f"{self.name} redirects to a malformed or less secure URL; check the server"
        )
