"""The heap's verdict in reports, and `gdbext heap`."""

import json
import random
import shutil
import struct

import pytest

import gdbext as api
from support import ledger
from support.cores import crash
from support.corpus import AARCH64_ROOT
from support.elfcore import Core
from support.ledger import blocks_at, heap
from support.sanitized import c_program
from support.tools import PROGRAMS, ROOT, gdb, gdbext, report, run

QEMU = ("qemu-aarch64", "-L", AARCH64_ROOT)
HEADER = {"size": 40, "class": "Header"}


@pytest.fixture(scope="module")
def bug(tmp_path_factory):
    """Crashes bugs.cc in some way. Returns the core, and the address of the harmed block."""
    programs, cores = {}, {}

    def crashed(*way, flags=(), **options):
        if flags not in programs:
            program = programs[flags] = tmp_path_factory.mktemp("build") / "bugs"
            run("g++", "-O2", "-g", "-w", PROGRAMS / "heap/bugs.cc", "-o", program, *flags)
        key = repr((way, flags, options))
        if key not in cores:
            folder = tmp_path_factory.mktemp(way[0])
            core = crash(folder, programs[flags], *way, **options)
            lines = (folder / "output.txt").read_text().splitlines()
            cores[key] = core, next((line for line in lines if line.startswith("0x")), None)
        return cores[key]

    crashed.programs = programs
    return crashed


def summary(*arguments):
    return " ".join(gdbext("report", *arguments).stdout.partition("\nThread")[0].split())


def compressed(core):
    run("zstd", "-qf1", core)
    return core.with_suffix(".zst")


def by_class(census):
    return {
        group.get("class"): (group["size"], group["blocks"], group["unreferenced"]["blocks"])
        for group in reversed(census["groups"])  # of several sizes, the one with the most bytes
    }


@pytest.mark.parametrize("build", ["plain", "static", "i386", "gcore", "2.17", "2.28", "aarch64"])
def test_no_live_block_is_called_freed(tmp_path, build):
    flags = {"static": ["-static"], "i386": ["-m32"]}.get(build, [])
    flags = ledger.flags_for_glibc(build) if build.startswith("2.") else flags
    is_arm = build == "aarch64"
    program = ledger.build(tmp_path, *flags, compiler="aarch64-linux-gnu-" * is_arm + "gcc")
    core = crash(
        tmp_path, program, 7, 3, 6000, through_gdb=build == "gcore", emulator=QEMU * is_arm
    )
    outcomes = ledger.check_blocks(core, 500)
    assert outcomes["freed", "freed"] > 100 and not outcomes["freed", "in-use"]
    assert outcomes["live", "in-use"] == 500 or is_arm  # qemu records no thread pointers
    census, leaked = ledger.check_census(core, 3)
    assert census["arenas"] == 3 and (is_arm or not census["warnings"])
    assert census["unreferenced"]["blocks"] > 0.95 * leaked
    assert heap(compressed(core)) == census


@pytest.mark.parametrize(
    ("way", "expected", "sentence"),
    [
        (
            "use-after-free",
            {"state": "freed", "size": 72, "offset": 0},
            "points to a 72-byte block that has been freed",
        ),
        ("use-after-large-free", {"state": "freed", "size": 3000}, "that has been freed"),
        ("null-member", {"state": "in-use", "size": 72, "class": "Session"}, "null"),
        (
            "overrun-call",
            {"state": "damaged", "damage": "header", "offset": 0},
            "whose header was overwritten, and the block before it is a 40-byte Header",
        ),
        (
            "overrun-free",
            {"state": "damaged", "damage": "header"},
            "was overwritten, and the block before it is a 40-byte Header",
        ),
        ("overrun-top", {"state": "damaged"}, "the block before it is 5,000 bytes long"),
        ("write-after-large-free", {"damage": "link"}, "was written to after it was freed"),
        ("double-free", {"state": "freed", "size": 40}, "was freed twice"),
        ("double-free-fast", {"state": "freed", "size": 104}, "was freed twice"),
        ("double-free-large", {"state": "freed", "size": 3000}, "was freed twice"),
        ("double-free-merged", {"state": "freed"}, "was freed twice"),
        ("next-of-freed", {"state": "freed", "size": 216}, "is the link that free() wrote into"),
        ("erased-iterator", {"state": "freed", "size": 56}, "block that has been freed"),
    ],
)
def test_verdict(bug, tmp_path, way, expected, sentence):
    core, address = bug(way)
    whole = report(core)
    assert whole["crash"]["block"].items() >= {**expected, "address": address}.items()
    assert sentence in summary(core)
    gdbext("slim", core, "-o", tmp_path / "slim")
    gdbext("slim", tmp_path / "slim", "-o", tmp_path / "again")
    (tmp_path / "saved.json").write_text(json.dumps(whole))
    for other in ("slim", "again", "saved.json"):
        assert report(tmp_path / other)["crash"] == whole["crash"]
    kept = run("zstd", "-dc", tmp_path / "slim", input=b"").stdout
    assert b"A" * 24 not in kept or way == "overrun-call"  # there, the object is evidence


