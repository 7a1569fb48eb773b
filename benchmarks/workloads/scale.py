"""Processes that are large in one way, through every interface."""

from __future__ import annotations

import shutil
import time
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

from harness import PROGRAMS, empty_cache, measure, show
from workloads.report import GDB, UNPACK, build_service, compare, compress

from gdbext.paths import LOADER
from support.cores import crash
from support.servers import http_server
from support.tools import run

ROUND_TRIP_S = 0.1


def build_libraries(folder: Path, count: int) -> None:
    (folder / "lib").mkdir(exist_ok=True)
    run("gcc", "-g", "-O2", "-fPIC", "-c", PROGRAMS / "link_in_chain.c", "-o", folder / "link.o")
    link = "gcc -shared -Wl,-soname,lib{}.so link.o -o lib/lib{}.so"
    run("sh", "-c", f"seq 0 {count - 1} | xargs -P2 -I{{}} {link}", cwd=folder, timeout=600)


def build_large(folder: Path, way: str, size: int) -> None:
    if (folder / "core.zst").exists():
        return
    if way == "libraries":
        build_libraries(folder, size)
    run("gcc", "-g", "-O2", "-pthread", PROGRAMS / "large_process.c", "-o", folder / "app")
    compress(crash(folder, "./app", way, size))


def other_interfaces(folder: Path, expect: str) -> None:
    """Beside the plain report, and from a plain core too."""
    in_gdb = f"{GDB} -x {LOADER} -ex"
    from_python = "import gdbext; print(gdbext.report('core.zst').threads[0])"
    run("zstd", "-qdf", "core.zst", "-o", "unpacked", cwd=folder)
    commands = {
        "--format json": ("gdbext report --format json core.zst", expect),
        "gdbext.report()": (f'python -c "{from_python}"', expect),
        "gdbext modules": ("gdbext modules core.zst", "libc.so"),
        "gdbext triage": ("gdbext triage core.zst", "1 bug"),
        "gdbext slim": ("gdbext slim core.zst -o slim", ""),
        "report of the slim core": ("gdbext report slim", expect),
        "report of the plain core": ("gdbext report unpacked", expect),
        "crash-load": (f"{in_gdb} 'crash-load core.zst' -ex bt", expect),
    }
    ours = [measure(name, command, folder, text) for name, (command, text) in commands.items()]
    peer = measure("unzstd, gdb and `bt`", f"{UNPACK} {GDB} app unpacked -ex bt", folder, expect)
    (folder / "unpacked").unlink()
    show("The same through other commands, warm", ours, [peer])


def compare_all(title: str, folder: Path, expect: str = "large_process.c") -> None:
    compare(title, folder, "app", expect)
    other_interfaces(folder, expect)


def bench_more_threads(folder: Path) -> None:
    build_service(folder, 10_000, 16, 0)
    compare_all("10,000 threads, each with another stack", folder, "service.cc")


def bench_libraries(folder: Path) -> None:
    build_large(folder, "libraries", 1000)
    compare_all("1,000 shared libraries, each on a stack", folder)


def bench_mappings(folder: Path) -> None:
    build_large(folder, "mappings", 60_000)
    compare_all("60,000 mappings", folder)


def bench_sparse(folder: Path) -> None:
    build_large(folder, "sparse", 20)
    compare_all("A sparse core of 20 GB", folder)


def distant_server(root: Path) -> type[SimpleHTTPRequestHandler]:
    class Distant(SimpleHTTPRequestHandler):
        """A new connection costs one round trip, and each request another."""

        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def __init__(self, *arguments) -> None:
            time.sleep(ROUND_TRIP_S)
            super().__init__(*arguments, directory=root)

        def send_head(self):
            time.sleep(ROUND_TRIP_S)
            return super().send_head()

        def log_message(self, *arguments) -> None:
            pass

    return Distant


def bench_distant(folder: Path) -> None:
    for count in (10, 100):
        place = folder / str(count)
        if not (place / "store").exists():
            place.mkdir(exist_ok=True)
            build_large(place, "libraries", count)
            run("gdbext", "symbols", "publish", "app", "lib", "--to", "store", cwd=place)
            shutil.rmtree(place / "lib")
            (place / "app").unlink()
        with http_server(distant_server(place / "store")) as url:
            served = f"export DEBUGINFOD_URLS={url};"
            command, expect = f"{served} gdbext report core.zst", "link_in_chain.c"
            ours = [
                measure("gdbext report, cold", command, place, expect, empty_cache),
                measure("gdbext report, warm", command, place, expect),
            ]
            # gdb 13 downloads no libraries for a core, so it does not do this job.
            eu_stack = f"{served} {UNPACK} eu-stack -i -s -n 0 --core unpacked"
            peer = measure("eu-stack, cold", eu_stack, place, expect, empty_cache)
        show(f"{count} libraries, all on a server 100 ms away", ours, [peer])
