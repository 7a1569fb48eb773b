"""The first report of a large build, on a machine that has never seen it."""

import shutil
from pathlib import Path

from harness import CACHE, empty_cache, measure, run_once, show

from support.pieces import pieces_of
from support.stores import build_id, entry, nginx
from support.symbolizers import random_addresses
from support.tools import gdbext, report, run

from . import busy_programs
from .report import compress, jvm_core

MB = 1e6


def publish(folder: Path, core: Path, debug_folder: Path) -> list:
    """The builds on the stacks that have debug files, to `store`, and without pieces to `whole`."""
    found = report("--symbols", debug_folder, core)
    used = {frame["module"] for thread in found["threads"] for frame in thread["frames"]}
    modules = [each for each in found["modules"] if each["name"] in used and each["files"]["debug"]]
    files = [
        path for each in modules for path in (each["files"]["executable"], each["files"]["debug"])
    ]
    for store, options in (("whole", ["--no-pieces"]), ("store", [])):
        gdbext("symbols", "publish", *files, "--to", folder / store, *options, timeout=900)
    return modules


def time_from_folders(title: str, folder: Path, core: Path) -> None:
    command = f"gdbext report {core} --symbols "
    cold = measure("from pieces, cold", command + "store", folder, "Thread", empty_cache)
    warm = measure("from pieces, warm", command + "store", folder, "Thread")
    whole = measure(
        "from the compressed files, cold", command + "whole", folder, "Thread", empty_cache
    )
    show(f"{title}: the first report, from a folder", [cold, whole], [warm])
    print(f"\nCold takes {cold.seconds / warm.seconds:.2f} times as long as warm.")


def count_downloads(folder: Path, core: Path) -> None:
    """Through a Session, since a command would find the programs at their recorded paths."""
    print("\n| Over HTTP, cold | Requests | Bytes | Of the whole files |\n|---|---|---|---|")
    root = folder / "no-files"
    root.mkdir(exist_ok=True)
    for title, has_programs in (("programs at hand", True), ("programs from the store", False)):
        totals = {}
        for store in ("whole", "store"):
            empty_cache()
            shutil.rmtree(folder / "nginx", ignore_errors=True)
            options = f"system_debug='{root}', recorded_paths={has_programs}"
            script = f"from gdbext.session import Session; Session({options}).report('{core}')"
            with nginx(folder / "nginx", folder / store) as url:
                env = {"DEBUGINFOD_URLS": url, "XDG_CACHE_HOME": CACHE}
                run("python", "-c", script, env=env, cwd=folder)
            lines = (folder / "nginx/access.log").read_text().splitlines()
            sent = totals[store] = sum(int(line.split()[-1]) for line in lines)
            name = "pieces" if store == "store" else "whole files"
            share = sent / totals["whole"]
            print(
                f"| {name}, {title} | {len(lines)} | {sent / MB:.1f} MB | {share:.1%} |", flush=True
            )


def time_one_address(folder: Path, program: str) -> None:
    debug, index = entry(folder / "store", program) / "debuginfo", folder / "index.gsym"
    gsymutil = shutil.which("llvm-gsymutil") or max(Path("/usr/bin").glob("llvm-gsymutil-*"))
    if not index.exists():
        run(gsymutil, "--convert", debug, "--out-file", index, "--quiet", timeout=900)
    (address,) = random_addresses(debug, 1)
    ours = f"gdbext symbolize --symbols store --build-id {build_id(program)} {address:#x}"
    peer = f"{gsymutil} {index} --address {address:#x}"
    show(
        f"One address of {Path(program).name}",
        [measure("gdbext symbolize, cold", ours, folder, ":", empty_cache)],
        [measure("llvm-gsymutil, from its index", peer, folder, " @ ")],
    )


def time_publishing(folder: Path, program: str) -> None:
    pieces = pieces_of(folder / "store", program)
    pieces.unlink()
    timing = run_once("publish", f"gdbext symbols publish {program} --to store", folder, "", True)
    sizes = [file.stat().st_size / MB for file in (pieces, pieces.parents[1] / "debuginfo")]
    print(
        f"\nMaking its pieces takes {timing.seconds:.1f} s and {timing.peak_mb:.0f} MB. "
        f"They have {sizes[0]:.0f} MB, and the debug file {sizes[1]:.0f} MB."
    )


def examine(title: str, folder: Path, core: Path, debug_folder: Path) -> None:
    modules = publish(folder, core, debug_folder)
    largest = max(modules, key=lambda each: Path(each["files"]["debug"]).stat().st_size)
    time_from_folders(title, folder, core)
    count_downloads(folder, core)
    time_one_address(folder, largest["files"]["executable"])
    time_publishing(folder, largest["files"]["executable"])


def bench_first_ceph(folder: Path) -> None:
    if not (folder / "core.zst").exists():
        compress(busy_programs.ceph(folder, 1).rename(folder / "core"))
    examine("ceph-mon", folder, folder / "core.zst", folder / "root/usr/lib/debug")


def bench_first_jvm(folder: Path) -> None:
    examine("The JVM", folder, jvm_core(folder), Path("/usr/lib/debug"))
