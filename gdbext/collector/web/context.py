"""What a request's handler works with."""

from __future__ import annotations

import asyncio
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Hashable, TypeVar, cast

from aiohttp.web import AppKey
from flask import current_app
from prometheus_client import CollectorRegistry, Counter

from gdbext.collector.arrivals import Arrivals
from gdbext.collector.database import Full
from gdbext.collector.settings import MIB, Settings
from gdbext.collector.site import shared
from gdbext.collector.tasks import Tasks
from gdbext.collector.tokens import Token

# Analysis is what frees space, and needs some itself.
RESERVE = 32 * MIB
SENDERS_MAX = 100_000
SMALL_BODY, SMALL_THREADS, LARGE_THREADS = 4 * MIB, 16, 4

Result = TypeVar("Result")


class RateLimit:
    """So many a minute for each sender."""

    def __init__(self, limit: int) -> None:
        self._limit, self._lock = limit, threading.Lock()
        self._counts: dict[Hashable, int] = {}
        self._ends = 0.0

    def wait_s(self, sender: Hashable) -> int:
        """Counts a request. Returns 0 if it may go ahead."""
        with self._lock:
            now = time.monotonic()
            if now >= self._ends or len(self._counts) > SENDERS_MAX:
                self._counts, self._ends = {}, now + 60
            self._counts[sender] = self._counts.get(sender, 0) + 1
            return int(self._ends - now) + 1 if self._counts[sender] > self._limit else 0


class Context:
    def __init__(self, tasks: Tasks, settings: Settings, behind_proxy: bool) -> None:
        self.tasks, self.settings, self.behind_proxy = tasks, settings, behind_proxy
        self.site, self.database = tasks.site, tasks.database
        with self.database.reading() as db:
            self.machine_key = shared(db, "machine key")
        self.arrivals = Arrivals(tasks)
        self.just_admitted: dict[str, Token] = {}
        self.rate = RateLimit(settings.rate)
        self.registry = CollectorRegistry()
        self.uploads = Counter("gdbext_uploads", "Uploads.", ["result"], registry=self.registry)
        self.refusals = Counter("gdbext_refusals", "Errors.", ["status"], registry=self.registry)
        self._small_jobs = ThreadPoolExecutor(SMALL_THREADS)
        self._large_jobs = ThreadPoolExecutor(LARGE_THREADS)

    async def in_thread(self, size: int, job: Callable[..., Result], *arguments: Any) -> Result:
        """Runs a job on `size` bytes. Large jobs have their own threads, and delay no others."""
        threads = self._small_jobs if size <= SMALL_BODY else self._large_jobs
        return await asyncio.wrap_future(threads.submit(job, *arguments))

    def need_room(self, size: int) -> None:
        # The bytes pass through a temporary file or SQLite's log on their way.
        if shutil.disk_usage(self.site.folder).free < 2 * size + RESERVE:
            raise Full("the collector's disk is full; free some space")


CONTEXT = AppKey("gdbext", Context)


def context() -> Context:
    return cast(Context, current_app.extensions["gdbext"])
