"""What is said of a signal follows from the dump, whichever kind of dump it is."""

import json
import subprocess

import pytest

from support.builds import under_handler
from support.cores import crash, kernel_writes_cores
from support.tools import functions, gdb, gdbext, report, run

FLAGS = " -w -fstack-protector-strong -fno-stack-clash-protection"
GCC = "gcc -O2" + FLAGS
MUSL = "musl-gcc -O2 -static" + FLAGS
AARCH64 = "aarch64-linux-gnu-gcc -O2" + FLAGS
WITHIN = "sent from within the process"
NO_SUCH_GUARD = 77

# How the program dies: the kind, the function to blame, and part of the message.
STACKS = {
    "guard": ("stack-overflow", "descend", "guard"),
    "guard-huge": ("stack-overflow", "clear_huge", "guard"),
    "guard-overrun": ("bad-access", "overrun", "guard"),
    "guard-passed-on": ("stack-overflow", "descend", ""),
}
SENT = {
    "watched-asleep": ("killed", "be_watched", WITHIN),
    "watched-asleep-abrt": ("killed", "be_watched", WITHIN),
    "watched-fpe": ("killed", "be_watched", WITHIN),
    "timer": ("killed", "main", "timer"),
}
INSTRUCTIONS = {
    "movaps": ("bad-access", "use_odd_instructions", "misaligned"),
    "freed-stack": ("bad-access", "", "mapped"),
    "rdmsr": ("illegal-instruction", "use_odd_instructions", "only the kernel"),
    "hlt": ("trap", "use_odd_instructions", "hlt"),
    "int3": ("trap", "ends_in_int3", "trap instruction"),
    "short-file": ("bus-error", "overrun", "past the end of the file, or the file system is full"),
}
# These need the registers, or the other threads, which a log lacks.
NOT_IN_LOGS = {
    "watched": ("killed", "be_watched", WITHIN),
    "watched-survivor-term": ("abort", "give_up", ""),
    "null-passed-on": ("null-dereference", "overrun", "null page"),
    "paddd": ("bad-access", "use_odd_instructions", "needs a multiple of 16"),
    "movaps-passed-on": ("bad-access", "use_odd_instructions", "needs a multiple of 16"),
    "circle-abrt": ("deadlock", "lock_backwards", "waits for"),
    "circle-timed-abrt": ("killed", "lock_in_a_circle", WITHIN),
}
ALL = {**STACKS, **SENT, **INSTRUCTIONS, **NOT_IN_LOGS}


def check(found, how, truth):
    kind, function, words = truth
    assert found["crash"]["kind"] == kind, how
    assert function in found["fingerprint"]["title"], how
    assert words in (found["crash"]["message"] or ""), how


@pytest.mark.parametrize("compiler", [GCC, "clang -O0" + FLAGS, "gcc -O2 -m32" + FLAGS])
def test_in_a_core(builds, compiler):
    for how, truth in ALL.items():
        check(builds.report("claims.c", compiler, how), how, truth)


def test_in_the_handlers_lines_and_dump(builds, tmp_path):
    for how, truth in {**STACKS, **SENT, **INSTRUCTIONS}.items():
        for dump in under_handler(tmp_path, builds.program("claims.c", GCC), how):
            check(report(dump), dump.name, truth)


def test_in_a_core_without_a_siginfo(builds):
    for how in (*STACKS, "short-file", "null-passed-on"):
        check(builds.report("claims.c", AARCH64, how), how, ALL[how])
    for how in ("watched", "watched-asleep"):
        truth = ("killed", "be_watched", "does not record")
        check(builds.report("claims.c", AARCH64, how), how, truth)


def test_without_the_file_of_libc(builds, tmp_path):
    libc = tmp_path / "libc.so.6"
    for how in ("watched-asleep", "watched-asleep-abrt", "null-passed-on", "circle-timed-abrt"):
        installed = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
        run("objcopy", "-R", ".note.gnu.build-id", installed, libc)
        core = builds.core("claims.c", GCC, how, env={"LD_LIBRARY_PATH": str(tmp_path)})
        libc.unlink()
        cause = report(core)["crash"]
        assert cause["kind"] == ALL[how][0], how
        assert ALL[how][2] in cause["message"], how


@pytest.mark.parametrize("how", STACKS)
def test_a_guard_within_the_mapping(builds, tmp_path, how):
    program, truth = builds.program("claims.c", GCC), STACKS[how]
    how += "-madvise"
    probe = subprocess.run(["sh", "-c", 'ulimit -c 0; "$0" "$1"', program, how], check=False)
    if probe.returncode == NO_SUCH_GUARD:
        pytest.skip("MADV_GUARD_INSTALL needs Linux 6.13")
    core = crash(tmp_path, program, how)
    if "huge" in how and not kernel_writes_cores():
        pytest.skip("gdb writes zeros for a stack with such a guard, so the large frame is lost")
    gdbext("slim", core, "-o", tmp_path / "slim")
    gdb("run", f"crash-report -o {tmp_path}/live.json", arguments=("--args", program, how))
    check(json.loads((tmp_path / "live.json").read_text()), "live", truth)
    for dump in (core, tmp_path / "slim", *under_handler(tmp_path, program, how)):
        check(report(dump), dump.name, truth)


def test_a_wait_with_a_timeout_is_shown_but_is_no_deadlock(builds):
    found = builds.report("claims.c", GCC, "circle-timed-abrt")
    assert "deadlock" not in found["crash"]
    assert sum("waits_for" in thread for thread in found["threads"]) == 2


@pytest.mark.parametrize(
    ("how", "truth"),
    [
        ("canary", ("stack-smashed", "smash", "canary")),
        ("double-free", ("heap-corruption", "main", "allocator")),
    ],
)
def test_the_checks_of_musl(builds, how, truth):
    check(builds.report("claims.c", MUSL, how), how, truth)


def test_an_abort_whose_signal_has_no_effect(builds):
    """As in a container's first process. glibc then goes on to fault."""
    found = builds.report("claims.c", GCC, "assert-unheard")
    assert found["crash"]["signal"] == "SIGSEGV"
    check(found, "assert-unheard", ("assertion", "main", "argc == 1"))


def test_the_kernel_signals_a_file_limit_in_the_programs_name(builds):
    truth = ("killed", "main", "ulimit -f")
    check(builds.report("claims.c", GCC, "file-limit"), "file-limit", truth)


def test_int3_under_a_debugger_is_the_programs_own(builds):
    found = builds.report("claims.c", GCC, "int3", through_gdb=True)
    check(found, "int3", ALL["int3"])
    assert "main" in functions(found["threads"][0])


@pytest.mark.skipif(not kernel_writes_cores(), reason="gdb passes no SIGTRAP to a handler")
def test_int3_that_a_handler_passes_on(builds):
    check(builds.report("claims.c", GCC, "int3-passed-on"), "int3-passed-on", ALL["int3"])


def test_misalignment_is_the_first_thing_said(builds):
    text = gdbext("report", builds.core("claims.c", GCC, "movaps")).stdout
    assert "misaligned" in text.splitlines()[1]
