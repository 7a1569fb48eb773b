"""Holds `gdbext heap` against tests/programs/heap/ledger.c, which knows all its blocks."""

import bisect
import json
import random
from collections import Counter

from support.tools import PROGRAMS, conda_prefix, gdbext, run


def heap(*arguments, **options):
    return json.loads(gdbext("heap", "--format", "json", *arguments, **options).stdout)


def blocks_at(core, addresses, *arguments):
    """What the heap says of each address; None where it says nothing."""
    answers = []
    for start in range(0, len(addresses), 10_000):
        options = [f"--address={address:x}" for address in addresses[start : start + 10_000]]
        answers += heap(core, *options, *arguments)["addresses"]
    return [answer.get("block") for answer in answers]


def flags_for_glibc(version):
    """Link with, and run on, conda-forge's build of an older glibc."""
    prefix = conda_prefix(f"glibc-{version}", f"sysroot_linux-64={version}")
    root = prefix / "x86_64-conda-linux-gnu/sysroot"
    return [
        *(f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64"),
        f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2,-rpath={root}/lib64",
    ]


def build(folder, *flags, compiler="gcc"):
    run(compiler, "-O1", "-pthread", *flags, PROGRAMS / "heap/ledger.c", "-o", folder / "ledger")
    return folder / "ledger"


def read_ledger(folder):
    """Sorted (address, size, state), without the freed blocks whose memory is in use again."""
    lines = map(str.split, (folder / "ledger.txt").read_text().splitlines())
    entries = sorted((int(address, 16), int(size), state) for state, address, size in lines)
    live = [entry for entry in entries if entry[2] != "freed"]

    def is_reused(address):
        start, size, _ = live[bisect.bisect(live, (address + 17,)) - 1]
        return start - 16 <= address < start + size + 16

    return live, [entry for entry in entries if entry[2] == "freed" and not is_reused(entry[0])]


def check_blocks(core, samples, *arguments):
    """Asserts that no answer is wrong. Returns how often each (truth, answer) came up."""
    chance, outcomes = random.Random(1), Counter()
    for group in read_ledger(core.parent):
        entries = chance.sample(group, min(samples, len(group)))
        pointers = [at + chance.choice([0, chance.randrange(size)]) for at, size, _ in entries]
        pointers = [e[0] if e[2] == "freed" else at for e, at in zip(entries, pointers)]
        for (address, size, state), block in zip(entries, blocks_at(core, pointers, *arguments)):
            answer = block and block["state"]
            outcomes["freed" if state == "freed" else "live", answer] += 1
            if block and state != "freed":
                assert (answer, block["address"], block["size"]) == ("in-use", hex(address), size)
            assert answer != "damaged"
    return outcomes


def check_census(core, threads, *arguments):
    """Asserts that every live block is counted, and no kept one as unreferenced. Returns the
    census, and how many blocks were leaked."""
    live, _ = read_ledger(core.parent)
    census = heap(core, *arguments)
    counted, unreferenced = Counter(), Counter()
    for group in census["groups"]:
        counted[group["size"]] += group["blocks"]
        unreferenced[group["size"]] += group["unreferenced"]["blocks"]
    leaked = Counter(size for _, size, state in live if state == "leaked")
    assert not Counter(size for _, size, _ in live) - counted
    assert (census["damage"], census["unread_bytes"]) == ([], 0)
    if not census["warnings"]:
        assert census["in_use"]["blocks"] - len(live) <= 2 * threads + 4  # glibc's own
        assert not unreferenced - leaked
    return census, sum(leaked.values())
