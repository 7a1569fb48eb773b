"""The slim cores that the crash handler saves, and the report that it shows at the crash."""

import os
import random
import re
import stat
import tempfile
from pathlib import Path
from signal import SIGABRT, SIGSEGV

import pytest

from support import cores, logs
from support.handler import (
    LIBRARY,
    NO_REPORT,
    SOURCES,
    STATIC,
    build,
    chain,
    launch,
    only_crash,
    only_dump,
    preloaded,
    without_core,
)
from support.tools import functions, gdbext, report, run

WITH_REPORT = {"GDBEXT_REPORT_TIMEOUT": "25"}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("handler")
    run("rustc", "-g", "-Cpanic=abort", SOURCES / "panics.rs", "-o", folder / "panics")
    built = {name: build(folder, name) for name in ("crashes.c", "throws.cc")}
    built["server.c"] = build(folder, "server.c", "-O0", "-w")
    return {**built, "panics.rs": folder / "panics"}


@pytest.fixture
def crashes(programs):
    return programs["crashes.c"]


def dump_of(folder, *argv, env=None):
    done = preloaded(*argv, dies_of=SIGSEGV, env={"GDBEXT_DUMP_DIR": folder, **(env or {})})
    return Path(only_crash(done).text["dump"])


@pytest.mark.parametrize("variant", ["glog", "glog-0.7", "abseil-2024"])
def test_a_failed_check_has_the_message_and_id_of_its_full_core(tmp_path, variant):
    program = logs.build(tmp_path, variant)
    env = {"LD_PRELOAD": LIBRARY, "GDBEXT_DUMP_DIR": str(tmp_path / "dumps"), **NO_REPORT}
    core = cores.crash(tmp_path, logs.stripped(program), "check", env=env)
    dump, again = only_dump(tmp_path / "dumps"), tmp_path / "again"
    gdbext("slim", dump, "-o", again)
    full, *slim = (report(each, "--symbols", program) for each in (core, dump, again))
    assert re.match(r"Check failed: sku > 100 +unknown sku$", full["crash"]["message"])
    for found in slim:
        assert found["crash"]["message"] == full["crash"]["message"]
        assert found["fingerprint"] == full["fingerprint"]


def test_gdb_shows_every_thread(crashes, tmp_path):
    dump = dump_of(tmp_path, crashes, "threads", 3)
    commands = ("-ex", "thread apply all bt", "-ex", "print $_siginfo.si_code")
    done = run("gdb", "-nx", "-batch", *commands, crashes, dump)
    assert "signal SIGSEGV" in done.stdout
    assert done.stdout.endswith("$1 = 1\n")
    assert "warning" not in done.stderr.lower()
    stacks = [chain(re.findall(r"(\w+) \(", part)) for part in done.stdout.split("\nThread ")[1:]]
    crashed = ["t_inlined", "t_inner", "t_outer", "main"]
    assert sorted(stacks) == [crashed, *[["t_sleeper"]] * 3, ["t_spinner"]]


@pytest.mark.parametrize("seed", range(6))
def test_the_lines_agree_with_gdb_wherever_a_real_program_is_stopped(tmp_path, seed):
    delay_ns = random.Random(seed).randrange(10**6, 10**7)
    script = f"""
import ctypes, decimal, json, re, time, zlib
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
libc.timer_create(1, (ctypes.c_int * 16)(0, 0, {int(SIGABRT)}), ctypes.byref(timer))
libc.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, 0, {delay_ns}), None)
while True:
    text = json.dumps([[str(decimal.Decimal(n).sqrt()), time.time()] for n in range(20)])
    sorted(re.sub("1", lambda match: "2", text), key=lambda item: zlib.crc32(item.encode()))
"""
    done = preloaded("python", "-c", script, dies_of=SIGABRT, env={"GDBEXT_DUMP_DIR": tmp_path})
    crash = only_crash(done)
    walk = """
frame = gdb.newest_frame()
while frame:
    if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
        print("pc", frame.pc())
    frame = frame.older()
"""
    options = ("-ex", "set backtrace past-main", "-ex", f"python exec({walk!r})")
    listing = run("gdb", "-nx", "-batch", *options, crash.fields["program"], only_dump(tmp_path))
    expected = list(map(int, re.findall(r"^pc (\d+)", listing.stdout, re.MULTILINE)))
    assert [frame.address for frame in crash.frames] == expected
    assert crash.fields["stop"] == "outermost"


