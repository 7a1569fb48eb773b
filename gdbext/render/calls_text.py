"""The profile of a run as text."""

from __future__ import annotations

import heapq
from typing import Sequence

from gdbext._native import shared_folder
from gdbext.render.terminal import Palette, plural, printable
from gdbext.trace.model import Calls, Function, Site, Thread

# Deeper levels are numbered instead of indented further.
MAX_INDENT = 40
PATH_STEPS = 12


def duration(ns: int) -> str:
    for unit, size in (("s", 10**9), ("ms", 10**6), ("us", 10**3)):
        if ns >= size:
            return f"{ns / size:.2f} {unit}"
    return f"{ns} ns"


def indent(level: int) -> str:
    return "  " * level if level <= MAX_INDENT else "  " * MAX_INDENT + f"[{level + 1}] "


def place(where: Site | Function) -> str:
    if where.file:
        return f"{where.file}:{where.line}" if where.line else where.file
    return f"{where.module}+{where.offset:#x}" if where.module else ""


def with_short_files(calls: Calls) -> Calls:
    """Leave out the folder that the program's own source files share."""
    files = (function.file for function in calls.functions)
    root = shared_folder([file for file in files if file and "/include/" not in file])

    def short(file: str | None) -> str | None:
        return file[len(root) :] if file and file.startswith(root) else file

    return calls._replace(
        functions=[function._replace(file=short(function.file)) for function in calls.functions],
        sites=[site._replace(file=short(site.file)) for site in calls.sites],
    )


def section(
    paint: Palette,
    title: str,
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    available: int,
) -> str:
    """Figures, aligned right, and last a column of text that is already painted."""
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(headings, *rows)][:-1]

    def line(row: Sequence[str]) -> str:
        return "  ".join(["", *map(str.rjust, row, widths), row[-1]]).rstrip()

    lines = [paint.heading(title), paint.faint(line(headings)), *map(line, rows)]
    if available > len(rows):
        lines.append(paint.faint(f"  and {available - len(rows):,} more (--top 0 shows all)"))
    return "\n" + "\n".join(lines) + "\n"


def tree_section(calls: Calls, paint: Palette, top: int | None) -> str:
    tree = calls.tree
    # No node is longer than its parent, and a tie goes to the earlier, so the result is a tree.
    chosen = sorted(heapq.nlargest(top or len(tree), range(len(tree)), lambda i: tree[i].total))
    rows = [
        (
            f"{node.calls:,}",
            duration(node.total),
            duration(node.own),
            indent(node.depth - 1)
            + paint.function(calls.functions[node.function].short_label)
            + paint.faint(" (recursive)" * node.recursive),
        )
        for node in map(tree.__getitem__, chosen)
    ]
    return section(paint, "Call tree", ("calls", "total", "self", "function"), rows, len(tree))


def function_section(calls: Calls, paint: Palette, top: int | None) -> str:
    functions = calls.ranked_functions()
    rows = [
        (
            f"{function.calls:,}",
            duration(function.total),
            duration(function.own),
            f"{function.frame_bytes:,}" if function.frame_bytes else "-",
            paint.function(function.short_label)
            + paint.file(f"  {place(function)}" if function.file else ""),
        )
        for function in functions[:top]
    ]
    headings = ("calls", "total", "self", "frame", "function")
    return section(paint, "Functions", headings, rows, len(functions))


def caller_section(calls: Calls, paint: Palette, top: int | None) -> str:
    edges = calls.ranked_edges()
    rows = []
    for edge in edges[:top]:
        site = calls.sites[edge.site]
        caller = "(not traced)" if edge.caller is None else calls.functions[edge.caller].short_label
        callee = calls.functions[edge.callee].short_label
        pair = f"{paint.function(caller)} -> {paint.function(callee)}"
        note = paint.faint("  inlined" * site.inlined)
        rows.append((f"{edge.calls:,}", f"{pair}  {paint.file(place(site))}{note}"))
    return section(paint, "Callers", ("calls", "caller -> callee"), rows, len(edges))


def recursion_section(calls: Calls, paint: Palette, top: int | None) -> str:
    cycles = calls.cycles()
    rows = []
    for functions, depth in cycles[:top]:
        members = sorted(functions, key=lambda function: (-function.max_level, function.label))
        if len(members) == 1:
            rows.append((f"{depth:,}", "direct", paint.function(members[0].short_label)))
            continue
        names = [f"{paint.function(f.short_label)} ({f.max_level:,})" for f in members[:top]]
        rest = [f"{len(members) - len(names):,} more"] if len(names) < len(members) else []
        rows.append((f"{depth:,}", "mutual", ", ".join(names + rest)))
    return section(paint, "Recursion", ("greatest depth", "kind", "functions"), rows, len(cycles))


def deepest_path(calls: Calls, paint: Palette, thread: Thread) -> str:
    steps = [
        paint.function(calls.functions[function].short_label)
        + (f" x{repeat:,}" if repeat > 1 else "")
        for function, repeat in thread.deepest_path[-PATH_STEPS:]
    ]
    whole = thread.deepest_path_whole and len(steps) == len(thread.deepest_path)
    return " > ".join(steps if whole else ["...", *steps])


def thread_label(thread: Thread) -> str:
    if not thread.tid:
        return f"{plural(thread.threads, 'later thread')}"
    return f"{thread.tid} {printable(thread.name or '')}".rstrip()


def stack_section(calls: Calls, paint: Palette, top: int | None) -> str:
    threads = sorted(calls.threads, key=lambda thread: -thread.stack_bytes)
    rows = [
        (
            thread_label(thread),
            f"{thread.max_depth:,}",
            f"{thread.stack_bytes:,}",
            deepest_path(calls, paint, thread),
        )
        for thread in threads[:top]
    ]
    headings = ("thread", "most frames", "most bytes", "deepest path")
    return section(paint, "Stack use", headings, rows, len(threads))


def headline(calls: Calls) -> str:
    first = calls.threads[0]
    processes = len({thread.pid for thread in calls.threads})
    others = f" and {processes - 1:,} more" if processes > 1 else ""
    threads = plural(sum(thread.threads for thread in calls.threads), "thread")
    figures = f"{plural(calls.number(), 'call')} in {threads}"
    time = f", {duration(calls.total())} in all" if calls.timed else ""
    return f"{first.process_name or 'process'} (pid {first.pid}){others}: {figures}{time}"


def render_profile(calls: Calls, paint: Palette, top: int | None) -> str:
    calls = with_short_files(calls)
    sections = (tree_section, function_section, caller_section, recursion_section, stack_section)
    return paint.heading(headline(calls)) + "\n" + "".join(s(calls, paint, top) for s in sections)
