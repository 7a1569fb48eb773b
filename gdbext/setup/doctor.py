"""The checks behind `gdbext doctor`."""

from __future__ import annotations

import ctypes
import enum
import os
import re
import resource
import shutil
import subprocess
import urllib.parse
from typing import Iterator, NamedTuple

from gdbext import paths
from gdbext._native import caches, servers
from gdbext.errors import Error
from gdbext.reports.debugger import find_gdb
from gdbext.session import probe_server
from gdbext.setup import gdbinit, init_block

OLDEST_GDB = 12
ELF_HEADERS_BIT = 1 << 4


class Verdict(enum.Enum):
    FINE = "ok"
    LIMITING = "note"
    BROKEN = "problem"


class Finding(NamedTuple):
    verdict: Verdict
    fact: str
    remedy: str = ""


def _output(*command: str) -> str:
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )
    return done.stdout.strip()


def _check_gdb() -> Iterator[Finding]:
    try:
        gdb = find_gdb()
    except Error:
        yield Finding(
            Verdict.BROKEN,
            "gdb was not found.",
            "Install it (sudo apt-get install gdb), or name one in GDBEXT_GDB.",
        )
        return
    version = re.search(r"(?m)^GNU gdb.* ((\d+)\.\d\S*)$", _output(gdb, "--version"))
    if version and int(version[2]) < OLDEST_GDB:
        yield Finding(
            Verdict.BROKEN, f"{gdb} is version {version[1]}.", f"Install gdb {OLDEST_GDB} or later."
        )
        return
    probe = (
        "python import sys, gdbext._native; print('loaded in Python %d.%d' % sys.version_info[:2])"
    )
    answer = _output(gdb, "-nx", "-batch", "-x", paths.LOADER, "-ex", probe)
    loaded = re.search(r"(?m)^loaded in .*", answer)  # without HOME, gdb warns first
    if loaded:
        fact = f"{gdb} {version[1] if version else ''}: the engine {loaded[0]}."
        yield Finding(Verdict.FINE, fact)
        return
    if os.environ.get("PYTHONHOME"):
        remedy = "Unset PYTHONHOME, or put `set python ignore-environment on` in ~/.gdbearlyinit."
    elif "ImportError" in answer:
        remedy = "Install the library that it names, or build gdbext on this machine."
    else:
        remedy = "Install a gdb with Python 3.8 or later, such as Debian's gdb (not gdb-minimal)."
    reason = next(
        (line for line in answer.splitlines() if "Error:" in line), answer.rpartition("\n")[2]
    )
    yield Finding(Verdict.BROKEN, f"{gdb} cannot load gdbext: {reason}", remedy)


def _check_libraries() -> Iterator[Finding]:
    for path, name, loss in (
        (paths.DISASSEMBLER, "The disassembler", "reports cannot name bad pointers"),
        (paths.LIBARCHIVE, "libarchive", "gdbext cannot read archives or packages"),
    ):
        try:
            ctypes.CDLL(path)
        except OSError as error:
            fact = f"{name} cannot be loaded, so {loss}: {error}."
            yield Finding(Verdict.BROKEN, fact, "Install gdbext again.")


def _is_loaded_for_everyone() -> bool:
    """As by the Debian package."""
    try:
        commands = _output(find_gdb(), "-nh", "-batch", "-ex", "complete crash-rep")
    except Error:
        return False
    return "crash-report" in commands.split()


def _check_init_file() -> Iterator[Finding]:
    try:
        path = gdbinit.in_use()
        content = init_block.read(path)
    except Error:
        remedy = 'Set HOME, or start gdb with -x "$(gdbext path loader)".'
        yield Finding(Verdict.LIMITING, "There is no home folder for gdb's init file.", remedy)
        return
    except OSError as error:
        yield Finding(Verdict.BROKEN, f"{path}: {error.strerror}.", "Make it a readable file.")
        return
    if gdbinit.loads_this_copy(content):
        yield Finding(Verdict.FINE, f"{path} loads gdbext.")
    elif init_block.OURS.search(content):
        yield Finding(
            Verdict.BROKEN, f"{path} does not load this copy of gdbext.", "Run `gdbext install`."
        )
    elif _is_loaded_for_everyone():
        yield Finding(Verdict.FINE, "gdb's system-wide init files load gdbext.")
    else:
        yield Finding(Verdict.LIMITING, f"{path} does not load gdbext.", "Run `gdbext install`.")


def _read(path: str) -> str:
    with open(path, errors="replace") as file:
        return file.read().strip()


