"""Minidumps from real producers give the stack, the cause and the fingerprint of the core."""

import json
import os
import random
import re
import shutil
import signal
import struct

import pytest
from test_corpus import QEMU

from gdbext import _native
from gdbext.model import Site
from gdbext.reports.saved import from_json
from gdbext.session import Session
from gdbext.triage.sites import compare
from support import crashpad, minidump
from support.corpus import AARCH64_ROOT, CASES, NAMES, Case, wait_for_rest
from support.elfcore import NT_PRSTATUS, Core
from support.minidump import EXCEPTION, MEMORY, MODULES, SYSTEM, THREADS, Minidump, as_breakpad
from support.servers import debuginfod
from support.tools import functions, gdbext, report, run, shell

LINKED_IN = ("i386-assert", "musl-abort", "static-lto")
# They handle the signal themselves, or are about what happens to a core or to files afterwards.
NOT_APPLICABLE = {"altstack-reraise", "gcore-snapshot", "truncated-core"} | {
    name for name in NAMES if "after" in json.loads((CASES / name / "case.json").read_text())
}
APART = ("deadlock", "overflow-direct", "overflow-shallow", "jit-frame-pointers")
PRELOADED = sorted(set(NAMES) - NOT_APPLICABLE - set(LINKED_IN) - set(APART))


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    """crash(case) runs it again, under Crashpad."""
    folder = tmp_path_factory.mktemp("crashpad")

    def crash(case, **options):
        def abort(process):
            if "when_asleep" in case.spec:
                os.kill(wait_for_rest(folder, process), signal.SIGABRT)

        return crashpad.crash(
            folder / "database",
            *case.spec.get("run", ["./app"]),
            cwd=case.folder,
            stack_kib=case.spec.get("stack_kib", 8192),
            when_started=abort,
            **options,
        )

    return crash


@pytest.fixture(scope="module")
def from_lldb(corpus, tmp_path_factory):
    """A dump with the /proc streams that Breakpad also writes."""
    program = corpus("inline-o2").folder / "app"
    return minidump.by_lldb(tmp_path_factory.mktemp("lldb"), program, env=["SECRET=hunter2"])


def check_same_bug(found, core):
    """Without the heap, a site may have fewer descriptions, but never other ones."""
    less, whole = found["fingerprint"], core["fingerprint"]
    assert {**less, "site": None} == {**whole, "site": None}
    assert less["site"].get("at") == whole["site"].get("at")
    assert compare(from_json(Site, whole["site"]), from_json(Site, less["site"])).matches


def check_against_core(case, dump, *arguments):
    found, core = case.report(*arguments, dump=dump), case.report(*arguments)
    case.check_stacks(found)
    assert found["crash"]["signal"] == core["crash"]["signal"]
    assert found["crash"]["kind"] == core["crash"]["kind"]
    check_same_bug(found, core)
    assert found["process"]["arch"] == core["process"]["arch"]
    return found, core


@pytest.mark.parametrize("name", PRELOADED)
def test_crashpad(corpus, crash, name):
    case = corpus(name)
    found, core = check_against_core(case, crash(case))
    assert found["complete"] == core["complete"], found["warnings"]
    assert len(found["threads"]) == len(core["threads"])
    if core["crash"]["kind"] in ("assertion", "heap-corruption", "uncaught-exception"):
        assert found["crash"]["message"] in core["crash"]["message"]


@pytest.mark.parametrize(
    ("name", "compiler"),
    [
        ("assert-first", "gcc -O0 -no-pie -fno-pie"),
        ("assert-second", "clang -O2"),
        ("assert-first", "musl-gcc -O2 -Wl,--build-id"),
        ("assert-first", "gcc -O2 -m32"),
        ("uncaught-exception", "g++ -O0"),
        ("uncaught-exception", "g++ -O2 -static-libstdc++ -no-pie -fno-pie"),
        ("uncaught-exception", "clang++ -O2 -fuse-ld=lld -Wl,--build-id"),
        ("uncaught-exception", "g++ -O2 -m32"),
        ("inline-o2", "gcc -O2 -m32"),
    ],
)
def test_crashpad_linked_in(tmp_path, crash, name, compiler):
    include = " -idirafter /usr/include/x86_64-linux-gnu -idirafter /usr/include"
    tool = re.sub(r"g\+\+", "gcc", compiler.replace("clang++", "clang"))
    shell(f"{tool}{include} -w -c {crashpad.CLIENT} -o client.o", tmp_path)

    def edit(command):
        return re.sub(
            r"^\S+(.*)", rf"{compiler}{include}\1 ../client.o", re.sub(r" -O\d", "", command)
        )

    case = Case(name, tmp_path / "case", edit)
    check_against_core(case, crash(case, preload=False), "--symbols", case.folder)


