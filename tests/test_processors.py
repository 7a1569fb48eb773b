"""ARM32, RISC-V and POWER give the stacks, causes and ids that x86-64 gives.

The benchmark `processors` runs the whole corpus on each, with gcc.
"""

import functools
import itertools
import random
import re
import struct

import pytest
from test_causes_abort import THROWN
from test_waits import DESCRIPTORS, LOCKS, locks_of, waits_of

from support import ledger, minidump
from support.cores import crash
from support.processors import TARGETS, report_with_only
from support.stacks import physical_addresses
from support.tools import PROGRAMS, functions, gdb, gdbext, report, run

CASES = ["assert-first", "null-call", "altstack-reraise", "crash-in-handler", "double-free",
         "overflow-mutual-thread", "uncaught-exception", "deadlock", "smashed-canary"]  # fmt: skip
PROCESSORS = ["thumb", "riscv64", "ppc64le"]


@pytest.fixture(scope="module")
def cross(tmp_path_factory):
    @functools.lru_cache(maxsize=None)
    def cross(target, name, flags="-funwind-tables"):
        # clang 14 has no working __builtin_dwarf_cfa for these.
        if name.startswith("smashed") and target != "ppc64le":
            above = 8 * (target == "thumb")
            flags += f" '-D__builtin_dwarf_cfa()=((char *)__builtin_frame_address(0) + {above})'"
        return TARGETS[target].case(name, tmp_path_factory.mktemp(name) / "case", flags=flags)

    return cross


@pytest.fixture(scope="module")
def core_of(tmp_path_factory):
    @functools.lru_cache(maxsize=None)
    def build(target, source, flags):
        program = tmp_path_factory.mktemp("program") / "app"
        compiler = TARGETS[target].clang("g++" if source.endswith(".cc") else "gcc")
        run(
            *f"{compiler} {flags} -g -w -pthread".split(),
            PROGRAMS / "report" / source,
            "-o",
            program,
        )
        return program

    def core_of(target, source, flags, how):
        program = build(target, source, flags)
        return crash(tmp_path_factory.mktemp(how), program, how, emulator=TARGETS[target].emulator)

    return core_of


def findings(found):
    threads = [physical_addresses(thread) for thread in found["threads"]]
    return found["crash"], found["fingerprint"]["id"], found["complete"], threads


@pytest.mark.parametrize(
    ("target", "name"),
    [
        *itertools.product(PROCESSORS, CASES),
        *itertools.product(["arm"], ["assert-first", "altstack-reraise", "plain-o0", "wild-jump"]),
    ],
)
def test_a_case_with_and_without_the_libraries(cross, corpus, tmp_path, target, name):
    case = cross(target, name)
    whole, alone = case.report(), report_with_only([case.folder], case.core)
    assert whole["process"]["arch"] == TARGETS[target].processor
    for found in (whole, alone):
        case.check_stacks(found, lines=not name.startswith("smashed"))
        case.check_cause(found)
        assert found["fingerprint"]["id"] == corpus(name).report()["fingerprint"]["id"]
    assert whole["complete"] == corpus(name).report()["complete"], whole["warnings"]
    assert {thread["stop"] for thread in whole["threads"]} == {"outermost"}
    for fewer, thread in zip(alone["threads"], whole["threads"]):
        assert set(physical_addresses(fewer)) <= set(physical_addresses(thread))

    gdbext("slim", case.core, "-o", tmp_path / "slim")
    assert findings(report(tmp_path / "slim")) == findings(whole)


@pytest.mark.parametrize("target", TARGETS)
def test_a_stripped_program_without_unwind_tables(cross, tmp_path, target):
    case = cross(target, "double-free", "-fno-unwind-tables -fno-asynchronous-unwind-tables")
    run("llvm-strip", case.folder / "app", "-o", tmp_path / "app")
    stripped = report_with_only([tmp_path / "app", f"{TARGETS[target].root}/lib"], case.core)
    case.check_stacks(case.report())
    assert "t_release" not in functions(stripped["threads"][0])
    assert findings(stripped)[3] == findings(case.report())[3]


@pytest.mark.parametrize("target", ["thumb", "arm"])
def test_the_unwind_index_is_used_where_there_is_no_debug_frame(cross, tmp_path, target):
    case = cross(target, "overflow-direct")
    run("llvm-strip", "-g", case.folder / "app", "-o", tmp_path / "app")
    found = report_with_only([tmp_path / "app"], case.core)
    case.check_stacks(found, lines=False)
    assert {f["trust"] for f in found["threads"][0]["frames"] if f["function"] == "main"} == {"cfi"}


