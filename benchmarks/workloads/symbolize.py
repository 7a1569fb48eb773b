"""`gdbext symbolize`: many addresses of a large C++ library, and a large log."""

from __future__ import annotations

import random
from pathlib import Path

from harness import empty_cache, measure, show

import gdbext
from support import symbolizers
from support.tools import PROGRAMS, run

GIGABYTE = 1 << 30


def _jvm_debug_file() -> Path:
    library = next(Path("/usr/lib/jvm").glob("java-17-openjdk-*/lib/server/libjvm.so"))
    build_id = gdbext.build_id(library) or ""
    return Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")


def _address_list(folder: Path, count: int) -> list[int]:
    addresses: list[int] = symbolizers.random_addresses(_jvm_debug_file(), count)
    (folder / "addresses").write_text("".join(f"{address:#x}\n" for address in addresses))
    return addresses


def _time_addresses(folder: Path, count: int, peers: dict[str, str]) -> None:
    _address_list(folder, count)
    rest = f"{_jvm_debug_file()} < addresses | tail -n 200"
    ours = f"gdbext symbolize --exe {rest}"
    show(
        f"{count:,} addresses of libjvm, with inlined frames",
        [measure("gdbext symbolize, cold", ours, folder, ".cpp:", before=empty_cache)],
        [
            measure(name, f"{name} {options} {rest}", folder, ".cpp:")
            for name, options in peers.items()
        ],
    )


def bench_addresses(folder: Path) -> None:
    peers = {"llvm-symbolizer": "-e", "addr2line": "-fiCe", "eu-addr2line": "-f -i -C -e"}
    _time_addresses(folder, 100_000, peers)


def bench_few_addresses(folder: Path) -> None:
    _time_addresses(folder, 50, {"llvm-symbolizer": "-e"})


def bench_address_answers(folder: Path) -> None:
    found = symbolizers.compare(_jvm_debug_file(), _address_list(folder, 100_000))
    print("\n### Those answers beside llvm-symbolizer's\n\n| Addresses | Answer |\n|---|---|")
    for explanation in symbolizers.RANKS:
        print(f"| {len(found[explanation]):,} | {explanation} |")


def _service_lines(size: int) -> bytes:
    """Ordinary lines, with the addresses, brackets and at signs that real ones have."""
    chance = random.Random(1)
    messages = (
        "GET /api/v2/orders/{n} 200 in {m} ms from 10.0.{m}.7",
        "cache miss for key user:{n}@eu-west-1, refilling [shard {m}]",
        "allocated buffer 0x7f{n:010x} of {m} KiB",
        'event={{"order": {n}, "status": "paid", "items": [{m}]}}',
        "retry #{m} of request {n:x}: connection reset by peer",
    )
    lines, total = [], 0
    while total < size:
        n, m = chance.randrange(10**9), chance.randrange(250)
        message = chance.choice(messages).format(n=n, m=m)
        lines.append(f"I20270102 08:59:{m % 60:02}.{n % 10**6:06} 4112 server.cc:{m}] {message}\n")
        total += len(lines[-1])
    return "".join(lines).encode()


def bench_log_filter(folder: Path) -> None:
    run("g++", "-g", "-O2", "-DGLOG", PROGRAMS / "logs/shop.cc", "-o", folder / "shop", "-lglog")
    crash = run("sh", "-c", "ulimit -c 0; exec ./shop null", cwd=folder, status=None).stderr
    block = _service_lines(GIGABYTE // 100) + crash.encode()
    log = folder / "service.log"
    try:
        for title, blocks in (("0.1 GB log with 10 traces", 10), ("1 GB log with 100 traces", 100)):
            with log.open("wb") as file:
                file.writelines([block] * blocks)
            ours = "gdbext symbolize --exe shop service.log"
            show(
                f"A {title}, read and nothing kept",
                [measure("gdbext symbolize", f"{ours} > /dev/null", folder)],
                [
                    measure(command, f"{command} service.log", folder, str(blocks))
                    for command in ("grep -c SIGSEGV", "grep -c 'stack trace'")
                ],
            )
        show(
            "The same log, passed on through a pipe",
            [measure("gdbext symbolize", f"{ours} | grep -c shop.cc:", folder, "00")],
            [measure("grep -v", "grep -v SIGKILL service.log | grep -c SIGSEGV", folder, "100")],
        )
    finally:
        log.unlink()