def test_files_from_a_server(tmp_path, crash):
    """A module's code is known only once its file has arrived."""
    case = Case("wild-jump", tmp_path / "case")
    dump, core = crash(case), case.report()
    (tmp_path / "served").mkdir()
    shutil.move(case.folder / "app", tmp_path / "served")
    with debuginfod(tmp_path / "served") as url:
        found = report(dump, env={"DEBUGINFOD_URLS": url})
    case.check_stacks(found)
    assert found["crash"]["kind"] == core["crash"]["kind"]
    check_same_bug(found, core)


def test_static_program(crash, tmp_path):
    case = Case("static-lto", tmp_path / "case", lambda command: f"{command} {crashpad.CLIENT}")
    found = report(crash(case, preload=False))
    assert functions(found["threads"][0]) == [None]
    assert "lists no modules" in found["warnings"][0]
    check_against_core(case, minidump.by_lldb(tmp_path, case.folder / "app"))


def test_heap_corruption_without_libc_debug_information(corpus, crash, tmp_path, monkeypatch):
    case, open_session = corpus("double-free"), _native.open_session
    monkeypatch.setattr(
        _native,
        "open_session",
        lambda **options: open_session(**{**options, "system_debug": str(tmp_path)}),
    )
    with Session() as session:
        found = session.read(crash(case))
    assert "malloc_printerr" not in [frame.function for frame in found.threads[0].frames]
    assert found.fingerprint.id == case.report()["fingerprint"]["id"]


@pytest.mark.parametrize(
    "name", ["null-call", "assert-first", "uncaught-exception", "jit-frame-pointers"]
)
def test_lldb(corpus, tmp_path, name):
    case = corpus(name)
    _, *arguments = case.spec.get("run", ["./app"])
    check_against_core(case, minidump.by_lldb(tmp_path, case.folder / "app", *arguments))


@pytest.mark.parametrize("name", APART)
def test_what_crashpad_leaves_out_makes_no_wrong_frame(corpus, crash, name):
    case = corpus(name)
    found, core = case.report(dump=crash(case)), case.report()
    assert found["crash"]["kind"] == ("killed" if name == "deadlock" else core["crash"]["kind"])
    true_frames = iter(functions(core["threads"][0]))
    assert all(function in true_frames for function in functions(found["threads"][0]))
    assert not [warning for warning in found["warnings"] if "overwritten" in warning]
    if name.startswith("overflow"):
        assert found["fingerprint"]["id"] == core["fingerprint"]["id"]


def test_environment_only_when_asked(corpus, crash, from_lldb):
    for dump in (crash(corpus("inline-o2"), env={"SECRET": "hunter2"}), from_lldb):
        assert "hunter2" not in json.dumps(report(dump))
        text = gdbext("report", "--env", dump).stdout
        assert "SECRET=hunter2" in text
        assert re.search(r"Command line\n +\S*/app\n", text)


@pytest.mark.parametrize("pack", ["cat", "zstd", "gzip -1"])
def test_compressed_and_piped(corpus, crash, from_lldb, tmp_path, pack):
    for dump in (crash(corpus("inline-o2")), from_lldb):
        packed = f"{pack} < {dump} | tee packed | gdbext report --format json -"
        assert json.loads(shell(packed, tmp_path).stdout) == report(dump)
        assert report(tmp_path / "packed") == report(dump)


@pytest.mark.parametrize("flags", ["", "-Wl,--build-id=none"])
def test_another_build_is_not_used(tmp_path, crash, flags):
    case = Case("plain-o0", tmp_path / "case", lambda command: f"{command} {flags}")
    dump = crash(case)
    (tmp_path / "kept").mkdir()
    shutil.move(case.folder / "app", tmp_path / "kept")
    source = "int x_other[99] = {1}; int main(void) { return 0; }"
    run("gcc", "-g", *flags.split(), "-xc", "-", "-o", case.folder / "app", input=source)
    found = report(dump)
    assert not found["complete"]
    assert {f["function"] for f in found["threads"][0]["frames"] if f["module"] == "app"} == {None}
    assert "coredump_filter" not in "".join(found["warnings"])
    assert ("link with -Wl,--build-id" in "".join(found["warnings"])) == bool(flags)
    case.check_stacks(report("--symbols", tmp_path / "kept", dump))


