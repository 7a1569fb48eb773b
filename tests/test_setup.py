"""Hooking gdbext into gdb, and `gdbext doctor`."""

import re
import resource
import shutil
from http.server import BaseHTTPRequestHandler

import pytest

from gdbext.setup.doctor import Verdict, check_cores, examine
from support.servers import free_port, http_server
from support.tools import gdbext, run, shell

UNLIMITED = (resource.RLIM_INFINITY, resource.RLIM_INFINITY)
SYSTEMD = "|/lib/systemd/systemd-coredump %P %u %g %s %t"


@pytest.mark.parametrize("before", [b"", b"set print pretty on\r\n# caf\xe9\n"])
def test_install_is_idempotent_and_undone(home, before):
    (home / "dotfile").write_bytes(before)
    (home / ".gdbinit").symlink_to("dotfile")
    gdbext("install")
    once = (home / "dotfile").read_bytes()
    assert once.startswith(before)
    assert b"source gdbext" in once.splitlines()
    assert "already" in gdbext("install").stdout
    assert (home / "dotfile").read_bytes() == once
    gdbext("install", "--uninstall")
    assert (home / "dotfile").read_bytes() == before


def test_install_takes_the_file_that_gdb_reads_and_the_users_own_line(home):
    shell("mkdir -p .config/gdb; printf 'source gdbext\\necho last' > .config/gdb/gdbinit", home)
    gdbext("install")
    lines = (home / ".config/gdb/gdbinit").read_text().splitlines()
    assert (lines.count("source gdbext"), lines[-1]) == (1, "echo last")
    assert not (home / ".gdbinit").exists()


@pytest.mark.parametrize(
    "stray",
    ["echo 'echo STRAY' > gdbext", "mkdir gdbext; echo 'print(\"STRAY\")' > gdbext/__init__.py"],
)
def test_source_gdbext_from_any_folder(any_gdb, corpus, home, tmp_path, stray):
    gdbext("install")
    shell(stray, tmp_path)
    shutil.copy(corpus("plain-o0").zst, tmp_path)
    done = run(any_gdb, "-batch", "-ex", "crash-report core.zst", cwd=tmp_path)
    assert "t_remember" in done.stdout
    assert "STRAY" not in done.stdout
    assert not done.stderr


def test_after_gdbext_is_removed_gdb_says_so_and_reads_on(any_gdb, home):
    gdbext("install")
    init = home / ".gdbinit"
    init.write_text(init.read_text().replace("/gdbext/plugin", "/gone/plugin") + "echo the rest")
    (home / "gdbext").write_text("echo STRAY")
    done = run(any_gdb, "-batch", cwd=home)
    assert done.stdout == "the rest"
    assert "Run `gdbext install` again" in done.stderr
    assert "does not load this copy" in gdbext("doctor", status=1).stdout


def test_doctor_loads_the_disassembler(home, monkeypatch):
    (home / "empty.so").touch()
    monkeypatch.setattr("gdbext.paths.DISASSEMBLER", str(home / "empty.so"))
    broken = [each.fact for each in examine(offline=True) if each.verdict is Verdict.BROKEN]
    assert any("disassembler cannot be loaded" in fact for fact in broken)


def test_doctor_knows_of_a_system_wide_init_file(home):
    loader = gdbext("path", "loader").stdout.strip()
    (home / "gdb").write_text(f"#!/bin/sh\nexec gdb -ix '{loader}' \"$@\"\n")
    (home / "gdb").chmod(0o755)
    text = gdbext("doctor", env={"GDBEXT_GDB": home / "gdb"}).stdout
    assert "system-wide init files load gdbext" in text


