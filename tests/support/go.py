"""Builds the programs of tests/programs/go, and reads the runtime's own tracebacks."""

import re
from pathlib import Path

from support.stacks import unfolded
from support.tools import PROGRAMS, conda_prefix, run


def compile_go(toolchain, *arguments, **environment):
    go = "go" if toolchain == "debian" else conda_prefix("go", "go-nocgo") / "bin" / "go"
    env = {
        "GOCACHE": Path.home() / ".cache" / "gdbext-tests" / "go-build",
        "GOPROXY": "off",
        "GOFLAGS": "-buildvcs=false",
        "CGO_ENABLED": "0",
        "CC": "gcc",
        **environment,
    }
    run(go, "build", *arguments, cwd=PROGRAMS / "go", env=env, timeout=600)


def build_go(toolchain, program, output, *options, **environment):
    environment.setdefault("CGO_ENABLED", int(program == "mixed"))
    compile_go(toolchain, *options, "-o", output, f"./{program}", **environment)
    return output


def printed_goroutines(text):
    """By id: the words for its state, its frames, and the place of its `go` statement."""
    found = {}
    for number, state, body in re.findall(r"(?m)^goroutine (\d+) .*?\[(.*)\]:\n((?:.+\n)+)", text):
        frames = [
            ("runtime.gopanic" if name == "panic" else name, file, int(line))
            for name, file, line in re.findall(r"(?m)^(\S+)\(.*\)\n\t(\S+):(\d+)", body)
        ]
        creator = re.search(r"created by .*\n\t(\S+):(\d+)", body)
        place = creator and (creator[1], int(creator[2]))
        found.setdefault(int(number), (state.split(",")[0], frames, place))
    return found


def reported_goroutines(report):
    """The same from a report."""
    found = {}
    for task in report["tasks"]:
        frames = [(f["function"], f["file"], f["line"]) for f in unfolded(task["frames"])]
        creator = task.get("created_by")
        place = creator and (creator["file"], creator["line"])
        spans = [list(map(int, span.split("-"))) for span in task["ids"].split(", ")]
        numbers = [number for span in spans for number in range(span[0], span[-1] + 1)]
        assert len(numbers) == task["count"]
        found.update(dict.fromkeys(numbers, (task.get("waits_on", task["state"]), frames, place)))
    return found
