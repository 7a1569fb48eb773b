"""The collector's pages and filters with a million crashes, on SQLite and on PostgreSQL."""

from __future__ import annotations

import json
import random
import shutil
import statistics
import time
from collections import Counter
from pathlib import Path

from gdbext.collector import bug_details, bugs, crashes, filing, projects, sites
from gdbext.collector.bugs import Example
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction
from gdbext.model import Report
from support.collector import Collector, postgresql, slim_core, system_libc
from support.tools import PROGRAMS, run

CRASHES, BUGS, DAYS, RELEASES, OWNERS = 1_000_000, 10_000, 90, 40, 50
MACHINES, FUNCTIONS = 50_000, 20_000
# One project has nearly all bugs, since a filter by project must not be what makes a page fast.
PROJECTS = ("default",) * 18 + ("shop", "maps")
KEPT = 5
BUG_FILTERS = (
    *("", "sort=recent", "sort=machines", "page=190", "state=all", "project=default"),
    *("q=bugs.cc+app", "q=nowhere_at_all", "q=e", "function=step777", "owner=@org/team7"),
    *("release=1.3", "first_release=1.0", "last_release=1.39", "program=app"),
    *("tag=region=r1", "tag=request=77", "tag=os", "environment=production", "user=u7"),
    *(
        "since=7d",
        "seen_since=24h",
        "release=1.3&tag=region=r1&environment=staging&q=step&since=90d",
    ),
)
CRASH_FILTERS = (
    *("user=u7", "tag=request=77", "release=1.3", "release=1.39&environment=staging"),
    *("tag=region=r1&environment=staging", "bug=LARGEST&tag=region=r1&environment=staging"),
)


def _paths(chance: random.Random, real: Report, id: str, count: int) -> list[Example]:
    """Copies of the real report, each with other callers."""
    thread, found = real.threads[0], []
    for _ in range(count):
        names = [f"shop::Part{n % 500}::step{n}(int)" for n in chance.sample(range(FUNCTIONS), 8)]
        frames = (*(thread.frames[0]._replace(function=name) for name in names), *thread.frames)
        report = real._replace(
            fingerprint=real.fingerprint._replace(id=id, title=f"bad-access in {names[0]}"),
            threads=(thread._replace(frames=frames), *real.threads[1:]),
        )
        found.append(Example("", report, json.dumps(["1", True, id, names]), 3))
    return found


def _crash(chance: random.Random, number: int, project: str, age_days: float) -> Crash:
    days = chance.random() * age_days
    moment, machine = time.time() - days * 86400, chance.randrange(MACHINES)
    tags = {"region": f"r{machine % 5}", "os": f"os{machine % 12}", "request": str(number)}
    return Crash(
        *(f"{chance.getrandbits(128):032x}", project, moment, moment),
        f"1.{int((1 - days / DAYS) * RELEASES)}",
        "production" if machine % 10 else "staging",
        *(json.dumps(tags), json.dumps({"id": f"u{machine}"}), f"{machine:016x}"),
        *("app", "", "", "", "", ""),
    )


def _add_bug(db: Transaction, chance: random.Random, real: Report, numbers: range) -> None:
    """Its crashes are filed all at once, since a million uploads would take too long."""
    id, project = f"{chance.getrandbits(64):016x}", chance.choice(PROJECTS)
    examples = _paths(chance, real, id, 3 + len(numbers) // 100)
    bugs.create(db, id, project)
    own = [sites.create(db, project, each.report, id, id, None) for each in examples[::3][:20]]
    places = [
        (site.id, sites.note_path(db, site.id, example, 3))
        for site, example in zip(own * len(examples), examples)
    ]
    age_days = DAYS * chance.random() ** 0.3
    new = [_crash(chance, number, project, age_days) for number in numbers]
    columns = ", ".join(Crash._fields)
    db.run_many(f"INSERT INTO crashes ({columns}) VALUES ({', '.join('?' * len(new[0]))})", new)
    bugs.set_example(db, id, examples[0]._replace(crash=new[0].id))
    held = [(each.id, each.received, project, examples[0].member) for each in new[:KEPT]]
    db.insert("dumps (id, received, project, member)", held)
    filed = [
        crash._replace(bug=id, site=site, path=path)
        for crash, (site, path) in zip(new, places * len(new))
    ]
    filing.refile(db, new, filed)
    db.run("UPDATE bugs SET owners = ? WHERE id = ?", f"@org/team{chance.randrange(OWNERS)}", id)
    db.insert("lacks", [(id, id[:3], "libvendor.so", "", 1, time.time(), time.time(), project)])


def fill(collector: Collector, folder: Path) -> None:
    source, program = PROGRAMS / "triage" / "bugs.cc", folder / "app"
    run("g++", "-g", "-std=c++17", "-pthread", source, "-o", program)
    collector.publish(program, system_libc(), "--sources")
    bug = collector.upload(slim_core(program, "anonymous", 1))["bug"]
    with collector.database.ledger() as db:
        real = bug_details.example_report(db, bug)
        for name in PROJECTS:
            projects.ensure(db, name)
    chance, start = random.Random(1), 0
    # A few bugs cause most crashes.
    sizes = Counter(range(BUGS))
    sizes.update(chance.choices(range(BUGS), [1 / (1 + n) for n in range(BUGS)], k=CRASHES - BUGS))
    for first in range(0, BUGS, 500):
        with collector.database.ledger(durable=False) as db:
            for number in range(first, first + 500):
                _add_bug(db, chance, real, range(start, start := start + sizes[number]))
    if collector.database.url:  # as autovacuum would have done while they came in
        with collector.database.writing() as db:
            db.run("ANALYZE")


def time_pages(collector: Collector) -> None:
    largest = collector.get("/api/bugs?limit=1").json["bugs"][0]["id"]
    with collector.database.reading() as db:
        crash = crashes.where(db, "bug = ? ORDER BY crashed LIMIT 1", largest)[0].id
    print("| Page | Median of 5 | Slowest |\n|---|---|---|")
    for page in (
        *(f"/?{query}" for query in BUG_FILTERS),
        *(f"/crashes?{query}".replace("LARGEST", largest) for query in CRASH_FILTERS),
        *(f"/bugs/{largest}", f"/crashes/{crash}", "/crashes", f"/crashes?bug={largest}"),
        *(f"/crashes?after={crash}", "/releases", "/symbols", "/failed", "/metrics"),
        *("/api/groups?limit=100", "/api/bugs", f"/api/bugs/{largest}", "/api/crashes"),
        *(f"/api/crashes/{crash}", "/api/releases", "/api/projects"),
    ):
        times = []
        for _ in range(5):
            started = time.perf_counter()
            collector.get(page)
            times.append(1000 * (time.perf_counter() - started))
        print(f"| `{page}` | {statistics.median(times):.0f} ms | {max(times):.0f} ms |")


def _bench(folder: Path, database: str | None) -> None:
    shutil.rmtree(folder / "data", ignore_errors=True)
    with Collector(folder / "data", database=database) as collector:
        fill(collector, folder)
        assert collector.crashes("grouped") == CRASHES + 1
        engine = "PostgreSQL" if database else "SQLite"
        print(f"\n### Pages with {CRASHES:,} crashes in {BUGS:,} bugs, on {engine}\n")
        time_pages(collector)
    shutil.rmtree(folder / "data")


def bench_collector_pages(folder: Path) -> None:
    _bench(folder, None)


def bench_collector_pages_postgresql(folder: Path) -> None:
    with postgresql() as database:
        _bench(folder, database)
