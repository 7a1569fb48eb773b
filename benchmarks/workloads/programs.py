"""Cores of real programs: the time that a report takes, and its frames beside gdb's."""

import collections
import shutil
import tempfile
from pathlib import Path

from harness import empty_cache, measure, show

from support.stacks import hide_call_frame_information, physical_addresses
from support.tools import report

from . import busy_programs, differences
from .report import GDB, UNPACK, compress

MOMENTS = 4


def cores_of(folder: Path, make) -> list:
    """A folder for each core."""
    places = [folder / str(moment) for moment in range(MOMENTS)]
    for moment, place in enumerate(places):
        if not (place / "core.zst").exists():
            place.mkdir(exist_ok=True)
            compress(make(folder, moment).rename(place / "core"))
    return places


def time_reports(title: str, place: Path, program: str, symbols: Path) -> None:
    command = f"gdbext report --symbols {symbols} core.zst"
    ours = [
        measure("gdbext report, cold", command, place, "Thread", empty_cache),
        measure("gdbext report, warm", command, place, "Thread"),
        measure("zstd -t, which only decodes", "zstd -qt core.zst", place),
    ]
    folders = f"{symbols}:/usr/lib/debug"
    peers = {
        "gdb": f"{GDB} -iex 'set debug-file-directory {folders}' {program} unpacked "
        "-ex 'thread apply all bt -frame-arguments none'",
        "eu-stack": f"eu-stack -i -s -n 2000 --debuginfo-path={folders} "
        f"-e {program} --core unpacked",
        "lldb": f"lldb -b -x -O 'settings set target.debug-file-search-paths {symbols}' "
        f"-c unpacked {program} -o 'bt all'",
    }
    timed = [measure(name, f"{UNPACK} {peer}", place, "#0") for name, peer in peers.items()]
    (place / "unpacked").unlink()
    show(title, ours, timed)
    cold, warm, decoding = (timing.seconds * 1000 for timing in ours)
    print(f"\nBeyond `zstd -t`: {cold - decoding:.1f} ms cold, {warm - decoding:.1f} ms warm.")


def compare_frames(places: list, symbols: Path) -> None:
    found = collections.defaultdict(list)
    for place in places:
        ours = report("--symbols", symbols, place / "core.zst")
        for explanation, example in differences.explain(ours, place, symbols):
            found[explanation].append(f"{place}: {example}")
    print("\n| Frames | Compared |\n|---|---|")
    for explanation, examples in sorted(found.items()):
        print(f"| {len(examples):,} | {explanation} |", flush=True)
    listing = (f"{name}: {line}\n" for name, lines in sorted(found.items()) for line in lines)
    (places[0].parent / "frames.txt").write_text("".join(listing))


def unwind_without_rules(places: list) -> None:
    """Where no other tool can follow, the check is the same code on programs that have rules."""
    truth, found = collections.Counter(), collections.Counter()
    with tempfile.TemporaryDirectory() as root:
        for place in places:
            whole = report(place / "core.zst")
            used = {frame["module"] for thread in whole["threads"] for frame in thread["frames"]}
            for module in whole["modules"]:
                copy = Path(f"{root}{module['path']}")
                if module["name"] in used - {"libc.so.6", "[vdso]"} and not copy.exists():
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    hide_call_frame_information(Path(shutil.copy(module["path"], copy)))
            blind = report("--sysroot", root, place / "core.zst")
            assert any(f["trust"] == "scan" for t in blind["threads"] for f in t["frames"])
            for counts, threads in ((truth, whole["threads"]), (found, blind["threads"])):
                counts.update((t["tid"], pc) for t in threads for pc in physical_addresses(t))
    total, missed, invented = (sum(c.values()) for c in (truth, truth - found, found - truth))
    print(
        f"\nWith only libc's .eh_frame: {missed} of {total:,} frames missed, {invented} invented."
    )


def examine(title: str, folder: Path, make, has_eh_frame: bool = True) -> None:
    places = cores_of(folder, make)
    symbols = folder / "root/usr/lib/debug"
    symbols.mkdir(parents=True, exist_ok=True)
    program = report("--symbols", symbols, places[1] / "core.zst")["process"]["executable"]
    time_reports(title, places[1], program, symbols)
    compare_frames(places, symbols)
    if has_eh_frame:
        unwind_without_rules(places)


def bench_ceph(folder: Path) -> None:
    examine("ceph-mon with RocksDB, and 195 MB of compressed DWARF", folder, busy_programs.ceph)


def bench_postgres(folder: Path) -> None:
    examine("PostgreSQL in a compiled query, stripped", folder, busy_programs.postgres)


def bench_redis(folder: Path) -> None:
    examine("Redis running Lua, stripped", folder, busy_programs.redis)


def bench_clang(folder: Path) -> None:
    examine("clang, stripped", folder, busy_programs.clang)


def bench_chromium(folder: Path) -> None:
    examine(
        "Chromium running JavaScript, stripped", folder, busy_programs.chromium, has_eh_frame=False
    )


def bench_rust(folder: Path) -> None:
    examine("Rust, optimised, 7 threads", folder, busy_programs.rust)


def bench_numpy(folder: Path) -> None:
    examine("NumPy in OpenBLAS, with python3.11-dbg", folder, busy_programs.numpy)


def bench_go(folder: Path) -> None:
    examine("Go", folder, busy_programs.go, has_eh_frame=False)


def bench_mono(folder: Path) -> None:
    examine("Mono with mono-runtime-dbg", folder, busy_programs.mono)
