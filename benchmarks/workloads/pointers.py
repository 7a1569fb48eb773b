"""How many of the dereferences in real optimised programs get a name, and how many names gdb's own
evaluation contradicts."""

from pathlib import Path

from support.dereferences import judge, tally
from support.tools import PROGRAMS, run

SAMPLES = 500
SEED = 1
SCRIPT = (
    "import argparse, collections, json, re; "
    "print(json.dumps(collections.Counter(re.findall('[a-z]+', argparse.__doc__)), indent=1))"
)
GTEST = Path("/usr/src/googletest/googletest")
TOML = Path(__file__).parents[1] / "programs" / "toml_tables.cc"
SOURCES = {
    "GoogleTest": (
        *("-std=c++17", f"-I{GTEST}", f"-I{GTEST}/include", GTEST / "src/gtest-all.cc"),
        *(GTEST / "src/gtest_main.cc", GTEST / "samples/sample6_unittest.cc"),
    ),
    "toml++": ("-std=c++17", TOML),
    "stb_image": ("-xc", "-std=gnu11", PROGRAMS / "report/pointer_workload.c", "-lm"),
}


def programs(folder: Path):
    yield "CPython 3.11, Debian's build", ("/usr/bin/python3.11", "-I", "-S", "-c", SCRIPT)
    for name, sources in SOURCES.items():
        for compiler in "g++", "clang++":
            program = folder / f"{name}-{compiler}"
            if not program.exists():
                run(compiler, "-O2", "-g", *sources, "-o", program, timeout=600)
            yield f"{name}, {compiler} -O2", (program,)


def bench_pointers(folder: Path) -> None:
    print("\n### Names for dereferences\n")
    print("| Program | Sampled | Named | Of those, gdb can evaluate | It contradicts |")
    print("|---|---|---|---|---|")
    for name, argv in programs(folder):
        results = judge(folder, argv, SAMPLES, SEED)
        counts = tally(results)
        named = 1 - counts["unnamed"] / len(results)
        checked = counts["confirmed"] + counts["contradicted"]
        print(
            f"| {name} | {len(results)} | {named:.1%} | {checked} | {counts['contradicted']} |",
            flush=True,
        )
