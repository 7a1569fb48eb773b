"""Every form that a dump comes in, and what is no dump."""

import gzip
import itertools
import json
import os
import pty
import re
import resource
import shutil

import pytest

import gdbext as api
from support.cores import crash
from support.elfcore import NT_FILE, PAGE, Core, Load
from support.fuzzing import apport_report
from support.pythons import DEBIAN, crash_script
from support.tools import functions, gdb, gdbext, report, run, shell


@pytest.fixture
def case(corpus):
    return corpus("shared-and-dlopen")


@pytest.mark.parametrize(
    "pack", ["cat", "zstd", "zstd --long=28", "pzstd -qc", "lz4", "xz -1", "gzip -1"]
)
def test_compressed_from_a_file_and_a_pipe(case, tmp_path, pack):
    shell(f"{pack} < {case.core} > 'any name'", tmp_path)
    expected = report(case.core)
    assert report(tmp_path / "any name") == expected
    assert report("-", input=(tmp_path / "any name").read_bytes()) == expected


@pytest.mark.parametrize("pack", ["zstd", "lz4", "xz -1", "gzip -1"])
def test_several_frames_in_one_file(case, tmp_path, pack):
    shell(
        f"(head -c 100000 {case.core} | {pack}; tail -c +100001 {case.core} | {pack}) > core",
        tmp_path,
    )
    assert report(tmp_path / "core") == report(case.core)


def test_gcore_whose_notes_come_last(case, tmp_path):
    core = crash(shutil.copytree(case.folder, tmp_path / "copy"), "./app", through_gdb=True)
    packed = run("zstd", input=core.read_bytes()).stdout
    found = report("-", input=packed)
    case.check_stacks(found)
    case.check_cause(found)
    core.write_bytes(core.read_bytes()[:100_000])
    assert "truncated before its list of threads" in gdbext("report", core, status=1).stderr


def test_more_segments_than_the_header_can_count(case, tmp_path):
    core = Core(case.core)
    core.loads[:0] = [Load(0x10000000 + 2 * PAGE * index, PAGE, 4, b"") for index in range(70_000)]
    packed = run("zstd", input=core.write(tmp_path / "core").read_bytes()).stdout
    assert report("-", input=packed)["threads"] == report(case.core)["threads"]


def test_core_without_a_list_of_files(case, tmp_path):
    core = Core(case.core)
    core.notes = [note for note in core.notes if note[0] != NT_FILE]
    found = report("--symbols", case.folder, core.write(tmp_path / "core"))
    case.check_stacks(found)
    assert found["complete"]


def test_without_headers_a_file_must_be_vouched_for(corpus, tmp_path):
    case = corpus("inline-o2")
    core = Core(case.core)
    start = int(report(case.core)["modules"][0]["start"], 16)
    next(load for load in core.loads if load.address == start).data = b""
    if not any(load.flags & 1 and 0 < load.address - start < 1 << 16 for load in core.loads):
        core.loads += [Load(start + PAGE, PAGE, 5, b""), Load(start + 2 * PAGE, PAGE, 4, b"")]
    core.write(tmp_path / "core")
    unverified = report(tmp_path / "core")
    assert functions(unverified["threads"][0])[0] is None
    assert "lacks the ELF header of app" in "".join(unverified["warnings"])
    case.check_stacks(report("--symbols", case.folder, tmp_path / "core"))


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_apport(case, tmp_path, newline):
    packed = gzip.compress(case.core.read_bytes())
    (tmp_path / "app.crash").write_bytes(apport_report(packed, newline))
    assert report(tmp_path / "app.crash") == report(case.core)
    assert report("-", input=apport_report(packed, newline)) == report(case.core)
    (tmp_path / "app.crash").write_bytes(b"ProblemType: Crash" + newline + b"Signal: 11" + newline)
    assert "without a core" in gdbext("report", tmp_path / "app.crash", status=1).stderr


def test_saved_report_reads_back_without_its_secrets(case, tmp_path):
    saved = tmp_path / "report.json"
    gdbext("report", "--env", "--format", "json", "-o", saved, case.zst)
    assert "LC_ALL=C" in json.loads(saved.read_text())["process"]["environment"]
    assert report("--env", saved) == json.loads(saved.read_text())
    assert report("-", input=b"\xef\xbb\xbf" + saved.read_bytes()) == report(case.zst)
    assert api.report(saved) == api.report(case.zst)


