"""The work that Huey hands to workers.

Huey forgets a task once a worker has taken it. So the database says what is still to be done, every
task can safely run twice, and a periodic task queues again what a dead process took with it.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import itertools
import logging
import os
import time
from collections import deque
from typing import Any, Callable, Iterable, Mapping, Sequence

import huey  # type: ignore[import-untyped]

from gdbext._native import servers
from gdbext.collector import (
    builds,
    chunks,
    crashes,
    debug_ids,
    dumps,
    failed_dumps,
    intake,
    late_releases,
    ledger,
    log_parts,
)
from gdbext.collector.analyser import (
    SEARCH_FAILED,
    Analyser,
    Analysis,
    Outcome,
    Unreadable,
    Upcoming,
    open_session,
)
from gdbext.collector.database import Unavailable
from gdbext.collector.likeness import Repeat
from gdbext.collector.repeats import Repeats
from gdbext.collector.settings import Settings
from gdbext.collector.site import Site, settings_in, shared
from gdbext.errors import Error
from gdbext.explain import explain
from gdbext.store import releases as published
from gdbext.store.base import key
from gdbext.triage.workers import Lost

log = logging.getLogger("gdbext.collector")

PERIOD_S = 2
ATTEMPTS = 3
GATHERING_S, GATHERED_MAX = 0.1, 64
# While the queue never runs empty, only its age shows that a task was lost.
OVERDUE_S = 900
REQUEUED_AT_ONCE = 5000
SERVERS_ASKED_EVERY_S = 600
BUILDS_ASKED_FOR, ASKING_S = 100, 60
URGENT = 1
ANALYSERS_MAX = 8
# For so long after a crash came, a failure to read its symbols is taken for a passing one.
PASSING_S = 120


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


def _put_off_on_failure(job: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(job)
    def run(*arguments: str) -> None:
        try:
            job(*arguments)
        except (Unavailable, OSError) as error:
            log.warning("%s failed, and will be retried: %s", job.__name__, explain(error))

    return run


@functools.lru_cache(maxsize=64)
def _for_analysis(settings: Settings, project: str) -> Settings:
    return settings._replace(noise=settings.of_project(project).noise)


def _upcoming_cores(waiting: Iterable[dumps.Waiting | None], project: str) -> Upcoming:
    """The project's next dumps, for as long as they are small cores."""
    for dump in waiting:
        if dump and dump.project == project:
            if not (dump.whole and dump.suffix.startswith(".core")):
                return
            yield dump.key, [dump.whole]


