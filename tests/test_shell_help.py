"""The man page and Tab completion, in the real shells, man and mandoc."""

import os
import re
import shutil

import pexpect
import pytest

from gdbext.commands import COMMANDS
from gdbext.paths import HELP, LOADER
from support.tools import gdbext, run, shell

MAN_PAGE = f"{HELP}/gdbext.1"
# What is typed, then what Tab makes of its last word. The folder holds `core.zst`, `cores of May/`
# and `notes/`.
COMPLETIONS = {
    "gdbext tri": "triage",
    "gdbext --v": "--version",
    "gdbext symbols pu": "publish",
    "gdbext report --all --sym": "--symbols",
    "gdbext collector serve --max-st": "--max-stored",
    "gdbext triage --format ju": "junit",
    "gdbext path loa": "loader",
    "gdbext report core.": "core.zst",
    "gdbext report --offline --format json core.": "core.zst",
    "gdbext triage notes core.": "core.zst",
    "gdbext symbolize core.": "core.zst",
    "gdbext report --symbols co": "cores of May",
    "gdbext symbols publish notes --to co": "cores of May",
    "gdbext triage --jobs core.": "core.",
    "gdbext run -- sha256s": "sha256sum",
}


@pytest.fixture
def set_up(home, tmp_path, monkeypatch):
    """A user whose gdbext is a link in ~/.local/bin, as pipx leaves it, after `install --shell`."""
    shell("mkdir -p .local/bin notes 'cores of May'; touch core.zst .zshrc", home)
    (home / ".local/bin/gdbext").symlink_to(shutil.which("gdbext"))
    monkeypatch.setenv("PATH", f"{home}/.local/bin:/usr/bin:/bin")
    # bash-completion 2.11 cannot take the space in the home folder's name.
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    (home / ".local/share").mkdir()
    (tmp_path / "share").symlink_to(home / ".local/share")
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.chdir(home)
    gdbext("install", "--shell")
    return home


def tab_in(terminal, line):
    # After Tab, the line becomes printf's arguments.
    terminal.send(f"{line}\t\x01printf '<%s>' \x05 \r")
    terminal.expect(r"<gdbext>.*<([^<>]*)>(?=[^<])")
    return terminal.match[1].rstrip("/")


@pytest.mark.parametrize(
    "command",
    [
        "bash --noprofile --rcfile /usr/share/bash-completion/bash_completion -i",
        "zsh --no-globalrcs --emacs -i",
    ],
)
def test_tab_in_bash_and_zsh(set_up, command):
    with pexpect.spawn(command, encoding="utf-8", dimensions=(50, 200)) as terminal:
        terminal.sendline("PS1=re''ady:")
        terminal.expect("ready:")
        found = {}
        for line in COMPLETIONS:
            found[line] = tab_in(terminal, line)
    assert found == COMPLETIONS


def test_tab_in_fish(set_up):
    script = "for line in $argv; echo (complete -C $line | string replace -r '/?(\\t.*)?$' ''); end"
    found = run("fish", "-c", script, *COMPLETIONS).stdout.splitlines()
    assert dict(zip(COMPLETIONS, found)) == {**COMPLETIONS, "gdbext triage --jobs core.": ""}


def test_tab_at_gdbs_prompt(any_gdb, tmp_path):
    shell("mkdir my-cores; touch my-cores/core.zst", tmp_path)
    arguments = ["-nx", "-q", "-x", LOADER]
    env = {**os.environ, "TERM": "dumb"}
    with pexpect.spawn(any_gdb, arguments, cwd=tmp_path, env=env, encoding="utf-8") as terminal:
        terminal.expect_exact("(gdb) ")
        terminal.send("crash-tr\t--fai\tnone --form\tju\tmy-\tc\t\x01echo <\x05>\\n\r")
        terminal.expect(r"\n\r?<(crash-.*?) ?>")
        assert terminal.match[1] == "crash-triage --fail-on none --format junit my-cores/core.zst"


def test_man_shows_every_option_of_every_command(set_up):
    done = run("man", "--warnings", "gdbext", env={"MANWIDTH": 120, "LC_ALL": "C.UTF-8"})
    assert not done.stderr
    _, *parts = re.split(r"^ {3}gdbext (.*)\n", done.stdout, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2]))
    assert {*COMMANDS, "symbols prune", "collector serve"} <= set(sections)
    for name, section in sections.items():
        usage = gdbext(*name.split(), "--help").stdout
        for option in set(re.findall(r"^  (?:-\w.*?, )?(--[\w-]+)", usage, re.MULTILINE)):
            assert option == "--help" or re.search(rf"^ {{7}}(-\w.*, )?{option}\b", section, re.M)
    assert "a .build-id tree" in sections["report"]
    assert "Mock" not in done.stdout


def test_mandoc_finds_no_fault():
    assert not run("mandoc", "-T", "lint", "-W", "warning", MAN_PAGE).stdout


def test_install_shell_is_idempotent_undone_and_leaves_others_files(home):
    own = home / ".local/share/man/man1/gdbext.1"
    own.parent.mkdir(parents=True)
    own.write_text("pip's")
    (home / ".zshrc").write_text("alias l=ls\n")
    gdbext("install", "--shell")
    once = (home / ".zshrc").read_text()
    assert "compdef" in once
    gdbext("install", "--shell")
    assert (home / ".zshrc").read_text() == once
    gdbext("install", "--uninstall")
    assert (home / ".zshrc").read_text() == "alias l=ls\n"
    assert [file for file in (home / ".local").rglob("*") if not file.is_dir()] == [own]
    assert own.read_text() == "pip's"
