"""`gdbext heap` on large heaps, and its answers against a program that knows all its blocks."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from harness import PROGRAMS, measure
from workloads.report import compress

from support import ledger
from support.cores import crash
from support.tools import run

HEAPS = [("orders", 1), ("orders", 3), ("orders", 10), ("list", 10), ("shuffled", 10)]
LEDGER_THREADS = 5


def bench_census(folder: Path) -> None:
    run("g++", "-O2", "-g", "-pthread", PROGRAMS / "full_heap.cc", "-o", folder / "app")
    print("\n### The census of a .zst\n")
    print("| Heap | Size | `zstd -t` | `gdbext heap` | Times | Peak memory | Of the heap |")
    print("|---|---|---|---|---|---|---|")
    for shape, millions in HEAPS:
        place = folder / f"{shape}-{millions}"
        if not (place / "core.zst").exists():
            place.mkdir(exist_ok=True)
            compress(crash(place, folder / "app", shape, millions * 1_000_000))
        megabytes = ledger.heap(place / "core.zst")["bytes"] / 2**20
        peer = measure("zstd", "zstd -tq core.zst", place)
        ours = measure("heap", "gdbext heap core.zst", place, "No damage")
        print(
            f"| {shape}, {millions} million blocks | {megabytes:.0f} MB | {peer.seconds:.2f} s "
            f"| {ours.seconds:.2f} s | {ours.seconds / peer.seconds:.1f} "
            f"| {ours.peak_mb:.0f} MB | {ours.peak_mb / megabytes:.0%} |",
            flush=True,
        )


def bench_ledger(folder: Path) -> None:
    """Stops at the first wrong answer."""
    print("\n### Answers for blocks whose state is known\n")
    print("| glibc | Live: in use | Freed: freed | Freed: in use | No answer | Leaks found |")
    print("|---|---|---|---|---|---|")
    for version in ("2.17", "2.28", "2.34", None):
        program = ledger.build(folder, *(ledger.flags_for_glibc(version) if version else ()))
        outcomes: Counter[tuple[str, str | None]] = Counter()
        found = leaked = 0
        for seed in (1, 2):
            core = crash(folder, program, seed, LEDGER_THREADS, 80_000)
            outcomes += ledger.check_blocks(core, 4000)
            census, count = ledger.check_census(core, LEDGER_THREADS)
            found, leaked = found + census["unreferenced"]["blocks"], leaked + count
            core.unlink()
        print(
            f"| {version or 'the system'} | {outcomes['live', 'in-use']:,} "
            f"| {outcomes['freed', 'freed']:,} | {outcomes['freed', 'in-use']:,} "
            f"| {outcomes['live', None] + outcomes['freed', None]:,} | {found:,} of {leaked:,} |",
            flush=True,
        )
