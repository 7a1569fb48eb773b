"""Input past each limit of docs/limits.md is refused, in little time and memory."""

import gzip
import lzma
import resource
import struct

import pytest

from gdbext import _native
from support import cores, crashpad, logs
from support.elfcore import NT_FILE, NT_PRSTATUS, PAGE, PN_XNUM, PT_LOAD, PT_NOTE, Core, Load
from support.fuzzing import apport_report
from support.minidump import MODULES, THREADS, Minidump
from support.tools import gdbext, report, run, shell

MIB, GIB = 1 << 20, 1 << 30
PACKERS = {
    "zstd": lambda data: run("zstd", input=data).stdout,
    "lz4": lambda data: run("lz4", input=data).stdout,
    "xz": lambda data: lzma.compress(data, preset=0),
    "gzip": lambda data: gzip.compress(data, 1),
}
zstd = PACKERS["zstd"]


def capped(megabytes=300, seconds=10):
    def apply():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)
        resource.setrlimit(resource.RLIMIT_FSIZE, (GIB,) * 2)

    return {"preexec_fn": apply, "env": {"MALLOC_ARENA_MAX": 1}}


def refused(dump, words, command="report", **caps):
    done = gdbext(command, dump, status=1, **capped(**caps))
    assert_one_message(done, words)


def assert_one_message(done, words):
    [line] = done.stderr.splitlines()
    cause, _, next_step = line.partition("; ")
    assert words in cause
    assert next_step
    assert not done.stdout


def write(folder, *parts, size=None):
    with open(folder / "dump", "wb") as file:
        file.writelines(parts)
        file.truncate(size)
    return folder / "dump"


