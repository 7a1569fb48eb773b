"""Runs the web server, the workers and the courier of notices, and restarts one that dies."""

from __future__ import annotations

import ctypes
import gc
import logging
import multiprocessing
import os
import signal
import socket
import tempfile
from typing import Any, Callable, Sequence

from huey.consumer import Consumer, Scheduler  # type: ignore[import-untyped]

from gdbext._native import servers
from gdbext.collector.site import Site
from gdbext.collector.tasks import PERIOD_S, Tasks
from gdbext.errors import Error

log = logging.getLogger("gdbext.collector")

Service = Callable[[], None]

PR_SET_PDEATHSIG = 1
GRACE_S = 10
STOPS = (signal.SIGTERM, signal.SIGINT)


def _tie_children_to_parents() -> None:
    """However a process ends, none that it forked lives on to hold the port or a claim."""
    prctl, parent = ctypes.CDLL(None).prctl, 0

    def remember() -> None:
        nonlocal parent
        parent = os.getpid()

    def tie() -> None:
        prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)

    os.register_at_fork(before=remember, after_in_child=tie)


def _shorten_queue_faults(record: logging.LogRecord) -> bool:
    """The queue logs a traceback each time that its disk is full or its connection is lost."""
    error = record.exc_info and record.exc_info[1]
    if "disk is full" in str(error):
        record.msg, record.args = "the queue's disk is full; free some space", ()
        record.exc_info = None
    elif any(kind.__name__ == "OperationalError" for kind in type(error).__mro__):  # of any driver
        record.msg = "cannot reach the queue: %s; if this goes on, check the database"
        record.args, record.exc_info = (" ".join(str(error).split()),), None
    return True


def prepare(site: Site) -> None:
    servers()  # A mistake in their variables would otherwise fail every dump.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.root.handlers[0].addFilter(_shorten_queue_faults)
    tempfile.tempdir = os.environ["TMPDIR"] = site.scratch
    os.environ["XDG_CACHE_HOME"] = site.cache
    os.environ["DEBUGINFOD_CACHE_PATH"] = os.path.join(site.cache, "downloads")
    _tie_children_to_parents()


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror or error).partition(" (while")[0]
        raise Error(f"cannot listen on {host}:{port}: {cause}; correct --host or --port") from None


class _Scheduler(Scheduler):  # type: ignore[misc]
    periodic_task_seconds = PERIOD_S


class _Consumer(Consumer):  # type: ignore[misc]
    scheduler_class = _Scheduler


def work(tasks: Tasks, jobs: int) -> None:
    _Consumer(
        tasks.huey,
        workers=jobs,
        worker_type="process",
        initial_delay=0.005,
        max_delay=0.1,
        health_check_interval=1,
    ).run()


def supervise(site: Site, services: Sequence[Service], started: Callable[[], None]) -> None:
    """Returns after SIGTERM or SIGINT."""
    site.database.engine.dispose()  # No connection may cross a fork.
    gc.freeze()  # Collections then skip the imported modules, whose pages stay shared.
    gc.set_threshold(10_000)
    signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)

    def start(service: Service) -> Any:
        def run() -> None:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
            service()

        process = multiprocessing.get_context("fork").Process(target=run)
        process.start()
        return process

    running = [start(service) for service in services]
    started()
    while not signal.sigtimedwait(STOPS, 0.5):
        for number, process in enumerate(running):
            if not process.is_alive():
                log.warning("a process ended with status %s; restarting it", process.exitcode)
                running[number] = start(services[number])
    for process in running:
        process.terminate()
    for process in running:
        process.join(GRACE_S)
        process.kill()
