"""gdbext slim beside what it takes to send a whole core."""

from pathlib import Path

from harness import empty_cache, measure, show
from workloads.report import build_service

from support.tools import report, run


def compare(title: str, folder: Path) -> None:
    command = "gdbext slim core.zst -o slim.zst"
    ours = [
        measure("gdbext slim, cold", command, folder, before=empty_cache),
        measure("gdbext slim, warm", command, folder),
    ]
    show(title, ours, [measure("zstd -t, which only decodes", "zstd -qt core.zst", folder)])
    if report(folder / "slim.zst") != report(folder / "core.zst"):
        raise SystemExit("the slim core's report differs from the full core's")
    print("\n| File | Bytes | Unpacked |\n|---|---|---|")
    for name in ("core.zst", "slim.zst"):
        unpacked = int(run("sh", "-c", f"zstd -dc {name} | wc -c", cwd=folder).stdout)
        print(f"| {name} | {(folder / name).stat().st_size:,} | {unpacked:,} |")


def bench_slim_heap(folder: Path) -> None:
    build_service(folder, 10, 8, 2300)
    compare("Slimming a 2.4 GB core", folder)


def bench_slim_threads(folder: Path) -> None:
    build_service(folder, 2000, 16, 0)
    compare("Slimming 2,000 threads, each with another stack", folder)