def test_class_keeps_its_name_through_python(bug):
    core, _ = bug("overrun-free")
    assert api.report(core).crash.block.previous.class_ == "Header"
    triage = gdbext("triage", "--format", "json", core, status=4).stdout
    assert '"class": "Header"' in triage and "class_" not in triage
    assert "is a 40-byte Header" in " ".join(gdbext("triage", core, status=4).stdout.split())


def test_verdict_without_libc(bug, tmp_path):
    core, address = bug("overrun-free")
    program = bug.programs[()]
    block = report("--sysroot", tmp_path, "--exe", program, core)["crash"]["block"]
    assert block["address"] == address and block["previous"].items() >= HEADER.items()
    census = heap("--sysroot", tmp_path, "--symbols", program.parent, bug("leak")[0])
    assert by_class(census)["Leak"] == (72, 1000, 1000)


def test_verdicts_on_i386(bug):
    flags = ("-m32", "-idirafter", "/usr/include/x86_64-linux-gnu")
    for way in ("use-after-free", "overrun-free", "double-free"):
        core, address = bug(way, flags=flags)
        assert report(core)["crash"]["block"]["address"] == address


def test_verdict_deep_in_a_large_heap(bug):
    for way in ("use-after-free", "use-after-large-free", "overrun-call"):
        core, address = bug(way, 300_000)
        assert report(compressed(core))["crash"]["block"]["address"] == address
    assert "block" not in report(bug("null-member", 300_000)[0])["crash"]


def test_no_verdict_without_evidence(bug):
    assert "block" not in report(bug("free-stack")[0])["crash"]


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc", "mimalloc"])
def test_other_allocators(bug, allocator):
    library = {"jemalloc": "2", "tcmalloc": "4", "mimalloc": "2"}[allocator]
    name = f"lib{allocator}{'_minimal' * (allocator == 'tcmalloc')}.so.{library}"
    core, address = bug("null-member", env={"LD_PRELOAD": name})
    assert "block" not in report(core)["crash"]
    done = gdbext("heap", core, "--address", address, status=None)
    assert allocator in done.stdout + done.stderr and "points" not in done.stdout