class Tasks:
    def __init__(self, site: Site) -> None:
        self.site, self.database = site, site.database
        self.huey = _open_queue(site)
        # By project, the least recently used first. Each worker makes its own, after the fork.
        self._analysers: dict[str, Analyser] = {}
        self._analyse = self.huey.task()(_put_off_on_failure(self.analyse))
        for job, period_s, priority in (
            (self.recover, PERIOD_S, URGENT),
            (self.tidy, 10, URGENT),
            (self.find_releases, 10, 0),
            (self.repeat_failed_searches, SERVERS_ASKED_EVERY_S, 0),
            (self.ask_servers, SERVERS_ASKED_EVERY_S, 0),
        ):
            is_due = functools.partial(lambda every, _: time.time() % every < PERIOD_S, period_s)
            self._task(job, self.huey.periodic_task(is_due, priority=priority, expires=period_s))

    @functools.cached_property
    def _repeats(self) -> Repeats:
        """Made after the fork, since a worker shares it with its own analysers only."""
        return Repeats()

    def _task(self, job: Callable[..., None], register: Callable[..., Any]) -> Any:
        @functools.wraps(job)
        def run_alone(*arguments: str) -> None:
            with self.database.claim(" ".join((job.__name__, *arguments))) as claimed:
                if claimed:
                    job(*arguments)

        return register(_put_off_on_failure(run_alone))

    def queue_together(self, ids: Sequence[str]) -> None:
        """The dumps are already marked as queued, so `recover` makes up for any failure here."""
        try:
            if ids:
                self._analyse(*ids)
        except Exception as error:
            log.warning(
                "cannot reach the queue: %s; the dumps are safe, but check the database", error
            )

    def queue(self, ids: Iterable[str]) -> None:
        for id in ids:
            self.queue_together([id])

    def symbols_arrived(self, build: str) -> None:
        with self.database.ledger() as db:
            ids = builds.symbols_arrived(db, build)
            debug_id = debug_ids.of_build(build)
            if debug_id != build and db.value("SELECT 1 FROM lacks WHERE build = ?", debug_id):
                ids += builds.symbols_arrived(db, debug_id)
        self.queue(ids)

    def analyse(self, *ids: str) -> None:
        """Dumps that are read quickly are entered together."""
        waiting = deque(ids)
        while waiting:
            with self.database.reading() as db:
                settings, symbols = settings_in(db), shared(db, "symbols")
                found = dumps.waiting(db, coming := list(itertools.islice(waiting, GATHERED_MAX)))
            outcomes: dict[str, Outcome] = {}
            deadline = time.monotonic() + GATHERING_S
            for id in coming:
                waiting.popleft()
                if id in found and (outcome := self._read(id, found, settings, symbols, waiting)):
                    outcomes[id] = outcome
                if time.monotonic() > deadline:
                    break
            if outcomes:
                waiting += self._enter(outcomes, settings, symbols)

    def _read(
        self,
        id: str,
        found: Mapping[str, dumps.Waiting],
        settings: Settings,
        symbols: str,
        waiting: deque[str],
    ) -> Outcome | None:
        """None if another worker is reading it, or if it is a log with nothing new.
        Adds a log's other crashes to `waiting`."""
        dump = found[id]
        with self.database.claim(f"analyse {id}") as claimed:
            if not claimed:
                return None
            upcoming = _upcoming_cores(map(found.get, waiting), dump.project)
            outcomes = self._outcomes(
                dump, _for_analysis(settings, dump.project), symbols, upcoming
            )
            if not dump.part and (len(outcomes) > 1 or dump.suffix.startswith(".log")):
                part, others = log_parts.divide(self.database, id, dump, outcomes)
                if not part:
                    return None
                dump = dump._replace(part=part)
                waiting += others
        if dump.part > len(outcomes) and isinstance(outcomes[-1], Analysis):
            return Unreadable("is no longer found in its log; check that with `gdbext triage`")
        # If the whole log could not be read this time, that holds for each of its crashes.
        return outcomes[min(max(dump.part, 1), len(outcomes)) - 1]

    def _outcomes(
        self, dump: dumps.Waiting, settings: Settings, symbols: str, upcoming: Upcoming
    ) -> list[Outcome]:
        content = [dump.whole] if dump.whole else chunks.read(self.database, dump.key)
        if dump.suffix == intake.UNREADABLE:
            return [Unreadable(b"".join(content).decode().partition("\n")[0])]
        if dump.suffix == intake.EVENT:
            content = [debug_ids.completed(self.site, b"".join(content))]
        return self._analyser(dump.project).analyse(dump.key, content, settings, symbols, upcoming)

    def _analyser(self, project: str) -> Analyser:
        kept = self._analysers
        kept[project] = (
            kept.pop(project)
            if project in kept
            else Analyser(self.site, project, self._repeats.settled)
        )
        if len(kept) > ANALYSERS_MAX:
            kept.pop(next(iter(kept))).close()
        return kept[project]

    def _enter(self, outcomes: dict[str, Outcome], settings: Settings, symbols: str) -> list[str]:
        """Returns the dumps that must be read again."""
        again, analysed = [], []
        with self.database.ledger(durable=False) as db:
            if settings_in(db) != settings:  # the ids may be those of a former gdbext.ini
                return list(outcomes)
            have_symbols_come = shared(db, "symbols") != symbols
            queued = {crash.id: crash for crash in ledger.queued(db, list(outcomes))}
            for id, outcome in outcomes.items():
                if not (crash := queued.get(id)):
                    continue
                if isinstance(outcome, (Analysis, Repeat)):
                    if isinstance(outcome, Analysis) and outcome.lacking and have_symbols_come:
                        again.append(id)
                    else:
                        analysed.append((crash, outcome))
                    continue
                # A process may die through no fault of the dump.
                sql = "UPDATE dumps SET attempts = attempts + 1 WHERE id = ? RETURNING attempts"
                if isinstance(outcome, Lost) and db.value(sql, id) < ATTEMPTS:
                    again.append(id)
                else:
                    failed_dumps.enter(db, crash, outcome.reason)
            again += self._repeats.enter(db, analysed, settings.keep)
        return again

    def recover(self) -> None:
        now, is_idle = time.time(), not self.huey.pending_count()
        waited = now - (PERIOD_S if is_idle else OVERDUE_S)
        with self.database.reading() as db:
            sql = "SELECT id FROM dumps WHERE queued > 0 AND queued < ? ORDER BY queued LIMIT ?"
            lost = db.column(sql, waited, REQUEUED_AT_ONCE if is_idle else 10)
        if lost:
            with self.database.ledger(durable=False) as db:
                sql = "UPDATE dumps SET queued = ? WHERE id = ? AND queued > 0"
                db.run_many(sql, [(now, id) for id in lost])
            self.queue(lost)

    def _lacking(self) -> list[tuple[str, float]]:
        with self.database.reading() as db:
            sql = "SELECT build, MIN(tried) FROM lacks WHERE tried <> ? GROUP BY build"
            return db.rows(f"{sql} ORDER BY MAX(last_seen) DESC", SEARCH_FAILED)

    def repeat_failed_searches(self, since: float = 0) -> None:
        """Reads again the crashes that a failure, such as a download's, may have misfiled."""
        with self.database.reading() as db:
            sql = "SELECT build FROM lacks WHERE tried = ? AND last_seen > ? GROUP BY build"
            newest = f"{sql} ORDER BY MAX(last_seen) DESC LIMIT ?"
            failed = db.column(newest, SEARCH_FAILED, since, BUILDS_ASKED_FOR)
        for build in failed:
            self.symbols_arrived(build)

    def tidy(self) -> None:
        """Bounds the disk, and notices symbols that were published straight into the folder."""
        with self.database.ledger(durable=False) as db:
            dumps.evict(db, settings_in(db).max_stored)
            crashes.evict_extras(db, settings_in(db).max_stored // 4)
        chunks.sweep(self.database)
        self.database.give_back_space()
        self.repeat_failed_searches(since=time.time() - PASSING_S)
        for build, tried in self._lacking():
            is_short = len(build) == debug_ids.DIGITS
            for stored in debug_ids.stored_builds(self.site, build) if is_short else [build]:
                with contextlib.suppress(FileNotFoundError):
                    changed = os.stat(self.site.store.path(key(stored, ""))).st_mtime
                    if tried < changed < time.time():
                        self.symbols_arrived(stored)

    def find_releases(self) -> None:
        """Notices releases that were published straight into the folder, after their crashes."""
        with self.database.reading() as db:
            waiting = db.column(
                "SELECT id FROM builds WHERE EXISTS "
                "(SELECT 1 FROM crashes WHERE version = '' AND build = builds.id)"
            )
        for build in waiting:
            if tied := published.of_build(self.site.store, build):
                with self.database.ledger() as db:
                    late_releases.name_release(db, build, *tied[0])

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
                try:
                    path = session.fetch(build) or session.fetch(build, "executable")
                except Error as error:
                    log.warning("cannot ask for the symbols of %s: %s", build, error)
                    continue
                if path and os.stat(path).st_ctime > tried:
                    self.symbols_arrived(build)
