"""Python processes, beside pystack with native frames on."""

import importlib.metadata
from pathlib import Path

from harness import PROGRAMS, empty_cache, measure, show
from workloads.report import UNPACK, compare_loading, compress

from support.cores import crash
from support.pythons import SCRIPTS

PYTHON = "/usr/bin/python3"
EXPECT = "settle_accounts"


def crash_service(folder: Path, threads: int, heap_mb: int, filling: str = "objects") -> None:
    if not (folder / "core.zst").exists():
        compress(crash(folder, PYTHON, PROGRAMS / "python_service.py", threads, heap_mb, filling))


def compare(title: str, folder: Path, threads: int, heap_mb: int, filling: str = "objects") -> None:
    crash_service(folder, threads, heap_mb, filling)
    ours = [
        measure("gdbext report, cold", "gdbext report core.zst", folder, EXPECT, empty_cache),
        measure("gdbext report, warm", "gdbext report core.zst", folder, EXPECT),
        measure("zstd -t, which only decodes", "zstd -qt core.zst", folder),
    ]
    name = f"pystack {importlib.metadata.version('pystack')} --native"
    pystack = f"pystack core --native unpacked {PYTHON}"
    show(f"{title}, from .zst", ours, [measure(name, f"{UNPACK} {pystack}", folder, EXPECT)])
    ours = [
        measure("gdbext report, cold", "gdbext report unpacked", folder, EXPECT, empty_cache),
        measure("gdbext report, warm", "gdbext report unpacked", folder, EXPECT),
    ]
    show(f"{title}, from a plain core", ours, [measure(name, pystack, folder, EXPECT)])
    (folder / "unpacked").unlink()


def bench_python(folder: Path) -> None:
    compare("Python, 4 threads", folder, 3, 0)


def bench_python_heap(folder: Path) -> None:
    compare("Python, 200 threads and 1 GB of small objects", folder, 199, 1024)


def bench_python_buffers(folder: Path) -> None:
    compare("Python, 200 threads and 1 GB of buffers", folder, 199, 1024, "buffers")


def bench_load_python(folder: Path) -> None:
    crash_service(folder, 199, 300)
    compare_loading("Python with its DWARF and a 300 MB heap", folder, PYTHON, "Py_BytesMain")


def bench_asyncio(folder: Path) -> None:
    for tasks in (10_000, 100_000):
        own = folder / str(tasks)
        if not (own / "core.zst").exists():
            own.mkdir(exist_ok=True)
            compress(crash(own, PYTHON, SCRIPTS / "many_tasks.py", tasks))
        ours = [
            measure("gdbext report, warm", "gdbext report core.zst", own, "handle_request"),
            measure("gdbext slim", "gdbext slim core.zst -o slim.zst", own),
        ]
        show(f"{tasks:,} asyncio tasks", ours, [measure("zstd -t", "zstd -qt core.zst", own)])
