"""Builds programs for the crash handler's tests, and reads the lines that it prints."""

import re
from types import SimpleNamespace

from gdbext.paths import INSTALLED, PACKAGE
from support.tools import PROGRAMS, run

SOURCES = PROGRAMS / "handler"
LIBRARY = INSTALLED["handler"]
INCLUDE = f"-I{PACKAGE}/include"
SHARED = (INCLUDE, LIBRARY, f"-Wl,-rpath,{PACKAGE}/lib")
STATIC = (INCLUDE, f"{PACKAGE}/lib/libgdbext-handler.a")
NO_REPORT = {"GDBEXT_REPORT_TIMEOUT": "0"}

LINE = re.compile(r"^gdbext/1\[(\d+)\]: (\S+) ?(.*)$", re.MULTILINE)


def build(folder, source, *flags, compiler=None, name=None):
    program = folder / (name or source.split(".")[0])
    compiler = compiler or ("g++" if source.endswith(".cc") else "gcc")
    options = ("-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-Wl,--build-id")
    run(compiler, *options, SOURCES / source, "-o", program, *flags)
    return program


def unescape(word):
    raw = re.sub(rb"\\x(..)", lambda match: bytes([int(match[1], 16)]), word.encode("ascii"))
    return raw.decode()


def fields(words):
    pairs = (word.partition("=") for word in words)
    return {key: unescape(value) for key, _, value in pairs}


def parse_frame(number, rest):
    kind, address, place, *more = rest.split(" ")
    module, _, offset = place.rpartition("+")
    extra = fields(more)
    return SimpleNamespace(
        number=number,
        exact={"pc": True, "ra": False}[kind],
        address=int(address, 16),
        module=unescape(module) or None,
        offset=int(offset, 16) if module else None,
        name=extra.get("name", "").rpartition("+")[0],
        fields=extra,
    )


def crashes_in(text):
    """Each has `frames`, `fields` from its other lines, and `text`: the lines that end in some."""
    crashes, latest = [], {}
    for pid, kind, rest in LINE.findall(text):
        if kind == "crash":
            latest[pid] = SimpleNamespace(name=rest.split()[0], fields={}, text={}, frames=[])
            latest[pid].skips = []
            crashes.append(latest[pid])
        crash = latest[pid]
        if kind.startswith("#"):
            crash.frames.append(parse_frame(int(kind[1:]), rest))
        elif kind == "skip":
            crash.skips.append(fields(rest.split(" ")))
        elif kind in ("crash", "process", "end"):
            crash.fields.update(fields(rest.split(" ")))
        else:
            crash.text[kind] = unescape(rest)
    return crashes


def only_crash(done):
    crashes = crashes_in(done.stderr)
    assert len(crashes) == 1, done.stderr
    assert "stop" in crashes[0].fields, done.stderr
    return crashes[0]


def chain(names):
    """The test program's own functions among names or frames."""
    names = (getattr(name, "name", name) or "" for name in names)
    return [name.split(".")[0] for name in names if name.startswith("t_") or name == "main"]


def without_core(*argv):
    return ("sh", "-c", 'ulimit -c 0; ulimit -s 1024; exec "$@"', "sh", *argv)


def launch(*argv, dies_of, env=None, **options):
    """Run a program that has the handler linked, with no report and no kernel core."""
    env = {**NO_REPORT, **(env or {})}
    return run(*without_core(*argv), status=-dies_of, env=env, timeout=30, **options)


def preloaded(*argv, env=None, **options):
    return launch(*argv, env={"LD_PRELOAD": LIBRARY, **(env or {})}, **options)


def only_dump(folder):
    files = list(folder.iterdir())
    assert len(files) == 1, files
    return files[0]
