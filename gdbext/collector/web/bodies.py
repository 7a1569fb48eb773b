"""A request's body, decoded and within its limit."""

from __future__ import annotations

import asyncio
import contextlib
import gzip
import tempfile
from typing import IO, Any, AsyncIterator, Callable

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError

from gdbext.collector import intake, packings
from gdbext.collector.intake import Refused
from gdbext.collector.settings import MIB
from gdbext.collector.web.context import CONTEXT

SILENCE_S = 60
IN_MEMORY = MIB
DECODERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "x-gzip": gzip.open,
    "zstd": lambda stream: packings.unzstd(stream, window=128 * MIB),
}
CUT_OFF = (asyncio.TimeoutError, ConnectionError, HttpProcessingError, web.RequestPayloadError)


def spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(IN_MEMORY)


async def _next_block(stream: StreamReader) -> bytes:
    """`asyncio.wait_for` would start a task for each block."""
    loop = asyncio.get_running_loop()
    limit = loop.call_later(SILENCE_S, stream.set_exception, asyncio.TimeoutError())
    try:
        return await stream.readany()
    finally:
        limit.cancel()


async def blocks(request: web.Request, limit: int, refusal: Refused) -> AsyncIterator[bytes]:
    """The body as it was sent."""
    if (request.content_length or 0) > limit:
        raise refusal
    stream = request.content
    while not stream.at_eof():
        try:
            block = stream.read_nowait() or await _next_block(stream)
        except CUT_OFF:
            # Not a 400, on which a sender would give the dump up.
            raise Refused(408, "the body was cut off; send it again") from None
        limit -= len(block)
        if limit < 0:
            raise refusal
        yield block


def _decode(encoding: str, sent: IO[bytes], file: IO[bytes], limit: int, refusal: Refused) -> None:
    sent.seek(0)
    try:
        for block in intake.blocks(DECODERS[encoding](sent), limit, refusal):
            file.write(block)
    except packings.DAMAGE:
        raise Refused(400, "the body does not match its Content-Encoding; send it again") from None


async def receive(request: web.Request, file: IO[bytes], limit: int, option: str = "") -> int:
    """Writes the body to `file`, rewinds that, and returns the size."""
    here, refusal = request.app[CONTEXT], intake.too_large("the upload", limit, option)
    if (request.content_length or 0) > limit:
        raise refusal
    here.need_room(request.content_length or 0)
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding != "identity" and encoding not in DECODERS:
        raise Refused(415, "this Content-Encoding is not supported; use gzip, zstd or none")
    with spool() if encoding in DECODERS else contextlib.nullcontext(file) as sent:
        async for block in blocks(request, limit, refusal):
            if sent.tell() + len(block) <= IN_MEMORY:
                sent.write(block)
            else:
                await here.in_thread(len(block), sent.write, block)
        if encoding in DECODERS:
            await here.in_thread(sent.tell(), _decode, encoding, sent, file, limit, refusal)
    size = file.tell()
    file.seek(0)
    return size
