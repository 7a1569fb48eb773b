"""`gdbext report --latest`, with the real coredumpctl."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

from support.cores import crash
from support.shop import build_shop
from support.systemd import Journal
from support.tools import PROGRAMS, gdbext, report, run

NAMES = ("app", "order-processing-eu", "order-processing-us")


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    """(program, core) for each of NAMES."""
    shop = build_shop(tmp_path_factory.mktemp("shop"))
    programs = [Path(shutil.copy(shop, tmp_path_factory.mktemp("run") / name)) for name in NAMES]
    return [(program, crash(program.parent, program, "total")) for program in programs]


@pytest.fixture
def journal():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        yield Journal(Path(folder))


def name_in(result):
    return Path(result["process"]["executable"]).name


@pytest.mark.parametrize("inside", [False, True])
def test_a_match_is_a_pid_a_name_or_a_path(crashes, journal, inside, tmp_path):
    for program, core in crashes:
        journal.record(program, core, inside)
    app, core = crashes[0]
    (tmp_path / "link").symlink_to(app)
    assert report("--latest", "app", env=journal.env) == report(core)
    for match, name in (
        ("", NAMES[2]),
        ("1002", NAMES[1]),
        ("./app", "app"),
        (f"../{app.parent.name}/app", "app"),
        (tmp_path / "link", "app"),
        (f"COREDUMP_EXE={app}", "app"),
        *((name, name) for name in NAMES[1:]),
    ):
        assert name_in(report("--latest", match, env=journal.env, cwd=app.parent)) == name
    for match in ("other", "order-processing-asia", "order-processing-e"):
        done = gdbext("report", "--latest", match, env=journal.env, status=1)
        assert "see `coredumpctl list`" in done.stderr


@pytest.mark.parametrize("is_first", [False, True])
def test_it_waits_for_the_crash_that_is_being_stored(crashes, journal, is_first):
    if not is_first:
        journal.record(*crashes[0])
    questions = []

    def is_storing():
        questions.append(None)
        if len(questions) == 3:
            journal.record(*crashes[1])
        return len(questions) < 3

    with journal.storing(is_storing):
        done = gdbext("report", "--latest", "--format", "json", env=journal.env)
    assert name_in(json.loads(done.stdout)) == NAMES[1]
    assert "waiting" in done.stderr


def test_it_says_so_when_it_stops_waiting(crashes, journal, tmp_path):
    journal.record(*crashes[0], inside=True)
    run("gcc", "-shared", "-fPIC", PROGRAMS / "fast_clock.c", "-o", tmp_path / "clock.so")
    env = {**journal.env, "LD_PRELOAD": tmp_path / "clock.so"}
    with journal.storing(lambda: True):
        done = gdbext("report", "--latest", "--format", "json", env=env)
    assert name_in(json.loads(done.stdout)) == NAMES[0]
    assert "may be newer" in done.stderr