def check_cores(pattern: str, limits: tuple[int, int], dump_filter: int) -> Iterator[Finding]:
    own_folder = (
        "As root, run `sysctl kernel.core_pattern=core`; in a container, do that on the host."
    )
    helper = pattern[1:].split()[0] if pattern.startswith("|") and pattern[1:].split() else ""
    folder = os.path.dirname(pattern)
    is_systemd = "systemd-coredump" in helper or bool(re.match(r"@+/run/systemd/", pattern))
    if is_systemd and shutil.which("coredumpctl"):
        yield Finding(
            Verdict.FINE, "Cores go to systemd-coredump; `gdbext report --latest` reads the newest."
        )
    elif is_systemd:
        yield Finding(
            Verdict.LIMITING,
            "Cores go to systemd-coredump, but there is no coredumpctl here.",
            "Install systemd-coredump; in a container, run `gdbext report --latest` on the host.",
        )
    elif "apport" in helper and os.path.exists(helper):
        remedy = "Look in /var/crash for packaged programs, else in /var/lib/apport/coredump."
        yield Finding(Verdict.FINE, "Cores go to apport.", remedy)
    elif helper or pattern.startswith("@"):
        yield Finding(
            Verdict.LIMITING, f"Cores go to {helper or pattern}, not to a file here.", own_folder
        )
    elif not pattern or pattern == "/dev/null":
        yield Finding(
            Verdict.LIMITING,
            f"No cores are written: kernel.core_pattern is {pattern!r}.",
            own_folder,
        )
    elif (
        folder and "%" not in folder and not (os.path.isdir(folder) and os.access(folder, os.W_OK))
    ):
        yield Finding(
            Verdict.LIMITING,
            f"No cores are written: core_pattern's {folder} is missing or not writable.",
            "Create it, and let every user whose programs may crash write to it.",
        )
    else:
        place = pattern if pattern.startswith("/") else f"{pattern} in the process's working folder"
        yield Finding(Verdict.FINE, f"Cores go to {place}.")
    soft, hard = limits
    # The kernel applies the limit only to files, but takes 1 to mean "pipe no core".
    # systemd-coredump applies it itself if it is told of it, by %c.
    is_applied = not pattern.startswith(("|", "@")) or (is_systemd and "%c" in pattern)
    if soft != resource.RLIM_INFINITY and (is_applied or (helper and soft == 1)):
        effect = f"truncated to {soft:,} bytes" if soft >= resource.getpagesize() else "not written"
        remedy = "Run `ulimit -c unlimited` first, or give the service LimitCORE=infinity."
        if hard != resource.RLIM_INFINITY:
            remedy = "Raise the hard limit: in limits.conf, or by `docker run --ulimit core=-1`."
        yield Finding(Verdict.LIMITING, f"Cores are {effect}, because of `ulimit -c`.", remedy)
    if not dump_filter & ELF_HEADERS_BIT:
        yield Finding(
            Verdict.LIMITING,
            f"Cores will have no build IDs: coredump_filter is {dump_filter:#x}.",
            "Run `echo 0x33 > /proc/self/coredump_filter` before the program.",
        )


def _check_folder(folder: str, purpose: str, variable: str) -> Iterator[Finding]:
    existing = os.path.abspath(folder)
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    if not (os.path.isdir(existing) and os.access(existing, os.W_OK)):
        yield Finding(
            Verdict.LIMITING,
            f"{folder} is not writable, so {purpose}.",
            f"Set {variable} to a writable folder.",
        )


def _check_server(url: str, token: str | None) -> Finding:
    # A server may come with libdebuginfod's signature policy in front.
    parts = urllib.parse.urlsplit(url.split()[-1])
    name = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    if parts.scheme == "file":
        if os.path.isdir(urllib.parse.unquote(parts.path)):
            return Finding(Verdict.FINE, f"{name} exists.")
        return Finding(Verdict.BROKEN, f"{name} does not exist.", "Correct DEBUGINFOD_URLS.")
    fault = probe_server(url, token)
    if not fault:
        return Finding(Verdict.FINE, f"{name} answers.")
    # A fault on this side, such as a cache that cannot be written, comes with its own next step.
    remedy = "" if "; " in fault else "Check the server, or correct DEBUGINFOD_URLS."
    return Finding(Verdict.BROKEN, f"Symbols cannot be downloaded from {fault}.", remedy)


def _check_downloads(offline: bool) -> Iterator[Finding]:
    configured = servers()
    if not configured:
        yield Finding(
            Verdict.LIMITING,
            "DEBUGINFOD_URLS is not set, so only local symbols are used.",
            "Set it to your symbol server's URL, if you have one.",
        )
        return
    try:
        complaint = _output(paths.FETCHER)
    except OSError as error:
        complaint = str(error)
    if complaint:
        yield Finding(
            Verdict.BROKEN,
            f"Downloads cannot start: {complaint}",
            "Install libdebuginfod (sudo apt-get install libdebuginfod1), or reinstall gdbext.",
        )
    yield from _check_folder(caches()[1], "nothing can be downloaded", "DEBUGINFOD_CACHE_PATH")
    if not offline and not complaint:
        yield from (_check_server(url, token) for url, token in configured)


def examine(offline: bool) -> Iterator[Finding]:
    yield from _check_gdb()
    yield from _check_libraries()
    yield from _check_init_file()
    yield from check_cores(
        _read("/proc/sys/kernel/core_pattern"),
        resource.getrlimit(resource.RLIMIT_CORE),
        int(_read("/proc/self/coredump_filter"), 16),
    )
    yield from _check_folder(caches()[0], "every report is as slow as the first", "XDG_CACHE_HOME")
    yield from _check_downloads(offline)