@pytest.mark.parametrize("form", ["text", "json"])
def test_environment_and_command_line_only_when_asked(corpus, form):
    core = corpus("stripped").zst
    assert "LC_ALL" not in gdbext("report", "--format", form, core).stdout
    assert "LC_ALL=C" in gdbext("report", "--format", form, "--env", core).stdout
    assert report("--env", core)["process"]["command_line"][1:] == ["header"]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        ("true", "No such file"),
        ("touch dump", "is empty"),
        ("mkdir dump", "is a directory"),
        ("seq 1000 > dump", "is not a core dump"),
        ("seq 1000 | zstd > dump", "is not a core dump"),
        ("cp /bin/sh dump", "is a program or a library"),
        ("head -c 30 $CORE > dump", "truncated before its first header"),
        ("head -c 300 $CORE > dump", "truncated within its table"),
        ("head -c 200 $CORE.zst > dump", "zstd data is cut short"),
        ("""echo '{"schema": 1, "threads": 3}' > dump""", "is not a crash report"),
        ("""echo '{"schema": 99}' > dump""", "update gdbext"),
        ("""echo '{"schema": ' > dump""", "is not valid JSON"),
    ],
)
def test_bad_input_gets_one_clear_message(case, tmp_path, make, words):
    shell(make, tmp_path, env={"CORE": case.core})
    done = gdbext("report", "dump", cwd=tmp_path, status=1)
    assert not done.stdout
    [line] = done.stderr.splitlines()
    assert line.startswith("gdbext report: dump: ")
    assert words in line
    assert "; " in line, "it must say what to do next"


