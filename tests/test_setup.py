"""Installing gdbext, hooking it into gdb, and `gdbext doctor`."""

import resource
import shutil
import sys
from http.server import BaseHTTPRequestHandler

import pytest

from gdbext.doctor import Verdict, check_cores
from support.servers import free_port, http_server
from support.tools import ROOT, gdbext, run, shell

UNLIMITED = (resource.RLIM_INFINITY, resource.RLIM_INFINITY)


@pytest.fixture
def home(tmp_path, monkeypatch):
    folder = tmp_path / "my home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("XDG_CONFIG_HOME")
    return folder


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
    assert "cannot be reached" in gdbext("doctor", env=dead, status=1).stdout
    assert "gdb was not found" in gdbext("doctor", env={"GDBEXT_GDB": "/none"}, status=1).stdout


@pytest.mark.parametrize(
    ("pattern", "limits", "dump_filter", "words"),
    [
        ("core", UNLIMITED, 0x33, None),
        ("core", (0, resource.RLIM_INFINITY), 0x33, "ulimit -c unlimited"),
        ("core", (0, 0), 0x33, "hard limit"),
        ("/nonexistent/core.%p", UNLIMITED, 0x33, "/nonexistent is missing"),
        ("|/bin/false", UNLIMITED, 0x33, "go to /bin/false"),
        ("", UNLIMITED, 0x33, "No cores are written"),
        ("core", UNLIMITED, 0x23, "lack build IDs"),
    ],
)
def test_doctor_says_why_there_are_no_cores(pattern, limits, dump_filter, words):
    findings = check_cores(pattern, limits, dump_filter)
    faults = [
        finding.fact + finding.remedy for finding in findings if finding.verdict is not Verdict.FINE
    ]
    assert len(faults) == bool(words)
    assert not words or words in faults[0]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's tracked files, as a repository of their own."""
    folder = tmp_path_factory.mktemp("repository")
    shell(f"git ls-files -z | xargs -0 cp --parents -t {folder}", ROOT)
    shell(
        "git init -q; git add -A; git -c user.name=test -c user.email=test@invalid commit -qm all",
        folder,
    )
    return folder


def test_wheel_from_a_git_url_works_outside_the_checkout(repository, corpus, tmp_path):
    pip = (sys.executable, "-m", "pip")
    url = f"git+file://{repository}"
    run(
        *pip,
        "wheel",
        "--no-build-isolation",
        "-w",
        tmp_path,
        url,
        env={"CFLAGS": "-O0"},
        timeout=600,
    )
    [wheel] = tmp_path.glob("gdbext-*-cp38-abi3-*.whl")
    environment = tmp_path / "with space"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(*pip, "--python", environment / "bin/python", "install", "--no-index", wheel)
    case = corpus("binary-deleted")
    build_id = case.report()["modules"][0]["build_id"]
    shell(f"install -D {case.folder}/symbols/* store/buildid/{build_id}/debuginfo", tmp_path)
    loader = run(environment / "bin/gdbext", "path", "loader").stdout.strip()
    assert loader.startswith(str(environment))
    command = ("gdb", "-nx", "-batch", "-x", loader, "-ex", f"crash-report {case.zst}")
    assert (
        "t_touch"
        in run(*command, cwd="/", env={"DEBUGINFOD_URLS": f"file://{tmp_path}/store"}).stdout
    )


def test_a_missing_header_names_its_package(repository, tmp_path):
    shell("cp -rs /usr/include .; rm include/libdeflate.h", tmp_path)
    flags = f"-nostdinc -isystem {tmp_path}/include"
    done = run(
        sys.executable, "setup.py", "build_ext", cwd=repository, env={"CFLAGS": flags}, status=1
    )
    assert "sudo apt-get install libdeflate-dev" in done.stderr


def test_demo(tmp_path):
    text = run(ROOT / "docs/demo/run", tmp_path).stdout
    assert "orderd (pid" in text
    assert "std::out_of_range: no price for sku 7731" in text
    assert "Catalog::price(int) const" in text
