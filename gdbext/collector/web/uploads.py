"""Takes dumps. Each is on the disk before it is acknowledged, and analysed afterwards."""

from __future__ import annotations

import uuid
from typing import IO, Callable

from aiohttp import web
from werkzeug.exceptions import TooManyRequests
from werkzeug.http import parse_options_header

from gdbext.collector import archives, context_fields, crashes, intake
from gdbext.collector.crash_context import CrashContext
from gdbext.collector.dumps import Arrival
from gdbext.collector.intake import Dump
from gdbext.collector.web import bodies, sentry
from gdbext.collector.web.admission import admit, sender_address
from gdbext.collector.web.context import CONTEXT

routes = web.RouteTableDef()

# Takes a body and its size, and runs in a thread.
Reader = Callable[[IO[bytes], int], "list[Dump]"]


def _context_in_query(request: web.Request) -> CrashContext:
    query = request.query
    tags = (tag.partition("=")[::2] for tag in query.getall("tag", ()))
    context = context_fields.from_pairs(tags)
    return context._replace(
        name=query.get("name", ""),
        release=query.get("version") or context.release,
        machine=query.get("machine") or query.get("guid") or context.machine,
        crashed=context_fields.moment(query.get("crashed")),
    )


def _completed(request: web.Request, said: CrashContext, project: str) -> CrashContext:
    """A person's options outrank annotations, but a dump knows best when and where it was made."""
    asked = _context_in_query(request)._replace(project=project)
    if said == CrashContext():
        return asked
    if request.path == "/api/dumps":
        own = CrashContext(name=said.name, crashed=said.crashed, machine=said.machine)
        return context_fields.merged(own, asked, said)._replace(project=project)
    return context_fields.merged(said, asked)._replace(project=project)


def _arrival(request: web.Request, dump: Dump, project: str) -> Arrival:
    context = _completed(request, dump.context, project)
    if dump.suffix.startswith(".log"):
        key = request.app[CONTEXT].machine_key
        dump = dump._replace(id=crashes.id_of_log(key, dump.id, context))
    return Arrival(dump, context)


async def _take(request: web.Request, read: Reader) -> tuple[list[str], bool]:
    """Returns the ids of the request's crashes, and whether any is new."""
    here, token = request.app[CONTEXT], await admit(request, "upload")
    if wait_s := here.rate.wait_s((token.id, sender_address(request))):
        raise TooManyRequests("too many uploads from this address; try later", retry_after=wait_s)

    def read_all(body: IO[bytes], size: int) -> list[Dump]:
        body.seek(0)
        return [
            dump for each in read(body, size) for dump in archives.dumps_in(each, here.settings)
        ]

    with bodies.spool() as body:
        size = await bodies.receive(request, body, here.settings.max_upload, "--max-upload")
        core = intake.check_small_core(body, size, here.settings)
        found = [core] if core else await here.in_thread(size, read_all, body, size)
        arrivals = [_arrival(request, dump, token.sends_to) for dump in found]
        are_new = await here.arrivals.store(arrivals)
    for result in ["stored" if is_new else "repeated" for is_new in are_new] or ["no-dump"]:
        here.uploads.labels(result).inc()
    return [each.id for each in arrivals], any(are_new)


@routes.post("/api/dumps")
async def dump(request: web.Request) -> web.Response:
    settings = request.app[CONTEXT].settings
    ids, is_new = await _take(request, lambda body, _: [intake.check(body, settings)])
    reply = {"id": ids[0], "ids": ids} if len(ids) > 1 else {"id": ids[0]}
    return web.json_response(reply, status=201 if is_new else 200)


@routes.post("/api/{project}/minidump")
@routes.post("/api/{project}/minidump/")
async def minidump(request: web.Request) -> web.Response:
    settings = request.app[CONTEXT].settings
    kind, options = parse_options_header(request.headers.get("Content-Type"))

    def read(body: IO[bytes], size: int) -> list[Dump]:
        if kind.lower() == "multipart/form-data":
            return sentry.read_form(body, size, options, settings)
        return [intake.check(body, settings)]

    ids, _ = await _take(request, read)
    # Crashpad takes any status but 200 for a failure, and keeps the text as the report's id.
    return web.Response(text=str(uuid.UUID(ids[0])))


@routes.post("/api/{project}/{kind:envelope|store}")
@routes.post("/api/{project}/{kind:envelope|store}/")
async def event(request: web.Request) -> web.Response:
    """What holds no crash is acknowledged too, or SDKs would send their sessions again."""
    settings, event_id = request.app[CONTEXT].settings, ""

    def read(body: IO[bytes], _size: int) -> list[Dump]:
        nonlocal event_id
        if request.match_info["kind"] == "envelope":
            event_id, found = sentry.read_envelope(body, settings)
            return found
        context, crash = sentry.read_event(body)
        event_id = context.event_id
        return [crash._replace(context=context)] if crash else []

    ids, _ = await _take(request, read)
    return web.json_response({"id": event_id or next(iter(ids), "")})