def test_breakpad_layout(corpus, from_lldb, tmp_path):
    found, _ = check_against_core(corpus("inline-o2"), as_breakpad(from_lldb).write(tmp_path / "b"))
    assert found["process"]["pid"] == found["crash"]["thread"]
    assert found["crash"]["address"] == "0x18"


def test_breakpad_cuts_a_deep_stack(tmp_path):
    source = """void t_down(int n) { volatile char room[999]; room[0] = 0; n ? t_down(n - 1) :
        (void)*(volatile int *)0; } int main(void) { t_down(99); }"""
    run("gcc", "-g", "-xc", "-", "-o", tmp_path / "app", input=source)
    dump = as_breakpad(minidump.by_lldb(tmp_path, tmp_path / "app")).write(tmp_path / "b")
    found = report(dump)
    assert set(functions(found["threads"][0])) == {"t_down"}
    [warning] = found["warnings"]
    assert (
        f"{found['crash']['thread']} ends early: the rest of the stack is not in the dump."
        in warning
    )


def test_breakpad_hashes_a_file_without_a_build_id(tmp_path):
    case = Case("plain-o0", tmp_path / "case", lambda command: f"{command} -Wl,--build-id=none")
    file = as_breakpad(minidump.by_lldb(tmp_path, case.folder / "app"))
    sections = run("readelf", "-SW", case.folder / "app").stdout
    offset, size = (
        int(n, 16) for n in re.search(r"\.text +\w+ +\w+ (\w+) (\w+)", sections).groups()
    )
    image, digest = (case.folder / "app").read_bytes(), 0
    for at in range(offset, offset + min(size, 4096), 16):
        digest ^= int.from_bytes(image[at : at + 16], "little")
    for flip in (0, 1):
        identity = file.append(b"LEpB" + (digest ^ flip).to_bytes(16, "little"))
        file.put("II", file.records(MODULES, minidump.MODULE_SIZE)[0] + 76, *identity)
        assert ("main" in functions(report(file.write(tmp_path / "b"))["threads"][0])) == (not flip)


def test_sentry_native_layout(corpus, crash, tmp_path):
    """Its own writer marks the signal, has no si_code or pid, and may list only a module's code."""
    case = corpus("inline-o2")
    file = Minidump(crash(case))
    file.streams = {kind: file.streams[kind] for kind in (SYSTEM, THREADS, MODULES, EXCEPTION)}
    file.put("II", file.offset(EXCEPTION) + 8, 0x40000000 | signal.SIGSEGV, 0)
    program = file.records(MODULES, minidump.MODULE_SIZE)[0]
    file.put("QI", program, file.get("Q", program)[0] + 4096, 4096)
    check_against_core(case, file.write(tmp_path / "s"))


def test_dump_on_request_is_a_snapshot(corpus, crash, tmp_path):
    file = Minidump(crash(corpus("inline-o2")))
    file.put("I", file.offset(EXCEPTION) + 8, 0xFFFFFFFF)
    assert report(file.write(tmp_path / "d"))["crash"]["kind"] == "snapshot"


