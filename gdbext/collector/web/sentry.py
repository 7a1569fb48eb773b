"""Finds the crashes and their context in what Crashpad, Breakpad and Sentry's SDKs send."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import re
import tempfile
from typing import IO, Any, Callable, Iterator, Mapping

import msgpack  # type: ignore[import-untyped]
from werkzeug.formparser import FormDataParser

from gdbext.collector import context_fields, intake
from gdbext.collector.crash_context import (
    ATTACHMENTS_MAX,
    ATTACHMENTS_SIZE_MAX,
    Attachment,
    CrashContext,
)
from gdbext.collector.intake import BLOCK, Dump, Refused
from gdbext.collector.settings import MIB, Settings
from gdbext.collector.web import event_fields, native_event
from gdbext.collector.web.event_fields import at, listed, text

MINIDUMP_PART = "upload_file_minidump"
HEADER_MAX, FIELD_MAX, EVENT_MAX = MIB, 4 * MIB, 16 * MIB
ITEMS_MAX = 1000
IN_MEMORY = 128 << 10
# What each of Sentry's kinds of attachment is, by its name in a form or its type in an envelope.
EVENT_PARTS = ("__sentry-event", "event.payload")
BREADCRUMB_PARTS = ("__sentry-breadcrumb1", "__sentry-breadcrumb2", "event.breadcrumbs")
CRASH_PARTS = (MINIDUMP_PART, "event.minidump", "event.applecrashreport", "unreal.context")
DAMAGE = (ValueError, RecursionError, msgpack.UnpackException)


def _parsed(content: str | bytes, parse: Callable[[Any], Any]) -> dict[str, Any] | None:
    with contextlib.suppress(*DAMAGE):
        if isinstance(value := parse(content), dict):
            return value
    return None


def _json(content: str | bytes) -> Any:
    """C programs put any bytes into a message or a path."""
    decoded = content if isinstance(content, str) else content.decode("utf-8-sig", "replace")
    return json.loads(decoded, strict=False)


def _msgpack_values(content: bytes) -> Iterator[Any]:
    """Up to the damage: a crash may cut the last breadcrumb short."""
    values = msgpack.Unpacker(unicode_errors="replace")
    with contextlib.suppress(*DAMAGE):
        values.feed(content)
        yield from values


class _Submission:
    """The parts of one form or envelope."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.dumps: list[Dump] = []
        self.contexts: list[CrashContext] = []
        self.refused: list[str] = []  # the parts that should have been dumps
        self._breadcrumbs: list[Any] = []
        self._attachments: list[Attachment] = []
        self._room = ATTACHMENTS_SIZE_MAX

    def add_file(self, kind: str, name: str, file: IO[bytes]) -> None:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        if kind in EVENT_PARTS:
            event = next(_msgpack_values(file.read(EVENT_MAX)), None)
            self.contexts.append(event_fields.context_of(event))
        elif kind in BREADCRUMB_PARTS:
            self._breadcrumbs += _msgpack_values(file.read(HEADER_MAX))
        elif kind in CRASH_PARTS:
            if dump := intake.recognise(file, self._settings):
                self._add_dump(dump, name)
            else:
                self.refused.append(name or kind)
        # As an attachment, a dump would keep its environment, and its crash would not be counted.
        elif intake.holds_memory(file) and (dump := intake.recognise(file, self._settings)):
            self._add_dump(dump, name)
        elif len(self._attachments) < ATTACHMENTS_MAX:
            file.seek(0)
            content = file.read() if size <= self._room else None
            self._room -= len(content or b"")
            self._attachments.append(Attachment(name, size, content))

    def _add_dump(self, dump: Dump, name: str) -> None:
        self.dumps.append(dump._replace(context=dump.context._replace(name=name)))

    def finished(self) -> list[Dump]:
        """Only the first dump gets the attachments, or their limit would multiply."""
        in_order = sorted(
            self._breadcrumbs, key=lambda each: context_fields.moment(at(each, "timestamp"))
        )
        loose = CrashContext(breadcrumbs=event_fields.breadcrumbs(in_order))
        context = context_fields.merged(*self.contexts, loose)
        first = context._replace(attachments=tuple(self._attachments))
        return [
            dump._replace(context=context_fields.merged(context if index else first, dump.context))
            for index, dump in enumerate(self.dumps)
        ]


def _nested(fields: Mapping[str, str]) -> dict[str, Any]:
    """The event that fields such as `sentry[tags][region]` spell out."""
    event: dict[str, Any] = {}
    for name, value in fields.items():
        if name.startswith("sentry[") and (keys := re.findall(r"\[([^][]*)\]", name)):
            holder = event
            for key in keys[:-1]:
                if not isinstance(holder.get(key), dict):
                    holder[key] = {}
                holder = holder[key]
            holder[keys[-1]] = value
    return event


