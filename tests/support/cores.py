"""Real cores: the kernel's where it writes them beside the program, else gdb's."""

import os
import resource
import subprocess
from pathlib import Path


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
