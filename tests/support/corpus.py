"""The crashes of tests/programs/crashes, whose true stack and cause follow from how they are built.

Functions on the true stack are named t_*, and those that have returned or belong to another build
x_*. tests/programs/crashes/README.md describes case.json.
"""

import fcntl
import json
import os
import re
import shutil
import signal
from pathlib import Path

from support import cores
from support.elfcore import Core
from support.servers import wait_until
from support.tools import PROGRAMS, report, run, shell

CASES = PROGRAMS / "crashes"
NAMES = sorted(file.parent.name for file in CASES.glob("*/case.json"))
SOURCE_SUFFIXES = {".c", ".cc", ".h", ".S", ".rs"}
AARCH64_ROOT = "/usr/aarch64-linux-gnu"


def bare_name(function):
    """`ns::Box<T>::t_get(int) const` is `t_get`."""
    name, removed = function or "", 1
    while removed:
        name, removed = re.subn(r"<[^<>]*>|\([^()]*\)", "", name)
    return re.sub(r"( const|::|\.\w+)+$", "", name).rpartition("::")[2]


def _chain_pattern(chain):
    pattern = ""
    for link in chain:
        if isinstance(link, list):  # a cycle, from any of its members on
            assert len(link) <= 2
            pattern += f"(?:{link[-1]} )?(?:{' '.join(link)} )+(?:{link[0]} )?"
        else:
            pattern += f"(?:{link[:-1]} )?" if link.endswith("?") else f"{link} "
    return pattern


def wait_for_rest(folder, process):
    """Return the program's pid, once it has printed `ready` and all its threads are blocked."""
    wait_until(lambda: b"ready" in (folder / "output.txt").read_bytes(), "the program to start")
    pid = process.pid
    if Path(f"/proc/{pid}/comm").read_text() == "gdb\n":
        pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[-1])
    if (folder / "pid").exists():  # from emulated_core.py
        pid = int((folder / "pid").read_text())
    history = []

    def at_rest():
        stats = Path(f"/proc/{pid}/task").glob("*/stat")
        history.append(all(stat.read_text().rpartition(") ")[2][0] == "S" for stat in stats))
        return history[-5:] == [True] * 5

    wait_until(at_rest, "the program to block")
    return pid


class Case:
    """One case, built in `folder`. `edit` may rewrite its build commands."""

    def __init__(self, name, folder, edit=str, emulator=()):
        self.spec = json.loads((CASES / name / "case.json").read_text("utf-8"))
        self.truth = self.spec["truth"]
        self.folder = folder
        self.core, self.zst = folder / "core", folder / "core.zst"
        with open(f"{folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.zst.exists():
                self._build(CASES / self.spec.get("sources", name), edit, emulator)
        self.symbols = ["--symbols", folder / "symbols"] if (folder / "symbols").exists() else []

    def _build(self, sources, edit, emulator):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        for source in (CASES / "corpus.h", *sources.iterdir()):
            if source.suffix in SOURCE_SUFFIXES:
                shutil.copy(source, self.folder)
        for command in self.spec["build"]:
            shell(edit(command), self.folder)
        for module in self.truth.get("unnamed", ()):
            shell(f"nm --defined-only -S {module} > {module}.functions", self.folder)
        self._crash(emulator)
        for command in self.spec.get("after", ()):
            shell(edit(command), self.folder)
        if "cut_core_above_sp" in self.spec:
            core = Core(self.core)
            core.write(self.core, core.stack_pointer + self.spec["cut_core_above_sp"])
        run("zstd", "-q", self.core)

    def _crash(self, emulator):
        snapshot = self.truth["kind"] == "snapshot"
        process = cores.start(
            self.folder,
            *self.spec.get("run", ["./app"]),
            stack_kib=self.spec.get("stack_kib", 8192),
            through_gdb=snapshot,
            emulator=emulator,
        )
        if "when_asleep" in self.spec:
            pid = wait_for_rest(self.folder, process)
            os.kill(pid, signal.SIGINT if snapshot else signal.SIGABRT)
        cores.collect(self.folder, process)

    def report(self, *arguments, dump=None, **options):
        return report(*self.symbols, *arguments, dump or self.zst, **options)

    def _true_name(self, frame, innermost):
        """In a module whose symbols are lost, the offset says what the frame is."""
        if frame["module"] not in self.truth.get("unnamed", ()):
            return bare_name(frame["function"])
        assert frame["function"] is None
        listing = (self.folder / f"{frame['module']}.functions").read_text()
        offset = int(frame["offset"], 16) - (not innermost)
        for start, size, name in re.findall(r"^(\w+) (\w+) [tT] (\S+)$", listing, re.MULTILINE):
            if 0 <= offset - int(start, 16) < int(size, 16):
                return name
        return ""

    def _chain(self, thread):
        names = [self._true_name(frame, i == 0) for i, frame in enumerate(thread["frames"])]
        assert not [name for name in names if name.startswith("x_")], names
        return "".join(f"{name} " for name in names if name.startswith("t_"))

    def check_stacks(self, found, lines=True):
        first, *others = map(self._chain, found["threads"])
        assert re.fullmatch(_chain_pattern(self.truth["chain"]), first), first
        for chain in self.truth.get("other_chains", ()):
            assert any(re.fullmatch(_chain_pattern(chain), other) for other in others), others
        if lines and "line" in self.truth:
            function, marker = self.truth["line"]
            frames = found["threads"][0]["frames"]
            frame = next(each for each in frames if bare_name(each["function"]) == function)
            text = Path(frame["file"]).read_text("utf-8").splitlines()[frame["line"] - 1]
            assert re.search(rf"(//|/\*) {marker}( \*/)?$", text), frame

    def check_cause(self, found):
        for key in ("signal", "kind"):
            wanted = self.truth.get(key)
            assert found["crash"][key] in (wanted if isinstance(wanted, list) else [wanted])
        assert self.truth.get("message", "") in (found["crash"]["message"] or "")