def test_doctor(home):
    class Missing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    assert "Run `gdbext install`" in gdbext("doctor").stdout
    gdbext("install")
    with http_server(Missing) as url:
        text = gdbext("doctor", env={"DEBUGINFOD_URLS": url}).stdout
    assert "the engine loaded" in text
    assert ".gdbinit loads gdbext" in text
    assert f"{url} answers" in text
    dead = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{free_port()}"}
    assert "cannot connect" in gdbext("doctor", env=dead, status=1).stdout
    (home / "cache").touch()
    text = gdbext(
        "doctor", env={**dead, "DEBUGINFOD_CACHE_PATH": home / "cache/x"}, status=1
    ).stdout
    assert "cannot write to" in text
    assert "Check the server" not in text
    (home / "gdb").write_text('#!/bin/sh\necho "warning: no home" >&2; exec gdb "$@"\n')
    (home / "gdb").chmod(0o755)
    text = gdbext("doctor", env={"GDBEXT_GDB": home / "gdb"}).stdout
    assert re.search(r"gdb \d+\.\d\S*: the engine", text)
    assert "gdb was not found" in gdbext("doctor", env={"GDBEXT_GDB": "/none"}, status=1).stdout


@pytest.mark.parametrize(
    ("pattern", "limits", "dump_filter", "words"),
    [
        ("core", UNLIMITED, 0x33, None),
        ("core", (0, resource.RLIM_INFINITY), 0x33, "ulimit -c unlimited"),
        ("core", (0, 0), 0x33, "hard limit"),
        ("/nonexistent/core.%p", UNLIMITED, 0x33, "/nonexistent is missing"),
        ("|/bin/false", UNLIMITED, 0x33, "go to /bin/false"),
        ("|/bin/false", (0, 0), 0x33, "go to /bin/false"),
        ("@/run/own.socket", (0, 0), 0x33, "go to @/run/own.socket"),
        (f"{SYSTEMD} 9223372036854775808 %h", (0, 0), 0x33, None),
        (f"{SYSTEMD} 9223372036854775808 %h", (1, 1), 0x33, "not written"),
        (f"{SYSTEMD} %c %h", (0, 0), 0x33, "not written"),
        ("@/run/systemd/coredump", (0, 0), 0x33, None),
        ("@@/run/systemd/coredump-kernel", UNLIMITED, 0x33, None),
        ("", UNLIMITED, 0x33, "No cores are written"),
        ("core", UNLIMITED, 0x23, "have no build IDs"),
    ],
)
def test_doctor_says_why_there_are_no_cores(pattern, limits, dump_filter, words, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: f"/usr/bin/{name}")
    findings = check_cores(pattern, limits, dump_filter)
    faults = [
        finding.fact + finding.remedy for finding in findings if finding.verdict is not Verdict.FINE
    ]
    assert len(faults) == bool(words)
    assert not words or words in faults[0]


def test_a_user_without_a_home_gets_no_folder_named_tilde(corpus, tmp_path):
    here, scratch = tmp_path / "here", tmp_path / "scratch"
    here.mkdir()
    scratch.mkdir()
    (here / "dumps").mkdir()
    unset = ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
    bare = [f"-u{name}" for name in (*unset, "DEBUGINFOD_CACHE_PATH", "CONAN_HOME")]
    # As for a user who has no line in /etc/passwd.
    code = "void *getpwuid(void) { return 0; } int getpwuid_r(int u, void *e, char *b, long n, "
    code += "void **found) { *found = 0; return 0; }"
    run("gcc", "-shared", "-xc", "-", "-o", tmp_path / "nobody.so", input=code)
    bare.append(f"LD_PRELOAD={tmp_path}/nobody.so")

    def homeless(*arguments, status=0):
        command = ("env", *bare, f"TMPDIR={scratch}", "gdbext", *arguments)
        return run(*command, cwd=here, status=status)

    assert "died of" in homeless("report", corpus("plain-o0").core).stdout
    assert "no home folder" in homeless("doctor").stdout
    for arguments in (
        ("install",),
        ("install", "--conan"),
        ("upload", f"http://127.0.0.1:{free_port()}", "dumps"),
        ("symbols", "publish", corpus("plain-o0").folder, "--to", "~/symbols"),
    ):
        assert "set HOME" in homeless(*arguments, status=1).stderr
    assert [path.name for path in here.iterdir()] == ["dumps"]
    (cache,) = scratch.iterdir()
    assert any(cache.rglob("addresses/*"))
    cache.chmod(0o777)
    assert "not private" in homeless("report", corpus("plain-o0").core, status=1).stderr
