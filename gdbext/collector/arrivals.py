"""Stores uploads and queues them. Those that arrive together share one commit and one task."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Sequence

from gdbext.collector import dumps
from gdbext.collector.dumps import Arrival
from gdbext.collector.settings import MIB
from gdbext.collector.tasks import Tasks

# A larger dump takes long enough to store and to read that none should wait behind it.
SHARING_SIZE = MIB


class Arrivals:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._waiting: deque[tuple[Arrival, Future[bool]]] = deque()
        self._writer = ThreadPoolExecutor(1)  # its thread starts on first use, so after any fork

    def store(self, arrival: Arrival) -> bool:
        """Returns once it is on the disk: True unless these bytes have come before."""
        if arrival.dump.size > SHARING_SIZE:
            return self._store([arrival])[0]
        is_new: Future[bool] = Future()
        self._waiting.append((arrival, is_new))
        self._writer.submit(self._store_waiting)
        return is_new.result()

    def _store(self, arrivals: Sequence[Arrival]) -> list[bool]:
        with self._tasks.database.writing() as db:
            are_new = dumps.add(db, arrivals)
        self._tasks.queue_together([each.id for each, new in zip(arrivals, are_new) if new])
        return are_new

    def _store_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if not taken:
            return
        try:
            are_new = self._store([arrival for arrival, _ in taken])
        except Exception as error:
            for _, future in taken:
                future.set_exception(error)
            return
        for (_, future), is_new in zip(taken, are_new):
            future.set_result(is_new)