@pytest.mark.parametrize(
    ("name", "processor", "bits"),
    [
        ("inline-o2", 0x8003, 48),
        ("inline-o2", 12, 39),
        ("assert-first", 12, 42),
        ("uncaught-exception", 12, 47),
    ],
)
def test_aarch64(corpus, crash, tmp_path, name, processor, bits):
    """No producer runs under qemu-user, so a real core's state goes into a real minidump."""

    def edit(command):
        return re.sub(r"^\S+", r"aarch64-linux-gnu-\g<0> -static", command)

    def signed(word):
        """As a kernel with that many bits of address would have it."""
        return word | (0x5555 << bits) % (1 << 55) if word in returns else word

    case = Case(name, tmp_path / "case", edit, QEMU)
    core, file = Core(case.core), Minidump(crash(corpus("inline-o2")))
    status = next(note for kind, note in core.notes if kind == NT_PRSTATUS)
    registers = status[132 : 132 + 33 * 8]
    (sp,) = struct.unpack_from("<Q", registers, 31 * 8)
    stack = next(load for load in core.loads if 0 <= sp - load.address < load.size)
    del file.streams[MEMORY], file.streams[minidump.CRASHPAD]
    (number,) = struct.unpack_from("<H", status, 32)
    file.put("II", file.offset(EXCEPTION) + 8, number, 0)
    file.put("H", file.offset(SYSTEM), processor)
    file.put("II", file.offset(EXCEPTION) + 160, *file.append(bytes(8) + registers + bytes(640)))
    returns = {int(frame["pc"], 16) for frame in case.report()["threads"][0]["frames"][1:]}
    words = [word for (word,) in struct.iter_unpack("<Q", stack.data[sp - stack.address :])]
    assert sp >> 38 == 1 and returns & set(words)
    piece = file.append(struct.pack(f"<{len(words)}Q", *map(signed, words)))
    file.put("QII", file.records(THREADS, minidump.THREAD_SIZE)[0] + 24, sp, *piece)
    identity = re.search(r"Build ID: (\w+)", run("readelf", "-n", case.folder / "app").stdout)[1]
    program = file.records(MODULES, minidump.MODULE_SIZE)[0]
    file.put("I", file.offset(MODULES), 1)
    file.put("QI", program, 0x400000, 0x100000)
    file.put("II", program + 76, *file.append(b"LEpB" + bytes.fromhex(identity)))
    arguments = ("--symbols", case.folder, "--sysroot", AARCH64_ROOT)
    check_against_core(case, file.write(tmp_path / "a"), *arguments)


@pytest.mark.parametrize(
    ("stream", "field", "value", "message"),
    [
        (SYSTEM, 20, 2, "a system other than Linux"),
        (SYSTEM, 0, 1, "not an x86-64, i386, AArch64 or ARM32 minidump"),
        (EXCEPTION, 164, 1 << 30, "lacks the registers of its crashed thread"),
    ],
)
def test_refusals_name_the_cause(corpus, crash, tmp_path, stream, field, value, message):
    file = Minidump(crash(corpus("inline-o2")))
    file.put("I", file.offset(stream) + field, value)
    assert message in gdbext("report", file.write(tmp_path / "d"), status=1).stderr


def test_gdb_cannot_load_one(corpus, crash):
    done = gdbext("debug", crash(corpus("inline-o2")), status=None)
    assert "is a minidump, and gdb loads only cores" in done.stderr


def test_truncated_stack_is_reported_as_such(corpus, crash, tmp_path):
    dump = crash(corpus("inline-o2"))
    file = Minidump(dump)
    (stack,) = file.get("I", file.records(THREADS, minidump.THREAD_SIZE)[0] + 36)
    (tmp_path / "cut").write_bytes(file.image[: stack + 64])
    found, whole = report(tmp_path / "cut"), functions(report(dump)["threads"][0])
    assert not found["complete"]
    assert "truncated" in found["warnings"][0]
    assert "ulimit" not in found["warnings"][0]
    kept = functions(found["threads"][0])
    assert kept == whole[: len(kept)]


@pytest.mark.parametrize("name", ["uncaught-exception", "assert-first", "breakpad"])
def test_damaged_ones_are_clean(c_test, corpus, crash, from_lldb, tmp_path, name):
    file = as_breakpad(from_lldb) if name == "breakpad" else Minidump(crash(corpus(name)))
    image = file.write(tmp_path / "whole").read_bytes()
    places = [(32, 0), (12 * len(file.streams), file.get("I", 12)[0]), *file.streams.values()]
    chance = random.Random(name)
    dumps = []
    for number in range(150):
        damaged = bytearray(image)
        if number < 20:
            original = from_lldb.read_bytes() if name == "breakpad" else image
            damaged = original[: chance.randrange(len(original))]
        for _ in range(chance.randrange(1, 12) * (number >= 20)):
            size, offset = chance.choice([*places, (len(image), 0)])
            at, elsewhere = (
                offset + chance.randrange(size) // 4 * 4,
                chance.randrange(len(image) - 8),
            )
            words = [b"\xff" * 8, bytes(8), b"\1\0\0\0", image[elsewhere : elsewhere + 4]]
            word = chance.choice(words)
            damaged[at : at + len(word)] = word
        dumps.append(tmp_path / f"dump{number}")
        dumps[-1].write_bytes(damaged)
    results = run(c_test("whole_reports"), tmp_path / "cache", tmp_path / "none", *dumps).stdout
    for dump in dumps:
        dump.unlink()
    assert len(results.split()) == len(dumps)
    assert 0 < results.count("error") < len(dumps) * 2 / 3
