"""Causes beyond those of the known crashes."""

import functools

import pytest

from support.cores import crash
from support.tools import PROGRAMS, functions, gdbext, report, run

COMPILERS = {
    "exceptions.cc": ["g++", "-g", "-O2", "-pthread"],
    "coroutines.cc": ["g++", "-g", "-std=c++20"],
    "faults.c": ["gcc", "-g", "-O2", "-fno-stack-clash-protection", "-fno-optimize-sibling-calls"],
    "panics.rs": ["/usr/bin/rustc", "-g", "-Cpanic=abort"],
}


@pytest.fixture(scope="module")
def core_of(tmp_path_factory):
    @functools.lru_cache(maxsize=None)
    def program(source):
        path = tmp_path_factory.mktemp("program") / "app"
        run(*COMPILERS[source], PROGRAMS / "report" / source, "-o", path)
        return path

    return lambda source, how, **options: crash(
        tmp_path_factory.mktemp(how), program(source), how, **options
    )


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("literal", "Literal: a literal"),
        ("second-base", "Second: in the second base"),
        ("virtual-base", "Shared: in a virtual base"),
        ("c-string", "char const*: plain text"),
        ("int", "int"),
        ("library", "std::out_of_range: vector::_M_range_check"),
        ("thread", "std::logic_error: in a thread"),
        ("rethrown", "std::range_error: stored"),
        ("noexcept", "std::runtime_error: into noexcept"),
        ("own-handler", "std::runtime_error: past a handler"),
    ],
)
def test_uncaught_exception(core_of, how, message):
    cause = report(core_of("exceptions.cc", how))["crash"]
    assert cause["kind"] == "uncaught-exception"
    assert cause["message"].startswith(message)


@pytest.mark.parametrize("how", ["abort-in-catch", "joinable-thread"])
def test_no_exception_is_blamed_for_another_abort(core_of, how):
    cause = report(core_of("exceptions.cc", how))["crash"]
    assert cause["kind"] == "abort"
    assert "handled" not in (cause["message"] or "")


def test_message_is_found_in_the_middle_of_a_compressed_heap(core_of):
    core = core_of("exceptions.cc", "large-heap")
    run("zstd", "-q1", "--rm", core)
    found = report(f"{core}.zst", env={"TMPDIR": "/nonexistent"})
    assert found["crash"]["message"].startswith("std::runtime_error: deep in the heap")


def test_a_terminate_handler_is_no_part_of_the_bug(core_of):
    found = report(core_of("exceptions.cc", "own-handler"))
    assert found["fingerprint"]["title"] == "runtime_error in main"


@pytest.mark.parametrize("coroutine", ["pay", "ship"])
def test_a_coroutines_exception_is_its_own_and_not_its_promises(core_of, coroutine):
    title = report(core_of("coroutines.cc", coroutine))["fingerprint"]["title"]
    assert title == f"runtime_error in Task::promise_type::unhandled_exception < {coroutine}"


def test_an_assert_in_a_signal_handler_is_that_handlers(core_of):
    found = report(core_of("faults.c", "assert-in-handler"))
    assert found["fingerprint"]["title"] == "assertion `number == SIGHUP` in on_reload"


def test_the_message_of_a_survived_assert_is_not_the_cause(core_of):
    cause = report(core_of("faults.c", "survived-assert"))["crash"]
    assert (cause["kind"], cause["message"]) == ("abort", None)


def test_message_stays_text_on_a_terminal(core_of):
    text = gdbext("report", core_of("exceptions.cc", "control")).stdout
    assert r"\x1b[2J\xff end" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("how", "kind", "message"),
    [
        ("read-only", "bad-access", "read-only mapping (app)"),
        ("non-canonical", "bad-access", "0xdeadbeefdeadbeef is non-canonical"),
        ("plain-handler", "null-dereference", "null page"),
        ("aborting-handler", "null-dereference", "null page"),
        ("vdso", "null-dereference", "0x8"),
        ("irregular-recursion", "stack-overflow", "guard"),
        ("huge-frame", "stack-overflow", "guard"),
    ],
)
def test_fault(core_of, how, kind, message):
    found = report(core_of("faults.c", how))
    assert (found["crash"]["signal"], found["crash"]["kind"]) == ("SIGSEGV", kind)
    assert message in found["crash"]["message"]
    assert "main" in functions(found["threads"][0])
    assert found["complete"]
    if "handler" in how:
        assert found["fingerprint"]["title"] == "null-dereference in main"
    if how == "vdso":
        assert found["threads"][0]["frames"][0]["module"] == "[vdso]"


@pytest.mark.parametrize(
    ("how", "message", "function"),
    [
        ("sent-to-plain-handler", "passed on by a signal handler", "await_signal"),
        ("sent-cpu-limit", "sent by process", "await_signal"),
        ("sent-to-itself", "raised by the process itself", "main"),
    ],
)
def test_a_signal_that_was_sent(core_of, how, message, function):
    found = report(core_of("faults.c", how))
    assert found["crash"]["message"].startswith(message)
    assert found["fingerprint"]["title"] == f"killed in {function}"


def test_the_caller_of_a_bad_call_is_no_guess(core_of):
    found = report(core_of("faults.c", "null-call"))["fingerprint"]
    assert (found["title"], found["weak"]) == ("bad-call in main", False)


def test_a_stack_that_does_not_fold_stays_short_in_text(core_of):
    text = gdbext("report", core_of("faults.c", "irregular-recursion")).stdout
    assert len(text.splitlines()) < 400
    assert "more frames" in text
    assert " main " in text


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("literal", "a fixed message"),
        (
            "unwrap",
            "called `Result::unwrap()` on an `Err` value: ParseIntError { kind: InvalidDigit }",
        ),
        ("index", "index out of bounds: the len is 3 but the index is 5"),
    ],
)
def test_rust_panic(core_of, how, message):
    found = report(core_of("panics.rs", how))
    assert (found["crash"]["kind"], found["crash"]["message"]) == ("panic", message)
    assert found["fingerprint"]["title"] == "panic in panics::main"
