"""Real cores: the kernel's where it writes them beside the program, else gdb's."""

import os
import re
import resource
import subprocess
from pathlib import Path

from support.servers import wait_until


def kernel_writes_cores():
    """TEST_CORES_THROUGH_GDB=1 runs the tests as on a machine where it does not."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    unlimited = resource.getrlimit(resource.RLIMIT_CORE)[1] == resource.RLIM_INFINITY
    return (
        unlimited and pattern in ("core", "core.%p") and "TEST_CORES_THROUGH_GDB" not in os.environ
    )


def start(folder, *argv, stack_kib=8192, env=None, through_gdb=False, emulator=()):
    """Start a program in `folder` such that its crash leaves a core there; see `collect`."""
    limits = f"ulimit -s {stack_kib}; ulimit -c $(ulimit -Hc)"
    if emulator:  # it writes the core itself
        argv = (*emulator, *argv)
    elif through_gdb:
        argv = ("gdb", "-nx", "-batch", "-ex", "run", "-ex", "gcore core", "--args", *argv)
    elif not kernel_writes_cores():
        argv = (
            "gdb",
            "-nx",
            "-batch",
            "-readnever",
            "-x",
            Path(__file__).with_name("write_core.py"),
            "--args",
            *argv,
        )
    with open(folder / "output.txt", "wb") as log:
        return subprocess.Popen(
            ["sh", "-ec", f'{limits}; exec "$@"', "sh", *map(str, argv)],
            cwd=folder,
            # A core holds its process's environment, so the program gets a bare one.
            env={"PATH": "/usr/bin:/bin", "LC_ALL": "C", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )


def wait_for_output(folder, process, pattern):
    """Return the match, once the program that `start` started has printed it."""

    def search():
        output = (folder / "output.txt").read_text()
        assert process.poll() is None, output
        return re.search(pattern, output)

    wait_until(search, repr(pattern))
    return search()


def wait_until_asleep(pid):
    def is_asleep():
        return all(") S " in stat.read_text() for stat in Path(f"/proc/{pid}/task").glob("*/stat"))

    wait_until(is_asleep, "every thread to block")


def collect(folder, process):
    """Wait for the program's end and return folder/core."""
    try:
        process.wait(120)
    finally:
        process.kill()
    core = folder / "core"
    for named_otherwise in (*folder.glob("core.[0-9]*"), *folder.glob("qemu_*.core")):
        named_otherwise.rename(core)
    assert core.exists(), (folder / "output.txt").read_text(errors="replace")
    return core


def crash(folder, *argv, **options):
    return collect(folder, start(folder, *argv, **options))