def test_a_thousand_threads(crashes, tmp_path):
    dump = dump_of(tmp_path, crashes, "threads", 1000)
    assert dump.stat().st_size < 1000 * 6000
    stacks = [chain(functions(thread)) for thread in report(dump)["threads"]]
    assert (len(stacks), stacks.count(["t_sleeper"])) == (1002, 1000)


@pytest.mark.parametrize("mode", ["null", "overflow", "scribble", "in-signal-handler"])
def test_the_dump_is_private_and_has_no_environment_or_command_line(crashes, tmp_path, mode):
    folder = tmp_path / "new" / "folder"
    umask = os.umask(0)
    try:
        dump = dump_of(folder, crashes, mode, "hunter2-argument", env={"KEY": "hunter2-value"})
    finally:
        os.umask(umask)
    assert dump == only_dump(folder)
    assert stat.S_IMODE(dump.stat().st_mode) == 0o600
    assert stat.S_IMODE(folder.stat().st_mode) == (0o711 if os.geteuid() == 0 else 0o700)
    assert b"hunter2" not in dump.read_bytes()


def test_copies_on_the_main_stack_are_overwritten_too(crashes, tmp_path):
    dump = dump_of(tmp_path, crashes, "copies", "the-arguments-secret-text", env={"KEY": "K" * 40})
    assert not re.search(rb"K{8}|uments-secret", dump.read_bytes())
    assert chain(functions(report(dump)["threads"][0]))[-2:] == ["t_copy_secrets", "main"]


def test_a_shell_keeps_its_environment_in_its_heap_and_the_dump_does_not(tmp_path):
    dump = dump_of(tmp_path, "bash", "-c", "kill -SEGV $$", env={"KEY": "hunter2-value"})
    assert b"hunter2" not in dump.read_bytes()


def test_dumps_that_take_long_to_write_are_never_lost(crashes, tmp_path):
    script = (
        'ulimit -c 0; ulimit -s 8192; for i in $(seq 40); do "$0" overflow; rm "$1"/core.*; done'
    )
    env = {**NO_REPORT, "LD_PRELOAD": LIBRARY, "GDBEXT_DUMP_DIR": tmp_path}
    assert run("sh", "-c", script, crashes, tmp_path, env=env).stderr.count("]: dump ") == 40


def test_no_rights_are_needed(crashes):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        dump = dump_of(folder, crashes, "no-rights")
        assert dump.stat().st_uid != 0
        assert run("eu-readelf", "-n", dump).stdout.count("PRSTATUS") == 3


def test_a_worker_that_leaves_root_gets_a_private_subfolder(crashes):
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        os.chmod(parent, 0o755)
        folder = Path(parent, "dumps")
        env = {"GDBEXT_DUMP_DIR": folder, "GDBEXT_DUMP_REPEATS": 2}
        for _ in range(3):
            preloaded(crashes, "no-rights", dies_of=SIGSEGV, env=env)
        first, _ = folder.rglob("core.*")
        assert first.stat().st_uid != 0
        assert stat.S_IMODE(first.parent.stat().st_mode) == 0o700
        assert not folder.stat().st_mode & 0o066


def test_a_relative_folder_is_the_one_at_the_start(tmp_path):
    script = "import os; os.chdir('/'); os.abort()"
    preloaded("python", "-c", script, dies_of=SIGABRT, env={"GDBEXT_DUMP_DIR": "d"}, cwd=tmp_path)
    only_dump(tmp_path / "d")


