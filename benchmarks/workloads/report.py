"""crash-report and crash-load beside gdb, eu-stack, lldb and drgn."""

import shutil
from pathlib import Path

from harness import PROGRAMS, empty_cache, measure, show

from gdbext.paths import LOADER
from support.cores import crash
from support.corpus import Case
from support.tools import run, shell

GDB = "gdb -nx -batch"
UNPACK = "zstd -qdf core.zst -o unpacked &&"


def compress(core: Path) -> None:
    # From standard input, so that the frame has no size, as systemd-coredump's has none.
    run(
        "sh",
        "-c",
        "zstd -q < core > core.tmp && mv core.tmp core.zst && rm core",
        cwd=core.parent,
        timeout=600,
    )


def build_service(folder: Path, *arguments: int) -> None:
    if not (folder / "core.zst").exists():
        run("g++", "-g", "-O2", "-pthread", PROGRAMS / "service.cc", "-o", folder / "app")
        compress(crash(folder, "./app", *arguments))


def compare(title: str, folder: Path, program: str, expect: str) -> None:
    in_gdb = f"{GDB} -x {LOADER} -ex 'crash-report core.zst'"
    ours = [
        measure("gdbext report, cold", "gdbext report core.zst", folder, expect, empty_cache),
        measure("gdbext report, warm", "gdbext report core.zst", folder, expect),
        measure("crash-report in gdb -batch, warm", in_gdb, folder, expect),
    ]
    peers = {
        "gdb": f"{GDB} {program} unpacked -ex 'thread apply all bt -frame-arguments none'",
        "eu-stack": f"eu-stack -i -s -n 0 -e {program} --core unpacked",
        "lldb": f"lldb -b -x -c unpacked {program} -o 'bt all'",
        "drgn": f"python {PROGRAMS}/drgn_stacks.py unpacked",
    }
    timed = [
        measure(name, f"{UNPACK} {command}", folder, expect) for name, command in peers.items()
    ]
    decoding = measure("zstd -t, which only decodes", "zstd -qt core.zst", folder)
    start = measure("gdb's own start", GDB, folder)
    (folder / "unpacked").unlink()
    show(title, [*ours, decoding, start], timed)
    added = ours[2].seconds - start.seconds - decoding.seconds
    print(f"\ncrash-report takes {added * 1000:.1f} ms more than gdb's start and `zstd -t`.")
    lldb = next(timing for timing in timed if timing.name == "lldb")
    print(f"lldb takes {lldb.seconds / ours[0].seconds:.1f} times as long as a cold report.")


def bench_service(folder: Path) -> None:
    build_service(folder, 10, 8, 0)
    compare("C++ service, 10 threads", folder, "app", "service.cc:")


def bench_service_unpacked(folder: Path) -> None:
    build_service(folder, 10, 8, 0)
    run("zstd", "-qdf", "core.zst", "-o", "core", cwd=folder)
    ours = [
        measure("gdbext report, cold", "gdbext report core", folder, "service.cc:", empty_cache),
        measure("gdbext report, warm", "gdbext report core", folder, "service.cc:"),
    ]
    peer = measure("eu-stack with names only", "eu-stack -n 0 -e app --core core", folder, "main")
    show("C++ service, 10 threads, from a plain core", ours, [peer])


def bench_threads(folder: Path) -> None:
    build_service(folder, 2000, 16, 0)
    compare("2,000 threads, each with another stack", folder, "app", "service.cc:")


def bench_heap(folder: Path) -> None:
    build_service(folder, 10, 8, 2300)
    compare("2.4 GB heap", folder, "app", "service.cc:")


def jvm_core(folder: Path) -> Path:
    if not (folder / "core.zst").exists():
        run("javac", "-d", folder, PROGRAMS / "Busy.java")
        compress(crash(folder, Path(shutil.which("java")).resolve(), "-Xmx64m", "Busy"))
    return folder / "core.zst"


def bench_jvm(folder: Path) -> None:
    java = Path(shutil.which("java")).resolve()
    jvm_core(folder)
    compare("The JVM with openjdk-17-dbg", folder, str(java), "os_posix.cpp")


def bench_overflow(folder: Path) -> None:
    case = Case(
        "overflow-direct", folder / "case", lambda command: f"sed -i s/96/32/ main.c; {command}"
    )
    frames = sum(frame["repeat"] for frame in case.report()["threads"][0]["frames"])
    ours = measure(
        "gdbext report, cold", "gdbext report core.zst", case.folder, "t_scan", empty_cache
    )
    peer = measure("gdb", f"{UNPACK} {GDB} app unpacked -ex 'bt -3'", case.folder, "t_scan")
    show(f"To the end of a stack of {frames:,} frames", [ours], [peer])


def bench_many_frames(folder: Path) -> None:
    build_service(folder, 10, 8, 200)
    for tool, name in (("pzstd", "frames.zst"), ("xz -1 -T0", "blocks.xz")):
        if not (folder / name).exists():
            shell(
                f"zstd -dc core.zst | {tool} -qc > partial; mv partial {name}", folder, timeout=600
            )
        command, expect = f"gdbext report {name}", "service.cc:"
        ours = [
            measure("gdbext report, warm", command, folder, expect),
            measure("The same on one core", f"taskset 1 {command}", folder, expect),
            measure(f"{tool} -t, which only decodes", f"{tool} -qt {name}", folder),
        ]
        unpack = f"{tool} -qdc {name} > unpacked &&"
        peer = measure(
            "eu-stack", f"{unpack} eu-stack -i -s -e app --core unpacked", folder, expect
        )
        show(f"A 200 MB heap, packed by {tool}", ours, [peer])
    (folder / "unpacked").unlink()


def compare_loading(title: str, folder: Path, program: str, expect: str) -> None:
    command = f"{GDB} -x {LOADER} -ex 'crash-load core.zst' -ex bt"
    ours = [
        measure("crash-load, cold", command, folder, expect, empty_cache),
        measure("crash-load, warm", command, folder, expect),
    ]
    peer = measure("unzstd, then gdb", f"{UNPACK} {GDB} {program} unpacked -ex bt", folder, expect)
    (folder / "unpacked").unlink()
    show(f"To the first `bt`, {title}", ours, [peer])


def bench_load(folder: Path) -> None:
    build_service(folder, 10, 8, 200)
    compare_loading("10 threads and a 200 MB heap", folder, "app", "main (argv")


def bench_start(folder: Path) -> None:
    timed = (
        "python from time import perf_counter as now; "
        f"start = now(); gdb.execute('source {LOADER}'); print(now() - start)"
    )
    seconds = sorted(float(run("gdb", "-nx", "-batch", "-ex", timed).stdout) for _ in range(21))
    ours = measure("gdb with gdbext", f"{GDB} -x {LOADER}", folder)
    show("gdb's start", [ours], [measure("gdb", GDB, folder)])
    print(f"\n`source gdbext` itself, timed inside gdb: {seconds[10] * 1000:.1f} ms.")
