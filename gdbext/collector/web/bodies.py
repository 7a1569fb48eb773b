"""A request's body, decoded and within its limit."""

from __future__ import annotations

import gzip
import tempfile
from typing import IO, Any, Callable

from flask import request
from werkzeug.exceptions import ClientDisconnected

from gdbext.collector import intake
from gdbext.collector.intake import Refused
from gdbext.collector.settings import MIB
from gdbext.collector.web.context import context

DECODERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "identity": lambda stream: stream,
    "gzip": gzip.open,
    "x-gzip": gzip.open,
    "zstd": lambda stream: intake.unzstd(stream, window=128 * MIB),
}


def spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(4 * MIB)


def receive(file: IO[bytes], limit: int, option: str = "") -> int:
    """Writes the body to `file`, rewinds that, and returns the size."""
    refusal = intake.too_large("the upload", limit, option)
    if (request.content_length or 0) > limit:
        raise refusal
    context().need_room(request.content_length or 0)
    decode = DECODERS.get(request.headers.get("Content-Encoding", "identity").lower())
    if not decode:
        raise Refused(415, "this Content-Encoding is not understood; use gzip, zstd or none")
    request.max_content_length = limit + 1
    stream = request.stream
    try:
        for block in intake.blocks(decode(stream), limit, refusal):
            file.write(block)
        is_whole = stream.tell() >= (request.content_length or 0)
    except intake.DAMAGE:
        raise Refused(400, "the body is not in its Content-Encoding; send it again") from None
    except ClientDisconnected:
        is_whole = False
    # Not a 400, on which a sender would give the dump up.
    if not is_whole:
        raise Refused(408, "the body was cut off; send it again")
    size = file.tell()
    file.seek(0)
    return size
