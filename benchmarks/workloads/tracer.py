"""The call tracer beside uftrace: what a call costs, and how long a report takes."""

from __future__ import annotations

import resource
import shutil
import statistics
import subprocess
from pathlib import Path

from harness import PROGRAMS, measure, run_once, show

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
    tools = {"glibc's empty hooks": "", "ring": RING, "full profile": PROFILE, "uftrace": UFTRACE}
    runs = [
        measure(name, f"{tool} ./calls 36 1", folder, "fib =", lambda: remove_uftrace_data(folder))
        for name, tool in tools.items()
    ]
    remove_uftrace_data(folder)
    calls = calls_in_fib(36)
    print(f"\n### {calls:,} calls in one thread\n")
    print("| Hooks | Time | Overhead a call | uftrace's / this |\n|---|---|---|---|")
    print(f"| {runs[0].name} | {runs[0].seconds:.3f} s | | |")
    for run in runs[1:]:
        overhead = run.seconds - runs[0].seconds
        ratio = (runs[-1].seconds - runs[0].seconds) / overhead
        print(
            f"| {run.name} | {run.seconds:.3f} s | {overhead / calls * 1e9:.1f} ns | {ratio:.1f}x |"
        )


def processor_seconds(command: str, folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_once(command, command, folder, "fib =")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def bench_tracer_threads(folder: Path) -> None:
    """Processor time, as there may be more threads than cores."""
    build(folder)
    print("\n### Overhead a call, by number of threads\n")
    print("| Threads | Calls | Ring | Full profile |\n|---|---|---|---|")
    for threads, n in ((1, 36), (7, 32), (76, 27), (843, 22)):
        calls = threads * calls_in_fib(n)
        bare, *traced = (
            statistics.median(
                processor_seconds(f"{tool} ./calls {n} {threads}", folder) for _ in range(3)
            )
            for tool in ("", RING, PROFILE)
        )
        costs = " | ".join(f"{(seconds - bare) / calls * 1e9:.1f} ns" for seconds in traced)
        print(f"| {threads} | {calls:,} | {costs} |", flush=True)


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
