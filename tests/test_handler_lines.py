"""What the crash handler prints, and that it does so whatever state the process is in."""

import os
import re
import shutil
import subprocess
import time
from datetime import datetime, timezone
from signal import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTERM, SIGTRAP

import pytest

from support.handler import (
    LIBRARY,
    NO_REPORT,
    SOURCES,
    build,
    chain,
    crashes_in,
    launch,
    only_crash,
    only_dump,
    preloaded,
    without_core,
)
from support.stores import build_id
from support.tools import run

NULL_CHAIN = ["t_inner", "t_outer", "main"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("handler")


@pytest.fixture(scope="module")
def crashes(folder):
    return build(folder, "crashes.c", "-fomit-frame-pointer")


@pytest.fixture(scope="module")
def throws(folder):
    return build(folder, "throws.cc")


def test_the_lines_tell_when_where_and_what(crashes):
    before = time.time()
    crash = only_crash(preloaded(crashes, "null", dies_of=SIGSEGV))
    stamp = datetime.strptime(crash.fields["time"], "%Y-%m-%dT%H:%M:%S.%fZ")
    assert before - 0.001 <= stamp.replace(tzinfo=timezone.utc).timestamp() <= time.time()
    expected = {"signal": "11", "code": "1", "address": "0x0", "access": "unmapped"}
    expected.update(program=str(crashes), thread="crashes", arch="x86_64", stop="outermost")
    assert expected.items() <= crash.fields.items()
    assert crash.fields["pid"] == crash.fields["tid"]
    low, high = (int(bound, 16) for bound in crash.fields["stack"].split("-"))
    assert low < int(crash.fields["sp"], 16) < high
    assert chain(crash.frames) == NULL_CHAIN
    assert [frame.exact for frame in crash.frames] == [True] + [False] * (len(crash.frames) - 1)
    for frame in crash.frames:
        assert frame.fields["build-id"] == build_id(frame.module)


@pytest.mark.parametrize(("flags", "start"), [((), 0), (("-no-pie",), 0x400000)])
def test_a_stripped_programs_lines_are_enough_to_find_the_source_line(tmp_path, flags, start):
    program = build(tmp_path, "crashes.c", *flags)
    run("strip", program, "-o", tmp_path / "stripped")
    crash = only_crash(preloaded(tmp_path / "stripped", "null", dies_of=SIGSEGV))
    assert chain(crash.frames) == []
    assert crash.frames[0].fields["build-id"] == build_id(program)
    addresses = [hex(start + frame.offset - (not frame.exact)) for frame in crash.frames[:3]]
    answer = run("addr2line", "-fie", program, *addresses).stdout.split()
    assert chain(answer) == ["t_inlined", *NULL_CHAIN]
    source = (SOURCES / "crashes.c").read_text().splitlines()
    assert "the null write" in source[int(answer[1].split(":")[-1]) - 1]


@pytest.mark.parametrize(
    ("mode", "signal", "functions"),
    [
        ("divide", SIGFPE, ["t_divide", "main"]),
        ("illegal", SIGILL, ["t_illegal", "main"]),
        ("trap", SIGTRAP, ["t_trap", "main"]),
        ("bus", SIGBUS, ["t_bus", "main"]),
        ("assert", SIGABRT, ["t_assert", "main"]),
        ("null-call", SIGSEGV, ["t_null_call", "main"]),
        ("in-malloc", SIGSEGV, ["t_in_malloc", "main"]),
        ("double-free", SIGABRT, ["t_double_free", "main"]),
        ("heap-wiped", SIGSEGV, ["t_inner", "t_outer", "t_heap_wiped", "main"]),
        ("loader-locked", SIGSEGV, NULL_CHAIN),
        ("no-descriptors", SIGSEGV, NULL_CHAIN),
        ("all-at-once", SIGSEGV, ["t_inner", "t_outer", "t_racer"]),
        (
            "in-signal-handler",
            SIGSEGV,
            ["t_inner", "t_outer", "t_handler", "t_in_signal_handler", "main"],
        ),
    ],
)
def test_one_report_and_one_dump_then_death_by_the_same_signal(
    crashes, tmp_path, mode, signal, functions
):
    done = preloaded(crashes, mode, dies_of=signal, env={"GDBEXT_DUMP_DIR": tmp_path})
    crash = only_crash(done)
    assert crash.name == signal.name
    assert chain(crash.frames)[: len(functions)] == functions
    assert crash.fields["stop"] == "outermost"
    assert crash.text["dump"] == str(only_dump(tmp_path))
    assert "note" not in crash.text


def test_a_crash_inside_dlopen(crashes, tmp_path):
    plugin = build(tmp_path, "plugin.c", "-shared", "-fPIC")
    crash = only_crash(preloaded(crashes, "in-dlopen", plugin, dies_of=SIGSEGV))
    assert chain(crash.frames) == ["t_constructor", "t_in_dlopen", "main"]
    assert crash.frames[0].fields["build-id"] == build_id(plugin)


def test_the_library_calls_nothing_that_allocates_locks_or_buffers_after_installation():
    imported = {
        re.sub("(64)?(@.*)?$", "", line.split()[-1])
        for line in run("nm", "-Du", LIBRARY).stdout.splitlines()
    }
    pure = {name for name in imported if re.fullmatch("(mem|str)[a-z]+", name)} - {"strdup"}
    system_calls = """__clone clock_gettime getrlimit madvise mmap mprotect mremap munmap setrlimit
        __sigaction sigprocmask syscall clone fstat isatty geteuid"""
    plain = """__environ environ __errno_location getauxval sigaddset sigdelset sigfillset
        sigismember __stack_chk_fail"""
    outside_crashes = """dladdr dlerror dlsym getcwd getenv secure_getenv timer_create
        pthread_getspecific pthread_key_create pthread_mutex_lock pthread_mutex_unlock pthread_once
        pthread_setspecific __pthread_create __cxa_finalize __gmon_start__
        mkdirat fchownat unlinkat
        sigignore __isoc23_strtoul _ITM_deregisterTMCloneTable _ITM_registerTMCloneTable"""
    assert imported - pure - set(f"{system_calls} {plain} {outside_crashes}".split()) == set()
    assert re.findall(r"NEEDED\s+(\S+)", run("objdump", "-p", LIBRARY).stdout) == ["libc.so.6"]


@pytest.mark.parametrize("mode", ["stderr-closed", "stderr-full", "stderr-broken"])
def test_a_useless_standard_error_costs_neither_the_dump_nor_the_signal(crashes, tmp_path, mode):
    env = {"GDBEXT_DUMP_DIR": tmp_path, "GDBEXT_REPORT_TIMEOUT": 100}
    assert preloaded(crashes, mode, dies_of=SIGSEGV, env=env).stderr == ""
    content = only_dump(tmp_path).read_bytes()
    assert content.startswith(b"\x7fELF")
    assert b"gdbext/1[" not in content


@pytest.mark.parametrize("mode", ["no-descriptor-allowed", "no-address-space", "no-processes"])
def test_limits_that_cannot_be_lifted_still_leave_the_lines(crashes, mode):
    crash = only_crash(preloaded(crashes, mode, dies_of=SIGSEGV))
    assert crash.fields["stop"] == "outermost"
    assert crash.frames[0].module == str(crashes)
    assert crash.frames[0].fields["build-id"] == build_id(crashes)
    assert any(frame.name == "__libc_start_main" for frame in crash.frames)


CONTAINER = ("unshare", "--map-root-user", "--pid", "--fork", "--mount-proc")
FIRST_PROCESS = (*CONTAINER, "env", f"LD_PRELOAD={LIBRARY}")


@pytest.mark.parametrize(("mode", "signal"), [("null", SIGSEGV), ("trap", SIGTRAP)])
def test_a_containers_first_process_dies_though_it_cannot_signal_itself(crashes, mode, signal):
    done = launch(*FIRST_PROCESS, crashes, mode, dies_of=signal)
    assert only_crash(done).fields["pid"] == "1"


def test_a_signal_that_the_first_process_survives_is_no_crash():
    done = launch(*FIRST_PROCESS, "sh", "-c", "(kill -ABRT 1); echo alive", dies_of=0)
    assert (done.stdout, done.stderr) == ("alive\n", "")


def test_a_crash_after_fork_is_the_childs_alone(crashes, tmp_path):
    done = preloaded(crashes, "fork", dies_of=0, env={"GDBEXT_DUMP_DIR": tmp_path})
    crash = only_crash(done)
    assert done.stdout == f"child {crash.fields['pid']} died of 11\n"
    assert f".{crash.fields['pid']}." in only_dump(tmp_path).name


@pytest.mark.parametrize(
    ("mode", "outermost"),
    [
        ("overflow", "main"),
        ("overflow-thread", "t_overflowing_thread"),
        ("overflow-c11-thread", "t_overflowing_c11_thread"),
    ],
)
def test_a_stack_overflow_shows_its_cycle_and_how_it_began(crashes, mode, outermost):
    crash = only_crash(preloaded(crashes, mode, dies_of=SIGSEGV))
    names = chain(crash.frames)
    assert set(names[:6:2]) | set(names[1:6:2]) == {"t_ping", "t_pong"}
    assert names[-1] == outermost
    (skip,) = crash.skips
    assert skip["cycle"] == "2"
    assert len(crash.frames) < 40 < int(skip["frames"])
    assert len(crash.frames) + int(skip["frames"]) == int(crash.fields["frames"])
    assert int(crash.fields["address"], 16) < int(crash.fields["stack"].split("-")[0], 16)
    assert LIBRARY not in [frame.module for frame in crash.frames]


def test_a_scribbled_stack_never_stops_the_handler(crashes, tmp_path):
    for seed in range(40):
        env = {"GDBEXT_DUMP_DIR": tmp_path}
        crash = only_crash(preloaded(crashes, "scribble", seed, dies_of=SIGSEGV, env=env))
        assert chain(crash.frames)[:2] == ["t_inner", "t_scribble"]
        assert "dump" in crash.text


def test_code_without_unwind_tables_is_walked_by_its_frame_pointers(tmp_path):
    flags = ("-O0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    crash = only_crash(preloaded(build(tmp_path, "crashes.c", *flags), "null", dies_of=SIGSEGV))
    assert chain(crash.frames) == NULL_CHAIN
    assert crash.frames[1].fields["trust"] == "frame-pointer"


def test_the_frame_that_a_signal_interrupted_is_exact(crashes):
    frames = only_crash(preloaded(crashes, "in-signal-handler", dies_of=SIGSEGV)).frames
    (trampoline,) = (frame.number for frame in frames if "signal-frame" in frame.fields)
    assert [frame.number for frame in frames if frame.exact] == [0, trampoline + 1]


@pytest.mark.parametrize(
    ("mode", "message"), [("assert", "`zero == 42' failed."), ("double-free", "in tcache 2")]
)
def test_glibcs_abort_message(crashes, mode, message):
    crash = only_crash(preloaded(crashes, mode, dies_of=SIGABRT))
    assert crash.text["abort-message"].endswith(message)


@pytest.mark.parametrize("mode", ["plain", "thread", "rethrown"])
def test_an_uncaught_exceptions_type_and_message(throws, mode):
    done = preloaded(throws, mode, dies_of=SIGABRT)
    crash = only_crash(done)
    assert crash.text["exception"] == "N4shop7NoPriceE"
    assert crash.text["what"] == "no price for\n\x1b[31msku 7731"
    assert re.fullmatch(r"[ -~\n]*", done.stderr[done.stderr.index("gdbext/1") :])


def test_an_exception_of_another_kind_has_no_message(throws):
    assert only_crash(preloaded(throws, "int", dies_of=SIGABRT)).text == {"exception": "i"}


def test_an_exception_in_a_runtime_that_came_by_dlopen(tmp_path):
    library = build(tmp_path, "throws.cc", "-shared", "-fPIC")
    script = f"import ctypes; ctypes.CDLL('{library}').run(b'plain')"
    crash = only_crash(preloaded("python", "-c", script, dies_of=SIGABRT))
    assert crash.text["exception"] == "N4shop7NoPriceE"


def test_an_odd_path_stays_one_word(crashes, tmp_path):
    program = shutil.copy(crashes, tmp_path / "a b+c\\\x1b[1mé")
    crash = only_crash(preloaded(program, "null", dies_of=SIGSEGV))
    assert crash.frames[0].module == crash.fields["program"] == str(program)


def signalled(program, signal, env=None, meanwhile=None):
    with subprocess.Popen(
        without_core(str(program), "wait"),
        env={**os.environ, **NO_REPORT, "LD_PRELOAD": LIBRARY, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout.readline() == "ready\n"
        if meanwhile:
            meanwhile()
        process.send_signal(signal)
        errors = process.communicate(timeout=30)[1]
    assert process.returncode == -signal
    return crashes_in(errors)


@pytest.mark.parametrize("signal", [SIGSEGV, SIGABRT, SIGTERM])
def test_a_signal_that_was_sent_names_its_sender(crashes, signal):
    (crash,) = signalled(crashes, signal, {"GDBEXT_SIGTERM": "1"})
    assert (crash.fields["sender"], crash.fields["uid"]) == (str(os.getpid()), str(os.getuid()))
    assert "address" not in crash.fields
    assert chain(crash.frames) == ["t_wait", "main"]


@pytest.mark.parametrize("value", ["", "0", "False"])
def test_sigterm_is_left_alone_unless_asked_for(crashes, value):
    assert signalled(crashes, SIGTERM, {"GDBEXT_SIGTERM": value}) == []


def test_names_come_from_the_program_that_runs_though_it_was_replaced(crashes, throws, tmp_path):
    program = shutil.copy(crashes, tmp_path / "app")

    def replace():
        os.unlink(program)
        shutil.copy(throws, program)

    (crash,) = signalled(program, SIGABRT, meanwhile=replace)
    assert chain(crash.frames) == ["t_wait", "main"]
    assert crash.fields["program"] == str(program)


def test_threads_that_come_and_go_keep_their_results_and_leak_nothing(crashes):
    done = preloaded(crashes, "churn", dies_of=0)
    assert done.stderr == ""
    assert done.stdout.endswith("grew by 0\n")
