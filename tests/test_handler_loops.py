"""A crash loop does not fill the disk, and hides no other crash."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from signal import SIGABRT, SIGFPE, SIGSEGV

import pytest

from support.handler import build, only_crash, preloaded
from support.tools import gdbext


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    return build(tmp_path_factory.mktemp("loops"), "crashes.c")


def crash(folder, *argv, dies_of=SIGSEGV, **env):
    done = preloaded(*argv, dies_of=dies_of, env={"GDBEXT_DUMP_DIR": folder, **env})
    return Path(only_crash(done).text["dump"])


def test_the_first_and_latest_dumps_stay_and_the_others_are_counted(crashes, tmp_path):
    saved = [crash(tmp_path, crashes, "null") for _ in range(14)]
    other = crash(tmp_path, crashes, "divide", dies_of=SIGFPE)
    same_place = crash(tmp_path, crashes, "in-signal-handler")
    counter = tmp_path / f"repeats.{saved[0].name}"
    assert set(tmp_path.iterdir()) == {*saved[:5], *saved[-5:], other, same_place, counter}
    assert counter.read_text() == "4\n"
    result = json.loads(gdbext("triage", tmp_path, "--format", "json", status=4).stdout)
    assert not result["failed"]
    assert (
        sum(each.get("dropped", 0) for group in result["groups"] for each in group["members"]) == 4
    )
    assert "4 more, whose dumps" in gdbext("triage", tmp_path, status=4).stdout


def test_crashes_at_the_same_time_are_all_counted(crashes, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: crash(tmp_path, crashes, "null"), range(40)))
    dropped = sum(int(file.read_text()) for file in tmp_path.glob("repeats.*"))
    assert (len(list(tmp_path.glob("core.*"))), dropped) == (10, 30)


def test_all_can_be_kept(crashes, tmp_path):
    for _ in range(11):
        crash(tmp_path, crashes, "null", GDBEXT_DUMP_REPEATS="0")
    assert len(list(tmp_path.iterdir())) == 11


def test_python_crashes_with_one_native_stack_are_different(tmp_path):
    for blank_lines in (0, 0, 0, 1, 2):
        code = "\n" * blank_lines + "import os; os.abort()"
        crash(tmp_path, "/usr/bin/python3", "-c", code, dies_of=SIGABRT, GDBEXT_DUMP_REPEATS="2")
    assert len(list(tmp_path.glob("core.*"))) == 4


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return build(tmp_path_factory.mktemp("server"), "server.c", "-O0", "-w")


def test_overflows_at_other_points_of_one_recursion_are_one_crash(server, tmp_path):
    for _ in range(8):  # the kernel moves the stack's start each time
        crash(tmp_path, server, "recurses", GDBEXT_DUMP_REPEATS="2")
    assert len(list(tmp_path.glob("core.*"))) == 2


def test_two_deadlocks_that_one_watchdog_ends_are_different(server, tmp_path):
    saved = [
        crash(tmp_path, server, work, dies_of=SIGABRT, GDBEXT_DUMP_REPEATS="2")
        for work in ("bill", "ship", "bill")
    ]
    assert set(tmp_path.iterdir()) == set(saved)


def test_a_full_disk_is_called_that(crashes, tmp_path):
    script = 'mount -t tmpfs -o size=8k none "$GDBEXT_DUMP_DIR" && exec "$0" null'
    container = ("unshare", "--map-root-user", "--mount", "sh", "-c", script, crashes)
    done = preloaded(*container, dies_of=SIGSEGV, env={"GDBEXT_DUMP_DIR": tmp_path})
    assert only_crash(done).text["note"].endswith("no space left; free some space there")
