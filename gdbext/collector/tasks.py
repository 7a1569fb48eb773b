"""The work that Huey hands to workers.

Huey forgets a task once a worker has taken it. So the database says what is still to be done, every
task can safely run twice, and a periodic task queues again what a dead process took with it.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import logging
import os
import time
from typing import Any, Callable, Iterable

import huey  # type: ignore[import-untyped]

from gdbext.collector import builds, dumps, ledger, notices
from gdbext.collector.analyser import Analyser, Analysis, open_session
from gdbext.collector.database import Unavailable
from gdbext.collector.site import Site, settings_in, shared
from gdbext.store.base import key
from gdbext.symbol_servers import servers
from gdbext.triage.workers import Lost

log = logging.getLogger("gdbext.collector")

PERIOD_S = 2
ATTEMPTS = 3
# While the queue never runs empty, only its age shows that a task was lost.
OVERDUE_S = 900
REQUEUED_AT_ONCE = 5000
SERVERS_ASKED_EVERY_S = 600
BUILDS_ASKED_FOR, ASKING_S = 100, 60
URGENT = 1


def _open_queue(site: Site) -> Any:
    if site.database.url:
        with site.database.changing_schema():
            return huey.PostgresHuey("gdbext", dsn=site.database.url, results=False)
    # The queue is never flushed to disk, so one from before the machine's start is not trusted.
    with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as boot:
        file = site.path(f"queue-{boot.read().strip()}.db")
    for stale in glob.glob(f"{glob.escape(site.folder)}/queue-*.db*"):
        if not stale.startswith(file):
            os.unlink(stale)
    return huey.SqliteHuey("gdbext", filename=file, fsync=False, results=False)


class Tasks:
    def __init__(self, site: Site) -> None:
        self.site, self.database = site, site.database
        self.huey = _open_queue(site)
        self._analyse = self._task(self.analyse, self.huey.task())
        self._notify = self._task(self.notify, self.huey.task(priority=URGENT))
        for job, period_s, priority in (
            (self.recover, PERIOD_S, URGENT),
            (self.tidy, 10, URGENT),
            (self.ask_servers, SERVERS_ASKED_EVERY_S, 0),
        ):
            is_due = functools.partial(lambda every, _: time.time() % every < PERIOD_S, period_s)
            self._task(job, self.huey.periodic_task(is_due, priority=priority, expires=period_s))

    def _task(self, job: Callable[..., None], register: Callable[..., Any]) -> Any:
        @functools.wraps(job)
        def run(*arguments: str) -> None:
            try:
                with self.database.claim(" ".join((job.__name__, *arguments))) as claimed:
                    if claimed:
                        job(*arguments)
            except (Unavailable, OSError) as error:
                log.warning("%s is put off: %s", job.__name__, error)

        return register(run)

    @functools.cached_property
    def _analyser(self) -> Analyser:
        """First used after the fork, so each worker process has its own."""
        return Analyser(self.site)

    def queue(self, ids: Iterable[str]) -> None:
        """The dumps are already marked as queued, so `recover` makes up for any failure here."""
        try:
            for id in ids:
                self._analyse(id)
        except Exception as error:
            log.warning("cannot reach the queue: %s", error)

    def symbols_arrived(self, build: str) -> None:
        with self.database.ledger() as db:
            ids = builds.symbols_arrived(db, build)
        self.queue(ids)

    def analyse(self, id: str) -> None:
        while True:
            with self.database.reading() as db:
                if not ledger.queued(db, id):
                    return
                settings, symbols = settings_in(db), shared(db, "symbols")
            outcome = self._analyser.analyse(dumps.content(self.database, id), settings, symbols)
            with self.database.ledger(durable=False) as db:
                crash = ledger.queued(db, id)
                if not crash:
                    return
                if isinstance(outcome, Analysis):
                    if outcome.lacking and shared(db, "symbols") != symbols:
                        continue  # They may have come while it was read.
                    notice = ledger.enter(db, crash, outcome, settings.keep)
                    break
                # A process may die through no fault of the dump.
                sql = "UPDATE dumps SET attempts = attempts + 1 WHERE id = ? RETURNING attempts"
                if not isinstance(outcome, Lost) or db.value(sql, id) >= ATTEMPTS:
                    ledger.enter_failure(db, crash, outcome.reason)
                    return
        if notice:
            self._notify(notice)

    def notify(self, id: str) -> None:
        notices.deliver(self.database, id)

    def recover(self) -> None:
        now, is_idle = time.time(), not self.huey.pending_count()
        waited = now - (PERIOD_S if is_idle else OVERDUE_S)
        with self.database.reading() as db:
            sql = "SELECT id FROM dumps WHERE queued > 0 AND queued < ? ORDER BY queued LIMIT ?"
            lost = db.column(sql, waited, REQUEUED_AT_ONCE if is_idle else 10)
            due = notices.due(db)
        if lost:
            with self.database.ledger(durable=False) as db:
                sql = "UPDATE dumps SET queued = ? WHERE id = ? AND queued > 0"
                db.run_many(sql, [(now, id) for id in lost])
            self.queue(lost)
        for id in due:
            self._notify(id)

    def _lacking(self) -> list[tuple[str, float]]:
        with self.database.reading() as db:
            sql = "SELECT build, MIN(tried) FROM lacks GROUP BY build ORDER BY MAX(last_seen) DESC"
            return db.rows(sql)

    def tidy(self) -> None:
        """Bounds the disk, and notices symbols that were published straight into the folder."""
        with self.database.ledger(durable=False) as db:
            dumps.evict(db, settings_in(db).max_stored)
        self.database.give_back_space()
        for build, tried in self._lacking():
            with contextlib.suppress(FileNotFoundError):
                if tried < os.stat(self.site.store.path(key(build, ""))).st_mtime < time.time():
                    self.symbols_arrived(build)

    def ask_servers(self) -> None:
        if not servers():
            return
        with self.database.reading() as db:
            settings = settings_in(db)
        deadline = time.monotonic() + ASKING_S
        with open_session(self.site, settings) as session:
            for build, tried in self._lacking()[:BUILDS_ASKED_FOR]:
                if time.monotonic() > deadline:
                    return
                path = session.fetch(build) or session.fetch(build, "executable")
                if path and os.stat(path).st_ctime > tried:
                    self.symbols_arrived(build)