def _form_contexts(fields: Mapping[str, str]) -> Iterator[CrashContext]:
    # Crashpad cuts a long annotation, so Sentry's clients split their JSON into numbered ones.
    numbered = "".join(fields.get(f"sentry__{number}", "") for number in range(1, 100))
    scopes = [value for name, value in fields.items() if name.startswith("sentry___")]
    for document in (fields.get("sentry", ""), numbered, *scopes):
        yield event_fields.context_of(_parsed(document, _json))
    yield event_fields.context_of(_nested(fields))
    yield context_fields.from_pairs(fields.items())


def read_form(
    body: IO[bytes], size: int, options: dict[str, str], settings: Settings
) -> list[Dump]:
    parser = FormDataParser(max_form_memory_size=FIELD_MAX, max_form_parts=ITEMS_MAX)
    _, fields, files = parser.parse(body, "multipart/form-data", size, options)
    if MINIDUMP_PART not in files:
        raise Refused(400, f"the form has no file named {MINIDUMP_PART}; add it")
    submission = _Submission(settings)
    for kind, part in sorted(files.items(multi=True), key=lambda each: each[0] != MINIDUMP_PART):
        submission.add_file(kind, part.filename or kind, part.stream)
    if not submission.dumps:
        raise intake.not_a_dump()
    submission.contexts += _form_contexts(fields)
    return submission.finished()


def _header(line: bytes) -> dict[str, Any]:
    if (header := _parsed(line, _json)) is None:
        advice = "is not a JSON object of at most 1 MiB; correct it"
        raise Refused(400, f"the envelope has a header that {advice}")
    return header


def _payload(body: IO[bytes], length: object) -> Iterator[bytes]:
    if length is None:
        while (block := body.readline(BLOCK)) and not block.endswith(b"\n"):
            yield block
        yield block[:-1]
        return
    if not isinstance(length, int) or length < 0:
        raise Refused(400, "the envelope has an item with an invalid length; correct it")
    while length:
        block = body.read(min(length, BLOCK))
        if not block:
            raise Refused(400, "the envelope ends inside an item; send it again")
        length -= len(block)
        yield block


def _items(body: IO[bytes]) -> Iterator[tuple[dict[str, Any], IO[bytes]]]:
    for _ in range(2 * ITEMS_MAX + 1):  # Each may end in a line break.
        line = body.readline(HEADER_MAX)
        if not line:
            return
        if line.strip():
            header = _header(line)
            file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115 (a Dump may own it)
            for block in _payload(body, header.get("length")):
                file.write(block)
            yield header, file
    raise Refused(413, f"the envelope has over {ITEMS_MAX:,} items; send fewer")


def _describe(event: Any) -> str:
    exception = next(reversed(listed(event, "exception")), None)
    words = (at(exception, "type"), at(exception, "value"))
    message = at(event, "message", "formatted") or at(event, "logentry", "formatted")
    said = ": ".join(filter(None, map(text, words))) or text(message or at(event, "message"))
    return f" ({said[:200]})" if said else ""


def read_event(file: IO[bytes], event_id: str = "") -> tuple[CrashContext, Dump | None]:
    """The event's context; and its crash, unless it is only a message or a handled error."""
    file.seek(0)
    content = file.read(EVENT_MAX + 1)
    event = _parsed(content, _json) if len(content) <= EVENT_MAX else None
    context = event_fields.context_of(event)
    context = context._replace(event_id=event_id or context.event_id)
    identity = context.event_id or hashlib.sha256(content).hexdigest()[:32]
    if event is None:
        reason = "is a Sentry event that is not a JSON object of at most 16 MiB; check the client"
        return context, intake.unreadable(reason, identity)
    if not native_event.tells_of_crash(event):
        return context, None
    try:
        return context, intake.made(native_event.as_log(event, identity), intake.EVENT)
    except native_event.NoStack as lack:
        reason = f"is a Sentry event of a crash{_describe(event)}, but {lack}; send a minidump too"
        return context, intake.unreadable(reason, identity)


def read_envelope(body: IO[bytes], settings: Settings) -> tuple[str, list[Dump]]:
    """Returns the id that its sender knows it by, if any, and its crashes."""
    header = _header(body.readline(HEADER_MAX))
    event_id, submission = text(header.get("event_id")), _Submission(settings)
    events: list[tuple[CrashContext, Dump | None]] = []
    for item, file in _items(body):
        if item.get("type") == "event":
            events.append(read_event(file, "" if events else event_id))
        elif item.get("type") == "attachment" or "attachment_type" in item:
            submission.add_file(text(item.get("attachment_type")), text(item.get("filename")), file)
    context, crash = events[0] if events else (CrashContext(event_id=event_id), None)
    submission.contexts.insert(0, context)
    if crash and not submission.dumps:
        submission.dumps.append(crash)
    if submission.refused and not submission.dumps:
        reason = f"is a Sentry envelope whose {submission.refused[0][:200]} is not a Linux dump"
        body.seek(0)
        identity = context.event_id or hashlib.sha256(body.read(EVENT_MAX)).hexdigest()
        submission.dumps.append(intake.unreadable(f"{reason}; check its sender", identity))
    # The protocol allows one event, but a relay may put several in one envelope.
    further = [dump._replace(context=said) for said, dump in events[1:] if dump]
    return context.event_id, submission.finished() + further