def bomb(piece, size, pack=zstd):
    """`size` bytes of `piece` over and over, packed."""
    block = piece * (16 * MIB // len(piece))
    return pack(block) * -(-size // len(block))


def core_start(case, *segments, count=None):
    """The header and the table, for segments of a kind, an offset and a size."""
    header = bytearray(Core(case.core).header)
    struct.pack_into("<QQ", header, 32, 64, 0)
    struct.pack_into("<H", header, 56, count or len(segments))
    return bytes(header) + b"".join(table_entry(*segment) for segment in segments)


def table_entry(kind, offset, size, address=0):
    return struct.pack("<IIQQQQQQ", kind, 4, offset, address, 0, size, size, 4)


def files_note_start(count, size):
    return struct.pack("<III8sQQ", 5, 16 + size, NT_FILE, b"CORE", count, PAGE)


@pytest.fixture
def case(corpus):
    return corpus("inline-o2")


def test_size_of_a_core(case, tmp_path):
    start = core_start(case, (PT_LOAD, PAGE, (4 << 40) + 1))
    for command in ("report", "debug"):
        refused(write(tmp_path, zstd(start), bomb(b"\0", 64 * GIB)), "over 4 TiB", command)


def test_size_of_the_notes(case, tmp_path):
    refused(write(tmp_path, core_start(case, (PT_NOTE, 120, GIB + 1))), "over 1 GiB of notes")
    # What is only claimed costs no memory.
    refused(write(tmp_path, core_start(case, (PT_NOTE, 120, GIB))), "truncated before its list")


def test_threads(case, tmp_path):
    note = next(note for kind, note in Core(case.core).notes if kind == NT_PRSTATUS)
    start = core_start(case, (PT_NOTE, 120, 400 * MIB))
    dump = write(tmp_path, zstd(start), bomb(note, 400 * MIB))
    refused(dump, "over 1048576 threads", megabytes=1500)


def test_segments(case, tmp_path):
    entries = bomb(table_entry(PT_LOAD, 0, 0), 256 * MIB)
    dump = write(tmp_path, zstd(core_start(case, count=PN_XNUM)), entries)
    refused(dump, "over 4194304 segments", megabytes=500)


def test_mapped_files(case, tmp_path):
    count = (1 << 22) + 1
    note = files_note_start(count, 24 * count)
    size = len(note) + 24 * count
    start = core_start(case, (PT_NOTE, 120, size))
    refused(write(tmp_path, start, note, size=120 + size), "over 4194304 mapped files")


def test_modules(case, tmp_path):
    core = Core(case.core)
    notes = b"".join(note for kind, note in core.notes if kind == NT_PRSTATUS)
    library = bytearray(core_start(case, count=1))
    library[16] = 3  # ET_DYN
    library += struct.pack("<IIQQQQQQ", PT_LOAD, 5, 0, 0, 0, PAGE, PAGE, PAGE)
    count = 500_000
    data = 64 + 56 * (count + 1)
    start = core_start(case, (PT_NOTE, data + PAGE, len(notes)), count=PN_XNUM)
    table = (table_entry(PT_LOAD, data, PAGE, PAGE * (1 + index)) for index in range(count))
    table = b"".join(entry[:4] + b"\5" + entry[5:] for entry in table)
    dump = write(tmp_path, start, table, library.ljust(PAGE, b"\0"), notes)
    refused(dump, "over 65536 modules", megabytes=500)


def test_frames(tmp_path):
    source = "int f(void) { return f() + 1; } int main(void) { return f(); }"
    run("gcc", "-g", "-xc", "-", "-o", tmp_path / "app", input=source)
    core = cores.crash(tmp_path, "./app", stack_kib=70 << 10)
    found = report(core, **capped(megabytes=800, seconds=20))
    core.unlink()
    assert (found["threads"][0]["stop"], found["complete"]) == ("frame-limit", False)
    assert "more frames than the limit" in found["warnings"][0]


@pytest.mark.parametrize("codec", PACKERS)
def test_what_follows_a_core_is_not_unpacked(case, tmp_path, codec):
    pack = PACKERS[codec]
    packed = pack(case.core.read_bytes()) + bomb(b"\0", 8 * GIB, pack)
    expected = report(case.core)
    assert report(write(tmp_path, packed), **capped()) == expected
    if codec == "xz":
        assert report(write(tmp_path, apport_report(packed)), **capped()) == expected
    if codec == "zstd":
        done = gdbext("debug", write(tmp_path, packed), input="bt\n", **capped(megabytes=4000))
        assert expected["threads"][0]["frames"][0]["function"] in done.stdout


@pytest.mark.parametrize("codec", PACKERS)
def test_a_bomb_of_no_known_format(tmp_path, codec):
    refused(write(tmp_path, bomb(b"\0", 8 * GIB, PACKERS[codec])), "is not a core dump")


@pytest.mark.parametrize("pack", ["zstd --long=31", "xz --lzma2=preset=0,dict=512MiB"])
def test_a_window_that_memory_cannot_hold_is_not_called_damage(case, tmp_path, pack):
    shell(f"cat {case.core} | {pack} > dump", tmp_path)
    refused(tmp_path / "dump", "out of memory")


def test_size_of_a_log(tmp_path):
    refused(write(tmp_path, b"text\n" * 1000, size=64 * GIB + 1), "log of over 64 GiB")
    refused(write(tmp_path, bomb(b"some text\n", 100 * GIB)), "log of over 8 GiB", seconds=20)


def test_an_apport_report_that_never_comes_to_its_core(tmp_path):
    command = "(echo 'ProblemType: Crash'; yes 'Field: value') | gdbext report -"
    assert_one_message(shell(command, tmp_path, status=1, **capped()), "1 GiB besides its core")


@pytest.mark.parametrize(
    ("start", "limit", "command"), [(b'{"schema": 1', 1, "report"), (b"GDBEXTTR", 4, "calls")]
)
def test_files_that_are_read_whole(tmp_path, start, limit, command):
    words = f"of over {limit} GiB"
    refused(write(tmp_path, start, size=limit * GIB + 1), words, command)
    refused(write(tmp_path, zstd(start), bomb(b" ", 100 * GIB)), words, command)


def test_long_lines_and_endless_traces_take_no_memory(case, tmp_path):
    log = logs.log_of(case.folder / "app", env=logs.handler_environment()).encode()
    expected = report("-", input=log)["fingerprint"]
    endless = zstd(b"gdbext/1[1]: crash SIGSEGV\n") + bomb(
        b"gdbext/1[1]: what " + b"x" * 9000 + b"\n", 200 * MIB
    )
    for start in (bomb(b"#0 0x1 (a+0x1) ", GIB), endless):
        dump = write(tmp_path, start, zstd(b"\n" + log))
        assert report(dump, **capped(megabytes=150))["fingerprint"] == expected


def test_minidumps(case, tmp_path):
    real = crashpad.crash(tmp_path / "database", case.folder / "app")
    file = Minidump(real)
    file.put("I", 8, 65537)
    refused(write(tmp_path, file.image), "over 65536 streams")
    file = Minidump(real)
    file.streams[THREADS] = (64 * MIB + 1, 32)
    refused(file.write(tmp_path / "dump"), "stream of over 64 MiB")
    file = Minidump(real)
    file.streams[MODULES] = file.append(struct.pack("<I", 65537) + bytes(108 * 65537))
    refused(file.write(tmp_path / "dump"), "over 65536 modules")


def test_a_packed_minidump_is_not_decoded_again_for_each_name(case, tmp_path):
    file = Minidump(crashpad.crash(tmp_path / "database", case.folder / "app"))
    places = range(768 * MIB, 0, -MIB)
    modules = b"".join(struct.pack("<QI8xI84x", at, PAGE, at) for at in places)
    file.streams[MODULES] = file.append(struct.pack("<I", len(places)) + modules)
    packed = zstd(file.write(tmp_path / "plain").read_bytes())
    dump = write(tmp_path, packed, bomb(b"\0", 800 * MIB))
    assert len(report(dump, **capped())["modules"]) == len(places)


def test_a_long_path_of_traced_functions(tmp_path):
    def record(kind, units, layout, *fields):
        return struct.pack(f"<HH{layout}", kind, units, *fields).ljust(32 * units, b"\0")

    count, first_function = 200_000, 130
    records = [record(2, 2, "III", 0, 1, 1)]
    records += [record(4, 1, "IQ", 0, 16 + 16 * i) for i in range(count)]
    parents = [0, *range(first_function + count, first_function + 3 * count, 2)]
    records += [
        record(5, 2, "IIIQQ", parents[i], first_function + i, 0, i, 1) for i in range(count)
    ]
    done = gdbext("calls", write(tmp_path, _native.trace_header(), *records), **capped(seconds=8))
    assert "200,000 calls" in done.stdout


def test_what_users_bring_is_within_the_limits(case, tmp_path):
    core = Core(case.core)
    status = next(note for note in core.notes if note[0] == NT_PRSTATUS)
    core.notes += [status] * 9_999
    # Shared memory, which coredump_filter can leave out, is listed as one file many times over.
    starts = range(0x10000000, 0x10000000 + 2 * PAGE * 60_000, 2 * PAGE)
    core.loads[:0] = [Load(start, PAGE, 6, b"") for start in starts]
    files = b"".join(struct.pack("<QQQ", start, start + PAGE, 0) for start in starts)
    files += b"/dev/zero (deleted)\0" * len(starts)
    core.notes.append((NT_FILE, files_note_start(len(starts), len(files)) + files))
    core.loads.append(Load(1 << 40, 200 * GIB, 6, b"x"))
    image = bytearray(core.write(tmp_path / "core").read_bytes())
    struct.pack_into("<Q", image, 64 + 56 * len(core.loads) + 32, 200 * GIB)
    dump = write(tmp_path, image, size=len(image) + 200 * GIB)
    found = report(dump, **capped(megabytes=500))
    dump.unlink()
    assert (len(found["threads"]), found["complete"]) == (10_000, True)
