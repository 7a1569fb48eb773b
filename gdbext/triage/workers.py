"""Runs a job on each file in forked processes, so that one which hangs or dies costs only itself.

They are forked, not spawned, because inside gdb there may be no Python to start. A worker never
returns into its parent's code, and never calls gdb.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import os
import pickle
import resource
import select
import signal
import struct
import time
import warnings
from collections import deque
from typing import Callable, Generator, Generic, NamedTuple, NoReturn, Sequence, TypeVar

Result = TypeVar("Result")
Heartbeat = Callable[[str, int, int], None]
Job = Callable[[str, Heartbeat], Result]

HEADER = struct.Struct("Q")  # the size of the pickle that follows; 0 is a heartbeat
TICK_S = 0.1
REAP_PATIENCE_S = 2


class Lost(NamedTuple):
    """Stands for the result of a job that did not finish."""

    reason: str


def _leave_parent(lifeline: int) -> None:
    gc.freeze()  # the parent's objects are neither copied nor finalised here
    # gdb's handlers would write to its terminal and its event pipes.
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # A worker's own core could land among those being read.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    # However the parent ends, this pipe closes, and SIGIO then ends even a worker that hangs.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _serve(job: Job[Result], files: Sequence[str], requests: int, replies: int) -> None:
    last: tuple[str, int] | None = None

    def send(payload: bytes) -> None:
        output.write(HEADER.pack(len(payload)) + payload)
        output.flush()

    def heartbeat(activity: str, done: int, total: int) -> None:
        nonlocal last
        # A download may be waiting for another worker's, and has a time limit of its own.
        if (activity, done) != last or activity.startswith("Downloading"):
            send(b"")
        last = (activity, done)

    with open(replies, "wb") as output:
        while request := os.read(requests, HEADER.size):
            result: Result | Lost
            try:
                result = job(files[HEADER.unpack(request)[0]], heartbeat)
            except MemoryError:
                result = Lost("needs more memory than is available; free some, or raise the limit")
            except Exception as error:
                result = Lost(f"made gdbext fail with {error!r}; please report that")
            send(pickle.dumps(result, pickle.HIGHEST_PROTOCOL))


class Worker(Generic[Result]):
    def __init__(self, job: Job[Result], files: Sequence[str], others: Sequence[int]) -> None:
        their_requests, self.requests = os.pipe()
        self.replies, their_replies = os.pipe()
        their_lifeline, lifeline = os.pipe()
        self.descriptors = (self.requests, self.replies, lifeline)
        self.index = -1
        self.silent_s = 0.0
        self.received = bytearray()

        def become_worker() -> NoReturn:
            try:
                for descriptor in (*others, *self.descriptors):
                    os.close(descriptor)
                _leave_parent(their_lifeline)
                _serve(job, files, their_requests, their_replies)
            finally:
                os._exit(1)

        try:
            with warnings.catch_warnings():
                # gdb's threads are idle, and hold no lock that a worker needs.
                warnings.simplefilter("ignore", DeprecationWarning)
                self.pid = os.fork() or become_worker()
        except OSError:
            self._close()
            raise
        finally:
            for descriptor in (their_requests, their_replies, their_lifeline):
                os.close(descriptor)

    def _close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)

    def assign(self, *indices: int) -> None:
        self.index, self.silent_s = indices[0], 0.0
        with contextlib.suppress(BrokenPipeError):  # its death shows on the other pipe
            os.write(self.requests, b"".join(map(HEADER.pack, indices)))

    def receive(self) -> bytes | None:
        """The reply once it is whole, else None. Raises EOFError if the worker has died."""
        piece = os.read(self.replies, 1 << 16)
        if not piece:
            raise EOFError
        self.received += piece
        self.silent_s = 0.0
        return self.next_received()

    def next_received(self) -> bytes | None:
        """If several jobs were assigned at once, `receive` may have read several replies."""
        while len(self.received) >= HEADER.size:
            end = HEADER.size + HEADER.unpack_from(self.received)[0]
            if len(self.received) < end:
                break
            payload = bytes(self.received[HEADER.size : end])
            del self.received[:end]
            if payload:
                return payload
        return None

    def stop(self) -> str:
        """Ends the process, and returns what it died of."""
        status = None
        deadline = time.monotonic() + REAP_PATIENCE_S
        with contextlib.suppress(ChildProcessError, ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
            # One that is stuck on a dead file system cannot be waited for.
            while status is None and time.monotonic() < deadline:
                time.sleep(0.0002)
                reaped, code = os.waitpid(self.pid, os.WNOHANG)
                status = code if reaped else None
        self._close()
        killed = status is not None and os.WIFSIGNALED(status)
        return (killed and signal.strsignal(os.WTERMSIG(status or 0))) or "an early exit"


def run_each(
    job: Job[Result], files: Sequence[str], jobs: int, timeout_s: float
) -> Generator[tuple[str, Result | Lost], None, None]:
    """Yields (file, result) in any order. `timeout_s` is how long a job may show no progress."""
    waiting = deque(range(len(files)))
    workers: dict[int, Worker[Result]] = {}
    poller = select.poll()

    def retire(worker: Worker[Result]) -> str:
        poller.unregister(worker.replies)
        return workers.pop(worker.replies).stop()

    try:
        while waiting or workers:
            while waiting and len(workers) < jobs:
                inherited = [each for other in workers.values() for each in other.descriptors]
                try:
                    worker = Worker(job, files, inherited)
                except OSError:
                    if not workers:
                        raise
                    jobs = len(workers)  # the machine allows no more
                    break
                workers[worker.replies] = worker
                poller.register(worker.replies, select.POLLIN)
                worker.assign(waiting.popleft())
            before = time.monotonic()
            ready = dict(poller.poll(TICK_S * 1000))
            # Time for which the whole job was suspended is no worker's fault.
            waited = min(time.monotonic() - before, 2 * TICK_S)
            for worker in list(workers.values()):
                file = files[worker.index]
                worker.silent_s += waited
                try:
                    reply = worker.receive() if worker.replies in ready else None
                except EOFError:
                    death = f"killed the process that read it ({retire(worker)})"
                    yield file, Lost(f"{death}; try `gdbext report` on it")
                    continue
                if reply:
                    if waiting:
                        worker.assign(waiting.popleft())
                    else:
                        retire(worker)
                    yield file, pickle.loads(reply)
                elif worker.silent_s > timeout_s:
                    retire(worker)
                    yield file, Lost(f"made no progress for {timeout_s:g} s; raise --timeout")
    finally:
        for worker in list(workers.values()):
            retire(worker)
