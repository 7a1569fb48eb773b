"""What programs read: the triage, a crash's fate, dumps, health and metrics."""

from __future__ import annotations

import time
from typing import Iterator

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gdbext.collector import dumps, queries
from gdbext.collector.intake import Refused
from gdbext.collector.queries import Filter
from gdbext.collector.text import clean
from gdbext.collector.web.access import ANYONE, needs
from gdbext.collector.web.context import context

routes = Blueprint("api", __name__)


def requested_filter(state: str) -> Filter:
    given = {name: clean(request.args.get(name, "").strip()) for name in Filter._fields}
    wanted = Filter(state=state)._replace(**{name: text for name, text in given.items() if text})
    for name, choices in (("state", queries.STATES), ("sort", queries.ORDERS)):
        if getattr(wanted, name) not in choices:
            raise Refused(400, f"set `{name}` to one of {', '.join(choices)}")
    return wanted


def requested_number(name: str, default: int) -> int:
    text = request.args.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10):
        raise Refused(400, f"set `{name}` to a whole number")
    return int(text)


@routes.get("/api/groups")
@needs("read")
def groups() -> Response:
    with context().database.reading() as db:
        ids = queries.matching(db, requested_filter("all"))
    shown = ids[requested_number("offset", 0) :][: requested_number("limit", len(ids))]
    document = queries.triage_json(context().database, shown)
    return Response(document, mimetype="application/json", headers={"X-Total-Count": str(len(ids))})


@routes.get("/api/crashes/<id>")
@needs("read")
def crash(id: str) -> ResponseReturnValue:
    id = clean(id).replace("-", "")
    with context().database.reading() as db:
        row = db.row(
            "SELECT crashes.bug, error, version, queued FROM crashes LEFT JOIN dumps USING (id) "
            "WHERE id = ?",
            id,
        )
    if not row:
        raise Refused(404, "no upload has this id; use the one that the upload was answered with")
    bug, error, version, queued = row
    return {
        "id": id,
        "state": "waiting" if queued else "grouped" if bug else "failed",
        "bug": bug or None,
        "error": error or None,
        "version": version or None,
        "dump": None if queued is None else f"dumps/{id}",
    }


@routes.get("/dumps/<id>")
@needs("read")
def download(id: str) -> Response:
    with context().database.reading() as db:
        dump = queries.held_dump(db, clean(id))
    if not dump:
        raise Refused(404, "this dump is not held; its bug's page lists those that are")
    headers = {
        "Content-Disposition": f"attachment; filename={dump.id}{dump.suffix}",
        "Content-Length": str(dump.size),
    }
    content = dumps.content(context().database, dump.id)
    return Response(content, mimetype="application/octet-stream", headers=headers)


@routes.get("/health")
@routes.get("/healthz")
@needs(ANYONE)
def health() -> ResponseReturnValue:
    with context().database.reading() as db:
        db.run("SELECT 1 FROM shared")
    context().need_room(0)
    return {"status": "ok"}


class _Gauges(Collector):
    def collect(self) -> Iterator[Metric]:
        with context().database.snapshot() as db:
            by_state = {
                "crashes": queries.totals(db).items(),
                "bugs": db.rows("SELECT state, COUNT(*) FROM bugs GROUP BY state"),
            }
            oldest = db.value("SELECT MIN(received) FROM dumps WHERE queued > 0 AND bug = ''")
            plain = {
                "oldest_waiting_seconds": time.time() - oldest if oldest else 0,
                "stored_dump_bytes": dumps.stored_bytes(db),
                "builds_lacking_symbols": db.value("SELECT COUNT(DISTINCT build) FROM lacks"),
                "unsent_notices": db.value("SELECT COUNT(*) FROM notices"),
            }
        for name, counts in by_state.items():
            family = GaugeMetricFamily(f"gdbext_{name}", f"{name} by state", labels=["state"])
            for state, count in counts:
                family.add_metric([state], count)
            yield family
        for name, value in plain.items():
            yield GaugeMetricFamily(f"gdbext_{name}", name.replace("_", " "), value)


@routes.get("/metrics")
@needs("read")
def metrics() -> Response:
    gauges = CollectorRegistry()
    gauges.register(_Gauges())
    text = generate_latest(gauges) + generate_latest(context().registry)
    return Response(text, content_type=CONTENT_TYPE_LATEST)
