"""Sets a report's frames beside gdb's and llvm-symbolizer's, and explains each difference."""

import collections
import difflib
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from harness import PROGRAMS

from support import symbolizers
from support.stacks import unfolded
from support.tools import conda_prefix, run

UNEXPLAINED = "UNEXPLAINED"
SAME = "the same"
CONFIRMED = "gdb lacks it; eu-stack agrees with gdbext"
SETTLED = "the newest gdb agrees with gdbext"


class Physical(NamedTuple):
    pc: int
    is_tail_call: bool
    frames: list  # innermost first; all but the last are inlined


class Core:
    def __init__(self, place: Path, program: str, symbols: Path):
        self.place, self.program, self.symbols = place, program, symbols

    def output_of(self, *argv) -> str:
        run("zstd", "-qdf", "core.zst", "-o", "unpacked", cwd=self.place)
        printed = run(*argv, cwd=self.place, status=None, timeout=600).stdout
        (self.place / "unpacked").unlink()
        return printed

    def ask(self, gdb, expression: str, *options):
        """The value of an expression over programs/gdb_frames.py."""
        folders = f"set debug-file-directory {self.symbols}:/usr/lib/debug"
        script = ("-x", PROGRAMS / "gdb_frames.py")
        script += ("-ex", f"python import json; print('\\n' + json.dumps({expression}))")
        argv = (gdb, "-nx", "-batch", *options, "-iex", folders, self.program, "unpacked", *script)
        return json.loads(self.output_of(*argv).splitlines()[-1])

    def stacks(self, newest: bool = False) -> dict:
        """Kept beside the core, since gdb may take a minute."""
        kept = self.place / ("newest-gdb.json" if newest else "gdb.json")
        if not kept.exists():
            gdb = conda_prefix("gdb", "gdb") / "bin/gdb" if newest else "gdb"
            kept.write_text(json.dumps(self.ask(gdb, "frames_by_thread()")))
        return {int(tid): grouped(frames) for tid, frames in json.loads(kept.read_text()).items()}

    def found_by_eu_stack(self) -> dict:
        """The pcs of each thread. Where there are no rules, it follows frame pointers."""
        printed = self.output_of("eu-stack", "-qn2000", "-e", self.program, "--core", "unpacked")
        return {
            int(tid): {int(pc, 16) for pc in re.findall(r"0x\w+", frames)}
            for tid, frames in re.findall(r"TID (\d+):\n((?:#.*\n)*)", printed)
        }

    def transfers_before(self, addresses: list) -> dict:
        expression = f"[transfer_before(address) for address in {addresses}]"
        return dict(zip(addresses, self.ask("gdb", expression, "-readnever"))) if addresses else {}


def grouped(frames: list) -> list:
    stack, group = [], []
    for frame in frames:
        group.append(frame)
        if not frame["inlined"]:
            stack.append(Physical(int(frame["pc"], 16), frame["trust"] == "tail-call", group))
            group = []
    return stack


def align(ours: list, theirs: list):
    """Pairs in the order of the stack, with None for the side that lacks the frame."""
    keys = ([frame[:2] for frame in stack] for stack in (ours, theirs))
    for tag, a, b, c, d in difflib.SequenceMatcher(None, *keys, autojunk=False).get_opcodes():
        if tag == "equal":
            yield from zip(ours[a:b], theirs[c:d])
        else:
            yield from ((None, frame) for frame in theirs[c:d])
            yield from ((frame, None) for frame in ours[a:b])


def short_name(name) -> str:
    """Without scopes, arguments and clone suffixes, which each tool spells its own way."""
    name = re.sub(r"\[[^]]*\]|@.*|\.(cold|part|isra|constprop|abi0)\b.*|->", "", name or "")
    name = re.sub(r"::h[0-9a-f]{16}$|operator ?[^\w(]+|operator ?\(\)", "", name)
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}", "", name)) != name:
        name = shorter
    name = re.sub(r"( const| &+)+$", "", name).rpartition("::")[2]
    return re.sub(r"^(_|GI_|libc_)*", "", name.strip().rpartition(" ")[2])


def lines_of(physical: Physical) -> list:
    return [(os.path.basename(f["file"] or ""), f["line"] or 0) for f in physical.frames]


def names_of(physical: Physical) -> list:
    return [short_name(frame["function"]) for frame in physical.frames]


def describe(physical: Physical) -> str:
    frames = (f"{f['function']} {f['file']}:{f['line']}" for f in physical.frames)
    return f"{physical.pc:#x} {' < '.join(frames)}"


def link_base(binary: str) -> int:
    first = re.search(r"LOAD +\S+ +(\S+)", run("readelf", "-lW", binary, status=None).stdout)
    return int(first[1], 16) & ~0xFFF


