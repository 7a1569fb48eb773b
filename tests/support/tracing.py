"""Building instrumented programs, recording them and reading the result."""

import functools
import json
import re

from gdbext.paths import INSTALLED
from gdbext.trace.record import start_trace
from support.tools import PROGRAMS, gdbext, run

SOURCES = PROGRAMS / "tracer"
PRELOAD = {"LD_PRELOAD": INSTALLED["tracer"]}
STATIC_LIBRARY = INSTALLED["tracer"][: -len("so")] + "a"


def builder(folder):
    """Return build(source, compiler and flags), which compiles each variant once."""

    @functools.lru_cache(maxsize=None)
    def build(source, compiler="gcc -O2"):
        output = folder / re.sub(r"\W+", "_", compiler) / source.split(".")[0]
        output.parent.mkdir(exist_ok=True)
        program, *flags = compiler.split()
        common = ("-g", "-pthread", "-rdynamic", "-finstrument-functions")
        run(program, *common, SOURCES / source, *flags, "-o", output)
        return output

    return build


def record(folder, *argv, env=None, **options):
    """Return the trace of a run, and the finished process."""
    trace = folder / "run.trace"
    variables = {**PRELOAD, **start_trace(str(trace)), **(env or {})}
    return trace, run(*argv, env=variables, cwd=folder, **options)


def calls(*arguments, **options):
    return json.loads(gdbext("calls", "--format", "json", *arguments, **options).stdout)


def by_function(profile, field="calls"):
    return {function["function"]: function[field] for function in profile["functions"]}


def paths(profile):
    """The number of calls of each path, such as "main/parse"."""
    names = []
    for node in profile["tree"]:
        above = "" if node["parent"] is None else names[node["parent"]] + "/"
        names.append(above + node["function"])
    return {name: node["calls"] for name, node in zip(names, profile["tree"])}


def line_of(source, label):
    lines = (SOURCES / source).read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if f"/* line: {label} */" in line)


def stack_usage(folder):
    """The compiler's figure for each function whose frame has one size."""
    rows = [line.split("\t") for su in folder.glob("*.su") for line in su.read_text().splitlines()]
    return {name.split(":")[-1]: int(size) for name, size, kind in rows if kind == "static"}