def test_a_dump_that_cannot_be_saved_is_said_and_leaves_no_file(crashes, tmp_path):
    done = preloaded(crashes, "small-files", dies_of=SIGSEGV, env={"GDBEXT_DUMP_DIR": tmp_path})
    assert f"{tmp_path}: over the file size limit; " in only_crash(done).text["note"]
    assert list(tmp_path.iterdir()) == []
    done = preloaded(crashes, "null", dies_of=SIGSEGV, env={"GDBEXT_DUMP_DIR": crashes})
    assert f"{crashes}: not a folder; " in only_crash(done).text["note"]


def essence(result):
    """All of a report but what differs from run to run."""
    crash, fingerprint = result["crash"], result["fingerprint"]
    stacks = [(thread["stop"], chain(functions(thread))) for thread in result["threads"]]
    message = re.sub(r"0x\w+|\b\d{3,}\b", "N", crash["message"] or "")
    return crash["signal"], crash["kind"], message, fingerprint, result["complete"], sorted(stacks)


@pytest.mark.parametrize(
    "case",
    [
        "crashes.c threads 2",
        "crashes.c assert",
        "crashes.c bus",
        "crashes.c divide",
        "crashes.c trap",
        "crashes.c null-call",
        "crashes.c double-free",
        "crashes.c overflow",
        "crashes.c overflow-thread",
        "crashes.c in-signal-handler",
        "crashes.c deadlock",
        "throws.cc thread",
        "throws.cc rethrown",
        "throws.cc int",
        "throws.cc mixed",
        "throws.cc own",
        "panics.rs",
    ],
)
def test_the_slim_core_tells_what_a_full_one_does(programs, tmp_path, case):
    source, *arguments = case.split()

    def full_report(env):
        core = cores.crash(tmp_path, programs[source], *arguments, stack_kib=1024, env=env)
        result = report(core)
        core.unlink()
        return result

    env = {"GDBEXT_DUMP_DIR": str(tmp_path / "dumps"), "LD_PRELOAD": LIBRARY, **NO_REPORT}
    if cores.kernel_writes_cores():  # then that of the very same crash, which must be unspoilt
        full = full_report(env)
    else:
        full = full_report({})
        run(*without_core(programs[source], *arguments), env=env, status=None)
    slim = report(only_dump(tmp_path / "dumps"))
    if not cores.kernel_writes_cores() and "overflow" in case:  # two runs end at different depths
        slim["fingerprint"]["exact"] = full["fingerprint"]["exact"]
    if "null-call" in case:  # the handler's dump lacks the global that confirms the call
        assert full["fingerprint"]["site"].pop("pointer") == "nowhere"
    assert essence(slim) == essence(full)
    if cores.kernel_writes_cores() or arguments != ["deadlock"]:  # else any thread may be first
        assert set(functions(slim["threads"][0])) == set(functions(full["threads"][0]))
    assert slim["complete"]
    assert (slim["crash"]["kind"] == "deadlock") == (arguments == ["deadlock"])


