"""Reads the calls in a trace file, a dump or gdb's process."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from gdbext import _native
from gdbext.reports.live import LiveProcess
from gdbext.session import Path, Progress, Session
from gdbext.trace.model import Calls, Edge, Function, Node, Site, Span, Thread


class Filter(NamedTuple):
    """Patterns are shell globs. No patterns, or a depth of 0, allow everything."""

    functions: Sequence[str] = ()
    excluded: Sequence[str] = ()
    modules: Sequence[str] = ()
    depth: int = 0


def read_calls(
    session: Session,
    source: Path | LiveProcess,
    only: Filter,
    *,
    fold_recursion: bool,
    timeline: bool,
    progress: Progress = None,
) -> Calls:
    """Without `timeline`, a trace file's spans are left out."""
    with session.lock:
        found = _native.calls(session.native, source, only, fold_recursion, timeline, progress)
    calls = Calls._make(found)
    return calls._replace(
        functions=list(map(Function._make, calls.functions)),
        sites=list(map(Site._make, calls.sites)),
        tree=list(map(Node._make, calls.tree)),
        edges=list(map(Edge._make, calls.edges)),
        spans=list(map(Span._make, calls.spans)),
        threads=list(map(Thread._make, calls.threads)),
    )
