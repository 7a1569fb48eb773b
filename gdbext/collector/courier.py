"""Sends the notices that are due, apart from the workers that analyse dumps.

Each destination has its own thread, so one that never answers delays only its own notices.
"""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor

from gdbext.collector import deliveries
from gdbext.collector.database import Database, Unavailable
from gdbext.collector.deliveries import Delivery
from gdbext.explain import explain

log = logging.getLogger("gdbext.collector")

POLL_S, AFTER_FAILURE_S = 0.25, 2


def _send_all_due(database: Database) -> None:
    """Returns when nothing is due and nothing is being sent."""
    lanes: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))
    under_way: dict[str, tuple[Delivery, list[Future[bool]]]] = {}
    try:
        while True:
            for id, (delivery, sendings) in list(under_way.items()):
                if all(each.done() for each in sendings):
                    deliveries.finish(database, delivery, all(each.result() for each in sendings))
                    del under_way[id]
            with database.reading() as db:
                due = [
                    deliveries.prepare(db, id) for id in deliveries.due(db) if id not in under_way
                ]
            for each in filter(None, due):
                places = (*each.hooks, *each.addresses)
                sendings = [lanes[to].submit(deliveries.send, database, each, to) for to in places]
                under_way[each.notice.id] = (each, sendings)
            if not under_way:
                return
            time.sleep(POLL_S)
    finally:
        for lane in lanes.values():
            lane.shutdown(cancel_futures=True)


def run(database: Database) -> None:
    """Of all machines that share the database, one sends at a time."""
    while True:
        try:
            with database.claim("notices") as claimed:
                if claimed:
                    _send_all_due(database)
        except (Unavailable, OSError) as error:
            log.warning("cannot send notices now, and will retry: %s", explain(error))
            time.sleep(AFTER_FAILURE_S)
        time.sleep(POLL_S)
