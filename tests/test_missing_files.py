"""A core from another machine gets the stack and cause that its files would give, or a warning."""

import itertools
import re

import pytest

import gdbext
from support import stepping
from support.cores import crash, kernel_writes_cores
from support.corpus import NAMES
from support.tools import PROGRAMS, functions, gdb, report, run

RUNTIME = stepping.RUNTIME + "|ld-musl"
CXX_LIBRARY = r"libstdc\+\+|libgcc_s"
# With neither the program nor libc, all that is left of these is frame pointers.
WITHOUT_PROGRAM = {"binary-gone", "binary-rebuilt"}
AFTER_SIBLING = "plugin-gone-after-sibling"


def without(pattern, core, folders=()):
    """The report with every file, and the one without those of the modules that match."""
    whole = gdbext.report(core, symbols=folders)
    kept = [module.files for module in whole.modules if not re.match(pattern, module.name)]
    files = [file for each in kept for file in (each.executable, each.debug) if file]
    with gdbext.Session([*files, *folders], recorded_paths=False, system_debug="/none") as session:
        return whole, session.report(core)


def own_frames(found):
    return [
        [
            (frame.pc, frame.function)
            for frame in thread.frames
            if not re.match(RUNTIME, frame.module or "")
            and frame.function not in ("_start", "_start_c")
        ]
        for thread in found.threads
    ]


def functions_of(found):
    return [function for _, function in own_frames(found)[0]]


def check_says_no_more(partial, whole):
    if hasattr(partial, "_fields") and whole:
        for pair in zip(partial, whole):
            check_says_no_more(*pair)
    else:
        assert not partial or partial == whole


def check_same(whole, partial):
    assert own_frames(partial) == own_frames(whole)
    for field in ("signal", "kind", "address", "message", "thread", "deadlock"):
        assert getattr(partial.crash, field) == getattr(whole.crash, field)
    # Details may be lost, such as the size of an access in missing code, or the sender of a signal
    # whose handler has left by a tail call.
    check_says_no_more(partial.crash._replace(sender=None), whole.crash)
    assert partial.fingerprint == whole.fingerprint
    assert partial.complete == whole.complete, partial.warnings
    assert [each.stop for each in partial.threads] == [each.stop for each in whole.threads]


@pytest.mark.parametrize("name", sorted(set(NAMES) - WITHOUT_PROGRAM - {AFTER_SIBLING}))
def test_known_crash_without_the_runtime(corpus, name):
    case = corpus(name)
    check_same(*without(RUNTIME, case.core, [*case.symbols[1:], case.folder]))


@pytest.mark.parametrize("room", [1, 17, 33])
def test_main_is_not_listed_once_it_has_returned(room, tmp_path):
    source = PROGRAMS / "report/after_main.cc"
    run("g++", "-O2", "-g", f"-DROOM={room}", source, "-o", tmp_path / "app")
    whole, partial = without(RUNTIME, crash(tmp_path, "./app", "open"))
    assert functions_of(partial) == functions_of(whole) == ["close_pool()", "Pool::~Pool()"]


def test_dead_sibling_without_the_plugin_or_the_runtime(corpus):
    """The restored tail call needs a sure caller, which depends on what else lies on the stack."""
    case = corpus(AFTER_SIBLING)
    whole, partial = without(RUNTIME, case.core, [*case.symbols[1:], case.folder])
    assert functions_of(whole) == [None, "t_run_filters", "main"]
    assert functions_of(partial) in (functions_of(whole), [None, "main"])
    assert not partial.complete


@pytest.mark.parametrize("missing", [RUNTIME, CXX_LIBRARY])
@pytest.mark.parametrize(
    "how",
    ["literal", "second-base", "virtual-base", "c-string", "int", "library", "thread", "rethrown",
     "noexcept", "own-handler", "abort-in-catch", "joinable-thread"],
)  # fmt: skip
def test_exception(builds, how, missing):
    check_same(*without(missing, builds.core("exceptions.cc", "g++ -O2", how)))


@pytest.mark.parametrize("compiler", ["g++ -O2", "g++ -O0 -no-pie", "clang++ -O2 -fno-plt"])
@pytest.mark.parametrize("in_thread", [(), ("in a thread",)])
@pytest.mark.parametrize(
    "how",
    [
        "callback",
        "at-exit",
        "once",
        "below-dead-frames",
        "tail-call",
        "handler-leaves",
        "no-memory",
        "below-dead-handler",
        "after-assertion",
        "aborted-again",
    ],
)
def test_frames_between_the_libraries(builds, tmp_path, compiler, in_thread, how):
    core = crash(tmp_path, builds.program("library_calls.cc", compiler), how, *in_thread)
    whole, partial = without(RUNTIME, core)
    # The thread that waits may be anywhere.
    check_same(*(each._replace(threads=each.threads[:1]) for each in (whole, partial)))