@pytest.mark.parametrize("target", PROCESSORS)
def test_a_slim_core_has_stand_ins_for_the_libraries(cross, tmp_path, target):
    case = cross(target, "uncaught-exception")
    gdbext("slim", case.core, "-o", tmp_path / "slim")
    elsewhere = report_with_only([case.folder], tmp_path / "slim")
    assert elsewhere["threads"] == case.report()["threads"]
    assert findings(elsewhere) == findings(case.report())


@pytest.mark.parametrize("target", ["thumb", "ppc64le"])
def test_a_core_of_qemus_own(tmp_path, target):
    """It has no siginfo, so the instruction must give the address."""
    chosen = TARGETS[target]
    qemu = (f"qemu-{chosen.processor}", "-L", chosen.root)
    case = chosen.case("inline-o2", tmp_path / "case", emulator=qemu)
    found = case.report("--sysroot", chosen.root, dump=case.core)
    case.check_stacks(found)
    case.check_cause(found)


@pytest.mark.parametrize("target", ["thumb", "ppc64le"])
def test_gdb_finds_the_files_of_a_core_of_qemus_own(tmp_path, target):
    """It has no ELF headers, from which gdb would learn where a PIE was loaded."""
    chosen = TARGETS[target]
    qemu = (f"qemu-{chosen.processor}", "-L", chosen.root)
    case = chosen.case("null-call", tmp_path / "case", flags="-fPIE -pie", emulator=qemu)
    own = [name for name in functions(case.report("--sysroot", chosen.root)["threads"][0]) if name]
    load = f"crash-load --sysroot {chosen.root} {case.core}"
    shown = gdb(load, "bt", "x/wx main", program="gdb-multiarch").stdout
    names = re.findall(r"^#\d+ +(?:0x\w+ in )?(t_\w+|main) ", shown, re.MULTILINE)
    assert names[1:] == own[: own.index("main") + 1], shown
    assert int(shown.split()[-1], 16)


def test_a_stripped_interpreter_without_libc(core_of, tmp_path):
    core = core_of("thumb", "interpreter.c", "-O2", "run")
    whole = report(core)
    program = whole["process"]["executable"]
    run("llvm-strip", program, "-o", tmp_path / "app")
    stripped = report_with_only([tmp_path / "app"], core)
    assert functions(whole["threads"][0])[:4] == ["store", "interpret", "load", "main"]
    assert (
        physical_addresses(stripped["threads"][0])[:4]
        == physical_addresses(whole["threads"][0])[:4]
    )


@pytest.mark.parametrize("name", ["assert-first", "throw-through-noexcept"])
def test_a_return_address_that_was_never_saved(cross, tmp_path, name):
    """Without unwind tables, clang does not save it before a call that never returns."""
    case = cross("thumb", name, "")
    run("llvm-strip", case.folder / "app", "-o", tmp_path / "app")
    stripped = report_with_only([tmp_path / "app", f"{TARGETS['thumb'].root}/lib"], case.core)
    case.check_cause(case.report())
    for found in (case.report(), stripped):
        assert any("frames may be lost" in warning for warning in found["warnings"])
        assert not [f for f in functions(found["threads"][0]) if f and f.startswith("x_")]


def test_division_by_zero_without_a_divide_instruction(cross, corpus):
    case = cross("thumb", "tail-calls-sigfpe", "-fno-optimize-sibling-calls")
    found = case.report()
    case.check_cause(found)
    assert found["fingerprint"]["id"] == corpus("tail-calls-sigfpe").report()["fingerprint"]["id"]


@pytest.mark.parametrize("target", ["thumb", "riscv64"])
def test_a_return_to_an_overwritten_address(cross, target):
    """The function that returned is gone by then."""
    found = cross(target, "smashed-return").report()
    assert found["crash"]["kind"] == "stack-smashed"
    assert functions(found["threads"][0])[1:3] == ["t_handle_request", "t_serve"]


@pytest.mark.parametrize("target", TARGETS)
def test_the_text_of_an_exception(core_of, target):
    for how in ("long-member", "literal", "rethrow"):
        found = report(core_of(target, "last_words.cc", "-O0", how))["crash"]
        assert (found["kind"], found["message"]) == ("uncaught-exception", THROWN[how])


