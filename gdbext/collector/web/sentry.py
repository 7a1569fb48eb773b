"""Finds the minidump and the version in what Crashpad and Sentry's SDKs send."""

from __future__ import annotations

import contextlib
import json
from typing import IO, Any, Callable, Iterator, Mapping

import msgpack  # type: ignore[import-untyped]
from werkzeug.datastructures import FileStorage

from gdbext.collector.intake import BLOCK, Refused
from gdbext.collector.settings import MIB
from gdbext.collector.web.native_event import as_log

MINIDUMP_PART = "upload_file_minidump"
VERSION_FIELDS = ("sentry[release]", "release", "version", "ver", "_version")
EVENT_MAX = MIB
ITEMS_MAX = 1000


def _release(event: str | bytes, parse: Callable[[Any], Any]) -> str:
    """A damaged event is no reason to lose the dump that came with it."""
    with contextlib.suppress(ValueError, RecursionError, AttributeError):
        release = parse(event).get("release")
        return release if isinstance(release, str) else ""
    return ""


def version_in_form(fields: Mapping[str, str], files: Mapping[str, FileStorage]) -> str:
    event = files["__sentry-event"].read(EVENT_MAX) if "__sentry-event" in files else b""
    return (
        _release(event, msgpack.unpackb)
        or _release(fields.get("sentry", ""), json.loads)
        or next(filter(None, map(fields.get, VERSION_FIELDS)), "")
    )


def _header(line: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(header := json.loads(line), dict):
            return header
    raise Refused(
        400, "the envelope has a header that is no JSON object of at most 1 MiB; correct it"
    )


def _payload(body: IO[bytes], length: object) -> Iterator[bytes]:
    if length is None:
        while (block := body.readline(BLOCK)) and not block.endswith(b"\n"):
            yield block
        yield block[:-1]
        return
    if not isinstance(length, int) or length < 0:
        raise Refused(400, "the envelope has an item whose length is no size; correct it")
    while length:
        block = body.read(min(length, BLOCK))
        if not block:
            raise Refused(400, "the envelope ends inside an item; send it again")
        length -= len(block)
        yield block


def read_envelope(body: IO[bytes], dump: IO[bytes]) -> tuple[str, str]:
    """Writes the crash to `dump`, if there is one. Returns the event's id and release."""
    event_id, event, items = _header(body.readline(EVENT_MAX)).get("event_id"), b"", 0
    while line := body.readline(EVENT_MAX):
        items += 1
        if items > 2 * ITEMS_MAX:  # Each may end in a line break.
            raise Refused(413, f"the envelope has over {ITEMS_MAX:,} items; send fewer")
        if not line.strip():
            continue
        item = _header(line)
        is_minidump = item.get("attachment_type") == "event.minidump" and not dump.tell()
        for block in _payload(body, item.get("length")):
            if is_minidump:
                dump.write(block)
            elif item.get("type") == "event" and len(event) < EVENT_MAX:
                event += block
    if not dump.tell():
        dump.write(as_log(event))
    return event_id if isinstance(event_id, str) else "", _release(event, json.loads)
