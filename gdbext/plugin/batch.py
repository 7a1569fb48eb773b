"""Makes `gdb -batch` exit with the commands' status. By itself it reports only on its last one."""

from __future__ import annotations

import atexit
import functools
import itertools
import os

import gdb

_statuses: set[int] = set()


@functools.lru_cache(maxsize=None)
def is_batch() -> bool:
    with open("/proc/self/cmdline", "rb") as file:
        words = file.read().split(b"\0")
    options = (word.lstrip(b"-") for word in words if word.startswith(b"-"))
    own = itertools.takewhile(lambda option: option != b"args", options)
    return any(option in (b"batch", b"batch-silent") for option in own)


def _on_exit(event: gdb.GdbExitingEvent) -> None:
    # 1 is gdb's word for any failed command; other codes come from the user's own `quit N`.
    if event.exit_code in (0, 1):
        gdb.flush()
        # Python is shut down last, once gdb has killed or detached its processes.
        atexit.register(os._exit, max(_statuses))


def record_status(status: int) -> None:
    if status and is_batch():
        if not _statuses:
            gdb.events.gdb_exiting.connect(_on_exit)
        _statuses.add(status)
