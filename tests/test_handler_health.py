"""A program that is healthy alone is healthy under the handler, and dies as it would have."""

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
