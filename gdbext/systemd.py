"""What systemd-coredump knows about a crash."""

from __future__ import annotations

import os
import re
import time
from typing import Callable, Sequence

from gdbext.errors import Error

COMM_MAX = 15  # the kernel keeps only so many bytes of a process's name
STORING = rb"(?m)^-- Notice: .*systemd-coredump@"
STORING_PATIENCE_S = 20


class _Query:
    """The crashes in the journal that match a pid, a path, a name or a FIELD=VALUE."""

    def __init__(self, match: str) -> None:
        self._long_name = b""
        if "/" in match and not re.match(r"[A-Z0-9_]+=", match):
            match = f"COREDUMP_EXE={os.path.realpath(match)}"
        elif "=" not in match and len(os.fsencode(match)) > COMM_MAX:
            self._long_name = os.fsencode(match)
            match = f"COREDUMP_COMM={os.fsdecode(self._long_name[:COMM_MAX])}"
        self._matches = [match] if match else []
        self._failure = ""

    def _run(self, *arguments: str, more: Sequence[str] = (), output: int | None = None) -> bytes:
        import subprocess

        try:
            done = subprocess.run(
                ["coredumpctl", "--no-pager", *arguments, "--", *self._matches, *more],
                stdout=subprocess.PIPE if output is None else output,
                stderr=subprocess.PIPE,
                env={**os.environ, "SYSTEMD_COLORS": "0"},
                check=False,
            )
        except FileNotFoundError:
            raise Error("--latest needs coredumpctl; install systemd-coredump") from None
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
        self._failure = (reason or f"exit status {done.returncode}") if done.returncode else ""
        return done.stdout

    def check(self) -> None:
        if self._failure:
            raise Error(f"coredumpctl: {self._failure}; see `coredumpctl list`")

    def newest(self) -> tuple[bytes, bool]:
        """What `info` says of it, and whether systemd is storing a crash that may be newer."""
        if not self._long_name:
            answer = self._run("-1", "info")
            return answer, bool(re.search(STORING, answer))
        # Long names that start alike, such as order-processing-eu and -us, share their short one.
        answer = self._run("info")
        named = rb'(?m)^ *(Executable|Command Line):.*[ /"]%s([" ]|$)' % re.escape(self._long_name)
        crashes = re.split(rb"(?m)^(?= {11}PID: )", answer)
        crash = next((each for each in reversed(crashes) if re.search(named, each)), b"")
        if not crash:
            self._failure = self._failure or "No match found"
        return crash, bool(re.search(STORING, answer))

    def open_core(self, crash: bytes) -> int:
        import tempfile

        # The stored file is smaller and has the attributes, but may be gone or another user's.
        stored = re.search(rb"(?m)^ *Storage: (/.*?)( \([^/]*\))?$", crash)
        if stored and os.access(stored[1], os.R_OK):
            return os.open(stored[1], os.O_RDONLY)
        pid = re.search(rb"PID: (\d+)", crash)
        this_one = [f"COREDUMP_PID={int(pid[1])}"] if pid else []
        with tempfile.TemporaryFile(dir=os.environ.get("TMPDIR") or "/var/tmp") as core:
            # Without --quiet, a notice could end up in the core.
            self._run("--quiet", "dump", more=this_one, output=core.fileno())
            self.check()
            return os.dup(core.fileno())


def open_latest_core(match: str, say: Callable[[str], None]) -> int:
    """Return a descriptor of the newest core that coredumpctl has, if need be after a wait."""
    query = _Query(match)
    crash, is_storing = query.newest()
    if is_storing:
        say("systemd is still storing a crash; waiting for it.")
    deadline = time.monotonic() + STORING_PATIENCE_S
    while is_storing and time.monotonic() < deadline:
        time.sleep(0.25)
        crash, is_storing = query.newest()
    if is_storing:
        say("systemd is still storing a crash, which may be newer than this one; run again later.")
    query.check()
    return query.open_core(crash)
