"""The tracer inside programs that make its life hard."""

import os
import resource
import signal
import subprocess

import pytest

from gdbext.trace.record import start_trace
from support.tools import ROOT, run, shell
from support.tracing import (
    PRELOAD,
    SOURCES,
    STATIC_LIBRARY,
    builder,
    by_function,
    calls,
    paths,
    record,
    stack_usage,
)

COMPILERS = ["gcc -O0", "gcc -O2", "clang -O0", "clang -O2"]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return builder(tmp_path_factory.mktemp("programs"))


@pytest.fixture
def hazard(build, tmp_path):
    """Trace one of hazards.c; return the profile and what the program printed."""

    def trace(*arguments, compiler="gcc -O2", **options):
        file, done = record(tmp_path, build("hazards.c", compiler), *arguments, **options)
        return calls(file), done.stdout

    return trace


def printed_counts(output):
    return {name: int(count) for name, count in map(str.split, output.splitlines())}


def beneath(profile, top):
    prefix = f"main/{top}/"
    return {p[len(prefix) :]: n for p, n in paths(profile).items() if p.startswith(prefix)}


def chain(function, length, calls, above=""):
    return {above + "/".join([function] * n): calls for n in range(1, length + 1)}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_longjmp_ends_the_calls_that_it_skips(hazard, compiler):
    assert beneath(hazard("jumps", compiler=compiler)[0], "jumps") == {
        **chain("dive", 5, 50),
        "other_dive": 50,
        **chain("dive", 5, 50, "other_dive/"),
        "wide": 10,
        "wide/leaf": 10,
        **chain("catch_within", 6, 1),
        "leaf": 1,
    }


@pytest.mark.parametrize("compiler", ["g++ -O0", "g++ -O2", "clang++ -O0", "clang++ -O2"])
@pytest.mark.parametrize("inlining", ["", "-DINLINE"])
def test_exceptions_end_the_calls_that_they_skip(build, tmp_path, compiler, inlining):
    trace, _ = record(tmp_path, build("exceptions.cc", f"{compiler} {inlining}"))
    found = paths(calls(trace))
    recover = next(path for path in found if "recover" in path)
    assert recover.count("/") == 1
    assert found == {
        "main": 1,
        "main/shop::order()": 10,
        **chain("shop::fail(int)", 3, 10, "main/shop::order()/"),
        "main/shop::order()/shop::Guard::~Guard()": 10,
        recover: 10,
    }


@pytest.mark.parametrize("compiler", COMPILERS)
def test_callbacks_stack_arguments_and_alloca(hazard, compiler):
    profile, output = hazard("odd_frames", compiler=compiler)
    assert beneath(profile, "odd_frames") == {
        **printed_counts(output),
        **chain("many", 3, 1),
        "inlined": 3,
        "inlined/leaf": 3,
    }


@pytest.mark.parametrize("name", ["timer_storm", "single_step"])
def test_no_call_is_lost_when_signals_interrupt_the_hooks(hazard, name):
    profile, output = hazard(name)
    expected = printed_counts(output)
    assert expected["on_signal"] > 50
    assert by_function(profile) == {"main": 1, name: 1, **expected}
    assert profile["recursion"] == []
    edges = {(edge["caller"], edge["callee"]) for edge in profile["callers"]}
    assert {edge for edge in edges if edge[1] != "on_signal"} == {
        (None, "main"),
        ("main", name),
        (name, "step"),
        ("step", "leaf"),
        ("on_signal", "in_handler"),
    }


@pytest.mark.parametrize("compiler", COMPILERS)
def test_handlers_on_a_signal_stack_above_the_frames(hazard, compiler):
    profile, _ = hazard("signal_stack", compiler=compiler)
    assert beneath(profile, "signal_stack") == {
        "raiser": 2,
        "raiser/on_signal": 1,
        "raiser/on_signal/in_handler": 1,
        "raiser/leaf": 1,
        "raiser/on_signal_jump": 1,
        "raiser/on_signal_jump/dive": 1,
        "step": 1,
        "step/leaf": 1,
    }
    assert 65536 < profile["threads"][0]["stack_bytes"] < 65536 + 2000


