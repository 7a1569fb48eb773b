"""The call tracer beside uftrace: what a call costs, and how long a report takes."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from harness import PROGRAMS, measure, show

from gdbext.paths import INSTALLED

RING = f"LD_PRELOAD={INSTALLED['tracer']}"
PROFILE = "gdbext run --trace run.trace --"
UFTRACE = "uftrace record --no-libcall --no-event"


def calls_in_fib(n: int) -> int:
    a, b = 1, 1
    for _ in range(n):
        a, b = b, a + b
    return 2 * a - 1


def build(folder: Path) -> None:
    flags = ("-O2", "-g", "-pthread", "-finstrument-functions")
    subprocess.run(["gcc", *flags, PROGRAMS / "calls.c", "-o", folder / "calls"], check=True)


def remove_uftrace_data(folder: Path) -> None:
    shutil.rmtree(folder / "uftrace.data", ignore_errors=True)


def bench_tracer_overhead(folder: Path) -> None:
    """Whole commands are timed, so each tool's start is part of its cost."""
    build(folder)
    print("\n### Cost of a traced call, over that of glibc's empty hooks\n")
    print(
        "| Threads | Calls | Ring | Full profile | uftrace | uftrace / ring | uftrace / profile |"
    )
    print("|---|---|---|---|---|---|---|")
    for threads, n in ((1, 36), (64, 27)):
        command, calls = f"./calls {n} {threads}", threads * calls_in_fib(n)
        bare, *traced = (
            measure(tool, f"{tool} {command}", folder, "fib =", lambda: remove_uftrace_data(folder))
            for tool in ("", RING, PROFILE, UFTRACE)
        )
        busy_cores = min(threads, len(os.sched_getaffinity(0)))
        costs = [(run.seconds - bare.seconds) * busy_cores / calls * 1e9 for run in traced]
        cells = [f"{cost:.1f} ns" for cost in costs] + [f"{costs[2] / c:.1f}x" for c in costs[:2]]
        print(f"| {threads} | {calls:,} | {' | '.join(cells)} |", flush=True)
    remove_uftrace_data(folder)


def bench_tracer_report(folder: Path) -> None:
    build(folder)
    calls = 7 * calls_in_fib(32)
    for tool in (PROFILE, UFTRACE):
        subprocess.run(f"{tool} ./calls 32 7 >/dev/null", shell=True, cwd=folder, check=True)
    ours = measure("gdbext calls", "gdbext calls run.trace", folder, f"{calls:,}")
    peer = measure("uftrace report", "uftrace report", folder, str(calls))
    show(f"Report on a run of {calls:,} calls", [ours], [peer])
    sizes = [sum(f.stat().st_size for f in folder.glob(p)) for p in ("run.trace", "uftrace.data/*")]
    print(f"\nOn disk: {sizes[0] / 1e6:.0f} MB, and {sizes[1] / 1e6:.0f} MB for uftrace.")
    remove_uftrace_data(folder)
