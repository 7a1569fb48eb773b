"""A store behind HTTP: GET and HEAD to read, PUT to write."""

from __future__ import annotations

import base64
import contextlib
import email.utils
import io
import os
import random
import re
import ssl
import tempfile
import time
import urllib.request
from abc import ABC, abstractmethod
from http.client import HTTPException, HTTPResponse, IncompleteRead, responses
from typing import IO, Callable, Iterator, TypeVar
from urllib.parse import quote, unquote, urljoin, urlsplit

from gdbext import __version__
from gdbext.errors import Error, UsageError
from gdbext.store import inventory
from gdbext.store.base import Store, StoreFailure
from gdbext.store.inventory import ElfFile

T = TypeVar("T")

ATTEMPTS = 5
FIRST_PAUSE_S = 0.2
LONGEST_PAUSE_S = 30
SILENCE_LIMIT_S = 90
MAX_REDIRECTS = 5
PASSING = (408, 425, 429, 500, 502, 503, 504)
ABSENT = (404, 410)
# An ELF file's headers are at its two ends.
END_SIZE = 16384
ADVICE = {
    405: "let the server take PUT (in nginx: dav_methods PUT)",
    409: "let the server create folders (in nginx: create_full_put_path on)",
    413: "raise the server's limit (in nginx: client_max_body_size 0)",
    507: "free some space on it, or run `gdbext symbols prune` there",
}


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


def save(reply: HTTPResponse, file: IO[bytes]) -> None:
    while True:
        block = reply.read(1 << 20)
        if not block:
            break
        file.write(block)
    if reply.length:
        raise IncompleteRead(b"")
    file.flush()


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
            raise UsageError("GDBEXT_TOKEN holds a character that a header cannot; set it again")
        login, _, host = parts.netloc.rpartition("@")
        self.name = f"{parts.scheme}://{host}{quote(parts.path.rstrip('/'), safe='/%:@+,=')}"
        self._authorization = f"Bearer {token}" if token else ""
        if login and not token:
            self._authorization = "Basic " + base64.b64encode(unquote(login).encode()).decode()
        self._token_for = token_for
        self._failure: StoreFailure | None = None
        timeout = os.environ.get("DEBUGINFOD_TIMEOUT", "")
        self._timeout = int(timeout) if re.fullmatch(r"[1-9][0-9]*", timeout) else SILENCE_LIMIT_S
        # With no handlers for errors and redirects, every reply comes back as it is.
        self._opener = urllib.request.OpenerDirector()
        context = ssl.create_default_context() if parts.scheme == "https" else None
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler(context=context))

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


class RemoteStore(Connection, Store):
    def modified(self, key: str) -> float | None:
        def read_date(reply: HTTPResponse) -> float:
            date = email.utils.parsedate_tz(reply.getheader("Last-Modified", ""))
            return email.utils.mktime_tz(date) if date else 0

        return self._request("HEAD", key, read_date)

    def peek(self, key: str) -> ElfFile | None:
        with tempfile.NamedTemporaryFile() as sparse:

            def place(reply: HTTPResponse) -> int:
                """Returns the file's size if this was only a part of it, else 0."""
                part = re.match(
                    r"bytes (\d+)-\d+/(\d{1,13})$", reply.getheader("Content-Range", "")
                )
                sparse.truncate(int(part[2]) if part else 0)
                sparse.seek(min(int(part[1]), int(part[2])) if part else 0)
                save(reply, sparse)
                return int(part[2]) if part else 0

            size = self._request("GET", key, place, {"Range": f"bytes=0-{END_SIZE - 1}"})
            if size is None:
                return None
            if size > END_SIZE:
                self._request("GET", key, place, {"Range": f"bytes={size - END_SIZE}-"})
            file = inventory.inspect(sparse.name)
        # Some tools leave the headers in the middle.
        if size > 2 * END_SIZE and (file.defect or not file.build_id or file.text == (0, 0)):
            with self.fetch(key) as path:
                return inventory.inspect(path) if path else None
        return file

    @contextlib.contextmanager
    def fetch(self, key: str) -> Iterator[str | None]:
        with tempfile.NamedTemporaryFile() as file:

            def keep(reply: HTTPResponse) -> str:
                file.seek(0)
                file.truncate()
                save(reply, file)
                return file.name

            yield self._request("GET", key, keep)

    def write(self, key: str, content: bytes, expendable: bool = False) -> None:
        self._request("PUT", key, lambda reply: None, body=io.BytesIO(content))

    def settle(self) -> None:
        """That is up to the server, before it answers."""

    def put(self, keys: list[str], path: str, replaces: Callable[[ElfFile], bool]) -> bool:
        written = False
        for key in keys:
            there = self.peek(key)
            if there is None or replaces(there):
                with open(path, "rb") as body:
                    first = {"If-None-Match": "*"} if there is None else {}
                    reply = self._request("PUT", key, lambda reply: reply.status, first, body)
                written = True
                if reply == 412:  # Another job came first, perhaps with less.
                    there = self.peek(key)
                    if there is None or replaces(there):
                        with open(path, "rb") as body:
                            self._request("PUT", key, lambda reply: None, body=body)
        return written

    def _accept(self, method: str, reply: HTTPResponse) -> bool:
        status = reply.status
        if 200 <= status < 300 or (method, status) == ("PUT", 412):
            return True
        if method != "PUT" and status in (*ABSENT, 416):  # 416: the file is empty
            return False
        if status in PASSING:
            raise PassingFault(f"answered {describe(status)}", reply.getheader("Retry-After", ""))
        variable = "GDBEXT_READ_TOKENS" if self._token_for else "GDBEXT_TOKEN"
        advice = (
            f"check {variable}" if status in (401, 403) else ADVICE.get(status, "check the URL")
        )
        kind = Error if status == 413 else StoreFailure
        raise kind(f"{self.name} answered {method} with {describe(status)}; {advice}")