def test_children_record_beside_their_parent(hazard):
    profile, _ = hazard("forks")
    assert paths(profile) == {
        "main": 2,
        "main/forks": 1,
        "main/forks/step": 8,
        "main/forks/step/leaf": 8,
        "main/forks/in_child": 4,
        "main/forks/in_child/leaf": 4,
        "main/step": 1,
        "main/step/leaf": 1,
    }
    assert len({thread["pid"] for thread in profile["threads"]}) == 5
    assert all(thread["tid"] == thread["pid"] for thread in profile["threads"])


def test_threads_that_come_and_go_use_bounded_memory(hazard, build):
    profile, output = hazard("thread_churn", 12000)
    assert paths(profile)["worker/step/leaf"] == paths(profile)["worker"] == 12000
    assert sum(thread["threads"] for thread in profile["threads"]) == 12001
    assert len(profile["threads"]) < 10100
    assert printed_counts(output)["grown_kib"] < 6000
    ring_only = run(build("hazards.c", "gcc -O2"), "thread_churn", 4000, env=PRELOAD)
    assert printed_counts(ring_only.stdout)["grown_kib"] < 2000


def test_a_library_that_takes_the_place_of_another(hazard, build):
    alpha, gamma = (build("plugin.c", f"gcc -shared -fPIC -DNAME={n}") for n in ("alpha", "gamma"))
    profile, output = hazard("plugins", alpha, gamma, alpha, gamma, alpha)
    assert len(set(output.split())) == 1, "the libraries must share an address"
    counts = by_function(profile)
    assert (counts["alpha"], counts["gamma"]) == (3, 2)


def test_an_instrumented_malloc(build, tmp_path):
    trace, done = record(tmp_path, build("allocator.c", "gcc -O0"))
    counts = by_function(calls(trace))
    assert counts["malloc"] == int(done.stdout.split()[1]) > 20
    assert counts["worker"] == 20
    assert "getpid" not in counts, "the tracer's own calls are not the program's"


def test_coroutines_are_counted_and_do_not_pile_up(hazard):
    profile, _ = hazard("coroutines")
    counts = by_function(profile)
    assert (counts["coroutine"], counts["step"], counts["leaf"]) == (50, 100, 150)
    assert profile["threads"][0]["max_depth"] <= 5
    assert profile["threads"][0]["stack_bytes"] < 4000


def test_thread_sanitizer_finds_nothing_in_the_tracer(hazard):
    profile, _ = hazard("thread_churn", 200, compiler="gcc -O1 -fsanitize=thread")
    assert by_function(profile)["worker"] == 200


def test_errno_is_left_alone(hazard):
    assert hazard("keeps_errno")[1] == "errno_kept 1\n"


def without_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGSEGV])
def test_a_run_that_dies_leaves_every_call(hazard, death):
    profile, _ = hazard("die", int(death), status=-death, preexec_fn=without_cores)
    assert profile["complete"]
    assert by_function(profile) == {"main": 1, "die": 1, "step": 1000, "leaf": 1001}
    assert by_function(profile, "self_ns")["die"] >= 19_000_000


def test_a_run_can_be_read_while_it_runs_and_after_a_kill(build, tmp_path):
    trace = tmp_path / "run.trace"
    environment = {**PRELOAD, **start_trace(str(trace))}
    program = build("hazards.c", "gcc -O2")
    with subprocess.Popen([program, "spin"], env=environment, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            early = by_function(calls(trace))
        finally:
            process.kill()
    late = by_function(calls(trace))
    assert 0 < early["step"] <= late["step"]
    assert late["step"] - late["leaf"] in (0, 1)


def test_calls_that_the_file_has_no_room_for_are_counted(build, tmp_path):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000))

    trace, _ = record(tmp_path, build("known.c"), "branch", 12, preexec_fn=small_files)
    profile = calls(trace)
    assert not profile["complete"]
    assert profile["dropped_calls"] > 0
    assert profile["calls"] + profile["dropped_calls"] == 2**12
    assert "File too large" in profile["warnings"][0]


