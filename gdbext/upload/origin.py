"""When and where a dump was written, as the collector is told."""

from __future__ import annotations

import contextlib
import functools
import hmac
import os
import socket

from gdbext import _native


@functools.lru_cache(None)
def _this_machine() -> str:
    """Containers often have no machine id, or an empty one."""
    with contextlib.suppress(OSError), open("/etc/machine-id", "rb") as file:
        return os.fsdecode(file.read(64).strip()) or socket.gethostname()
    return socket.gethostname()


def origin_of(path: str) -> dict[str, str]:
    """The machine's id is hashed for this one use, as machine-id(5) asks."""
    is_file = path != "-" and os.path.isfile(path)
    recorded = _native.core_attributes(path) if is_file else {}
    host = recorded.get("hostname")
    machine = host if host and host != socket.gethostname() else _this_machine()
    origin = {
        "machine": hmac.new(os.fsencode(machine), b"gdbext upload", "sha256").hexdigest()[:32]
    }
    microseconds = recorded.get("timestamp", "")
    if microseconds.isdecimal():
        origin["crashed"] = f"{int(microseconds) / 1e6:.3f}"
    elif is_file:
        with contextlib.suppress(OSError):
            origin["crashed"] = f"{os.stat(path).st_mtime:.3f}"
    return origin
