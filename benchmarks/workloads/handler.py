"""What the crash handler costs a program that does not crash, and one that does."""

from __future__ import annotations

import statistics
from pathlib import Path

from harness import PROGRAMS, measure, show

from support.handler import LIBRARY, build
from support.tools import run

ROUNDS = 9
OPERATIONS = {
    "Start a process": ("processes", 100),
    "Start and join a thread": ("in-turn", 2000),
    "The same, with 2,000 alive at once": ("together", 2000),
}


def build_glog(folder: Path) -> Path:
    library = folder / "glog-handler.so"
    run("g++", "-O2", "-shared", "-fPIC", PROGRAMS / "handler_glog.cc", "-lglog", "-o", library)
    return library


def bench_handler_cost(folder: Path) -> None:
    program = folder / "costs"
    run("gcc", "-O2", "-pthread", PROGRAMS / "handler_costs.c", "-o", program)
    preloads = ("", LIBRARY, build_glog(folder))
    print("\n### The crash handler, in a program that does not crash\n")
    print("| Operation | Without a handler | gdbext adds | glog adds |\n|---|---|---|---|")
    for name, arguments in OPERATIONS.items():
        # The variants take turns, so that a busy moment hits them all.
        rounds = [
            [float(run(program, *arguments, env={"LD_PRELOAD": one}).stdout) for one in preloads]
            for _ in range(ROUNDS)
        ]
        plain, ours, glog = map(statistics.median, zip(*rounds))
        print(f"| {name} | {plain:.1f} µs | {ours - plain:.1f} µs | {glog - plain:.1f} µs |")


def bench_handler_crash(folder: Path) -> None:
    build(folder, "crashes.c")

    def crash(name: str, variables: str, expect: str, library: object = LIBRARY):
        command = f"ulimit -c 0; LD_PRELOAD='{library}' {variables} ./crashes null"
        return measure(name, command, folder, expect)

    quiet = "GDBEXT_REPORT_TIMEOUT=0"
    ours = [
        crash("gdbext: the lines", quiet, "t_outer"),
        crash("gdbext: and a slim core", f"{quiet} GDBEXT_DUMP_DIR=dumps", "]: dump "),
        crash("gdbext: and the report, with files and lines", "", "t_inlined"),
    ]
    peer = crash("glog: names only", "", "t_outer", build_glog(folder))
    show("A crash, from the program's start to its death", ours, [peer])
    run("rm", "-r", folder / "dumps")