def test_a_file_that_is_no_trace_is_left_alone(build, tmp_path):
    notes = tmp_path / "notes"
    notes.write_text("mine " * 2000)
    done = run(build("known.c"), "fib", 10, env={**PRELOAD, "GDBEXT_TRACE": notes})
    assert done.stdout == "55\n"
    assert done.stderr.count("\n") == 1
    assert "gdbext run --trace" in done.stderr
    assert notes.read_text() == "mine " * 2000


def test_the_hot_path_makes_no_system_calls(build, tmp_path):
    def system_calls(repeats):
        variables = {**PRELOAD, **start_trace(str(tmp_path / "t")), "GDBEXT_TRACE_TIMELINE": 0}
        settings = [f"{name}={value}" for name, value in variables.items()]
        traced = run("strace", "env", *settings, build("known.c"), *["fib", 22] * repeats)
        return traced.stderr.count("\n")

    assert system_calls(50) < system_calls(1) + 100


@pytest.mark.parametrize("linking", ["-pie", "-no-pie", "-static", "-static-pie"])
def test_the_static_library(tmp_path, linking):
    program = tmp_path / "known"
    flags = ("-O2", "-g", "-finstrument-functions", "-Wl,--gc-sections", linking)
    run("gcc", *flags, SOURCES / "known.c", STATIC_LIBRARY, "-o", program)
    trace, _ = record(tmp_path, program, "fib", 10)
    assert by_function(calls(trace)) == {"main": 1, "fib": 177}


def test_aarch64(tmp_path):
    compiler = ("aarch64-linux-gnu-gcc", "-O2", "-g", "-D_GNU_SOURCE", f"-I{ROOT}/csrc")
    run(*compiler, "-c", *(ROOT / "csrc/preload/tracer").glob("*.c"), cwd=tmp_path)
    sources = [SOURCES / "known.c", *tmp_path.glob("*.o")]
    run(*compiler, "-static", "-finstrument-functions", "-fstack-usage", *sources, cwd=tmp_path)
    trace, _ = record(tmp_path, "qemu-aarch64", "a.out", "fib", 10, "rest", 1)
    profile = calls(trace)
    assert by_function(profile) == {"main": 1, "fib": 177, "rest": 1, "nap": 1}
    assert by_function(profile, "max_depth")["fib"] == 10
    assert by_function(profile, "frame_bytes")["fib"] == stack_usage(tmp_path)["fib"]


def test_pkg_config_and_cmake(tmp_path):
    """The program needs no preloading, and no instrumenting flag of its own."""
    package = os.path.dirname(os.path.dirname(STATIC_LIBRARY))
    flags = "$(pkg-config --cflags --libs gdbext-tracer)"
    search = {"PKG_CONFIG_PATH": f"{package}/pkgconfig"}
    shell(f"gcc -g {SOURCES}/known.c {flags} -o by_pkg_config", tmp_path, env=search)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(known C)
        find_package(gdbext REQUIRED PATHS {package}/cmake)
        foreach(library tracer tracer_static)
          add_executable(by_${{library}} {SOURCES}/known.c)
          target_link_libraries(by_${{library}} gdbext::${{library}})
        endforeach()""")
    shell("cmake . && cmake --build .", tmp_path)
    for program in ("./by_pkg_config", "./by_tracer", "./by_tracer_static"):
        trace, _ = record(tmp_path, program, "fib", 10, env={"LD_PRELOAD": ""})
        assert by_function(calls(trace)) == {"main": 1, "fib": 177}
