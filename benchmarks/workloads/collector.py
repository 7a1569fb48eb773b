"""The collector: from upload to grouped against xargs over other tools, and its pages when full."""

from __future__ import annotations

import os
import random
import shutil
import statistics
import time
from pathlib import Path

from harness import Timing, show
from workloads.triage import BUILDS, COMMON, RARE, time_peers

from gdbext.collector.ledger import TOTAL, day_of
from support.collector import Collector, descendants, slim_core, system_libc, variant
from support.tools import PROGRAMS, run

CORES = 1000
SENDERS = 16
PEERS_CORES = 50
LONE_CRASHES = 15
CRASHES, BUGS, DAYS, VERSIONS, OWNERS = 1_000_000, 10_000, 90, 40, 50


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


def fill(collector: Collector) -> None:
    """Copies the one real bug's rows, since a million uploads would take too long."""
    chance, now = random.Random(1), time.time()
    ids = [f"{chance.getrandbits(64):016x}" for _ in range(BUGS)]
    # A few bugs cause most crashes.
    chosen = ids + chance.choices(ids, [1 / (10 + n) for n in range(BUGS)], k=CRASHES - BUGS)
    crashes = (
        (f"{number:032x}", now - chance.random() * DAYS * 86400, f"1.{number % VERSIONS}", bug)
        for number, bug in enumerate(chosen)
    )
    with collector.database.writing() as db:
        real, member = db.row("SELECT bug, member FROM examples")
        db.run_many("INSERT INTO crashes (id, received, version, bug) VALUES (?, ?, ?, ?)", crashes)
        db.run(
            "INSERT INTO bugs (id, title, program, state, owners, search, example, count, "
            "first_seen, last_seen) SELECT bug, title || ' ' || bug, program, 'open', "
            f"'@org/team' || (ABS(RANDOM()) % {OWNERS}), search || bug, example, many, first, last "
            "FROM bugs, (SELECT bug, COUNT(*) many, MIN(received) first, MAX(received) last "
            "FROM crashes WHERE bug <> ? GROUP BY bug) WHERE id = ?",
            *(real, real),
        )
        sql = "INSERT INTO examples SELECT ?, member, sample, report, files FROM examples"
        db.run_many(f"{sql} WHERE bug = ?", [(id, real) for id in ids])
        db.run_many(
            "INSERT INTO dumps (id, received, bug, member) VALUES (?, ?, ?, ?)",
            [(f"{n:032x}", now, bug, member) for n, bug in enumerate(chosen[: 5 * BUGS])],
        )
        db.run("DELETE FROM tallies")
        for facet, value in (("day", "DATE(received, 'unixepoch')"), ("version", "version")):
            count = f"INSERT INTO tallies SELECT bug, '{facet}', {value}, COUNT(*) FROM crashes"
            db.run(f"{count} GROUP BY 1, 3")
        total = "INSERT INTO tallies SELECT ?, facet, value, SUM(count) FROM tallies"
        db.run(f"{total} GROUP BY 2, 3", TOTAL)
        lacks = [(id, id[:3], now, now) for id in ids]
        db.run_many("INSERT INTO lacks VALUES (?, ?, 'libvendor.so', '', 1, ?, ?)", lacks)
        assert db.value("SELECT 1 FROM tallies WHERE value = ?", day_of(now - 86400))


def bench_collector_pages(folder: Path) -> None:
    _, core = prepare(folder)[0]
    with start(folder) as collector:
        collector.upload(variant(core, 0))
        fill(collector)
        assert collector.crashes("grouped") == CRASHES + 1
        largest = collector.groups("limit=1")[0]["id"]
        print(f"\n### Pages with {CRASHES:,} crashes in {BUGS:,} bugs\n")
        print("| Page | Median of 5 | Slowest |\n|---|---|---|")
        for page in (
            *("/", "/?sort=recent", "/?page=200", "/?q=bugs.cc+app", "/?q=nowhere"),
            *("/?owner=@org/team7", "/?version=1.3", f"/bugs/{largest}", "/symbols", "/failed"),
            *("/api/groups?limit=100", "/metrics"),
        ):
            times = []
            for _ in range(5):
                started = time.perf_counter()
                collector.get(page)
                times.append(1000 * (time.perf_counter() - started))
            print(f"| `{page}` | {statistics.median(times):.0f} ms | {max(times):.0f} ms |")
    shutil.rmtree(folder / "data")
