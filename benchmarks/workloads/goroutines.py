"""A stripped Go program with 100,000 goroutines, against only decompressing its core."""

from __future__ import annotations

from pathlib import Path

from harness import PROGRAMS, measure, show
from workloads.report import compress

from support.cores import crash
from support.go import compile_go

COUNT = 100_000


def bench_goroutines(folder: Path) -> None:
    for toolchain in ("debian", "newest"):
        place = folder / toolchain
        if not (place / "core.zst").exists():
            place.mkdir(exist_ok=True)
            compile_go(toolchain, "-ldflags=-s -w", "-o", place / "app", PROGRAMS / "goroutines.go")
            compress(crash(place, "./app", COUNT, env={"GOTRACEBACK": "crash"}))
            (place / "output.txt").unlink()
        commands = {
            "gdbext report": ("gdbext report core.zst", "main.poll"),
            "--format json": ("gdbext report --format json core.zst", "main.poll"),
            "gdbext slim": ("gdbext slim core.zst -o slim", ""),
            "report of the slim core": ("gdbext report slim", "main.poll"),
        }
        ours = [measure(name, command, place, text) for name, (command, text) in commands.items()]
        peer = measure("zstd -t", "zstd -qt core.zst", place)
        show(f"{COUNT:,} goroutines, with the {toolchain} Go", ours, [peer])
