"""A log with several crashes. Each gets its own id, and all share the log's stored bytes."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict, deque
from typing import Iterable, Sequence

from gdbext.collector import crashes, dumps
from gdbext.collector.analyser import Analysis, Outcome
from gdbext.collector.context_fields import moment
from gdbext.collector.crash_context import YEAR_2000
from gdbext.collector.database import Transaction

HANDLERS_CRASH = re.compile(rb"gdbext/1\[(\d+)\]: crash [^\n]{0,200}? time=([-\d:.TZ]+)")


def times_in(log: Iterable[bytes], outcomes: Sequence[Outcome]) -> list[float]:
    """When each crash happened, where the crash handler logged that; else 0."""
    by_pid: dict[int, deque[float]] = defaultdict(deque)
    rest = b""
    for chunk in log:
        lines, _, rest = (rest[-4096:] + chunk).rpartition(b"\n")
        for pid, time in HANDLERS_CRASH.findall(lines):
            by_pid[int(pid[:20])].append(moment(time.decode()))
    pids = (
        each.group.example.process.pid if isinstance(each, Analysis) else 0 for each in outcomes
    )
    return [by_pid[pid].popleft() if pid and by_pid[pid] else 0 for pid in pids]


def split(db: Transaction, id: str, times: Sequence[float]) -> list[str]:
    """The upload's id stays that of its first crash. Returns those of the others, now queued."""
    ids = [id] + [
        hashlib.sha256(f"{id} {part}".encode()).hexdigest()[: len(id)]
        for part in range(2, len(times) + 1)
    ]
    sql = f"UPDATE dumps SET part = 1, source = {dumps.KEY}"
    if len(ids) > 1 and not db.run(f"{sql} WHERE id = ? AND part = 0", id):
        return []
    parts = list(enumerate(ids, 1))[1:]
    copied = [name for name in crashes.COLUMNS.split(", ") if name not in ("id", "name")]
    db.run_many(
        f"INSERT INTO crashes (id, name, {', '.join(copied)}) "
        f"SELECT ?, LTRIM(name || ?), {', '.join(copied)} FROM crashes WHERE id = ?",
        [(each, f" (crash {part})", id) for part, each in parts],
    )
    kept = "received, queued, size, suffix, source, project"
    db.run_many(
        f"INSERT INTO dumps (id, part, {kept}) SELECT ?, ?, {kept} FROM dumps WHERE id = ?",
        [(each, part, id) for part, each in parts],
    )
    db.run_many(
        "UPDATE crashes SET crashed = ? WHERE id = ? AND bug = '' AND received >= ?",
        [(time, each, time) for time, each in zip(times, ids) if time > YEAR_2000],
    )
    return ids[1:]
