"""A program that is healthy alone is healthy under the handler, and dies as it would have."""

import errno
import os
from signal import SIGABRT, SIGSEGV, SIGSYS

import pytest

from support.handler import SOURCES, build, launch, only_crash, only_dump, preloaded
from support.tools import report, run


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return build(tmp_path_factory.mktemp("health"), "healthy.c")


def alone_and_under(*argv):
    return [int(start(*argv, dies_of=0).stdout) for start in (launch, preloaded)]


def with_lock_limit(*argv):
    rights = ("setpriv", "--inh-caps=-ipc_lock", "--bounding-set=-ipc_lock")
    return (*rights * (os.getuid() == 0), "prlimit", f"--memlock={8 << 20}", *argv)


def test_memory_can_be_locked_and_threads_started(healthy):
    assert alone_and_under(*with_lock_limit(healthy, "locked")) == [100, 100]


def test_a_crash_with_locked_memory_has_its_whole_dump(healthy, tmp_path):
    argv = with_lock_limit(healthy, "locked-and-aborts")
    done = preloaded(*argv, dies_of=SIGABRT, env={"GDBEXT_DUMP_DIR": tmp_path})
    assert "note" not in only_crash(done).text
    assert len(report(only_dump(tmp_path))["threads"]) == 101


@pytest.mark.parametrize("threads", [1, 60])
def test_memory_can_be_locked_once_threads_run(healthy, threads):
    alone, under = alone_and_under(*with_lock_limit(healthy, "locks-later", threads))
    assert 0 < alone < under < alone + 300  # KiB; the rest is the library


def test_too_much_memory_still_cannot_be_locked(healthy):
    assert alone_and_under(*with_lock_limit(healthy, "locks-later", 300)) == [-errno.ENOMEM] * 2


@pytest.mark.parametrize("mode", ["actions", "borrows-stack"])
def test_a_program_gets_back_only_its_own_handlers_and_stacks(healthy, mode):
    assert preloaded(healthy, mode, dies_of=0).stdout == launch(healthy, mode, dies_of=0).stdout


@pytest.mark.parametrize(
    ("mode", "dies_of"),
    [("restores", SIGSEGV), ("overflows-at-end", SIGSEGV), ("resets-all", SIGABRT)],
)
def test_tidying_up_does_not_remove_the_handler(healthy, mode, dies_of):
    assert only_crash(preloaded(healthy, mode, dies_of=dies_of)).name == dies_of.name


@pytest.mark.parametrize(("mode", "is_log"), [("w+", False), ("we", False), ("a", True)])
def test_a_file_that_gets_descriptor_2_has_lines_only_if_it_is_a_log(
    healthy, tmp_path, mode, is_log
):
    env = {"GDBEXT_DUMP_DIR": tmp_path / "dumps", "GDBEXT_REPORT_TIMEOUT": 10}
    preloaded(healthy, "reopens", tmp_path / "file", mode, dies_of=SIGABRT, env=env)
    assert bool((tmp_path / "file").read_text()) == is_log
    only_dump(tmp_path / "dumps")


@pytest.mark.parametrize(
    ("mode", "dies_of"), [("no-clone", SIGABRT), ("no-clone-trap", SIGABRT), ("strict", SIGSEGV)]
)
def test_a_filter_that_forbids_reporting_does_not_change_the_signal(healthy, mode, dies_of):
    assert preloaded(healthy, mode, dies_of=dies_of).stderr == ""


def test_a_child_that_uses_musl_runs_and_is_reported(tmp_path):
    program = build(tmp_path, "crashes.c", compiler="musl-gcc")
    assert only_crash(preloaded(program, "null", dies_of=SIGSEGV)).name == "SIGSEGV"


@pytest.mark.parametrize("ignored", ["PIPE", "XFSZ"])
def test_run_passes_on_ignored_signals_and_starts_a_script_without_its_first_line(
    tmp_path, ignored
):
    script = tmp_path / "script"
    script.write_text("grep SigIgn /proc/self/status; printenv _GDBEXT_IGNORED; true\n")
    script.chmod(0o755)
    shell = ("sh", "-c", f'trap "" {ignored}; exec "$@"', "sh")
    assert run(*shell, "gdbext", "run", "--", script).stdout == run(*shell, script).stdout


def test_threads_take_no_more_mappings(healthy):
    alone, under = alone_and_under(healthy, "mappings")
    assert under - alone < 40


@pytest.mark.parametrize("limit", ["as", "data"])
def test_a_memory_limit_allows_about_as_many_threads(healthy, limit):
    alone, under = alone_and_under("prlimit", f"--{limit}={100 << 20}", healthy, "threads")
    assert 0.98 * alone < under <= alone < 5000


def test_a_filter_that_kills_on_sigaltstack(healthy):
    assert alone_and_under(healthy, "confined") == [0, 0]
    inherited = (healthy, "confined", healthy, "mappings")
    preloaded(*inherited, dies_of=0, env={"GDBEXT_SIGNAL_STACKS": "0"})


def test_a_forbidden_system_call_is_reported(healthy, tmp_path):
    done = preloaded(healthy, "trapped", dies_of=SIGSYS, env={"GDBEXT_DUMP_DIR": tmp_path})
    assert only_crash(done).name == "SIGSYS"
    assert "getppid" in report(only_dump(tmp_path))["crash"]["message"]


def test_a_program_that_asks_finds_no_handler_and_still_restores_it(healthy):
    assert only_crash(preloaded(healthy, "asks", dies_of=SIGSEGV)).name == "SIGSEGV"


def test_rust_reports_its_own_overflow(tmp_path):
    run("rustc", "-g", SOURCES / "overflows.rs", "-o", tmp_path / "app")
    env = {"GDBEXT_DUMP_DIR": tmp_path / "dumps"}
    done = preloaded(tmp_path / "app", dies_of=SIGABRT, env=env)
    assert "has overflowed its stack" in done.stderr
    assert report(only_dump(tmp_path / "dumps"))["crash"]["kind"] == "stack-overflow"
