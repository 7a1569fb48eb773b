"""A night's worth of small compressed cores: gdbext triage against xargs over other tools."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Iterable

import harness
from harness import Timing, empty_cache, measure, show
from workloads.report import compress

from support.cores import crash
from support.tools import PROGRAMS, run

CORES = 200
COPIES = 10  # of each of the service's cores, which are slow to make
SERVICE = harness.PROGRAMS / "service.cc"
BUILDS = ("g++ -O0", "g++ -O2", "clang++ -O2", "g++ -O2 -flto")
# Two common bugs, and five rare ones.
COMMON = ("anonymous", "assert_first")
RARE = ("own_exception", "double_free", "memcpy_first", "thread", "division")
PEERS = {
    "eu-stack -i -s": "eu-stack -i -s -e $program --core $core",
    "eu-stack (no lines or inlined frames)": "eu-stack -e $program --core $core",
    "gdb": "gdb -nx -batch -ex 'thread apply all bt' $program $core",
}


def prepare(folder: Path) -> None:
    """Leaves cores/core.BUILD.N.zst, and ten links to each in tenfold/."""
    if (folder / "tenfold").exists():
        return
    shutil.rmtree(folder / "cores", ignore_errors=True)
    (folder / "cores").mkdir()
    for number, build in enumerate(BUILDS):
        source = PROGRAMS / "triage" / "bugs.cc"
        run(*build.split(), "-g", "-std=c++17", "-pthread", source, "-o", folder / f"app{number}")
    for number in range(CORES):
        build = number % len(BUILDS)
        bug = RARE[number] if number < len(RARE) else COMMON[number // len(BUILDS) % 2]
        core = crash(folder, folder / f"app{build}", bug, number % 7)
        run("zstd", "-q", "--rm", core, "-o", folder / "cores" / f"core.{build}.{number}.zst")
    for copy in range(10):
        shutil.copytree(folder / "cores", folder / "tenfold" / str(copy), copy_function=os.link)


def time_peers(
    folder: Path, jobs: int, names: Iterable[str] = PEERS, expect: str = "withdraw"
) -> list[Timing]:
    """Each peer on every file in cores/, so many at a time."""
    peers = []
    for name in names:
        (folder / "each").write_text(
            "build=${1#*.}; program=app${build%%.*}; core=unpacked.$$\n"
            f"unzstd -q $1 -o $core; {PEERS[name]}; rm $core\n"
        )
        each = f"ls cores/* | xargs -n 1 -P {jobs} sh each"
        peers.append(measure(f"xargs, unzstd and {name}", each, folder, expect))
    for leftover in folder.glob("unpacked.*"):
        leftover.unlink()
    return peers


def bench_triage(folder: Path) -> None:
    prepare(folder)
    jobs = len(os.sched_getaffinity(0))
    answer = f"dumps, {len(COMMON) + len(RARE)} bugs"
    in_gdb = "gdb -nx -batch -x \"$(gdbext path loader)\" -ex 'crash-triage cores'"
    ours = [
        measure("gdbext triage, cold", "gdbext triage cores", folder, answer, empty_cache),
        measure("gdbext triage, warm", "gdbext triage cores", folder, answer),
        measure("crash-triage in gdb, cold", in_gdb, folder, answer, empty_cache),
    ]
    peers = time_peers(folder, jobs)
    show(f"Triage of {CORES} small .zst cores of {len(BUILDS)} builds, {jobs} jobs", ours, peers)

    few, many = (
        measure(f"{count:,} dumps, warm", f"gdbext triage {path}", folder, f"{count:,} {answer}")
        for count, path in ((CORES, "cores"), (10 * CORES, "tenfold"))
    )
    cold = measure(
        f"{10 * CORES:,} dumps, cold", "gdbext triage tenfold", folder, answer, empty_cache
    )
    show("Triage of ten times as many", [many, cold], [few])


def bench_triage_service(folder: Path) -> None:
    """Each core has ten threads, whose stacks make most of its 80 MB."""
    if not (folder / "cores").exists():
        run("g++", "-g", "-O2", "-pthread", SERVICE, "-o", folder / "app0")
        draft = folder / "draft"
        draft.mkdir(exist_ok=True)
        for number in range(CORES):
            if number % COPIES == 0:
                compress(crash(folder, "./app0", 10, 8, 0))
            shutil.copy(folder / "core.zst", draft / f"core.0.{number}.zst")
        draft.rename(folder / "cores")
    jobs = len(os.sched_getaffinity(0))
    answer = f"{CORES} dumps, 1 bug"
    decode = f"ls cores/* | xargs -n {-(-CORES // jobs)} -P {jobs} zstd -qt"
    cold = measure("gdbext triage, cold", "gdbext triage cores", folder, answer, empty_cache)
    decoding = measure("xargs and zstd -t, which only decodes", decode, folder)
    peers = time_peers(folder, jobs, ["eu-stack -i -s"], "service.cc:")
    show(f"Triage of {CORES} .zst cores of a C++ service, {jobs} jobs", [cold, decoding], peers)
    print(f"\nTriage takes {cold.seconds / decoding.seconds:.2f} times as long as decoding.")
