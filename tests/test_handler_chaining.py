"""The crash handler beside other handlers: the program's own, a JVM's and the sanitizers'."""

from signal import SIGABRT, SIGSEGV

import pytest

from support.handler import (
    SHARED,
    SOURCES,
    STATIC,
    build,
    chain,
    launch,
    only_crash,
    only_dump,
    preloaded,
)
from support.tools import gdbext, report, run


@pytest.fixture(scope="module")
def chained(tmp_path_factory):
    return build(tmp_path_factory.mktemp("chained"), "chained.c", *SHARED)


@pytest.mark.parametrize(
    ("mode", "dies_of"),
    [
        ("exits", -42),
        ("aborts", SIGABRT),
        ("resets", SIGSEGV),
        ("raises", SIGSEGV),
        ("restores", SIGSEGV),
        ("once", SIGSEGV),
        ("returns", SIGSEGV),
    ],
)
def test_an_earlier_crash_handler_runs_after_the_report(chained, tmp_path, mode, dies_of):
    done = launch(chained, mode, dies_of=dies_of, env={"GDBEXT_DUMP_DIR": tmp_path})
    assert only_crash(done).name == "SIGSEGV"
    assert done.stderr.endswith(f"{only_dump(tmp_path)}\nown handler\n")


@pytest.mark.parametrize("mode", ["mends", "mends-and-ignores"])
def test_faults_that_an_earlier_handler_mends_are_no_crash_but_the_next_is(chained, mode):
    done = launch(chained, mode, dies_of=SIGSEGV)
    assert done.stderr.startswith("mended\n")
    assert only_crash(done).fields["address"] == "0x0"


def test_faults_that_an_earlier_handler_jumps_out_of_are_no_crash(tmp_path):
    program = build(tmp_path, "chained.c", "-DJUMPS", "-U_FORTIFY_SOURCE", *SHARED)
    assert launch(program, "jumps", dies_of=0).stderr == ""


@pytest.mark.parametrize("mode", ["chains", "restores", "resets", "raises", "once"])
@pytest.mark.parametrize("how", ["without-install", "install-first"])
def test_a_later_handler_may_pass_the_crash_on(chained, mode, how):
    done = preloaded(chained, mode, how, dies_of=SIGSEGV)
    assert done.stderr.startswith("own handler\n")
    assert chain(only_crash(done).frames) == ["main"]


def test_a_later_handler_may_pass_on_the_number_alone(chained):
    done = preloaded(chained, "chains-without-details", "install-first", dies_of=SIGSEGV)
    assert done.stderr == "own handler\n"


@pytest.mark.parametrize("linked", [SHARED, STATIC], ids=["shared", "static"])
@pytest.mark.parametrize("mode", ["chains", "restores", "raises", "once"])
def test_both_under_and_over_another_handler_it_reports_once(tmp_path, linked, mode):
    done = preloaded(build(tmp_path, "chained.c", *linked), mode, dies_of=SIGSEGV)
    only_crash(done)
    assert done.stderr.count("own handler") == 1


@pytest.fixture(scope="module")
def with_glog(tmp_path_factory):
    return build(tmp_path_factory.mktemp("glog"), "with_glog.cc", "-lglog")


@pytest.mark.parametrize(("mode", "signal"), [("null", SIGSEGV), ("abort", SIGABRT)])
def test_a_program_with_glogs_handler_leaves_a_dump_of_the_right_thread(
    with_glog, tmp_path, mode, signal
):
    done = preloaded(with_glog, mode, dies_of=signal, env={"GDBEXT_DUMP_DIR": tmp_path})
    assert "stack trace: ***" in done.stderr
    assert chain(only_crash(done).frames) == ["t_worker"]
    only_dump(tmp_path)


def test_a_wrapper_that_dies_as_its_child_did_is_no_crash():
    done = preloaded("timeout", 20, "python", "-c", "import os; os.abort()", dies_of=SIGABRT)
    assert "python" in only_crash(done).fields["program"]


