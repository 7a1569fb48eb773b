"""What systemd-coredump knows about a crash."""

from __future__ import annotations

import os
from typing import Sequence

from gdbext.errors import Error

ATTRIBUTES = ("pid", "uid", "gid", "signal", "timestamp", "rlimit", "hostname", "comm", "exe")


def core_attributes(core: str | os.PathLike[str]) -> dict[str, str] | None:
    try:
        present = os.listxattr(core)
        found = {
            name: os.getxattr(core, f"user.coredump.{name}").decode("utf-8", "backslashreplace")
            for name in ATTRIBUTES
            if f"user.coredump.{name}" in present
        }
    except OSError:
        return None
    return found or None


def open_latest_core(matches: Sequence[str]) -> int:
    """Return a descriptor of the newest core that coredumpctl has for these matches."""
    import subprocess
    import tempfile

    def coredumpctl(*arguments: str, output: int = subprocess.PIPE) -> bytes:
        command = ["coredumpctl", "--no-pager", *arguments, "--", *matches]
        try:
            done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, check=False)
        except FileNotFoundError:
            raise Error("--latest needs coredumpctl; install systemd-coredump") from None
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise Error(f"coredumpctl: {reason.rstrip('.')}; see `coredumpctl list`")
        return done.stdout

    # The stored file is smaller and has the attributes, but may be gone or another user's.
    for line in coredumpctl("-1", "info").splitlines():
        label, _, place = line.strip().partition(b": ")
        if label == b"Storage" and place.startswith(b"/"):
            path = place.rpartition(b" (")[0] or place
            if os.access(path, os.R_OK):
                return os.open(path, os.O_RDONLY)
    with tempfile.TemporaryFile(dir=os.environ.get("TMPDIR") or "/var/tmp") as core:
        coredumpctl("dump", output=core.fileno())
        return os.dup(core.fileno())
