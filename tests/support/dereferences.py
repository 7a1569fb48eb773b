"""Samples the dereferences that a program executes, and has gdb judge the name of each."""

import json
import random
import re
from collections import Counter
from pathlib import Path

from support.tools import gdb, run

BATCH = 150  # gdb takes out and puts back every breakpoint at each stop
OPERAND = re.compile(r"(?<![:\w-])(-?0x[0-9a-f]+)?\((%r\w+)?(?:,(%r\w+),(\d))?\)")
NO_ACCESS = re.compile(r"\b(lea|nop\w*|prefetch\w*)\b|%[fge]s:")


def _executed(folder, argv):
    """The addresses, in the program's file, of the instructions that it runs."""
    bare, profile = folder / "bare", folder / "callgrind.out"
    run("strip", "-o", bare, argv[0])  # valgrind cannot read clang's DWARF 5
    options = ("--dump-instr=yes", "--dump-line=no", "--compress-pos=no", "--compress-strings=no")
    run(
        "valgrind", "--tool=callgrind", *options, f"--callgrind-out-file={profile}", bare, *argv[1:]
    )
    addresses, is_own = set(), False
    for line in profile.read_text(errors="replace").splitlines():
        if line.startswith("ob="):
            is_own = line == f"ob={bare}"
        elif is_own and line.startswith("0x"):
            addresses.add(int(line.split()[0], 16))
    return addresses


def _dereferences(program):
    """Operands that go through a register, other than one that points to the function's frame."""
    has_frame_pointer = False
    listing = run("objdump", "-d", "--no-show-raw-insn", "-j", ".text", program).stdout
    for line in listing.splitlines():
        address, _, text = line.partition(":\t")
        if line.endswith(">:"):
            has_frame_pointer = False
        has_frame_pointer |= text.split() == ["mov", "%rsp,%rbp"]
        found = OPERAND.search(text)
        frame = ("%rsp", "%rip", "%rbp") if has_frame_pointer else ("%rsp", "%rip")
        if found and found[2] not in frame and not NO_ACCESS.search(text):
            yield int(address, 16), found.groups()


def judge(folder, argv, count, seed):
    """For `count` distinct instructions, a dictionary each, whose `verdict` is one of "confirmed",
    "contradicted", "unchecked" (gdb cannot evaluate the name) and "unnamed"."""
    executed = _executed(folder, argv)
    sites = [site for site in _dereferences(argv[0]) if site[0] in executed]
    sites = random.Random(seed).sample(sites, min(count, len(sites)))
    job, results = folder / "job.json", folder / "results.json"
    batches = [sites[start : start + BATCH] for start in range(0, len(sites), BATCH)]
    job.write_text(json.dumps({"batches": batches, "results": str(results)}))
    results.unlink(missing_ok=True)
    done = gdb(
        f"source {Path(__file__).with_name('judge_names.py')}",
        arguments=("--args", *argv),
        env={"JOB": job, "DEBUGINFOD_URLS": ""},
        timeout=900,
    )
    assert results.exists(), done.stderr[-3000:]
    return json.loads(results.read_text())


def tally(results):
    return Counter(result["verdict"] for result in results)
