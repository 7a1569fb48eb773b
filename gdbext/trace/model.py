"""Recorded calls, summed up. docs/tracing.md explains the terms.

Functions and sites are given by their index in `Calls.functions` and `Calls.sites`. Times are in
nanoseconds. The rings of a dump hold no times, so there each call takes one unit.
"""

from __future__ import annotations

from typing import NamedTuple

from gdbext._native import folded_name

LONG_NAME = 80


class Function(NamedTuple):
    name: str | None
    module: str | None
    offset: int
    file: str | None
    line: int | None
    shown: bool  # whether any call of it passed the filters
    calls: int
    total: int
    own: int
    max_level: int  # the most calls of it that were open at once
    frame_bytes: int | None
    cycle: int  # one of the functions with which it recurses, or itself
    cycle_depth: int  # in the function that `cycle` names

    @property
    def label(self) -> str:
        if self.name:
            return self.name
        if self.module:
            return f"{self.module}+{self.offset:#x}"
        return f"{self.offset:#x}" if self.offset else "(unknown)"

    @property
    def short_label(self) -> str:
        return folded_name(self.label, LONG_NAME)


class Site(NamedTuple):
    """Where a call was made."""

    function: str | None
    module: str | None
    offset: int
    file: str | None
    line: int | None
    inlined: bool


class Node(NamedTuple):
    function: int
    depth: int  # from 1
    calls: int
    total: int
    own: int
    recursive: bool  # recursive calls were folded into it


class Edge(NamedTuple):
    caller: int | None  # None for code that is not instrumented
    callee: int
    site: int
    calls: int


class Span(NamedTuple):
    function: int
    site: int
    thread: int
    start: int
    time: int
    depth: int  # in a dump
    open: bool  # it had not returned
    earlier: bool  # in a dump: older than the ring, and known from the shadow stack


class Thread(NamedTuple):
    pid: int
    tid: int
    threads: int  # above 1 where threads past the limit were merged
    process_name: str | None
    name: str | None
    max_depth: int  # in a dump: the depth that it is at
    stack_bytes: int
    deepest_path: list[tuple[int, int]]  # outermost first: a function, and how often in a row
    deepest_path_whole: bool
    calls: int  # this and the rest: in a dump
    crashed: bool
    ended: bool


class Cycle(NamedTuple):
    functions: list[Function]
    max_depth: int


class Calls(NamedTuple):
    timed: bool  # from a trace file, and not from a dump
    complete: bool
    dropped_calls: int
    shortest_span: int  # shorter calls may be missing from `spans`
    warnings: list[str]
    functions: list[Function]
    sites: list[Site]
    tree: list[Node]  # each node before its children, and those longest first
    edges: list[Edge]
    spans: list[Span]
    threads: list[Thread]

    def ranked_functions(self) -> list[Function]:
        shown = (function for function in self.functions if function.shown)
        return sorted(shown, key=lambda function: (-function.own, function.label))

    def number(self) -> int:
        return sum(function.calls for function in self.functions)

    def total(self) -> int:
        return sum(node.total for node in self.tree if node.depth == 1)

    def ranked_edges(self) -> list[Edge]:
        """One edge for each caller, callee and line, most calls first."""
        merged: dict[object, Edge] = {}
        for edge in self.edges:
            site = self.sites[edge.site]
            key = (edge.caller, edge.callee, (site.file, site.line) if site.line else edge.site)
            known = merged.get(key)
            merged[key] = known._replace(calls=known.calls + edge.calls) if known else edge
        return sorted(merged.values(), key=lambda edge: -edge.calls)

    def cycles(self) -> list[Cycle]:
        """Each group of functions that recursed, deepest first."""
        groups: dict[int, list[Function]] = {}
        for function in self.functions:
            groups.setdefault(function.cycle, []).append(function)
        cycles = [
            Cycle(members, max(self.functions[key].cycle_depth, *(f.max_level for f in members)))
            for key, members in groups.items()
        ]
        return sorted((c for c in cycles if c.max_depth > 1), key=lambda c: -c.max_depth)
