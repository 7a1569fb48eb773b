"""Stores uploads and queues them. Those that arrive together share one commit and one task."""

from __future__ import annotations

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Sequence

from gdbext.collector import dumps
from gdbext.collector.database import persistently
from gdbext.collector.dumps import Arrival
from gdbext.collector.settings import MIB
from gdbext.collector.tasks import Tasks

# A larger dump takes long enough to store and to read that none should wait behind it.
SHARING_SIZE = MIB
TOGETHER_MAX = 64
LARGE_WRITERS = 4
# In a flood, ids wait this long for others: a task costs as much as several analyses.
POOLING_S, POOLED_MAX = 0.1, 48
QUIET_S = 0.03  # with no upload for so long, the flood is over


class Arrivals:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._waiting: list[tuple[Arrival, asyncio.Future[bool]]] = []
        self._writing: asyncio.Task[None] | None = None
        self._unqueued: list[str] = []
        self._queued_at = 0.0
        self._last_call: asyncio.TimerHandle | None = None  # queues what the last uploads left
        # Their threads start on first use, so after any fork.
        self._writer, self._large_writers = ThreadPoolExecutor(1), ThreadPoolExecutor(LARGE_WRITERS)

    async def store(self, arrivals: Sequence[Arrival]) -> list[bool]:
        """Returns once they are on the disk: for each, True unless its bytes have come before."""
        if len(arrivals) == 1:
            return [await self._store_one(arrivals[0])]
        # Wait for all, even if one fails: the caller then closes their files.
        results = await asyncio.gather(*map(self._store_one, arrivals), return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return list(map(bool, results))

    async def _store_one(self, arrival: Arrival) -> bool:
        loop = asyncio.get_running_loop()
        attached = sum(len(each.content or b"") for each in arrival.context.attachments)
        if arrival.dump.size + attached > SHARING_SIZE:
            return await loop.run_in_executor(self._large_writers, self._store_large, arrival)
        is_new = loop.create_future()
        self._waiting.append((arrival, is_new))
        if not self._writing or self._writing.done():
            self._writing = loop.create_task(self._store_waiting())
        return bool(await asyncio.shield(is_new))

    def _store(self, arrivals: Sequence[Arrival]) -> list[bool]:
        def add() -> list[bool]:
            database = self._tasks.database
            keys = dumps.write_large_ahead(database, arrivals)
            with database.writing() as db:
                return dumps.add(db, arrivals, keys)

        return persistently(add)

    def _store_large(self, arrival: Arrival) -> bool:
        (is_new,) = self._store([arrival])
        self._tasks.queue([arrival.id] * is_new)
        return is_new

    def _store_small(self, arrivals: Sequence[Arrival]) -> list[bool]:
        """This and `_queue` run in the one writer thread."""
        are_new = self._store(arrivals)
        self._unqueued += (each.id for each, is_new in zip(arrivals, are_new) if is_new)
        if len(self._unqueued) >= POOLED_MAX or time.monotonic() > self._queued_at + POOLING_S:
            self._queue()
        return are_new

    def _queue(self) -> None:
        ids, self._unqueued = self._unqueued, []
        if ids:
            self._tasks.queue_together(ids)
            self._queued_at = time.monotonic()

    async def _store_waiting(self) -> None:
        while taken := self._waiting[:TOGETHER_MAX]:
            del self._waiting[:TOGETHER_MAX]
            job = self._writer.submit(self._store_small, [arrival for arrival, _ in taken])
            try:
                for (_, future), is_new in zip(taken, await asyncio.wrap_future(job)):
                    future.set_result(is_new)
            except Exception as error:
                for _, future in taken:
                    future.set_exception(error)
        if self._last_call:
            self._last_call.cancel()
        self._last_call = asyncio.get_running_loop().call_later(
            QUIET_S, self._writer.submit, self._queue
        )
