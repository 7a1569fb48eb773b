"""A newcomer's slips each get one line with the cause and the next step."""

import json
import shutil

import pytest

from support.tools import gdbext, shell


@pytest.mark.parametrize(
    ("command", "status", "next_step"),
    [
        ("--help > /dev/full", 1, "free some space"),
        ("report --help > /dev/full", 1, "free some space"),
        ("path handler > /dev/full", 1, "free some space"),
        ("symbolize <&-", 1, "name a log file"),
        ("symbolize .", 1, "name a log file"),
        ("symbols publish text --to store", 0, "name the build's output"),
        ("report text --symbols http://symbols", 1, "name a server in DEBUGINFOD_URLS"),
        ("collector token --data typo --list", 1, "the --data of `collector serve`"),
        ("collector serve --data data --port 65536", 2, "from 0 to 65535"),
        ("collector serve --data data --smtp smtp://host:port", 2, "write smtp://HOST[:PORT]"),
        ("collector serve --data data --tls-cert text", 1, "in PEM form"),
        ("collector token --data damaged --list", 1, "restore it from a backup"),
    ],
)
def test_one_line_says_what_to_do(tmp_path, command, status, next_step):
    shell("echo hello > text; mkdir damaged; seq 2000 > damaged/collector.db", tmp_path)
    (line,) = shell(f"gdbext {command}", tmp_path, status=status).stderr.splitlines()
    assert next_step in line


def test_options_may_stand_among_paths(tmp_path):
    shell("for name in a b -c; do cp /bin/true ./$name; done", tmp_path)
    for arguments in (("a", "--exclude", "x", "b", "--", "-c"), ("--exclude=x", "a", "b", "./-c")):
        listing = gdbext("symbols", "list", *arguments, cwd=tmp_path).stdout
        assert sorted(line[-1] for line in listing.splitlines()) == ["a", "b", "c"]
    assert "--nope" in gdbext("symbols", "list", "a", "--nope", "b", status=2).stderr


@pytest.mark.parametrize("command", ["triage", "report", "slim"])
@pytest.mark.parametrize("form", ["core", "zst"])
def test_a_forgotten_name_after_o_costs_no_core(corpus, tmp_path, command, form):
    core = getattr(corpus("plain-o0"), form)
    for name in ("core.1", "core.2"):
        shutil.copy(core, tmp_path / name)
    assert "may be a dump" in shell(f"gdbext {command} -o core.*", tmp_path, status=2).stderr
    assert (tmp_path / "core.1").read_bytes() == core.read_bytes()


def test_results_replace_earlier_ones_and_a_json_file_gets_json(corpus, tmp_path):
    core = corpus("plain-o0").core
    for _ in range(2):
        gdbext("slim", core, "-o", "slim", cwd=tmp_path)
        gdbext("report", core, "-o", "a.json", cwd=tmp_path)
    assert json.loads((tmp_path / "a.json").read_text())["crash"]["signal"] == "SIGSEGV"
    gdbext("report", core, "--format", "text", "-o", "a.json", cwd=tmp_path)
    assert "died of SIGSEGV" in (tmp_path / "a.json").read_text()