def null_write_line():
    lines = (SOURCES / "crashes.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if "the null write" in line)


@pytest.mark.parametrize("mode", ["null", "no-descriptors", "loader-locked", "heap-wiped"])
def test_the_report_at_the_crash_has_files_lines_and_inlined_frames(crashes, mode):
    env = {**WITH_REPORT, "PATH": "/usr/bin:/bin", "PYTHONHOME": "/nowhere"}
    done = preloaded(crashes, mode, dies_of=SIGSEGV, env=env)
    assert done.stdout == ""
    assert re.search(rf"t_inlined.*crashes\.c:{null_write_line()}\b.*inlined", done.stderr)


def test_the_report_at_the_crash_demangles(programs):
    done = preloaded(programs["throws.cc"], "plain", dies_of=SIGABRT, env=WITH_REPORT)
    assert re.search(r"shop::price\(int\).*throws\.cc:\d+", done.stderr)


def test_a_linked_handler_finds_gdbext_on_the_path_or_does_without(tmp_path):
    program = build(tmp_path, "crashes.c", "-DLINKED", *STATIC)
    assert "t_inlined" in launch(program, "null", dies_of=SIGSEGV, env=WITH_REPORT).stderr
    script(tmp_path / "gdbext", "echo stray")
    env = {**WITH_REPORT, "PATH": ".::/usr/bin:/bin"}
    done = launch(program, "null", dies_of=SIGSEGV, env=env, cwd=tmp_path)
    assert done.stderr.endswith("stop=outermost\n")


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_a_report_that_hangs_is_ended_with_all_that_it_started(crashes, tmp_path):
    # Were the sleep left, it would hold standard error open, and the run would not end.
    env = {"GDBEXT_REPORTER": script(tmp_path / "slow", "sleep 60 & wait")}
    done = preloaded(crashes, "null", dies_of=SIGSEGV, env={**env, "GDBEXT_REPORT_TIMEOUT": 1})
    assert "ran out of time" in only_crash(done).text["note"]


def test_a_reporter_that_crashes_is_not_itself_reported(crashes, tmp_path):
    reporter = script(tmp_path / "bad", "kill -BUS $$")
    env = {**WITH_REPORT, "GDBEXT_REPORTER": reporter}
    assert only_crash(preloaded(crashes, "null", dies_of=SIGSEGV, env=env)).name == "SIGSEGV"


@pytest.mark.parametrize(
    ("env", "note"),
    [
        ({**WITH_REPORT, "GDBEXT_REPORTER": "/absent"}, "cannot run /absent: no such file"),
        ({"GDBEXT_REPORT_TIMEOUT": "soon"}, "GDBEXT_REPORT_TIMEOUT is ignored"),
        ({"GDBEXT_DUMP_DIR": "/x" * 2100}, "GDBEXT_DUMP_DIR is too long"),
    ],
)
def test_a_bad_variable_gets_a_note(crashes, env, note):
    assert note in only_crash(preloaded(crashes, "null", dies_of=SIGSEGV, env=env)).text["note"]


@pytest.mark.parametrize("password", ["s3cr3t", "hunter2", "Vq7rTz2p", "Vq7rTz2pLw"])
def test_a_short_password_is_blanked_at_any_alignment(crashes, tmp_path, password):
    for offset in range(8):
        folder = tmp_path / str(offset)
        folder.mkdir()
        env = {"LD_PRELOAD": LIBRARY, "GDBEXT_DUMP_DIR": str(folder / "dumps"), **NO_REPORT}
        core = cores.crash(folder, crashes, "password", offset, env={**env, "KEY": password})
        gdbext("slim", core, "-o", folder / "slim.zst")
        run("zstd", "-qd", folder / "slim.zst")
        for dump in (only_dump(folder / "dumps"), folder / "slim"):
            content = dump.read_bytes()
            assert b"." * offset + b"x" * len(password) + b";" in content
            assert password.encode() not in content


@pytest.mark.parametrize("mode", ["title", "title-in-place", "setenv", "url", "option"])
def test_a_password_is_blanked_wherever_the_environment_has_it(programs, tmp_path, mode):
    password = "Vq7rTz2"
    (tmp_path / "vault").write_text(password)
    argument = {"option": f"-p{password}", "setenv": "vault"}.get(mode, "")
    key = {"url": f"db://bob:{password}@host", "setenv": "", "option": ""}.get(mode, password)
    env = {"LD_PRELOAD": LIBRARY, "GDBEXT_DUMP_DIR": str(tmp_path / "dumps"), **NO_REPORT}
    core = cores.crash(tmp_path, programs["server.c"], mode, argument, env={**env, "KEY": key})
    gdbext("slim", core, "-o", tmp_path / "slim.zst")
    run("zstd", "-qd", tmp_path / "slim.zst")
    for dump in (only_dump(tmp_path / "dumps"), tmp_path / "slim"):
        assert b"x" * len(password) in dump.read_bytes()
        assert password.encode() not in dump.read_bytes()


@pytest.mark.parametrize(("more", "dies_of"), [((), SIGABRT), (("wild",), SIGSEGV)])
def test_an_argument_is_blanked_after_a_title_has_replaced_it(programs, tmp_path, more, dies_of):
    password, env = "Vq7rTz2pLw5k", {"GDBEXT_DUMP_DIR": tmp_path}
    preloaded(programs["server.c"], "retitled", password, *more, dies_of=dies_of, env=env)
    content = only_dump(tmp_path).read_bytes()
    assert b"x" * len(password) in content
    assert password.encode() not in content


@pytest.mark.parametrize(
    ("source", "mode", "dies_of"),
    [("server.c", "stale", SIGSEGV), ("crashes.c", "double-free", SIGABRT)],
)
def test_the_dump_has_the_heaps_verdict(programs, tmp_path, source, mode, dies_of):
    preloaded(programs[source], mode, dies_of=dies_of, env={"GDBEXT_DUMP_DIR": tmp_path})
    assert report(only_dump(tmp_path))["crash"]["block"]["state"] == "freed"


def test_a_main_thread_that_has_ended_is_not_missed(programs, tmp_path):
    env = {"GDBEXT_DUMP_DIR": tmp_path}
    done = preloaded(programs["server.c"], "main-ends", dies_of=SIGABRT, env=env)
    assert "note" not in only_crash(done).text
    assert report(only_dump(tmp_path))["complete"]


def test_two_thousand_threads_that_crash_together(crashes, tmp_path):
    processor = min(os.sched_getaffinity(0))
    dump = dump_of(tmp_path, "taskset", "-c", processor, crashes, "all-at-once", 2000)
    assert len(report(dump)["threads"]) == 2001


def test_the_dump_is_whole_when_no_mapping_is_left(crashes, tmp_path):
    if int(Path("/proc/sys/vm/max_map_count").read_text()) > 1 << 16:
        crash = only_crash(preloaded(crashes, "no-mappings", dies_of=SIGSEGV))
        assert crash.name == "SIGSEGV"  # past the handler's own limit, only the lines are sure
        return
    found = report(dump_of(tmp_path, crashes, "no-mappings"))
    assert chain(functions(found["threads"][0]))[:3] == ["t_inlined", "t_inner", "t_outer"]


PYTHON_CRASH = """import ctypes, threading, time
def read():
    ctypes.string_at(8, 1000)
def wait():
    started.set()
    time.sleep(100)
started = threading.Event()
threading.Thread(target=wait).start()
started.wait()
read()
"""


def test_a_python_dump_tells_what_a_full_core_does(tmp_path):
    env = {"LD_PRELOAD": LIBRARY, "GDBEXT_DUMP_DIR": str(tmp_path / "dumps"), **NO_REPORT}
    env["KEY"] = "a-secret-of-the-environment"
    core = cores.crash(tmp_path, "/usr/bin/python3", "-c", PYTHON_CRASH, env=env)
    dump = only_dump(tmp_path / "dumps")
    full, slim = report(core), report(dump)
    assert slim["complete"]
    assert (slim["fingerprint"], slim["crash"]) == (full["fingerprint"], full["crash"])
    assert slim["threads"][0]["python"] == full["threads"][0]["python"]
    assert [frame["function"] for frame in slim["threads"][1]["python"]["frames"]].count("wait")
    assert dump.stat().st_size < 1 << 20
    assert env["KEY"].encode() not in dump.read_bytes()


def test_a_python_dump_without_gdbext_says_what_it_lacks(tmp_path):
    env = {"GDBEXT_DUMP_DIR": tmp_path, "GDBEXT_REPORTER": "/bin/false"}
    done = preloaded("/usr/bin/python3", "-c", PYTHON_CRASH, dies_of=SIGSEGV, env=env)
    assert only_crash(done).text["note"].startswith("the core has no Python frames")
    assert report(only_dump(tmp_path))["crash"]["signal"] == "SIGSEGV"
