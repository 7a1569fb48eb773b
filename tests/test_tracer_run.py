"""The tracer together with `gdbext run` and the crash handler."""

import signal

import pytest

from support.tools import PROGRAMS, functions, gdbext, report, run
from support.tracing import builder, by_function, calls


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return builder(tmp_path_factory.mktemp("programs"))


def test_a_run_is_recorded_with_its_children_and_replaces_the_last(build, tmp_path):
    program = build("known.c")
    for _ in range(2):
        script = f"cd /; {program} fib 10; {program} fib 5; exit 7"
        gdbext("run", "--trace", "run.trace", "--", "sh", "-c", script, cwd=tmp_path, status=7)
        assert by_function(calls(tmp_path / "run.trace")) == {"main": 2, "fib": 177 + 15}


def test_a_child_that_uses_musl_is_recorded(tmp_path):
    # musl has no empty hooks to link against, so the program is left to find the tracer's.
    flags = ("-g", "-finstrument-functions", "-Wl,--build-id,-z,dynamic-undefined-weak")
    weak = "#pragma weak __cyg_profile_func_enter\n#pragma weak __cyg_profile_func_exit\n"
    (tmp_path / "weak.h").write_text(weak)
    run("musl-gcc", *flags, "-includeweak.h", PROGRAMS / "tracer/known.c", cwd=tmp_path)
    gdbext("run", "--trace", "run.trace", "--", "./a.out", "fib", 5, cwd=tmp_path)
    assert by_function(calls(tmp_path / "run.trace")) == {"main": 1, "fib": 15}


def test_a_crash_leaves_a_trace_and_a_slim_core_with_the_rings(build, tmp_path):
    options = ("--trace", "run.trace", "--dump-dir", "cores")
    command = ("sh", "-c", f"ulimit -c 0; exec {build('crash.c')} smash")
    gdbext("run", *options, "--", *command, cwd=tmp_path, status=-signal.SIGSEGV)
    assert by_function(calls(tmp_path / "run.trace"))["tick"] == 5004
    (core,) = (tmp_path / "cores").iterdir()
    crashed, idle = calls(core)["threads"]
    assert len(crashed["last_calls"]) == 1026
    assert crashed["last_calls"][-1]["function"] == "copy_name"
    assert idle["last_calls"][-1]["function"] == "wait_for_work"
    assert functions(report(core)["threads"][0])[1:5] == ["copy_name", "handle", "serve", "main"]