def test_linking_alone_installs_nothing(chained):
    assert launch(chained, "resets", "without-install", dies_of=SIGSEGV).stderr == "own handler\n"


def test_an_ignored_signal_stays_ignored():
    script = "trap '' TRAP; exec sh -c 'kill -TRAP $$; echo alive'"
    done = preloaded("sh", "-c", script, dies_of=0)
    assert (done.stdout, done.stderr) == ("alive\n", "")


def test_a_graceful_sigterm_is_reported_and_stays_graceful(tmp_path):
    library = build(tmp_path, "installer.c", "-shared", "-fPIC", *SHARED)
    script = f"""
import ctypes, os, signal, threading
stop = threading.Event()
worker = threading.Thread(target=stop.wait)
worker.start()
signal.signal(signal.SIGTERM, lambda *_: stop.set())
ctypes.CDLL('{library}')
signal.raise_signal(signal.SIGTERM)
worker.join()
os.setuid(os.getuid())  # with threads, this uses the signal that the handler borrowed
print('clean')
"""
    env = {"GDBEXT_SIGTERM": "1", "GDBEXT_DUMP_DIR": tmp_path / "dumps"}
    done = launch("python", "-c", script, dies_of=0, env=env)
    assert (only_crash(done).name, done.stdout) == ("SIGTERM", "clean\n")


def test_pythons_faulthandler_and_this_one_both_report():
    script = "import ctypes; ctypes.string_at(0)"
    done = preloaded("python", "-X", "faulthandler", "-c", script, dies_of=SIGSEGV)
    assert "in string_at" in done.stderr
    assert any("signal-frame" in frame.fields for frame in only_crash(done).frames)


@pytest.mark.parametrize("order", ["under", "over"])
def test_a_jvm_keeps_running(tmp_path, order):
    run("javac", "-J-XX:TieredStopAtLevel=1", "-d", tmp_path, SOURCES / "Faults.java")
    java = ("java", "-XX:-UsePerfData", "-Xbatch", "-cp", tmp_path, "Faults")
    if order == "under":
        done = gdbext("run", "--", *java, cwd=tmp_path)
    else:
        library = build(tmp_path, "installer.c", "-shared", "-fPIC", *SHARED)
        done = run(*java, library, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("caught 10\n", "")


def test_a_jvms_crash_gives_its_own_file_and_our_report(tmp_path):
    run("javac", "-J-XX:TieredStopAtLevel=1", "-d", tmp_path, SOURCES / "Faults.java")
    library = build(tmp_path, "crash_on_load.c", "-shared", "-fPIC")
    java = ("java", "-XX:-UsePerfData", "-cp", tmp_path, "Faults", library)
    env = {"GDBEXT_DUMP_DIR": tmp_path / "dumps"}
    only_crash(preloaded(*java, dies_of=SIGABRT, env=env, cwd=tmp_path))
    (hs_err,) = tmp_path.glob("hs_err_pid*.log")
    assert "t_on_load" in hs_err.read_text()
    found = report(only_dump(tmp_path / "dumps"))
    assert found["crash"]["signal"] == "SIGSEGV"
    assert found["fingerprint"]["title"] == "null-dereference in t_on_load"
    assert any("/bin/jhsdb jstack --exe " in warning for warning in found["warnings"])


@pytest.mark.parametrize(
    ("compiler", "sanitizer"), [("gcc", "address"), ("clang", "address"), ("gcc", "thread")]
)
def test_sanitized_programs_run_and_are_reported(tmp_path, compiler, sanitizer):
    program = build(
        tmp_path, "throws.cc", f"-fsanitize={sanitizer}", "-O0", "-lstdc++", compiler=compiler
    )
    # The sanitizers of these compilers need a layout that some kernels' randomisation breaks.
    command = ("gdbext", "run", "--dump-dir", tmp_path / "dumps", "--", "setarch", "-R", program)
    done = launch(*command, "thread", dies_of=SIGABRT)
    assert "Sanitizer" not in done.stderr
    assert only_crash(done).text["dump"] == str(only_dump(tmp_path / "dumps"))
