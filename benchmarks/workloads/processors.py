"""How right the reports are for ARM32, RISC-V and POWER, beside gdb-multiarch and eu-stack."""

import re
import sys
from pathlib import Path

from support import emulated_core
from support.corpus import NAMES, Case, bare_name
from support.processors import TARGETS, Target, report_with_only
from support.stacks import physical_addresses
from support.stepping import is_in_order
from support.tools import run

# They are written for x86, need a tool that has no cross version, or take a core with gcore.
NOT_PORTABLE = {"asm-no-cfi", "jit-frame-pointers", "i386-assert", "musl-abort", "rust-panic",
                "gcore-snapshot", "other-libc-thread-assert", "truncated-core"}  # fmt: skip
# There a division by zero gives a result, and POWER keeps its return address out of that reach.
NO_CRASH = {"riscv64": {"tail-calls-sigfpe"}, "ppc64le": {"tail-calls-sigfpe", "smashed-return"}}
SAMPLES = 200


def _holds(check, *arguments) -> bool:
    try:
        check(*arguments)
    except (AssertionError, StopIteration):
        return False
    return True


def _as_report(stacks):
    """Of another tool's names, for Case.check_stacks. The crashed thread comes first."""
    return {
        "threads": [
            {"frames": [{"function": bare_name(name), "module": None} for name in names]}
            for names in stacks
        ]
    }


def _by_gdb(case: Case, program: Path, root: str):
    shown = run("gdb-multiarch", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                "-iex", f"set sysroot {root}", "-iex", f"set solib-search-path {case.folder}",
                "-ex", "thread apply all -ascending bt", program, case.core,
                status=None).stdout  # fmt: skip
    frame = r"^#\d+ +(?:0x\w+ in )?(.+?) \("
    threads = re.split(r"^Thread \d+ .*$", shown, flags=re.MULTILINE)[1:]
    return _as_report(re.findall(frame, each, re.MULTILINE) for each in threads or [""])


def _by_eu_stack(case: Case, program: Path, root: str):
    shown = run("eu-stack", "-i", "-e", program, "--core", case.core, status=None,
                cwd=case.folder).stdout  # fmt: skip
    frame = r"^#\d+ +0x\w+ (.+)$"
    threads = re.split(r"^TID .*$", shown, flags=re.MULTILINE)[1:]
    return _as_report(re.findall(frame, each, re.MULTILINE) for each in threads or [""])


def _judge_case(case: Case, native: Case, root: str):
    found, alone = case.report(), report_with_only([case.folder], case.core)
    bug = native.report()["fingerprint"]
    if case.truth.get("signal") == "SIGILL" and found["process"]["arch"] != "arm":
        case.truth["signal"] = "SIGTRAP"  # that is what __builtin_trap gives there
    verdicts = {
        "Stack": _holds(case.check_stacks, found),
        "Cause": _holds(case.check_cause, found),
        "Id as on x86-64": None if bug["weak"] else found["fingerprint"]["id"] == bug["id"],
        "Stack without libc": _holds(case.check_stacks, alone),
    }
    # The others cannot find a program by its build ID, so they get the best file by name.
    programs = [*case.folder.glob("symbols/app*"), *case.folder.glob("**/*app")]
    # They also take minutes for an overflow.
    is_named = programs and not case.truth.get("unnamed") and "overflow" not in case.truth["kind"]
    for tool, stacks in (("gdb-multiarch", _by_gdb), ("eu-stack", _by_eu_stack)):
        right = is_named and _holds(case.check_stacks, stacks(case, programs[0], root), False)
        verdicts[f"Stack by {tool}"] = bool(right) if is_named else None
    return verdicts


def bench_processors(folder: Path) -> None:
    print("\n### The corpus, built with Debian's cross compilers\n")
    for index, (name, target) in enumerate(TARGETS.items()):
        verdicts = {}
        for each in sorted(set(NAMES) - NOT_PORTABLE - NO_CRASH.get(name, set())):
            case = target.case(each, folder / f"{name}-{each}", with_gcc=True)
            verdicts[each] = _judge_case(case, Case(each, folder / each), target.root)
        columns = list(next(iter(verdicts.values())))
        if not index:
            print(f"| Processor | {' | '.join(columns)} | Wrong |\n" + "|---" * 8 + "|")
        judged = [[v[key] for v in verdicts.values() if v[key] is not None] for key in columns]
        wrong = [each for each, v in verdicts.items() if False in [v[key] for key in columns[:4]]]
        cells = " | ".join(f"{sum(column)} of {len(column)}" for column in judged)
        print(f"| {name} | {cells} | {', '.join(wrong)} |", flush=True)


def _sample(target: Target, place: Path) -> list:
    """Cores at arbitrary instructions."""
    if not (place / "0.core").exists():
        place.mkdir(exist_ok=True)
        source = Path(__file__).parents[1] / "programs" / "busy_libraries.cc"
        run(*target.gcc("g++").split(), "-g", "-O2", source, "-o", place / "app")
        run(f"{target.triple}-strip", place / "app", "-o", place / "stripped")
        command = [sys.executable, emulated_core.__file__, target.processor, target.root, "./app"]
        settings = {"QEMU_SINGLESTEP": "1", "QEMU_STACK_SIZE": "256k", "SAMPLES": str(SAMPLES)}
        run(*command, cwd=place, env=settings, timeout=900)
    return sorted(place.glob("*.core"))


def bench_processors_anywhere(folder: Path) -> None:
    """The reference is the stack with all files, which has to reach main without a gap."""
    print("\n### Cores with an invented frame; with every frame of the modules at hand\n")
    print("| Processor | Reach `main` | Stripped | No libraries | Both |\n" + "|---" * 5 + "|")
    for name, target in TARGETS.items():
        place, libraries = folder / f"sampled-{name}", f"{target.root}/lib"
        file_sets = [[place / "stripped", libraries], [place / "app"], [place / "stripped"]]
        cores, whole, invented, complete = _sample(target, place), 0, [0] * 3, [0] * 3
        for core in cores:
            reference = report_with_only([place / "app", libraries], core)
            frames, pcs = (
                reference["threads"][0]["frames"],
                physical_addresses(reference["threads"][0]),
            )
            whole += any(f["function"] == "main" for f in frames) and not any(
                f.get("after_gap") for f in frames
            )
            app = next(module for module in reference["modules"] if module["name"] == "app")
            own = [pc for pc in pcs if int(app["start"], 16) <= pc < int(app["end"], 16)]
            for i, files in enumerate(file_sets):
                listed = physical_addresses(report_with_only(files, core)["threads"][0])
                invented[i] += not is_in_order(listed, pcs)
                complete[i] += is_in_order(own if i else pcs, listed)
        cells = " | ".join(f"{a}; {b / len(cores):.1%}" for a, b in zip(invented, complete))
        print(f"| {name} | {whole} of {len(cores)} | {cells} |", flush=True)