def verdicts_of_llvm(report: dict, stacks: dict) -> dict:
    """By pc: the class in support.symbolizers."""
    files = {module["name"]: module.get("files", {}) for module in report["modules"]}
    by_binary = collections.defaultdict(dict)
    for stack in stacks.values():
        for physical in stack:
            found = files.get(physical.frames[0]["module"], {})
            if found and not physical.frames[0].get("signal_frame"):
                by_binary[found.get("debug") or found["executable"]][physical.pc] = physical
    verdicts = {}
    for binary, physicals in by_binary.items():
        base, answers = link_base(binary), []
        for pc, (_, _, frames) in physicals.items():
            address = base + int(frames[0]["offset"], 16) - (frames[0]["trust"] != "context")
            answers.append({"pc": pc, "address": hex(address), "frames": frames})
        for rank, pairs in symbolizers.classify(binary, answers).items():
            verdicts.update({answer["pc"]: rank for answer, _ in pairs})
    return verdicts


def agree(ours: Physical, theirs: Physical) -> bool:
    if not ours or not theirs:
        return False
    if ours.frames[0].get("signal_frame"):
        return theirs.frames[-1]["signal_frame"]
    return (lines_of(ours), names_of(ours)) == (lines_of(theirs), names_of(theirs))


def explain_source(ours: Physical, theirs: Physical, llvm: str) -> str:
    """For a frame that both have, and describe differently."""
    if ours.frames[0].get("signal_frame"):
        return "gdb does not recognise the signal frame"
    if llvm in (None, symbolizers.UNEXPLAINED):
        return f"{UNEXPLAINED}: other names or lines"
    if lines_of(ours) == lines_of(theirs):
        return "gdb has another name; llvm-symbolizer agrees with gdbext"
    if len(ours.frames) != len(theirs.frames):
        return "gdb has other inlined frames; llvm-symbolizer agrees with gdbext"
    return "gdb has another line; llvm-symbolizer agrees with gdbext"


def explain_missing(theirs: Physical, before: str, lost: bool, in_gap: bool) -> str:
    if theirs.is_tail_call:
        return f"{UNEXPLAINED}: only gdb has this tail call"
    if not before.startswith("call"):
        return "only gdb: no call ends at its return address"
    if lost:
        return "only gdb: follows a frame that no call ends at"
    return "only gdb: gdbext reports a gap there" if in_gap else f"{UNEXPLAINED}: only gdb"


def explain_extra(ours: Physical, before: str, lost: bool) -> str:
    first = ours.frames[0]
    if ours.is_tail_call and before.startswith("j"):
        return "only gdbext: a tail call, and a jump ends there"
    if lost and before.startswith("call"):
        return "only gdbext: gdb has lost the stack, and a call ends there"
    if lost and first["function"] == "runtime.goexit":
        return "only gdbext: gdb has lost the stack, and Go plants this frame under each goroutine"
    if lost and (first.get("signal_frame") or first["trust"] == "context"):
        return "only gdbext: gdb has lost the stack, and the kernel saved this frame"
    return f"{UNEXPLAINED}: only gdbext"


def explain_stack(pairs: list, before: dict, verdicts: dict):
    """Yields a class and a description for each pair."""
    lost = False
    for at, (own, other) in enumerate(pairs):
        if agree(own, other):
            yield SAME, describe(own)
        elif own and other:
            found = explain_source(own, other, verdicts.get(own.pc))
            yield found, f"{describe(own)} | gdb: {describe(other)}"
        elif other:
            following = next((a for a, _ in pairs[at:] if a), None)
            in_gap = bool(following and following.frames[0].get("after_gap"))
            found = explain_missing(other, before[other.pc], lost, in_gap)
            lost |= not other.is_tail_call and not before[other.pc].startswith("call")
            yield found, f"{describe(other)} after `{before[other.pc]}`"
        else:
            found = explain_extra(own, before[own.pc], lost or not any(b for _, b in pairs[at:]))
            yield found, f"{describe(own)} after `{before[own.pc]}`"


def explain(report: dict, place: Path, symbols: Path):
    """Yields a class and a description for each physical frame that either tool has."""
    core = Core(place, report["process"]["executable"], symbols)
    ours = {thread["tid"]: grouped(unfolded(thread["frames"])) for thread in report["threads"]}
    theirs = core.stacks()
    assert set(ours) == set(theirs)
    pairs = {tid: list(align(ours[tid], theirs[tid])) for tid in ours}
    differing = [(a, b) for stack in pairs.values() for a, b in stack if not agree(a, b)]
    before = core.transfers_before(sorted({(a or b).pc for a, b in differing}))
    newest = core.stacks(newest=True) if differing else theirs
    by_eu_stack = core.found_by_eu_stack()
    verdicts = verdicts_of_llvm(report, ours)
    for tid, stack in pairs.items():
        disputed = {(a or b).pc for a, b in align(ours[tid], newest[tid]) if not agree(a, b)}
        for (own, other), (found, shown) in zip(stack, explain_stack(stack, before, verdicts)):
            if found != SAME and (own or other).pc not in disputed:
                yield f"gdb: {SETTLED}", shown
            elif not other and own.pc in by_eu_stack.get(tid, ()):
                yield f"gdb: {CONFIRMED}", shown
            else:
                yield f"gdb: {found}", f"thread {tid}: {shown}"
            if own and own.pc in verdicts:
                yield f"llvm-symbolizer: {verdicts[own.pc]}", describe(own)
