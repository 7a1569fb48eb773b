"""go_layouts.py GO...: print the rows of the table in csrc/languages/go/layout.c.

Each GO is the `go` command of one version. The offsets come from the DWARF of an empty program.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

FIELDS = {
    "g": "sched.lr syscallsp atomicstatus goid waitreason lockedm sig sigcode0 gopc",
    "m": "procid",
    "_panic": "arg",
}
# The engine takes these to be the same in every version. They count words.
FIXED = {
    "g": {"stack.lo": 0, "_panic": 4, "m": 6, "sched.sp": 7, "sched.pc": 8, "sched.g": 9},
    "m": {"g0": 0},
}
# And these to lie so many words after another field.
FOLLOWING = [
    ("g", "syscallpc", "syscallsp", 1),
    ("g", "sigcode1", "sigcode0", 1),
    ("g", "startpc", "gopc", 2),
    ("_panic", "link", "arg", 2),
]


def offsets(program: Path, wanted: list[tuple[str, str]]) -> list[int]:
    commands = [f"-ex=p/d (long)&(('runtime.{type_}' *)0)->{field}" for type_, field in wanted]
    gdb = ["gdb", "-nx", "-batch", "-iex=set auto-load off", "-ex=set language c"]
    output = subprocess.check_output([*gdb, *commands, program], text=True)
    found = [int(line.split()[-1]) for line in output.splitlines()]
    assert len(found) == len(wanted), output
    return found


def row(go: str, arch: str, word: int, folder: Path) -> str:
    program = folder / "empty"
    (folder / "empty.go").write_text("package main\nfunc main() {}\n")
    env = {**os.environ, "GOARCH": arch, "CGO_ENABLED": "0"}
    subprocess.run([go, "build", "-o", program, folder / "empty.go"], env=env, check=True)
    fixed = [(type_, field) for type_, fields in FIXED.items() for field in fields]
    assert offsets(program, fixed) == [FIXED[type_][field] * word for type_, field in fixed]
    for type_, field, earlier, words in FOLLOWING:
        first, second = offsets(program, [(type_, earlier), (type_, field)])
        assert second == first + words * word, field
    minor = re.findall(r"go1\.(\d+)", subprocess.check_output([go, "version"], text=True))[0]
    wanted = [(type_, field) for type_, fields in FIELDS.items() for field in fields.split()]
    return f"    {{{minor}, {word}, {', '.join(map(str, offsets(program, wanted)))}}},"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for command in sys.argv[1:]:
            print(row(command, "amd64", 8, Path(scratch)))
            print(row(command, "386", 4, Path(scratch)), flush=True)
