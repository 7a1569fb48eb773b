"""The health check, and the metrics for Prometheus."""

from __future__ import annotations

import time
from typing import Any, Iterator

from flask import Blueprint, Response, g
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gdbext.collector import (
    dumps,
    queries,
)
from gdbext.collector.database import markers
from gdbext.collector.web import wanted
from gdbext.collector.web.access import ANYONE, needs
from gdbext.collector.web.context import context

routes = Blueprint("monitoring", __name__)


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
            names = wanted.scope(db)
            own = f"project IN {markers(names)}"

            def value(sql: str) -> Any:
                return db.value(f"{sql} {own}", *names) or 0

            sql = f"SELECT state, COUNT(*) FROM bugs WHERE merged_into = '' AND {own} GROUP BY 1"
            by_state = {"crashes": queries.totals(db, names).items(), "bugs": db.rows(sql, *names)}
            oldest = value("SELECT MIN(received) FROM dumps WHERE queued > 0 AND bug = '' AND")
            plain = {
                "oldest_waiting_seconds": time.time() - oldest if oldest else 0,
                "stored_dump_bytes": dumps.stored_bytes(db, own, *names),
                "builds_lacking_symbols": value("SELECT COUNT(DISTINCT build) FROM lacks WHERE"),
                "unsent_notices": value(
                    "SELECT COUNT(*) FROM notices JOIN bugs ON bugs.id = bug WHERE"
                ),
            }
        for name, counts in by_state.items():
            family = GaugeMetricFamily(f"gdbext_{name}", f"{name} by state", labels=["state"])
            for state, count in counts:
                family.add_metric([state], count)
            yield family
        for name, figure in plain.items():
            yield GaugeMetricFamily(f"gdbext_{name}", name.replace("_", " "), figure)


@routes.get("/metrics")
@needs("read")
def metrics() -> Response:
    wanted.only("project")
    gauges = CollectorRegistry()
    gauges.register(_Gauges())
    text = generate_latest(gauges)
    if not g.token.project:  # the counters are of all projects' requests
        text += generate_latest(context().registry)
    return Response(text, content_type=CONTENT_TYPE_LATEST)
