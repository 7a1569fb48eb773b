"""Every crash with a known truth gets the right stack and cause."""

import itertools
import json
import re
from pathlib import Path

import jsonschema
import pytest

import gdbext
from gdbext.paths import INSTALLED
from support.corpus import AARCH64_ROOT, CASES, NAMES, Case
from support.tools import functions

SCHEMA = json.loads(Path(INSTALLED["schema"]).read_text())
QEMU = ("qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", AARCH64_ROOT)


@pytest.mark.parametrize("name", NAMES)
def test_case(corpus, name):
    case = corpus(name)
    cold = case.report()
    case.check_stacks(cold)
    case.check_cause(cold)
    jsonschema.validate(cold, SCHEMA)
    incomplete = case.truth.get("incomplete") or name == "jit-frame-pointers"
    assert cold["complete"] is not bool(incomplete), cold["warnings"]
    assert cold["warnings"] or not incomplete
    assert case.report(dump=case.core) == cold, "plain and warm differs from compressed and cold"


def test_bugs_keep_their_ids_and_share_none(corpus):
    labelled = [name for name in NAMES if '"bug"' in (CASES / name / "case.json").read_text()]
    found = [
        (corpus(name).spec["bug"], corpus(name).report()["fingerprint"]["id"]) for name in labelled
    ]
    assert len(found) > 5
    for (bug, first), (other_bug, second) in itertools.combinations(found, 2):
        assert (bug == other_bug) == (first == second), (bug, other_bug)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *itertools.product(
            ["smashed-return", "smashed-canary", "null-call", "no-unwind-tables",
             "altstack-reraise"],
            ["clang -O2", "gcc -O0", "gcc -O2 -fno-omit-frame-pointer", "gcc -O2 -static"],
        ),
        *itertools.product(
            ["null-call", "no-unwind-tables", "altstack-reraise", "crash-in-handler", "deadlock",
             "overflow-direct"],
            ["gcc -O2 -m32"],
        ),
        *itertools.product(
            ["assert-first", "double-free", "deadlock", "coroutine-sigbus"], ["gcc -O2 -static"]
        ),
        *itertools.product(
            ["null-call", "crash-in-handler", "altstack-reraise", "non-pie-thread"],
            ["musl-gcc -O2"],
        ),
        *itertools.product(
            ["uncaught-exception", "cxx-templates"],
            ["clang++ -O2", "g++ -O2 -static", "g++ -O2 -m32"],
        ),
        ("throw-through-noexcept", "g++ -O2 -static"),
        ("pure-virtual", "clang++ -O2"),
        ("tail-calls-sigfpe", "clang -O2 -gdwarf-4"),
    ],
)  # fmt: skip
def test_same_crash_built_otherwise(tmp_path, name, flags):
    def edit(command):
        if not re.match(r"(gcc|g\+\+) ", command):
            return command
        # Debian keeps the kernel's headers for -m32 only in gcc-multilib, which excludes cross gcc.
        extra = " -idirafter /usr/include/x86_64-linux-gnu" if "-m32" in flags else ""
        return flags + extra + re.sub(r"^\S+| -O\d", "", command)

    case = Case(name, tmp_path / "case", edit)
    found = case.report()
    case.check_stacks(found, lines=not name.startswith("smashed"))
    case.check_cause(found)
    assert found["threads"][0]["stop"] == "outermost"


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *itertools.product(
            ["inline-o2", "null-call", "assert-first", "uncaught-exception", "no-unwind-tables",
             "altstack-reraise", "crash-in-handler", "shared-and-dlopen", "overflow-mutual-thread"],
            ["-mbranch-protection=standard"],
        ),
        *itertools.product(["plain-o0", "double-free", "no-unwind-tables"], ["-static"]),
    ],
)  # fmt: skip
def test_aarch64(tmp_path, name, flags):
    def edit(command):
        command = re.sub(r"^(gcc|g\+\+) ", rf"aarch64-linux-gnu-\1 {flags} ", command)
        return re.sub(r"^strip ", "aarch64-linux-gnu-strip ", command)

    case = Case(name, tmp_path / "case", edit, QEMU)
    found = case.report("--sysroot", AARCH64_ROOT, dump=case.core)
    assert found["process"]["arch"] == "aarch64"
    case.check_stacks(found)
    case.check_cause(found)


def test_trust_says_how_each_frame_was_found(corpus):
    def trust(name):
        frames = corpus(name).report()["threads"][0]["frames"]
        return [(frame["function"], frame["trust"]) for frame in frames]

    assert trust("tail-calls-sigfpe")[:4] == [
        ("t_divide", "context"),
        ("t_scale", "tail-call"),
        ("t_average", "tail-call"),
        ("t_summarise", "cfi"),
    ]
    assert trust("null-call")[:3] == [(None, "context"), ("t_notify", "scan"), ("t_close", "cfi")]
    assert ("t_enter_code", "frame-pointer") in trust("jit-frame-pointers")


def test_overflow_is_folded_and_reaches_main(corpus):
    thread = corpus("overflow-direct").report()["threads"][0]
    assert len(thread["frames"]) < 12
    assert max(frame["repeat"] for frame in thread["frames"]) > 50_000
    assert "main" in functions(thread)


def test_deadlock_names_its_cycle(corpus):
    found = corpus("deadlock").report()
    first, second = found["threads"]
    assert (first["waits_for"]["owner"], second["waits_for"]["owner"]) == (
        second["tid"],
        first["tid"],
    )
    assert found["crash"]["deadlock"] == [first["tid"], second["tid"]]


def test_killed_names_the_sender_and_the_waiter(corpus):
    found = corpus("killed").report()
    crash = found["crash"]
    assert crash["sender"] not in (0, found["process"]["pid"])
    assert str(crash["sender"]) in crash["message"]
    assert "deadlock" not in crash
    assert found["threads"][1]["waits_for"]["owner"] == crash["thread"]


@pytest.mark.parametrize(
    "name", ["inline-o2", "assert-first", "deadlock", "altstack-reraise", "binary-gone"]
)
def test_fingerprint_can_be_made_again_from_the_frames(corpus, name):
    report = gdbext.report(corpus(name).zst)
    assert gdbext.fingerprint(report) == report.fingerprint
