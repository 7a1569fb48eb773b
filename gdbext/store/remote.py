"""A store behind HTTP: GET and HEAD to read, PUT to write."""

from __future__ import annotations

import contextlib
import email.utils
import io
import re
import shutil
import tempfile
from http.client import HTTPResponse, IncompleteRead
from typing import IO, Callable, Iterator

from gdbext.errors import Error
from gdbext.store import inventory
from gdbext.store.base import Store, StoreFailure
from gdbext.store.connection import Connection, PassingFault, describe
from gdbext.store.inventory import ElfFile

PASSING = (408, 425, 429, 500, 502, 503, 504)
ABSENT = (404, 410)
# An ELF file's headers are at its two ends.
END_SIZE = 16384
ADVICE = {
    405: "make the server accept PUT (in nginx: dav_methods PUT)",
    409: "let the server create folders (in nginx: create_full_put_path on)",
    413: "raise the server's limit (in nginx: client_max_body_size 0)",
    507: "free some space on it, or run `gdbext symbols prune` there",
}


def save(reply: HTTPResponse, file: IO[bytes]) -> None:
    shutil.copyfileobj(reply, file, 1 << 20)
    if reply.length:
        raise IncompleteRead(b"")
    file.flush()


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
            file = inventory.inspect(sparse.name).readable()
        # Some tools leave the headers in the middle.
        if size > 2 * END_SIZE and (file.defect or not file.build_id or file.text == (0, 0)):
            with self.fetch(key) as path:
                return inventory.inspect(path).readable() if path else None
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

    def read_start(self, key: str, size: int) -> tuple[bytes, int] | None:
        def read(reply: HTTPResponse) -> tuple[bytes, int]:
            whole = reply.getheader("Content-Range") or reply.getheader("Content-Length", "")
            digits = re.search(r"\d{1,13}$", whole)
            return reply.read(size), int(digits[0]) if digits else 0

        return self._request("GET", key, read, {"Range": f"bytes=0-{size - 1}"})

    def write_file(self, key: str, path: str) -> None:
        with open(path, "rb") as body:
            self._request("PUT", key, lambda reply: None, body=body)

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
                        self.write_file(key, path)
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
