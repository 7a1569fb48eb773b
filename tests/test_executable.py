"""The `gdbext` executable: what it does without Python, and how it hands over to it."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gdbext import __version__
from support.cores import crash
from support.sample_logs import COREDUMPCTL
from support.servers import wait_until
from support.tools import gdbext, on_terminal, report, run, shell


@pytest.fixture
def alone(tmp_path):
    """A copy of the executable and its download helper, with no Python beside them."""
    prefix = Path(sys.executable).parents[1]
    shutil.copytree(prefix / "libexec/gdbext", tmp_path / "alone/libexec/gdbext")
    (tmp_path / "alone/bin").mkdir()
    return shutil.copy(prefix / "bin/gdbext", tmp_path / "alone/bin")


def test_four_commands_need_no_python(alone, corpus, tmp_path, monkeypatch):
    case = corpus("binary-deleted")
    dump = shutil.copy(case.zst, tmp_path)  # away from its symbols
    build_id = case.report()["modules"][0]["build_id"]
    shell(f"install -D {case.folder}/symbols/* store/buildid/{build_id}/debuginfo", tmp_path)
    (tmp_path / "gdbext.ini").write_text("[noise]\nfunctions = t_touch\n")
    env = {"DEBUGINFOD_URLS": f"file://{tmp_path}/store", "XDG_CACHE_HOME": tmp_path / "cache"}

    def output(*arguments):
        return run(alone, *arguments, env={**env, "PATH": "/nowhere"}, cwd=tmp_path).stdout

    found = json.loads(output("report", "--format", "json", dump))
    frame = found["threads"][0]["frames"][0]
    assert (frame["function"], frame["role"]) == ("t_touch", "machinery")
    assert f"{build_id}  dwarf" in output("modules", dump)
    assert "t_touch" in output("symbolize", "--build-id", build_id, frame["offset"])
    output("slim", dump, "-o", "slim")
    assert found["fingerprint"]["id"] in output("report", "slim")
    assert output("--version") == f"gdbext {__version__}\n"
    monkeypatch.setenv("PATH", f"{Path(alone).parent}:{os.environ['PATH']}")
    assert "[1;31m" in on_terminal("report", dump)


@pytest.mark.parametrize("arguments", [("triage", "."), ("report", "--full", "core"), ()])
def test_the_rest_says_that_it_needs_python(alone, arguments):
    (line,) = run(alone, *arguments, status=1).stderr.splitlines()
    assert "needs Python" in line
    assert "link to" in line


def test_a_saved_report_reaches_python_from_any_source(corpus, tmp_path):
    gdbext("report", corpus("plain-o0").core, "-o", tmp_path / "saved.json")
    expected = gdbext("report", tmp_path / "saved.json").stdout
    assert "died of SIGSEGV" in expected
    for command in (
        "gdbext report - < saved.json",
        "cat saved.json | gdbext report -",
        "zstd < saved.json | gdbext report --offline -- -",
        "gdbext report <(cat saved.json) < /dev/null",
    ):
        assert run("bash", "-c", command, cwd=tmp_path).stdout == expected, command


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("report a b", "unrecognized arguments: b"),
        ("report --sym x a", "unrecognized arguments: --sym"),
        ("report -x a", "unrecognized arguments: -x"),
        ("report --all=yes a", "unrecognized arguments: --all=yes"),
        ("report a -o --all", "argument -o: expected one argument"),
        ("report a --symbols", "argument --symbols: expected one argument"),
        ("report a --format xml", "'xml': choose text or json"),
        ("report a --fail-on crash,", "choose none, or any of"),
        ("report a --fail-on none,crash", "choose none, or any of"),
        ("report --latest=app a", "not both"),
        ("modules", "name a dump"),
        ("slim a", "required: -o"),
        ("slim -o a", "required: DUMP"),
        ("slim", "required: DUMP, -o"),
        ("report --he", "unrecognized arguments: --he"),
        ("symbolize --build-id abc 10", "an even number of hex digits"),
    ],
)
def test_a_wrong_command_line(arguments, complaint, tmp_path):
    for command in (["gdbext"], [sys.executable, "-m", "gdbext"]):
        done = run(*command, *arguments.split(), status=2, cwd=tmp_path)
        (line,) = done.stderr.splitlines()
        assert line.startswith(f"gdbext {arguments.split()[0]}: ")
        assert complaint in line


def test_every_way_to_write_an_option(corpus, tmp_path):
    shutil.copy(corpus("plain-o0").core, tmp_path / "-core")
    forms = ("-o a", "-ob", "-o=c", "--output d", "--output=e")
    for form in forms:
        gdbext("report", *form.split(), "--", "-core", cwd=tmp_path, env={"POSIXLY_CORRECT": 1})
    gdbext("report", "./-core", "-o", "f", cwd=tmp_path, env={"POSIXLY_CORRECT": 1})
    (text,) = {(tmp_path / name).read_text() for name in "abcdef"}
    assert "died of SIGSEGV" in text


@pytest.mark.parametrize(
    ("redirection", "said"),
    [("> /dev/full", "free some space"), (">&-", "is closed"), ("<&- >&- 2>&-", "")],
)
def test_a_result_that_cannot_be_written_is_an_error(corpus, redirection, said, tmp_path):
    command = f"gdbext report {corpus('plain-o0').core} {redirection}"
    assert said in shell(command, tmp_path, status=1).stderr


@pytest.mark.parametrize("command", ["report --crash all --format json", "symbolize"])
def test_a_full_pipe_that_does_not_block_is_waited_for(command, tmp_path):
    log = tmp_path / "many.log"
    log.write_text("".join(COREDUMPCTL.replace("4112", str(pid)) for pid in range(1, 200)))
    arguments = (Path(sys.executable).with_name("gdbext"), *command.split(), log)
    expected = subprocess.run(arguments, capture_output=True, check=False)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with subprocess.Popen(arguments, stdout=writing) as process, open(reading, "rb") as pipe:
        wait_until(lambda: not select.select([], [writing], [], 0)[1], "the pipe to be full")
        os.close(writing)
        assert pipe.read() == expected.stdout
    assert process.returncode == expected.returncode


def test_an_interrupted_slim_leaves_nothing(tmp_path):
    command = ["gdbext", "slim", "-", "-o", "slim"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, cwd=tmp_path, text=True
    ) as process:
        wait_until(lambda: list(tmp_path.iterdir()), "the partial file")
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "gdbext slim: interrupted\n"
    assert process.returncode == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", ["", "-", "/dev/stdin"])
def test_symbolize_does_not_replace_its_standard_input(arguments, tmp_path):
    (tmp_path / "log").write_text("one line\n")
    done = shell(f"gdbext symbolize {arguments} -o log < log", tmp_path, status=2)
    assert "is an input too" in done.stderr
    assert (tmp_path / "log").read_text() == "one line\n"


def test_a_config_is_read_once_and_as_utf8(corpus):
    core = corpus("odd-path").core
    rules = "[noise]\nfiles =\u00a0na?ve?caf?.c\n"
    for options in ((), ("--full",)):
        found = report(core, "--config", "/dev/stdin", *options, input=rules, env={"LC_ALL": "C"})
        assert found["threads"][0]["frames"][0]["role"] == "machinery"


def test_source_of_a_later_build_is_not_shown(tmp_path):
    (tmp_path / "app.c").write_text("int main(void) { return *(volatile int *)0; /* first */ }\n")
    shell("gcc -g app.c -o app", tmp_path)
    core = crash(tmp_path, "./app")
    gdbext("report", core, "-o", "saved.json", cwd=tmp_path)
    assert "/* first */" in gdbext("report", "saved.json", cwd=tmp_path).stdout
    cached = f"cache/{report(core)['modules'][0]['build_id']}/debuginfo"
    shell(
        f"sed -i s/first/second/ app.c; install -D app {cached}; gcc -g -O2 app.c -o app", tmp_path
    )
    for arguments in (["saved.json"], [core, "--symbols", "cache"]):
        text = gdbext("report", *arguments, cwd=tmp_path).stdout
        assert "app.c:1" in text
        assert "second" not in text