def test_size_of_a_failed_allocation(bug, tmp_path):
    core, _ = bug("bad-alloc")
    size = len("bad-alloc") * ((2**64 - 1) // 10)
    assert f"it asked for {size:,} bytes (14.4 EiB) `gdbext heap`" in summary(core)
    gdbext("slim", core, "-o", tmp_path / "slim")
    assert (
        report("--sysroot", tmp_path, "--exe", bug.programs[()], tmp_path / "slim")["crash"][
            "requested"
        ]
        == size
    )


@pytest.mark.parametrize("flags", [(), ("-s",), ("-fno-rtti",), ("-no-pie",)], ids=str)
def test_census(bug, flags):
    core, _ = bug("leak", flags=flags, through_gdb=flags == ("-no-pie",))
    census = heap(core)
    classes = by_class(census)
    assert (classes["Leak"], classes["Session"][:2]) == ((72, 1000, 1000), (72, 341))
    assert classes["Session"][2] <= 1 and census["mapped"]["blocks"] == 1
    assert (census["schema"], census["damage"], census["warnings"]) == (1, [], [])
    example = next(group["example"] for group in census["groups"] if group.get("class") == "Leak")
    inside = hex(int(example, 16) + 8)
    assert " ".join(gdbext("heap", core, "--address", inside).stdout.split()) == (
        f"{inside} points 8 bytes into a 72-byte Leak that is in use, from {example} on"
    )


def test_text(bug):
    core, _ = bug("leak")
    text = gdbext("heap", "-", input=compressed(core).read_bytes()).stdout.decode()
    assert "  70.3 KiB        1,000          72    70.3 KiB  Leak\n" in text
    assert " shared Header\n" in text
    assert "nothing refers to" in text and text.endswith("No damage was found.\n")
    assert max(map(len, text.splitlines())) <= 80 and "xxxx" not in text
    assert "std::_Sp_counted_ptr<Leak*, (__gnu_cxx" in gdbext("heap", "--all", core).stdout


@pytest.mark.parametrize(
    ("way", "damage"),
    [("overrun-by-one", "header"), ("overrun-call", "header"), ("write-after-free", "link")],
)
def test_damage(bug, way, damage):
    core, address = bug(way)
    census = heap(core)
    (found,) = census["damage"]
    assert (found["address"], found["damage"], found.get("unsure")) == (address, damage, None)
    assert by_class(census)["Session"][1] >= 39  # the count goes on after it
    assert heap(compressed(core)) == census


def test_a_list_with_a_wild_head_is_damage(bug):
    core, _ = bug("broken-list")
    (found,) = heap(core)["damage"]
    assert (found["damage"], found["size"]) == ("list", 200)
    assert report(core)["crash"]["block"] == found
    assert "a list of freed 200-byte blocks starts at an invalid" in gdbext("heap", core).stdout


def test_an_unread_part_is_not_called_undamaged(bug):
    text = gdbext("heap", bug("foreign-sbrk")[0]).stdout
    assert "could not be checked" in text and "No damage" not in text


def test_foreign_sbrk_is_no_damage(bug):
    census = heap(bug("foreign-sbrk")[0])
    sessions = sum(each["blocks"] for each in census["groups"] if each.get("class") == "Session")
    assert (census["damage"], sessions) == ([], 5041)


def test_dumps_without_a_heap(bug, corpus, tmp_path):
    core, _ = bug("leak")
    gdbext("slim", core, "-o", tmp_path / "slim")
    (tmp_path / "saved.json").write_text(json.dumps(report(core)))
    (tmp_path / "cut").write_bytes(core.read_bytes()[: 1 << 20])
    shutil.copy(corpus("musl-abort").core, tmp_path / "musl")
    messages = {
        "slim": "slim core",
        "saved.json": "saved report",
        "cut": "truncated",
        "musl": "glibc's",
    }
    for name, message in messages.items():
        assert message in gdbext("heap", tmp_path / name, status=1).stderr.partition(name)[2]
    assert "hex digits" in gdbext("heap", core, "--address", "main", status=2).stderr
    assert blocks_at(core, [0, 2**64 - 1]) == [None, None]


def test_in_gdb(bug):
    core, _ = bug("leak")
    program, command = bug.programs[()], "crash-heap --format json"
    for start in (f"core-file {core}", "run leak"):
        output = gdb(start, command, arguments=[program]).stdout
        assert by_class(json.loads(output[output.index("{\n") :]))["Leak"] == (72, 1000, 1000)
    assert "no core or process" in gdb("crash-heap", status=None).stderr


def mutated(core, chance):
    """Overwrites words that malloc relies on, with values that are nearly right or absurd."""
    loads = [load for load in core.loads if load.flags & 2 and load.data]
    low, high = loads[0].address, loads[-1].address
    for load in loads:
        load.data = bytearray(load.data)
    words = [
        (load, 8 * index, value)
        for load in loads
        for index, (value,) in enumerate(struct.iter_unpack("<Q", load.data[:200_000]))
        if low <= value <= high or (value % 16 in (1, 5) and value < 1 << 20)
    ]
    while True:
        chosen = chance.sample(words, chance.choice([3, 30, 300]))
        for load, at, value in chosen:
            own = load.address + at
            choices = [0, 2**64 - 1, 2**63, value + 16, value ^ 1, value ^ 2, own, own - 16]
            choices += [own ^ own >> 12, chance.choice(words)[2]]
            struct.pack_into("<Q", load.data, at, chance.choice(choices))
        yield core
        for load, at, value in chosen:
            struct.pack_into("<Q", load.data, at, value)


def test_damaged_heaps_under_the_sanitizers(bug, c_test, tmp_path):
    chance, files = random.Random(1), []
    threaded = crash(tmp_path, ledger.build(tmp_path), 1, 2, 400, stack_kib=256)
    for number, original in enumerate([threaded, bug("double-free-fast")[0]]):
        for turn, core in zip(range(25), mutated(Core(original), chance)):
            file = core.write(tmp_path / f"{number}-{turn}")
            files.append(compressed(file) if turn % 2 else file)
    sources = [ROOT / "tests/fuzz" / name for name in ("heap.c", "harness.c", "replay.c")]
    program = c_program(c_test("containers").parent, "fuzz-heap", sources)
    (tmp_path / ".root").symlink_to("/")
    assert run(program, *files, env={"FUZZ_FILES": tmp_path}).stderr.split() == list(
        map(str, files)
    )


def test_a_long_list_in_random_order(tmp_path):
    """The census takes shortcuts through it, and they must reach no block that is leaked."""
    run("gcc", "-O0", PROGRAMS / "heap/shuffled.c", "-o", tmp_path / "app")
    assert heap(crash(tmp_path, "./app"))["unreferenced"]["blocks"] == 2 * 50_000
