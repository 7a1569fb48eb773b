"""Each thread's last calls, from the rings in a dump, as an indented tree."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from gdbext._native import call_levels
from gdbext.render.calls_text import indent, place, with_short_files
from gdbext.render.terminal import Palette, plural
from gdbext.trace.model import Calls, Site, Span, Thread

# How many callers of the first line are shown above it.
CONTEXT = 8
NAME_COLUMN = 60


class Line(NamedTuple):
    span: Span
    level: int
    repeat: int = 1


def fold_repeats(spans: Sequence[Span], sites: Sequence[Site]) -> list[Line]:
    """List a call once where the same one, with the same calls within it, follows itself."""
    lines: list[Line] = []
    unfinished: list[tuple[int, int | None]] = []  # a line's index, and its elder sibling's

    def shape(start: int, end: int) -> list[object]:
        return [
            (span.function, place(sites[span.site]), span.open, level, repeat if index else 1)
            for index, (span, level, repeat) in enumerate(lines[start:end])
        ]

    def finish(level: int) -> int | None:
        last = None
        while unfinished and lines[unfinished[-1][0]].level >= level:
            last, elder = unfinished.pop()
            size = len(lines) - last
            if elder == last - size and shape(last - size, last) == shape(last, len(lines)):
                del lines[last:]
                last -= size
                lines[last] = lines[last]._replace(repeat=lines[last].repeat + 1)
        return last

    for span, level in zip(spans, call_levels([span.depth for span in spans])):
        elder = finish(level)
        unfinished.append((len(lines), elder))
        lines.append(Line(span, level))
    finish(0)
    return lines


def callers_of(lines: Sequence[Line], index: int) -> list[int]:
    found = [index]
    for earlier in range(index - 1, -1, -1):
        if len(found) <= CONTEXT and lines[earlier].level < lines[found[-1]].level:
            found.append(earlier)
    return found[:0:-1]


def thread_lines(calls: Calls, spans: Sequence[Span], paint: Palette, top: int | None) -> list[str]:
    lines = fold_repeats(spans, calls.sites)
    first = max(len(lines) - top, 0) if top else 0
    chosen = [*callers_of(lines, first), *range(first, len(lines))]
    base = min(lines[index].level for index in chosen)
    names = [
        indent(lines[index].level - base) + calls.functions[lines[index].span.function].short_label
        for index in chosen
    ]
    width = min(max(map(len, names)), NAME_COLUMN)
    result, previous = [], -1
    for index, name in zip(chosen, names):
        span, level, repeat = lines[index]
        after_earlier = previous >= 0 and lines[previous].span.earlier and not span.earlier
        if index != previous + 1 or after_earlier:
            result.append(paint.faint(f"    {indent(level - base)}..."))
        site = calls.sites[span.site]
        notes = [f"x{repeat:,}"] * (repeat > 1) + ["inlined"] * site.inlined
        where = f"from {paint.file(place(site))}" if place(site) else ""
        mark = paint.alarm(">") if span.open else " "
        cells = (
            paint.function(name) + " " * (width - len(name)),
            where,
            paint.faint(" ".join(notes)),
        )
        result.append(f"  {mark} {'  '.join(cells)}".rstrip())
        previous = index
    return result


def spans_by_thread(calls: Calls) -> list[list[Span]]:
    grouped: list[list[Span]] = [[] for _ in calls.threads]
    for span in calls.spans:
        grouped[span.thread].append(span)
    return grouped


def thread_heading(thread: Thread, spans: Sequence[Span]) -> str:
    state = " (crashed)" if thread.crashed else " (ended)" if thread.ended else ""
    kept = sum(not span.earlier for span in spans)
    part = f"the last {kept:,} of " if thread.calls > kept else ""
    depth = f", now at depth {thread.max_depth:,}" if not thread.ended else ""
    return f"Thread {thread.tid}{state}: {part}{plural(thread.calls, 'call')}{depth}"


def render_last_calls(calls: Calls, paint: Palette, top: int | None) -> str:
    calls = with_short_files(calls)
    legend = "Last calls, oldest first. > marks those that had not returned."
    parts = [paint.faint(legend)]
    for thread, spans in zip(calls.threads, spans_by_thread(calls)):
        if spans:
            parts += ["", paint.heading(thread_heading(thread, spans))]
            parts += thread_lines(calls, spans, paint, top)
    return "\n".join(parts) + "\n"
