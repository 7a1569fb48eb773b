"""gdbext run."""

import os
import shutil
from signal import SIGSEGV

import pytest

from gdbext.commands.run import preload
from support.handler import LIBRARY, NO_REPORT, build, chain, crashes_in, launch, only_crash
from support.tools import gdbext, run


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    return build(tmp_path_factory.mktemp("run"), "crashes.c")


def test_arguments_streams_and_status_pass_through():
    script = 'cat; echo "$@"; exit 37'
    done = gdbext("run", "--", "sh", "-c", script, "sh", "--", "--help", input="in\n", status=37)
    assert (done.stdout, done.stderr) == ("in\n-- --help\n", "")


def test_options_after_the_program_are_its_own():
    assert gdbext("run", "echo", "--sigterm").stdout == "--sigterm\n"


def test_a_crash_is_reported_and_its_signal_passes_through(crashes):
    command = ("gdbext", "run", "--report-timeout", 25, "--", crashes, "null")
    done = launch(*command, dies_of=SIGSEGV)
    assert chain(only_crash(done).frames) == ["t_inner", "t_outer", "main"]
    assert "crashes.c:" in done.stderr


def test_each_child_that_crashes_leaves_a_dump_wherever_it_runs(crashes, tmp_path):
    script = f"cd /; {crashes} null & {crashes} assert & {crashes} null; wait"
    command = ("gdbext", "run", "--dump-dir", "cores", "--", "sh", "-c", script)
    done = launch(*command, dies_of=0, cwd=tmp_path)
    dumps = sorted(crash.text["dump"] for crash in crashes_in(done.stderr))
    assert len(dumps) == 3
    assert dumps == sorted(map(str, (tmp_path / "cores").iterdir()))


def test_sigterm_on_request():
    program = ("python", "-c", "import signal; signal.raise_signal(15)")
    done = gdbext("run", "--sigterm", *program, status=-15, env=NO_REPORT)
    assert only_crash(done).name == "SIGTERM"


def test_the_program_inherits_nothing_of_pythons():
    show = ("sh", "-c", "grep SigIgn /proc/self/status; env | grep ^LC_; ls /proc/self/fd")
    bare = ("env", "-i", "PATH=" + os.environ["PATH"])
    assert run(*bare, "gdbext", "run", "--", *show).stdout == run(*bare, *show).stdout


def test_other_preloads_stay_first_and_nesting_adds_nothing():
    command = ("run", "gdbext", "run", "printenv", "LD_PRELOAD")
    assert gdbext(*command, env={"LD_PRELOAD": "libm.so.6"}).stdout == f"libm.so.6:{LIBRARY}\n"


def test_an_installation_whose_path_has_a_space(crashes, tmp_path):
    (tmp_path / "my tools").mkdir()
    env = {}
    preload(shutil.copy(LIBRARY, tmp_path / "my tools"), env)
    only_crash(launch(crashes, "null", dies_of=SIGSEGV, env=env))


def test_a_static_program_runs_with_a_warning(tmp_path):
    program = build(tmp_path, "crashes.c", "-static")
    assert "linked statically" in gdbext("run", program, "no-such-mode", status=98).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ((), 2, "name a program"),
        (("--", ""), 2, "name a program"),
        (("--report-timeout", "-1", "true"), 2, "0 to 3600"),
        (("no-such-program",), 1, "cannot run no-such-program: No such file"),
        (("--dump-dir", "/dev/null/cores", "true"), 1, "cannot make the folder"),
    ],
)
def test_mistakes_get_one_line(arguments, status, message):
    (line,) = gdbext("run", *arguments, status=status).stderr.splitlines()
    assert message in line
