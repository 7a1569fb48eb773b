"""Takes dumps. Each is on the disk before it is acknowledged, and analysed afterwards."""

from __future__ import annotations

import uuid
from typing import IO

from flask import Blueprint, g, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import TooManyRequests
from werkzeug.formparser import FormDataParser

from gdbext.collector import intake
from gdbext.collector.crash_context import CrashContext
from gdbext.collector.dumps import Arrival
from gdbext.collector.intake import Refused
from gdbext.collector.web import bodies, sentry
from gdbext.collector.web.access import needs
from gdbext.collector.web.context import context

routes = Blueprint("uploads", __name__)


def _receive(body: IO[bytes]) -> int:
    if wait_s := context().rate.wait_s((g.token.id, request.remote_addr)):
        raise TooManyRequests("too many uploads from this address; try later", retry_after=wait_s)
    return bodies.receive(body, context().settings.max_upload, "--max-upload")


def _store(file: IO[bytes], name: str, version: str) -> tuple[str, bool]:
    """Returns the crash's id, and whether it is new."""
    here = context()
    dump = intake.check(file, here.settings)
    version = version or request.args.get("version", "")
    arrival = Arrival(dump, CrashContext(g.token.sends_to, name, release=version))
    is_new = here.arrivals.store(arrival)
    here.uploads.labels("stored" if is_new else "repeated").inc()
    return arrival.id, is_new


@routes.post("/api/dumps")
@needs("upload")
def dump() -> ResponseReturnValue:
    with bodies.spool() as body:
        _receive(body)
        id, is_new = _store(body, request.args.get("name", ""), "")
    return {"id": id}, 201 if is_new else 200


@routes.post("/api/<project>/minidump/", strict_slashes=False)
@needs("upload")
def minidump(project: str) -> ResponseReturnValue:
    with bodies.spool() as body:
        size = _receive(body)
        if request.mimetype == "multipart/form-data":
            parser = FormDataParser(
                max_form_memory_size=4 * sentry.EVENT_MAX, max_form_parts=sentry.ITEMS_MAX
            )
            _, fields, files = parser.parse(body, request.mimetype, size, request.mimetype_params)
            part = files.get(sentry.MINIDUMP_PART)
            if part is None:
                raise Refused(400, f"the form has no file named {sentry.MINIDUMP_PART}; add it")
            id, _ = _store(part.stream, part.filename or "", sentry.version_in_form(fields, files))
        else:
            id, _ = _store(body, "", "")
    # Crashpad takes any status but 200 for a failure, and keeps the text as the report's id.
    return str(uuid.UUID(id)), 200, {"Content-Type": "text/plain"}


@routes.post("/api/<project>/envelope/", strict_slashes=False)
@needs("upload")
def envelope(project: str) -> ResponseReturnValue:
    with bodies.spool() as body, bodies.spool() as attached:
        _receive(body)
        event_id, release = sentry.read_envelope(body, attached)
        if not attached.tell():
            # SDKs send sessions and messages too, and would only send them again.
            context().uploads.labels("no-dump").inc()
            return {"id": event_id}
        id, _ = _store(attached, "", release)
    return {"id": event_id or id}