@pytest.mark.parametrize("compiler", ["g++ -O2", "g++ -O0 -no-pie", "clang++ -O2 -fno-plt"])
def test_idle_threads(builds, compiler):
    whole, partial = without(RUNTIME, builds.core("library_calls.cc", compiler, "idle-threads"))
    assert len(partial.threads) == 4
    check_same(whole, partial)


@pytest.mark.parametrize("how", ["library", "thread", "second-base"])
def test_exception_in_a_program_at_a_fixed_address(builds, how):
    """Its type information is copied into the program, and named by copy relocations."""
    check_same(*without(RUNTIME, builds.core("exceptions.cc", "g++ -O0 -no-pie -fno-pie", how)))


@pytest.mark.parametrize("how", ["callback", "at-exit", "idle-threads", "aborted-again"])
def test_slim_core_made_without_the_runtime(builds, tmp_path, how):
    core, slim = builds.core("library_calls.cc", "g++ -O2", how), tmp_path / "slim"
    files = [builds.program("library_calls.cc", "g++ -O2")]
    with gdbext.Session(files, recorded_paths=False, system_debug="/none") as session:
        with slim.open("wb") as output:
            session.slim(core, output.fileno())
        assert session.report(slim).threads == session.report(core).threads
    check_same(*without(RUNTIME, slim))


@pytest.mark.parametrize(
    ("name", "compiler"),
    list(itertools.product(["library", "thread"], ["g++ -O2 -m32", "aarch64-linux-gnu-g++ -O2"])),
)
def test_other_processors(builds, name, compiler):
    core, program = (
        builds.core("exceptions.cc", compiler, name),
        builds.program("exceptions.cc", compiler),
    )
    whole = builds.report("exceptions.cc", compiler, name)
    with gdbext.Session([program], recorded_paths=False, system_debug="/none") as session:
        partial = session.report(core)
    assert (partial.crash.message, partial.complete) == (whole["crash"]["message"], True)
    assert partial.fingerprint.id == whole["fingerprint"]["id"]


def test_the_call_into_a_missing_library_is_named(builds):
    _, partial = without(RUNTIME, builds.core("library_calls.cc", "g++ -O2", "at-exit"))
    named = [frame.function or frame.within for frame in partial.threads[0].frames]
    assert named[:3] == ["__assert_fail", "fail_at_exit()", "exit"]


def test_an_exception_whose_type_only_the_library_knows(builds):
    core = builds.core("library_calls.cc", "g++ -O2", "thrown-deep-within")
    whole, partial = without(RUNTIME, core)
    assert own_frames(partial) == own_frames(whole)
    text = whole.crash.message.partition(": ")[2]
    assert partial.crash.message in (whole.crash.message, f"exception of unknown type: {text}")
    if partial.crash.message != whole.crash.message:
        assert not partial.complete
        assert any(re.match(r"Without libstdc\+\+.*Publish", each) for each in partial.warnings)


def test_gdb_is_led_through_a_missing_library(corpus, any_gdb):
    core = corpus("other-libc-thread-assert").zst
    text = gdb(f"crash-load {core}", "thread apply all bt", program=any_gdb).stdout
    stacks = [re.findall(r"#\d+ +(?:\w+ in )?(\w+) \(", each) for each in text.split("\nThread ")]
    assert stacks[0] == ["t_withdraw"], "the selected frame"
    assert sorted(stacks[1:]) == [["main"], ["t_withdraw", "t_settle", "t_worker"]]


def test_variables_above_a_missing_library(corpus):
    frames = report("--full", corpus("other-libc-thread-assert").zst)["threads"][0]["frames"]
    settle = next(frame for frame in frames if frame["function"] == "t_settle")
    assert [variable["name"] for variable in settle["variables"]] == ["stale_"]


def test_a_stack_of_zeros_is_not_called_whole(builds):
    """gdb 13 writes them where the kernel can guard a stack with madvise."""
    found = report(builds.core("library_calls.cc", "g++ -O2", "guarded-stack", through_gdb=True))
    crashed = found["threads"][0]
    whole = "start_thread" in functions(crashed)
    assert (crashed["stop"], found["complete"]) == (
        "outermost" if whole else "memory-missing",
        whole,
    )


@pytest.mark.skipif(not kernel_writes_cores(), reason="the stepper has the kernel write its cores")
@pytest.mark.parametrize("name", ["SQLite and Lua as libraries", "nlohmann::json, g++"])
def test_single_stepped_program(tmp_path, name):
    samples = stepping.step(tmp_path, [stepping.build(tmp_path, name)], 1, 3000, 120)
    assert {sample.thread for sample in samples} == {"main", "worker"}
    assert stepping.judge(samples, "all") == {"invented": [], "lacking": []}
    for files in stepping.FILE_SETS:
        faults = stepping.judge(samples, files)
        assert not faults["invented"], files
        if files == "only the program":
            assert len(faults["lacking"]) <= len(samples) / 20
