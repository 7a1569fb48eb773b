"""Calls as pictures: folded stacks, a Graphviz graph and a flame graph."""

from __future__ import annotations

import html
import json
import os
from collections import Counter

from gdbext.errors import Error
from gdbext.render.calls_text import duration, headline
from gdbext.render.terminal import plural, printable
from gdbext.trace.model import Calls

# Each line of folded stacks repeats its whole path, so their size is quadratic in the depth.
MAX_FOLDED_DEPTH = 2000
MAX_FOLDED_BYTES = 1 << 30


def render_folded(calls: Calls) -> str:
    """One line a path, with its self time in nanoseconds or, from a dump, its number of calls."""
    names = [printable(function.label).replace(";", ":") for function in calls.functions]
    lines, paths, size = [], [""], 0
    for node in calls.tree:
        if node.depth > MAX_FOLDED_DEPTH:
            continue
        paths[node.depth :] = [f"{paths[node.depth - 1]};{names[node.function]}"]
        weight = node.total if node.depth == MAX_FOLDED_DEPTH else node.own
        if weight:
            lines.append(f"{paths[-1][1:]} {weight}\n")
            size += len(lines[-1])
        if size > MAX_FOLDED_BYTES:
            raise Error("the folded stacks would be over 1 GiB; use --recursion fold or --depth")
    return "".join(lines)


def dot_string(*lines: str) -> str:
    escaped = (
        printable(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'


def render_dot(calls: Calls, top: int | None) -> str:
    """Who calls whom. The redder a function, the more of the time is its own."""
    shown = [index for index, function in enumerate(calls.functions) if function.shown]
    chosen = set(sorted(shown, key=lambda index: -calls.functions[index].total)[:top])
    hottest = max((calls.functions[index].own for index in chosen), default=0) or 1
    title = [headline(calls)]
    if len(chosen) < len(shown):
        title.append(f"the {len(chosen):,} longest of {len(shown):,} functions")
    lines = [
        f"graph [label={dot_string(*title)}, labelloc=t, fontname=Helvetica]",
        'node [shape=box, style="filled,rounded", fontname=Helvetica]',
        "edge [fontname=Helvetica, fontsize=10]",
    ]
    for index in sorted(chosen):
        function = calls.functions[index]
        label = [function.short_label[:1000], plural(function.calls, "call")]
        if calls.timed:
            label.append(f"{duration(function.total)} total, {duration(function.own)} self")
        colour = f"0.04 {0.05 + 0.6 * function.own / hottest:.2f} 1.0"
        lines.append(f'f{index} [label={dot_string(*label)}, fillcolor="{colour}"]')
    counts: Counter[tuple[int, int]] = Counter()
    for edge in calls.edges:
        if edge.caller is not None and edge.caller in chosen and edge.callee in chosen:
            counts[edge.caller, edge.callee] += edge.calls
    lines += [f'f{a} -> f{b} [label=" {count:,}"]' for (a, b), count in sorted(counts.items())]
    return "digraph calls {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def render_flame(calls: Calls) -> str:
    """One HTML file that loads nothing else."""
    data = {
        "timed": calls.timed,
        "warnings": [printable(warning) for warning in calls.warnings],
        "functions": [
            [printable(f.short_label), printable(f.module or "")] for f in calls.functions
        ],
        "nodes": [[node.function, node.depth, node.calls, node.total] for node in calls.tree],
    }
    with open(os.path.join(os.path.dirname(__file__), "flame.html"), encoding="utf-8") as file:
        head, middle, tail = file.read().split("@@")
    script = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return head + html.escape(printable(headline(calls))) + middle + script + tail
