"""What programs read: bugs, crashes, releases and dumps."""

from __future__ import annotations

import io
from typing import Any, Sequence

from flask import Blueprint, Response, g, send_file
from flask.typing import ResponseReturnValue

from gdbext.collector import (
    bug_details,
    crash_details,
    dumps,
    excerpt,
    filters,
    queries,
    releases,
    triage_json,
)
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction
from gdbext.collector.intake import Refused
from gdbext.collector.tallies import Tally
from gdbext.collector.text import clean
from gdbext.collector.web import wanted
from gdbext.collector.web.access import needs
from gdbext.collector.web.context import context

routes = Blueprint("api", __name__)
PAGE_SIZE = 100
CRASH_TEXTS = (
    *("project", "bug", "site", "place", "message"),
    *("program", "version", "environment", "machine"),
)


def _found(db: Transaction, most: int | None) -> tuple[list[str], dict[str, str]]:
    """The bugs that were asked for, and a header with the number of all that match."""
    chosen = wanted.bug_filter("all", ("limit", "offset"))
    ids = filters.matching(db, wanted.scope(db), chosen)
    shown = ids[wanted.number("offset", 0) :][: wanted.number("limit", most or len(ids))]
    return shown, {"X-Total-Count": str(len(ids))}


@routes.get("/api/groups")
@needs("read")
def groups() -> Response:
    with context().database.reading() as db:
        ids, headers = _found(db, None)
        document = triage_json.document(context().database, wanted.scope(db), ids)
    return Response(document, mimetype="application/json", headers=headers)


@routes.get("/api/bugs")
@needs("read")
def bugs() -> ResponseReturnValue:
    with context().database.snapshot() as db:
        ids, headers = _found(db, PAGE_SIZE)
        found = queries.bugs_with(db, ids[: queries.LISTED])
    return {"bugs": list(map(triage_json.summary, found))}, headers


def _counts(counted: Sequence[Tally]) -> list[dict[str, Any]]:
    return [{"value": value, "count": count, "crash": crash} for value, count, crash in counted]


def _site(site: bug_details.SiteCount) -> dict[str, Any]:
    described = site.description and {k: v for k, v in site.description._asdict().items() if v}
    counted = {"id": site.id, "count": site.crashes, "crash": site.crash}
    return {**counted, "program": site.program or None, "site": described}


@routes.get("/api/bugs/<id>")
@needs("read")
def bug(id: str) -> ResponseReturnValue:
    wanted.only("project")
    with context().database.snapshot() as db:
        found = wanted.bug(db, id)
        details, report = bug_details.of_bug(db, found), bug_details.example_report(db, found.id)
        own = excerpt.of_report(db, context().site.store, found.project, report)
    return {
        **triage_json.summary(found),
        "frame": own and {key: getattr(own.frame, key) for key in ("function", "file", "line")},
        "source": [{"line": line, "text": text} for line, text in own.lines] if own else [],
        "sites": list(map(_site, details.sites)),
        "call_paths": [{"functions": names, "count": count} for names, count in details.call_paths],
        "releases": _counts(details.releases),
        "environments": _counts(details.environments),
        "top_users": _counts(details.users),
        "tags": {tag.key: _counts(tag.values) for tag in details.tags},
        "merged": [each.id for each in details.merged],
        "history": [{**each._asdict(), "who": each.who or None} for each in details.history],
    }


def _crash_summary(crash: Crash) -> dict[str, Any]:
    return {
        "id": crash.id,
        "crashed": crash.crashed,
        "received": crash.received,
        "release": crash.version or None,
        **{name: getattr(crash, name) or None for name in CRASH_TEXTS},
    }


@routes.get("/api/crashes")
@needs("read")
def crashes() -> ResponseReturnValue:
    with context().database.snapshot() as db:
        found, last = wanted.crashes(db, PAGE_SIZE)[1]
    return {"crashes": list(map(_crash_summary, found)), "next": last and last[1]}


@routes.get("/api/crashes/<id>")
@needs("read")
def crash(id: str) -> ResponseReturnValue:
    wanted.only("project")
    with context().database.snapshot() as db:
        found = wanted.crash(db, id)
        details = crash_details.of_crash(db, found)
    place = f"crashes/{found.id}/attachments"
    return {
        **_crash_summary(found),
        **{
            name: getattr(details, name) or None for name in ("name", "event_id", "error", "commit")
        },
        "state": details.state,
        "dump": f"dumps/{found.id}" if details.is_held else None,
        "tags": details.tags,
        "user": details.user or None,
        "breadcrumbs": [each._asdict() for each in details.breadcrumbs],
        "attachments": [
            {"name": name, "size": size, "path": f"{place}/{number}" if is_kept else None}
            for number, name, size, is_kept in details.attachments
        ],
    }


@routes.get("/crashes/<id>/attachments/<int(max=999):number>")
@needs("read")
def attachment(id: str, number: int) -> Response:
    with context().database.reading() as db:
        found = crash_details.attachment(db, wanted.crash(db, id).id, number)
    if not found:
        raise Refused(404, "this attachment is not stored; the crash's page lists the stored ones")
    name, content = found
    return send_file(io.BytesIO(content), "application/octet-stream", True, name)


@routes.get("/api/releases")
@needs("read")
def release_list() -> ResponseReturnValue:
    wanted.only("project", "since")
    with context().database.snapshot() as db:
        found = releases.of_projects(db, wanted.scope(db), wanted.since())
    return {"releases": [each._asdict() for each in found]}


@routes.get("/api/symbols")
@needs("read")
def missing_symbols() -> ResponseReturnValue:
    wanted.only("project")
    with context().database.reading() as db:
        return {"builds": [each._asdict() for each in queries.lacking(db, wanted.scope(db))]}


@routes.get("/api/failed")
@needs("read")
def failed() -> ResponseReturnValue:
    wanted.only("project")
    with context().database.reading() as db:
        return {"failed": [each._asdict() for each in queries.failures(db, wanted.scope(db))]}


@routes.get("/api/projects")
@needs("read")
def project_list() -> ResponseReturnValue:
    wanted.only()
    with context().database.snapshot() as db:
        found = [{"name": name, **queries.totals(db, [name])} for name in wanted.visible(db)]
    return {"projects": found}


@routes.get("/dumps/<id>")
@needs("read")
def download(id: str) -> Response:
    with context().database.reading() as db:
        dump = queries.held_dump(db, clean(id))
    if not dump or not g.token.sees(dump.project):
        raise Refused(404, "this dump is not stored; its bug's page lists the stored ones")
    headers = {
        "Content-Disposition": f"attachment; filename={dump.id}{dump.suffix}",
        "Content-Length": str(dump.size),
    }
    content = dumps.content(context().database, dump.id)
    return Response(content, mimetype="application/octet-stream", headers=headers)
