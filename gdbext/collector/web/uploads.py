"""Takes dumps. Each is on the disk before it is acknowledged, and analysed afterwards."""

from __future__ import annotations

import uuid
from typing import IO

from aiohttp import web
from werkzeug.exceptions import TooManyRequests
from werkzeug.formparser import FormDataParser
from werkzeug.http import parse_options_header

from gdbext.collector import intake
from gdbext.collector.crash_context import CrashContext
from gdbext.collector.dumps import Arrival
from gdbext.collector.intake import Dump, Refused
from gdbext.collector.tokens import Token
from gdbext.collector.web import bodies, sentry
from gdbext.collector.web.admission import admit, sender_address
from gdbext.collector.web.context import CONTEXT

routes = web.RouteTableDef()
SENDER = web.RequestKey("sender", Token)


async def _receive(request: web.Request, body: IO[bytes]) -> int:
    here, token = request.app[CONTEXT], await admit(request, "upload")
    request[SENDER] = token
    if wait_s := here.rate.wait_s((token.id, sender_address(request))):
        raise TooManyRequests("too many uploads from this address; try later", retry_after=wait_s)
    return await bodies.receive(request, body, here.settings.max_upload, "--max-upload")


async def _check(request: web.Request, file: IO[bytes], size: int) -> Dump:
    here = request.app[CONTEXT]
    return intake.check_small_core(file, size, here.settings) or await here.in_thread(
        size, intake.check, file, here.settings
    )


async def _store(request: web.Request, dump: Dump, name: str, version: str) -> tuple[str, bool]:
    """Returns the crash's id, and whether it is new."""
    here = request.app[CONTEXT]
    version = version or request.query.get("version", "")
    arrival = Arrival(dump, CrashContext(request[SENDER].sends_to, name, release=version))
    is_new = await here.arrivals.store(arrival)
    here.uploads.labels("stored" if is_new else "repeated").inc()
    return arrival.id, is_new


@routes.post("/api/dumps")
async def dump(request: web.Request) -> web.Response:
    with bodies.spool() as body:
        checked = await _check(request, body, await _receive(request, body))
        id, is_new = await _store(request, checked, request.query.get("name", ""), "")
    return web.json_response({"id": id}, status=201 if is_new else 200)


@routes.post("/api/{project}/minidump")
@routes.post("/api/{project}/minidump/")
async def minidump(request: web.Request) -> web.Response:
    with bodies.spool() as body:
        size = await _receive(request, body)
        kind, options = parse_options_header(request.headers.get("Content-Type"))
        file, name, version = body, "", ""
        if kind.lower() == "multipart/form-data":
            parser = FormDataParser(
                max_form_memory_size=4 * sentry.EVENT_MAX, max_form_parts=sentry.ITEMS_MAX
            )
            _, fields, files = await request.app[CONTEXT].in_thread(
                size, parser.parse, body, kind.lower(), size, options
            )
            part = files.get(sentry.MINIDUMP_PART)
            if part is None:
                raise Refused(400, f"the form has no file named {sentry.MINIDUMP_PART}; add it")
            file, name = part.stream, part.filename or ""
            version = sentry.version_in_form(fields, files)
        checked = await _check(request, file, size)
        id, _ = await _store(request, checked, name, version)
    # Crashpad takes any status but 200 for a failure, and keeps the text as the report's id.
    return web.Response(text=str(uuid.UUID(id)))


@routes.post("/api/{project}/envelope")
@routes.post("/api/{project}/envelope/")
async def envelope(request: web.Request) -> web.Response:
    here = request.app[CONTEXT]
    with bodies.spool() as body, bodies.spool() as attached:
        size = await _receive(request, body)
        event_id, release = await here.in_thread(size, sentry.read_envelope, body, attached)
        if not attached.tell():
            # SDKs send sessions and messages too, and would only send them again.
            here.uploads.labels("no-dump").inc()
            return web.json_response({"id": event_id})
        checked = await _check(request, attached, attached.tell())
        id, _ = await _store(request, checked, "", release)
    return web.json_response({"id": event_id or id})