@pytest.fixture(scope="module")
def whole_cores(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    case = corpus("shared-and-dlopen")
    (folder / "python").mkdir()
    python = crash_script(folder / "python", DEBIAN, "everything.py", stack_kib=512)
    gdbext("slim", corpus("uncaught-exception").core, "-o", folder / "slim.zst")
    run("zstd", "-qd", folder / "slim.zst")
    return {
        "kernel": Core(case.core).write(folder / "kernel"),
        "gcore": crash(shutil.copytree(case.folder, folder / "copy"), "./app", through_gdb=True),
        "python": Core(python).write(python),
        "slim": folder / "slim",
    }


def is_in_order_among(part, whole):
    rest = iter(whole)
    return all(each in rest for each in part)


def check_invents_nothing(found, whole):
    for thread in found.threads:
        true = next(each for each in whole.threads if each.tid == thread.tid)
        assert is_in_order_among([f.pc for f in thread.frames], [f.pc for f in true.frames])
        names = {(f.pc, f.function) for f in true.frames}
        assert {(f.pc, f.function) for f in thread.frames if f.function} <= names
        if thread.python:
            lines = [[(f.file, f.line) for f in each.python.frames] for each in (thread, true)]
            assert is_in_order_among(*lines)
    assert found.warnings
    if found.complete:
        assert (found.fingerprint, found.threads[0]) == (whole.fingerprint, whole.threads[0])


@pytest.mark.parametrize(
    ("kind", "pack"),
    [
        *itertools.product(["kernel", "gcore"], ["cat", "zstd", "lz4 -B4", "xz -1", "gzip -1"]),
        *itertools.product(["python", "slim"], ["cat", "zstd"]),
    ],
)
def test_cut_anywhere_is_a_clear_error_or_a_partial_report(whole_cores, tmp_path, kind, pack):
    shell(f"{pack} < {whole_cores[kind]} > core", tmp_path)
    core = tmp_path / "core"
    size, partial = core.stat().st_size, 0
    with api.Session() as session:
        whole = session.report(core)
        cuts = {size * percent // 100 for percent in range(1, 100)}
        if (kind, pack) == ("gcore", "cat"):  # all that can be read is in the last few percent
            cuts |= set(range(size - 24_000, size - 4_000, 200))
        for cut in sorted(cuts, reverse=True):
            os.truncate(core, cut)
            try:
                check_invents_nothing(session.report(core), whole)
                partial += 1
            except api.Error as error:
                assert re.search("(truncated|cut short).*; copy", str(error))
    # gcore lists the threads last, and a slim core is a single block of zstd.
    assert partial > 30 or kind == "gcore" or (kind, pack) == ("slim", "zstd")


def test_a_wrong_checksum_is_noticed(case, tmp_path):
    image = bytearray(case.zst.read_bytes())
    image[-1] ^= 1
    found = report("-", input=bytes(image))
    assert not found["complete"]
    assert "zstd data is damaged" in found["warnings"][0]


def test_a_result_never_replaces_an_input(case, tmp_path):
    shutil.copy(case.zst, tmp_path)
    gdbext("triage", "core.zst", "--known", "known", "--update-known", cwd=tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for command in ("report core.zst -o ./core.zst", "triage core.zst --known known -o known"):
        assert "is an input too" in gdbext(*command.split(), cwd=tmp_path, status=2).stderr
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_full_disk(case, tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    expected = report(case.core, env={"XDG_CACHE_HOME": "/proc/none"})
    options = {"env": {"TMPDIR": tmp_path}, "preexec_fn": no_room}
    assert report("-", input=case.zst.read_bytes(), **options) == expected
    assert "set TMPDIR" in gdbext("debug", case.zst, status=1, **options).stderr
    assert "No space left" in gdbext("report", "-o", "/dev/full", case.zst, status=1).stderr
    [line] = shell(f"gdbext report {case.zst} > /dev/full", tmp_path, status=1).stderr.splitlines()
    assert "No space left" in line
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("kind", ["fifo", "zeros", "terminal"])
def test_a_fifo_or_a_device_as_a_library_does_not_hang(tmp_path, corpus, kind):
    folder = shutil.copytree(corpus("shared-and-dlopen").folder, tmp_path / "copy")
    core = crash(folder, "./app")
    (folder / "plugin.so").unlink()
    ends = pty.openpty()
    if kind == "fifo":
        os.mkfifo(folder / "plugin.so")
    else:
        (folder / "plugin.so").symlink_to("/dev/zero" if kind == "zeros" else os.ttyname(ends[1]))
    for options in ((), ("--symbols", folder), ("--sysroot", "/"), ("--full",)):
        warnings = report(core, *options, timeout=60)["warnings"]
        assert "plugin.so (not a whole ELF file)" in "".join(warnings)
    gdbext("slim", core, "-o", tmp_path / "slim", timeout=60)
    gdbext("triage", core, "--fail-on=none", timeout=60)
    assert "#0" in gdb(f"crash-load {core}", "bt", timeout=60).stdout
    assert "#0" in gdb(f"crash-load {tmp_path / 'slim'}", "bt", timeout=60).stdout
    for end in ends:
        os.close(end)


def test_systemd_attributes_and_package_note(tmp_path):
    note = '--package-metadata={"type":"deb","name":"orderd","version":"1.4-2"}'
    source = "int main() { *(volatile int *)0 = 1; }"
    # Newer linkers otherwise put the note behind the code, which a core leaves out.
    layout = "-Wl,-z,noseparate-code"
    run("gcc", "-xc", "-", "-Xlinker", note, layout, "-o", tmp_path / "app", input=source)
    core = crash(tmp_path, "./app")
    os.setxattr(core, "user.coredump.hostname", b"web7")
    assert report(core)["process"]["systemd"] == {"hostname": "web7"}
    text = gdbext("report", core).stdout
    assert "package orderd 1.4-2" in text
    assert "hostname web7" in text


@pytest.mark.parametrize("stored", [True, False])
def test_latest_from_coredumpctl(case, tmp_path, stored):
    """A stand-in answers, since the real one needs core_pattern changed."""
    storage = f"{case.zst} (present)" if stored else "journal"
    (tmp_path / "coredumpctl").write_text(
        '#!/bin/sh\ncase "$*" in\n'
        f'*"-1 info -- app") echo "       Storage: {storage}";;\n'
        f'*"dump -- app") cat {case.core};;\n'
        "*) echo 'No coredumps found.' >&2; exit 1;;\nesac\n"
    )
    (tmp_path / "coredumpctl").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert report("--latest", "app", env=env) == report(case.core)
    assert "No coredumps found" in gdbext("report", "--latest", env=env, status=1).stderr
