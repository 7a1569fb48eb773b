"""The collector: from upload to grouped against xargs over other tools."""

from __future__ import annotations

import os
import shutil
import statistics
import time
from pathlib import Path

from harness import Timing, show
from workloads.triage import BUILDS, COMMON, RARE, time_peers

from support.collector import Collector, descendants, slim_core, system_libc, variant
from support.tools import PROGRAMS, run

CORES = 1000
SENDERS = 16
PEERS_CORES = 50
LONE_CRASHES = 15


def prepare(folder: Path) -> list[tuple[int, bytes]]:
    """(build, slim core) for each bug of each build."""
    for number, build in enumerate(BUILDS):
        source, program = PROGRAMS / "triage" / "bugs.cc", folder / f"app{number}"
        if not program.exists():
            run(*build.split(), "-g", "-std=c++17", "-pthread", source, "-o", program)
    common = [(build, bug) for build in range(len(BUILDS)) for bug in COMMON]
    rare = [(number % len(BUILDS), bug) for number, bug in enumerate(RARE)]
    cores = [(build, slim_core(folder / f"app{build}", bug, 1)) for build, bug in rare + common]
    return cores[: len(rare)] + cores[len(rare) :] * 12


def start(folder: Path) -> Collector:
    shutil.rmtree(folder / "data", ignore_errors=True)
    collector = Collector(folder / "data", "--rate", "1000000")
    runtime = run("g++", "-print-file-name=libstdc++.so.6").stdout.strip()
    collector.publish(*folder.glob("app?"), system_libc(), runtime)
    return collector


def memory_mb(collector: Collector) -> float:
    """Of all its processes now, with what they share counted once."""
    pids = (collector.process.pid, *descendants(collector.process.pid))
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(text.partition("Pss:")[2].split()[0]) for text in texts) / 1024


def upload_to_grouped(collector: Collector, dumps: list[bytes]) -> float:
    goal = collector.crashes("grouped") + len(dumps)
    started = time.perf_counter()
    assert all(reply.status == 201 for reply in collector.send_all(dumps, SENDERS))
    while collector.crashes("grouped") < goal:
        assert not collector.crashes("failed")
        time.sleep(0.02)
    return time.perf_counter() - started


def bench_collector(folder: Path) -> None:
    cores, jobs = prepare(folder), len(os.sched_getaffinity(0))
    dumps = [variant(cores[number % len(cores)][1], number) for number in range(2 * CORES)]
    ours, waits = [], []
    with start(folder) as collector:
        for name, share in (("cold", dumps[:CORES]), ("warm", dumps[CORES:])):
            seconds = upload_to_grouped(collector, share)
            ours.append(Timing(f"gdbext collector, {name}", seconds, memory_mb(collector), True))
        assert len(collector.groups()) == len(COMMON) + len(RARE)
        for number in range(LONE_CRASHES):
            time.sleep(0.3 + number / 100)  # for the workers to go idle
            started = time.perf_counter()
            collector.send(variant(cores[number][1], 2 * CORES + number))
            while f"{2 * CORES + number + 1:,} grouped" not in collector.get("/").text:
                time.sleep(0.01)
            waits.append(time.perf_counter() - started)

    shutil.rmtree(folder / "cores", ignore_errors=True)
    (folder / "cores").mkdir()
    for number in range(PEERS_CORES):
        (folder / "cores" / f"core.{cores[number][0]}.{number}.zst").write_bytes(dumps[number])
    peers = time_peers(folder, jobs)
    for timing in peers:
        timing.seconds *= CORES / PEERS_CORES
    title = f"{CORES:,} slim cores from {SENDERS} senders, upload to grouped"
    show(f"{title} (peers: scaled up from {PEERS_CORES})", ours, peers)
    print(
        f"\nA lone crash is on the page after {statistics.median(waits):.3f} s "
        f"(median of {LONE_CRASHES}; at most {max(waits):.3f} s)."
    )
