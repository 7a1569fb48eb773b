"""A new hang must not pass triage as a known one, although the main thread waits in one place."""

import json
import os
import signal

import gdbext as api
from gdbext.noise import NO_NOISE
from gdbext.reports.evidence import refingerprint
from gdbext.triage.sample import fingerprint_of_sample, sample_of
from support.cores import collect, start, wait_for_output, wait_until_asleep
from support.go import build_go
from support.pythons import DEBIAN, command
from support.tools import PROGRAMS, gdbext, report, run


def core_of_hang(folder, *argv, sent=signal.SIGQUIT):
    folder.mkdir()
    process = start(folder, *argv, env={"GOTRACEBACK": "crash"}, stack_kib=1024)
    pid = int(wait_for_output(folder, process, r"ready (\d+)\n")[1])
    wait_until_asleep(pid)
    os.kill(pid, sent)
    return collect(folder, process)


def judged(tmp_path, argv, listed, *others):
    """What triage says of each hang, once another run of `listed` is on the known list."""
    known = tmp_path / "known.txt"
    first = core_of_hang(tmp_path / "first", *argv, listed)
    gdbext("triage", first, "--known", known, "--update-known")
    groups = {}
    for how in (listed, *others):
        core = core_of_hang(tmp_path / how, *argv, how)
        result = tmp_path / f"{how}.json"
        gdbext("triage", core, "--known", known, "-o", result, status=0 if how == listed else 4)
        (groups[how],) = json.loads(result.read_text())["groups"]
    found = api.report(str(first))
    assert refingerprint(found, NO_NOISE).fingerprint == found.fingerprint
    assert fingerprint_of_sample(sample_of(found), NO_NOISE).id == found.fingerprint.id
    return groups


def test_an_idle_event_loop(tmp_path):
    groups = judged(tmp_path, command(DEBIAN, "idle_loop.py"), "event", "queue", "ship")
    assert groups["event"]["title"] == "killed in bill, main, {module}"
    assert groups["ship"]["title"] == "killed in main, ship, {module}"
    assert groups["queue"]["new_site"]


def test_an_idle_event_loop_whose_tasks_are_not_in_the_dump(tmp_path):
    core_of_hang(tmp_path / "run", *command(DEBIAN, "idle_loop.py", "event"), sent=signal.SIGABRT)
    assert report(tmp_path / "run" / "output.txt")["fingerprint"]["generic"]


def test_goroutines_that_wait_for_channels(tmp_path):
    program = build_go("debian", "hangs", tmp_path / "shop")
    groups = judged(tmp_path, [program], "receive", "send", "ship")
    assert groups["receive"]["title"] == "killed in main.bill, main.idle, main.main"
    assert groups["ship"]["title"] == "killed in main.idle, main.main, main.ship"
    assert groups["send"]["new_site"]
    gdbext("triage", tmp_path / "receive" / "output.txt", "--known", tmp_path / "known.txt")


def test_a_main_thread_that_waits_for_a_condition(tmp_path):
    run("cc", "-g", "-pthread", PROGRAMS / "idle_workers.c", "-o", tmp_path / "shop")
    groups = judged(tmp_path, [tmp_path / "shop"], "bill", "ship")
    assert groups["ship"]["id"] == groups["bill"]["id"]
    (site,) = groups["ship"]["sites"]
    assert "a thread or task is in ship; no thread or task is in bill" in site["differs"]
