"""Running programs from tests. A missing tool fails the test."""

import contextlib
import fcntl
import json
import os
import pty
import shutil
import subprocess
import tty
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
SCHEMA = json.loads((ROOT / "gdbext" / "report.schema.json").read_text())
NO_CORE = ("sh", "-c", 'ulimit -c 0; exec "$@"', "sh")


def run(*argv, status=0, env=None, timeout=120, **options):
    """Run a program and check its exit status (None: any). `env` adds to the environment."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    if not isinstance(options.get("input"), bytes):
        options.update(encoding="utf-8", errors="backslashreplace")
    done = subprocess.run(
        [str(word) for word in argv],
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        timeout=timeout,
        check=False,
        **options,
    )
    assert status in (None, done.returncode), (argv, done.returncode, done.stdout, done.stderr)
    return done


def shell(command, cwd, **options):
    return run("sh", "-ec", command, cwd=cwd, **options)


def gdbext(*arguments, **options):
    return run("gdbext", *arguments, **options)


def report(*arguments, **options):
    return json.loads(gdbext("report", "--format", "json", *arguments, **options).stdout)


def on_terminal(*arguments):
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    output = b""
    with subprocess.Popen(["gdbext", *arguments], stdout=theirs, env=env) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # EIO is a terminal's end of file
            while chunk := os.read(ours, 65536):
                output += chunk
    os.close(ours)
    assert process.returncode == 0
    return output.decode().replace("\x1b", "\u241b")


def functions(thread):
    return [frame["function"] for frame in thread["frames"]]


def gdb(*commands, program="gdb", arguments=(), **options):
    """Run commands in a batch gdb that has gdbext loaded."""
    from gdbext.paths import LOADER

    script = [word for command in commands for word in ("-ex", command)]
    return run(program, "-nx", "-batch", "-x", LOADER, *script, *arguments, **options)


def conda_prefix(name, *packages):
    """Install packages from conda-forge, once per machine, and return their prefix."""
    if os.environ.get("TEST_WITHOUT_CONDA"):
        pytest.skip("needs conda-forge's packages; put micromamba on PATH to run it")
    prefix = Path.home() / ".cache" / "gdbext-tests" / name
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.parent / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "ready").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            options = ("-qy", "--no-pyc", "--override-channels", "--channel", "conda-forge")
            run("micromamba", "create", *options, "-p", prefix, *packages, timeout=600)
            (prefix / "ready").touch()
    return prefix
