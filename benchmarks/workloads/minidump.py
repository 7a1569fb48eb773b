"""Every thread's stack from one of Crashpad's minidumps."""

from __future__ import annotations

from pathlib import Path

from harness import PROGRAMS, empty_cache, measure, show

from support import crashpad
from support.tools import run


def bench_minidump(folder: Path) -> None:
    run("gcc", "-g", "-pthread", PROGRAMS / "many_threads.c", "-o", folder / "app")
    for threads in (100, 1000):
        dump = crashpad.crash(folder / "database", folder / "app", threads)
        ours = f"gdbext report {dump}"
        libraries = "settings set target.exec-search-paths /usr/lib/x86_64-linux-gnu"
        lldb = f"lldb -x -b -O '{libraries}' -c {dump} -o 'bt all' app"
        show(
            f"A minidump of {threads:,} threads",
            [
                measure("gdbext, cold", ours, folder, "descend", before=empty_cache),
                measure("gdbext, warm", ours, folder, "descend"),
            ],
            [measure("lldb", lldb, folder, "descend")],
        )
