"""Calls as JSON: gdbext's own, and Chrome trace events."""

from __future__ import annotations

import json
from typing import Any, Dict, Iterator

from gdbext.render.last_calls import spans_by_thread
from gdbext.trace.model import Calls, Site, Span, Thread

SCHEMA = 1
Object = Dict[str, Any]


def dump(document: Object) -> str:
    """One item of each list a line: readable, and far faster than json's own indenting."""
    encode = json.JSONEncoder().encode

    def member(key: str, value: Any) -> str:
        if not isinstance(value, list) or not value:
            return f'  "{key}": {encode(value)}'
        return f'  "{key}": [\n    ' + ",\n    ".join(map(encode, value)) + "\n  ]"

    return "{\n" + ",\n".join(member(*item) for item in document.items()) + "\n}\n"


def times(calls: Calls, total: int, own: int) -> Object:
    return {"total_ns": total if calls.timed else None, "self_ns": own if calls.timed else None}


def naming(calls: Calls, index: int | None, key: str = "function") -> Object:
    return {key: None if index is None else calls.functions[index].name, f"{key}_id": index}


def site_object(site: Site) -> Object:
    return {"file": site.file, "line": site.line, "inlined": site.inlined}


def function_objects(calls: Calls) -> Iterator[Object]:
    for index, function in enumerate(calls.functions):
        yield {
            "id": index,
            "function": function.name,
            "module": function.module,
            "offset": hex(function.offset) if function.offset else None,
            "file": function.file,
            "line": function.line,
            "calls": function.calls,
            **times(calls, function.total, function.own),
            "max_depth": function.max_level,
            "frame_bytes": function.frame_bytes,
        }


def node_objects(calls: Calls) -> Iterator[Object]:
    """A list and not nested objects, as JSON parsers refuse the depth that recursion reaches."""
    path: list[int | None] = [None]
    for index, node in enumerate(calls.tree):
        path[node.depth :] = [index]
        yield {
            "parent": path[-2],
            "depth": node.depth,
            **naming(calls, node.function),
            "calls": node.calls,
            **times(calls, node.total, node.own),
        }


def thread_object(calls: Calls, thread: Thread, spans: list[Span]) -> Object:
    identity = {"pid": thread.pid, "tid": thread.tid or None}
    if calls.timed:
        return {
            **identity,
            "name": thread.name,
            "threads": thread.threads,
            "max_depth": thread.max_depth,
            "stack_bytes": thread.stack_bytes,
            "deepest_path": [
                {**naming(calls, function), "repeat": repeat}
                for function, repeat in thread.deepest_path
            ],
            "deepest_path_complete": thread.deepest_path_whole,
        }
    last_calls = [
        {
            **naming(calls, span.function),
            "module": calls.functions[span.function].module,
            "depth": span.depth,
            **site_object(calls.sites[span.site]),
            "open": span.open,
            "before_ring": span.earlier,
        }
        for span in spans
    ]
    state = {"crashed": thread.crashed, "ended": thread.ended, "calls": thread.calls}
    state["depth"] = thread.max_depth
    return {**identity, **state, "last_calls": last_calls}


def render_json(calls: Calls) -> str:
    functions = [f for f in function_objects(calls) if calls.functions[f["id"]].shown]
    callers = [
        {
            **naming(calls, edge.caller, "caller"),
            **naming(calls, edge.callee, "callee"),
            **site_object(calls.sites[edge.site]),
            "calls": edge.calls,
        }
        for edge in calls.ranked_edges()
    ]
    recursion = [
        {
            "kind": "mutual" if len(members) > 1 else "direct",
            "functions": sorted(function.label for function in members),
            "max_depth": depth,
        }
        for members, depth in calls.cycles()
    ]
    threads = zip(calls.threads, spans_by_thread(calls))
    return dump(
        {
            "schema": SCHEMA,
            "source": "trace" if calls.timed else "dump",
            "complete": calls.complete,
            "warnings": calls.warnings,
            "calls": calls.number(),
            "dropped_calls": calls.dropped_calls,
            "functions": sorted(functions, key=lambda f: -calls.functions[f["id"]].own),
            "callers": callers,
            "recursion": recursion,
            "threads": [thread_object(calls, *pair) for pair in threads],
            "tree": list(node_objects(calls)),
        }
    )


def render_chrome(calls: Calls) -> str:
    """The Trace Event format, for Perfetto. In a dump, each call is drawn one microsecond long."""
    events = []
    for pid, name in {thread.pid: thread.process_name for thread in calls.threads}.items():
        if name:
            event = {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
            events.append(json.dumps(event))
    tracks = []
    for index, thread in enumerate(calls.threads):
        # No real thread id is this large.
        track = {"pid": thread.pid, "tid": thread.tid or (1 << 23) + index}
        tracks.append(json.dumps(track)[1:-1])
        if thread.name:
            event = {"ph": "M", "name": "thread_name", **track, "args": {"name": thread.name}}
            events.append(json.dumps(event))
    names = [json.dumps({"name": f.label, "cat": f.module or ""})[1:-1] for f in calls.functions]
    origin = min((span.start for span in calls.spans), default=0)
    unit = 1000 if calls.timed else 1
    endings = ("", ', "args": {"returned": false}')
    events += [
        f'{{"ph": "X", {names[span.function]}, {tracks[span.thread]}, '
        f'"ts": {(span.start - origin) / unit:.3f}, "dur": {span.time / unit:.3f}'
        f"{endings[span.open]}}}"
        for span in sorted(calls.spans, key=lambda span: (span.start, -span.time))
    ]
    about = json.dumps({"warnings": calls.warnings})
    body = ",\n".join(events)
    return f'{{"displayTimeUnit": "ns", "otherData": {about}, "traceEvents": [\n{body}\n]}}\n'