@pytest.mark.parametrize("target", PROCESSORS)
def test_every_kind_of_wait(core_of, target):
    found = report(core_of(target, "waits.c", "-O2", "every-kind"))
    assert locks_of(found, LOCKS) == LOCKS
    for call, number in DESCRIPTORS.items():
        wait = waits_of(found)[f"t_{call}"]
        assert (wait["call"], wait["descriptor"]) == (call, number)


@pytest.mark.parametrize("target", PROCESSORS)
@pytest.mark.parametrize(
    ("is_slim", "has_libraries"), [(False, True), (False, False), (True, False)]
)
def test_gdb_shows_the_reports_frames(cross, tmp_path, target, is_slim, has_libraries):
    """On its own, gdb stops within a libc that has no call-frame information."""
    case = cross(target, "double-free")
    gdbext("slim", case.core, "-o", tmp_path / "slim")
    dump = tmp_path / "slim" if is_slim else case.core
    options = "" if has_libraries else f"--sysroot {tmp_path} --symbols {case.folder}"
    shown = gdb(f"crash-load {options} {dump}", "bt", program="gdb-multiarch").stdout
    names = re.findall(r"^#\d+ +(?:0x\w+ in )?(t_\w+|main) ", shown, re.MULTILINE)
    assert names == ["t_release", "t_release", "t_disconnect", "main"], shown


def test_the_heap_of_a_core_without_thread_pointers(tmp_path):
    """They lead to the threads' caches, so an ARM32 core's have to be found in its memory."""
    thumb = TARGETS["thumb"]
    program = ledger.build(tmp_path, *thumb.clang().split()[1:], compiler="clang")
    core = crash(tmp_path, program, 7, 3, 2000, emulator=thumb.emulator)
    outcomes = ledger.check_blocks(core, 200)
    assert outcomes["live", "in-use"] == 200 and not outcomes["freed", "in-use"]
    assert ledger.check_census(core, 3)[0]["warnings"] == []


def test_an_arm32_minidump(cross, tmp_path):
    """No producer runs under qemu-user, so a real core's state is laid out as Breakpad does."""
    case = cross("thumb", "assert-first")
    whole, image = case.report(), case.core.read_bytes()
    segments = [struct.unpack_from("<5I", image, 52 + 32 * i) for i in range(image[44])]
    registers = image[segments[0][1] + 20 + 72 :][: 17 * 4]
    (sp,) = struct.unpack_from("<I", registers, 13 * 4)
    _, offset, start, _, size = next(each for each in segments[1:] if 0 <= sp - each[2] < each[4])
    content = minidump.assemble(
        processor=5,
        signal=6,
        context=struct.pack("<I", 0x4000_0002) + registers + bytes(296),
        stack=(sp, image[offset + sp - start : offset + size]),
        modules=whole["modules"],
    )
    (tmp_path / "a.dmp").write_bytes(content)
    found = report(tmp_path / "a.dmp")
    assert findings(found)[1:] == findings(whole)[1:]
    assert found["crash"]["kind"] == "assertion"
    assert "Assertion `" in found["crash"]["message"]


@pytest.mark.parametrize("target", PROCESSORS)
def test_a_big_endian_core_is_refused(cross, tmp_path, target):
    image = bytearray(cross(target, "null-call").core.read_bytes()[:8192])
    image[5], image[16:18], image[18:20] = 2, image[17:15:-1], image[19:17:-1]
    (tmp_path / "core").write_bytes(image)
    assert "little-endian" in gdbext("report", tmp_path / "core", status=1).stderr


@pytest.mark.parametrize("target", PROCESSORS)
def test_damaged_code_and_tables_do_no_harm(cross, tmp_path, target):
    case = cross(target, "uncaught-exception")
    run("llvm-strip", case.folder / "app", "-o", tmp_path / "whole")
    listing = run("readelf", "-SW", tmp_path / "whole").stdout
    pattern = r"\.(?:text|plt|ARM\.ex\w+) +\w+ +\w+ (\w+) (\w+)"
    sections = [(int(at, 16), int(size, 16)) for at, size in re.findall(pattern, listing)]
    chance = random.Random(1)
    for attempt in range(20):
        image = bytearray((tmp_path / "whole").read_bytes())
        for (at, size), _ in itertools.product(sections, range(attempt)):
            image[min(at + chance.randrange(size), len(image) - 1)] = chance.randrange(256)
        (tmp_path / f"{attempt}").write_bytes(image)
        found = report_with_only([tmp_path / f"{attempt}"], case.core)
        assert found["crash"]["signal"] == "SIGABRT"
