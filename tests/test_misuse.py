"""A newcomer's slips each get one line with the cause and the next step."""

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
