"""Sets the answers of `gdbext symbolize` beside llvm-symbolizer's, and explains each difference."""

import collections
import json
import os
import random
import re

from support.tools import gdbext, run

SAME = "the same"
SPELLING = "the same, but gdbext adds the scope or leaves out the return type or clone suffix"
ALIAS = "the same, but llvm-symbolizer gives the linker's name and gdbext the source's"
NO_LINES = "no line table; llvm-symbolizer takes a file name from the symbol table"
UNEXPLAINED = "unexplained"
RANKS = [SAME, SPELLING, ALIAS, NO_LINES, UNEXPLAINED]


def function_symbols(binary):
    """(start, size, name) of each."""
    rows = map(str.split, run("nm", "-S", "--defined-only", binary).stdout.splitlines())
    return [(int(r[0], 16), int(r[1], 16), r[3]) for r in rows if len(r) == 4 and r[2] in "tTWw"]


def random_addresses(binary, count):
    """Spread evenly over the functions' code."""
    chance = random.Random(1)
    functions = function_symbols(binary)
    chosen = chance.choices(functions, [size for _, size, _ in functions], k=count)
    return [start + chance.randrange(size) for start, size, _ in chosen]


def _demangled(names):
    names = sorted(names)
    return dict(zip(names, run("c++filt", input="\n".join(names) + "\n").stdout.splitlines()))


def _bare(name):
    """Without what the two spell differently: spaces, and the standard library's abbreviations."""
    name = re.sub(
        r" \[clone [^]]*\]|\.(cold|part|isra|constprop|lto_priv|localalias|llvm|abi0)\b.*|@.*"
        r"|::h[0-9a-f]{16}\b",
        "",
        name,
    )
    return re.sub(
        r"std::basic_(\w*stream|string)<char, std::char_traits<char>(, std::allocator<char>)? >",
        r"std::\1",
        name,
    ).replace(" ", "")


def _spelled_alike(ours, theirs):
    ours, theirs = _bare(ours or ""), _bare(theirs)
    if not ours or not theirs:
        return ours == theirs
    without_return_type = ours in theirs and "<" in ours
    with_scope = re.search(rf"(^|::){re.escape(theirs)}($|\()", ours)
    return without_return_type or bool(with_scope)


def _same_file(ours, theirs):
    """llvm-symbolizer puts a relative compilation folder in front."""
    ours, theirs = (os.path.normpath(path or ".").lstrip("/") for path in (ours, theirs))
    return ("/" + theirs).endswith("/" + re.sub(r"^(\.\./)+", "", ours))


def _explain_frame(ours, theirs, name):
    if not ours["file"] and not theirs["Line"]:
        rank = NO_LINES if theirs["FileName"] else SAME
    elif (ours["line"] or 0) == theirs["Line"] and _same_file(ours["file"], theirs["FileName"]):
        rank = SAME
    else:
        return UNEXPLAINED
    if (ours["function"] or "") == name:
        return rank
    spelling = SPELLING if _spelled_alike(ours["function"], name) else ALIAS
    return max(rank, spelling, key=RANKS.index)


def _llvm_symbolizer(binary, addresses, *options):
    command = ("llvm-symbolizer", "--no-demangle", "--output-style=JSON", "-e", binary, *options)
    lines = run(*command, input="".join(f"{address}\n" for address in addresses)).stdout
    return [json.loads(line)["Symbol"] for line in lines.splitlines()]


def compare(binary, addresses):
    """Returns {explanation: [(our answer, theirs), ...]}."""
    addresses = [hex(address) for address in addresses]
    printed = gdbext("symbolize", "--exe", binary, "--format=json", input="\n".join(addresses))
    ours = json.loads(printed.stdout)["addresses"]
    assert len(ours) == len(addresses)
    return classify(binary, ours)


def classify(binary, ours):
    """The same for answers at hand, each with its `address` and `frames`."""
    theirs = _llvm_symbolizer(binary, [answer["address"] for answer in ours])
    assert len(ours) == len(theirs)
    names = _demangled({frame["FunctionName"] for frames in theirs for frame in frames})
    found = collections.defaultdict(list)
    for answer, frames in zip(ours, theirs):
        own = answer["frames"]
        ranks = [_explain_frame(a, b, names[b["FunctionName"]]) for a, b in zip(own, frames)]
        rank = max(ranks, key=RANKS.index) if len(own) == len(frames) else UNEXPLAINED
        found[rank].append((answer, frames))

    # Another name counts as explained only if llvm-symbolizer finds ours in the source too, or
    # both are symbols at one address.
    renamed = found.pop(ALIAS, [])
    short = _llvm_symbolizer(binary, [a["address"] for a, _ in renamed], "--functions=short")
    starts = collections.defaultdict(set)
    for start, _, name in function_symbols(binary) if renamed else ():
        starts[name].add(start)
    for (answer, frames), in_source in zip(renamed, short):
        agree = all(
            _spelled_alike(own["function"], names[linked["FunctionName"]])
            or _spelled_alike(own["function"], source["FunctionName"])
            or starts[own["function"]] & starts[linked["FunctionName"]]
            for own, linked, source in zip(answer["frames"], frames, in_source)
        )
        found[ALIAS if agree else UNEXPLAINED].append((answer, frames))
    return found
