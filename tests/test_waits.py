"""What each thread waits for, which cycles are deadlocks, and the ids of hangs."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import gdbext as api
from gdbext.noise import NO_NOISE
from gdbext.triage.sample import fingerprint_of_sample, sample_of
from support import pythons
from support.builds import under_handler
from support.cores import crash
from support.tools import PROGRAMS, functions, gdb, gdbext, report, run

GCC = "gcc -O2"
I386 = "gcc -O2 -m32"
STATIC = "gcc -O2 -static"
MUSL = "musl-gcc -O2"
AARCH64 = "aarch64-linux-gnu-gcc -O2"

# By the thread's function: the kind, the name, and the function of the owner.
LOCKS = {
    "t_mutex": ("mutex", "config_lock", "main"),
    "t_timed": ("mutex", "config_lock", "main"),
    "t_member": ("mutex", "shop+0x28", "main"),
    "t_checked": ("mutex", "checked_lock", "main"),
    "t_robust": ("mutex", "robust_lock", "main"),
    "t_inheriting": ("mutex", "inheriting_lock", "main"),
    "t_reader": ("rwlock", "written", "main"),
    "t_writer": ("rwlock", "written", "main"),
    "t_after_readers": ("rwlock", "being_read", None),
    "t_condition": ("condition", "has_work", None),
    "t_semaphore": ("semaphore", "slots", None),
    "t_once": ("once", "set_up", None),
    "t_lookalike": ("futex", "lookalike", None),
    "t_joiner": ("join", None, "t_sleep"),
}
ON_MUSL = {
    "t_mutex": ("mutex", "config_lock", None),
    "t_timed": ("mutex", "config_lock", None),
    "t_member": ("mutex", "shop+0x28", None),
    "t_reader": ("rwlock", "written", None),
    "t_writer": ("rwlock", "written", None),
    "t_condition": ("condition", None, None),
}
DESCRIPTORS = {"read": 40, "accept": 41, "recv": 42, "poll": 40, "epoll": 43, "flock": 44}


@pytest.fixture(scope="module")
def every_kind(builds):
    return builds.core("waits.c", GCC, "every-kind")


def role_of(thread):
    names = (re.match(r"(t_\w+|main)\b", name or "") for name in functions(thread))
    return next((name[0] for name in names if name), None)


def waits_of(found):
    return {role_of(thread): thread.get("waits_for") for thread in found["threads"]}


def locks_of(found, wanted):
    roles = {thread["tid"]: role_of(thread) for thread in found["threads"]}
    return {
        role: (wait["kind"], wait.get("name"), wait["owner"] and roles[wait["owner"]])
        for role, wait in waits_of(found).items()
        if role in wanted and wait
    }


def all_waits(found):
    return {thread["tid"]: thread.get("waits_for") for thread in found["threads"]}


@pytest.mark.parametrize("compiler", [GCC, I386, STATIC, MUSL, AARCH64])
def test_every_kind_of_wait(builds, compiler):
    found = builds.report("waits.c", compiler, "every-kind")
    truth = {**LOCKS, **ON_MUSL} if compiler == MUSL else LOCKS
    assert locks_of(found, truth) == truth
    assert "deadlock" not in found["crash"]
    waits = waits_of(found)
    assert waits["t_barrier"]["kind"] == "barrier"
    assert waits["t_sleep"] is waits["t_runs_once"] is None
    assert [role for role in LOCKS if waits[role].get("timed")] == ["t_timed"]
    if compiler == AARCH64:  # qemu's cores do not tell a call that waits from one that is over
        return
    for call, number in DESCRIPTORS.items():
        wait = waits[f"t_{call}"]
        assert (wait["call"], wait["descriptor"]) == (call, number)
        assert wait.get("timed", False) == (call == "epoll")
    if compiler != MUSL:
        assert locks_of(found, ["t_stream"])["t_stream"][::2] == ("stream", "main")


def test_owners_need_no_names(builds, tmp_path):
    run("strip", builds.program("waits.c", STATIC), "-o", tmp_path / "app")
    found = report(crash(tmp_path, tmp_path / "app", "every-kind"))
    pid = found["process"]["pid"]
    waits = [wait for wait in all_waits(found).values() if wait]
    kinds = [wait["kind"] for wait in waits if wait["owner"] == pid]
    assert (kinds.count("rwlock"), kinds.count("stream")) == (2, 1)
    assert kinds.count("mutex") >= 6
    assert {"condition", "semaphore", "join"} <= {wait["kind"] for wait in waits}


def test_the_headings(every_kind):
    text = gdbext("report", every_kind).stdout
    for words in (
        r"waiting for mutex config_lock, which thread \d+ holds",
        r"waiting for mutex config_lock with a timeout, which thread \d+ holds",
        r"waiting for thread \d+ to end",
        r"waiting for rwlock being_read\n",
        r"waiting in read on descriptor 40\n",
        r"thread \d+ is blocked by thread \d+\n",
    ):
        assert re.search(words, text)


def test_a_slim_core_and_a_warm_cache_give_the_same_waits(every_kind, tmp_path):
    cold = all_waits(report(every_kind))
    gdbext("slim", every_kind, "-o", tmp_path / "slim")
    assert all_waits(report(every_kind)) == all_waits(report(tmp_path / "slim")) == cold


def check_facts_of_proc(found):
    names = {role_of(thread): thread["name"] for thread in found["threads"]}
    assert (names["main"], names["t_mutex"]) == ("app", "worker-3")
    waits = waits_of(found)
    types = [waits[role]["descriptor_type"] for role in ("t_read", "t_accept", "t_flock")]
    assert types == ["pipe", "socket", "file"]
    assert "private-name" not in json.dumps(found)
    untimed = {role: truth for role, truth in LOCKS.items() if role != "t_timed"}
    assert locks_of(found, untimed) == untimed


def test_the_handler_adds_names_and_descriptors(builds, tmp_path):
    _, dump = under_handler(tmp_path, builds.program("waits.c", GCC), "every-kind")
    check_facts_of_proc(report(dump))
    gdbext("slim", dump, "-o", tmp_path / "slim")
    check_facts_of_proc(report(tmp_path / "slim"))
    text = gdbext("report", dump).stdout
    assert '"worker-3", waiting for mutex' in text
    assert "waiting in read on pipe 40" in text
    assert '"app"' not in text


def test_a_live_process_has_them_too(builds, tmp_path):
    program = builds.program("waits.c", GCC)
    gdb("run every-kind", "crash-report -o live.json", arguments=[program], cwd=tmp_path)
    check_facts_of_proc(json.loads((tmp_path / "live.json").read_text()))


def test_the_primitives_of_libstdcxx(builds):
    truth = {
        "t_mutex": ("mutex", "orders", "main"),
        "t_shared": ("rwlock", "prices", "main"),
        "t_guard": ("guard", "guard variable for registry()::r", None),
        "t_future": ("future", None, None),
        "t_condition": ("condition", "has_work", None),
    }
    assert locks_of(builds.report("waits.cc", "g++ -std=c++17 -O1", "all"), truth) == truth


def test_the_locks_of_rust(tmp_path):
    run("/usr/bin/rustc", "-g", PROGRAMS / "report/waits.rs", "-o", tmp_path / "app")
    waits = all_waits(report(crash(tmp_path, tmp_path / "app"))).values()
    assert sorted((wait["kind"], wait.get("name"), wait["owner"]) for wait in waits if wait) == [
        ("condition", "waits::HAS_WORK", None),
        ("mutex", "waits::ORDERS", None),
        ("rwlock", "waits::PRICES", None),
    ]


@pytest.mark.parametrize(
    ("how", "compiler", "title"),
    [
        ("join-cycle", GCC, "deadlock in main, t_checked"),
        ("join-cycle", MUSL, "deadlock in main, t_checked"),
        ("rwlock-cycle", GCC, "deadlock in main, t_crossing"),
        ("rwlock-cycle", I386, "deadlock in main, t_crossing"),
        ("self", GCC, "deadlock in main"),
        ("timed-join-cycle", GCC, "killed in main"),
    ],
)
def test_cycles(builds, how, compiler, title):
    found = builds.report("waits.c", compiler, how)
    assert found["fingerprint"]["title"] == title
    assert ("deadlock" in found["crash"]) == title.startswith("deadlock")


@pytest.mark.parametrize("how", ["owner-exited", "owner-forked"])
def test_an_owner_that_is_gone(builds, how, tmp_path):
    _, dump = under_handler(tmp_path, builds.program("waits.c", GCC), how)
    found = report(dump)
    wait = found["threads"][0]["waits_for"]
    assert (wait["name"], wait["owner_state"]) == ("config_lock", "gone")
    assert wait["owner"] not in (None, *all_waits(found))
    assert found["crash"]["kind"] == "killed"
    assert f"whose owner {wait['owner']} has exited" in gdbext("report", dump).stdout


def test_a_hang_has_the_id_of_the_thread_at_which_its_waits_end(builds, tmp_path):
    hangs = {"hang-behind-mutex": "killed in stall", "hang-in-read": "killed in t_read"}
    for how, title in hangs.items():
        core = builds.core("waits.c", GCC, how)
        saved, known = tmp_path / f"{how}.json", tmp_path / f"{how}.known"
        gdbext("report", core, "-o", saved)
        fingerprint = api.report(core).fingerprint
        assert fingerprint.title == title
        assert api.fingerprint(api.report(saved)) == fingerprint
        gdbext("triage", saved, "--known", known, "--update-known")
        assert fingerprint.id in known.read_text()
        assert title.split()[-1] in known.read_text()


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("join-cycle", "thread {0} waits for {1} to end; "
                       "{1} waits for checked_lock, which {0} holds"),
        ("rwlock-cycle", "thread {0} waits for checked_lock, which {1} holds; "
                         "{1} waits for written, which {0} holds"),
        ("self", "thread {0} waits for config_lock, which it holds itself"),
    ],
)  # fmt: skip
def test_a_deadlock_names_its_locks(builds, how, message):
    found = builds.report("waits.c", GCC, how)["crash"]
    assert found["message"] == message.format(*found["deadlock"])


CXX = "g++ -std=c++17 -O2"
HANGS = {
    "mutex": ("deadlock", []),
    "join": ("deadlock", ["wait join"]),
    "rwlock": ("deadlock", ["wait rwlock"]),
    "stream": ("deadlock", ["wait stream"]),
    "upgrade": ("killed", ["wait rwlock"]),
    "exited": ("killed", ["wait mutex gone"]),
    "future": ("killed", ["wait future"]),
    "condition": ("killed", ["wait futex"]),
}


@pytest.mark.parametrize("how", HANGS)
def test_the_wait_is_part_of_a_hangs_id_in_every_form(builds, tmp_path, how):
    program, core = builds.program("hangs.cc", CXX), builds.core("hangs.cc", CXX, how)
    found = api.report(core)
    kind, waits = HANGS[how]
    frames = ["frame hangs.cc:main", "frame hangs.cc:main::{lambda}"][: 1 + (kind == "deadlock")]
    assert list(found.fingerprint.inputs[1:]) == [f"class {kind}", *waits, *frames, "program app"]

    slim, saved, known = tmp_path / "slim", tmp_path / "saved.json", tmp_path / "known"
    gdbext("slim", core, "-o", slim)
    gdbext("report", core, "-o", saved)
    dumps = [core, slim, under_handler(tmp_path, program, how)[1]]
    others = [api.report(dump).fingerprint for dump in dumps]
    with api.Session([program], recorded_paths=False, system_debug="/none") as without_libc:
        others += [without_libc.report(dump).fingerprint for dump in dumps]
    others.append(api.fingerprint(api.report(saved)))
    assert [each.inputs for each in others] == [found.fingerprint.inputs] * len(others)

    def is_known(entries):
        known.write_text(entries)
        return not gdbext(
            "triage", saved, "--known", known, "--fail-on", "new", status=None
        ).returncode

    gdbext("triage", saved, "--known", known, "--update-known")
    assert is_known(known.read_text().replace(found.fingerprint.id, "0" * 16))
    former = fingerprint_of_sample(sample_of(found), NO_NOISE, as_version_2=True)
    assert not any(line.startswith("wait ") for line in former.inputs)
    assert is_known(former.id)
    assert not is_known("0" * 16)


def test_a_thread_with_only_machinery_stays_out_of_the_title(builds):
    found = builds.report("hangs.cc", CXX, "tail-call")
    assert len(found["crash"]["deadlock"]) == 2
    assert found["fingerprint"]["title"] == "deadlock in main"


def from_outside_its_namespace(folder, program, how):
    """The live report, and those of a gcore and of its slim core."""
    container = ("unshare", "--map-root-user", "--pid", "--fork", "--kill-child")
    options = {"cwd": folder, "env": {**os.environ, "STAY_ALIVE": "1"}, "stdout": subprocess.PIPE}
    with subprocess.Popen([*container, program, how], **options) as outer:
        try:
            assert outer.stdout.read(1)
            pid = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
            gdb("crash-report -o live.json", "gcore core", arguments=["-p", pid], cwd=folder)
        finally:
            outer.kill()
    gdbext("slim", folder / "core", "-o", folder / "slim")
    return [report(folder / name) for name in ("live.json", "core", "slim")]


@pytest.mark.parametrize("compiler", [GCC, STATIC])
def test_owners_from_outside_a_pid_namespace(builds, tmp_path, compiler):
    program = builds.program("waits.c", compiler)
    untimed = {role: truth for role, truth in LOCKS.items() if role != "t_timed"}
    for found in from_outside_its_namespace(tmp_path, program, "every-kind"):
        assert locks_of(found, untimed) == untimed


def test_a_deadlock_from_outside_a_pid_namespace(builds, tmp_path):
    program = builds.program("waits.c", GCC)
    for found in from_outside_its_namespace(tmp_path, program, "rwlock-cycle"):
        assert found["fingerprint"]["title"] == "deadlock in main, t_crossing"


@pytest.mark.parametrize("compiler", [MUSL, I386])  # gdb gives no thread pointers on i386
def test_owners_that_cannot_be_matched_get_a_warning(builds, tmp_path, compiler):
    program = builds.program("waits.c", compiler)
    for found in from_outside_its_namespace(tmp_path, program, "join-cycle"):
        assert waits_of(found)["t_checked"]["owner"] is None
        assert "owners of locks are unknown" in " ".join(found["warnings"])


def python_waits(found):
    names = {thread["tid"]: thread["python"]["name"] for thread in found["threads"]}
    return {
        names[tid]: (wait["kind"], wait.get("name"), names.get(wait["owner"]))
        for tid, wait in all_waits(found).items()
        if wait
    }


@pytest.mark.parametrize("build", [pythons.DEBIAN, "3.8", "3.13", "3.14t", "3.15"])
def test_the_locks_of_python(tmp_path, build):
    core = pythons.crash_script(tmp_path, build, "waits.py", "join")
    found = report(core)
    assert python_waits(found) == {
        "MainThread": ("join", None, "debit"),
        "debit": ("python-rlock", "accounts", "MainThread"),
        "plain": ("python-lock", "plain", None),
        "event": ("condition", None, None),
        "reader": ("descriptor", None, None),
        "orphan": ("python-rlock", "abandoned", None),
    }
    assert found["fingerprint"]["title"] == "deadlock in credit, debit"
    assert [wait.get("owner_state") for wait in all_waits(found).values() if wait].count(
        "gone"
    ) == 1
    gdbext("slim", core, "-o", tmp_path / "slim")
    assert all_waits(report(tmp_path / "slim")) == all_waits(found)


@pytest.mark.parametrize(("how", "kind"), [("rlock", "deadlock"), ("timed", "killed")])
def test_a_cycle_of_rlocks(tmp_path, how, kind):
    found = report(pythons.crash_script(tmp_path, pythons.DEBIAN, "waits.py", how))
    assert python_waits(found)["MainThread"] == ("python-rlock", "ledger", "debit")
    assert found["crash"]["kind"] == kind
