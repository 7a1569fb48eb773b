"""A log with several crashes. Each gets its own id, and all share the log's stored bytes."""

from __future__ import annotations

import contextlib
import hashlib
import re
import tempfile
from collections import defaultdict, deque
from typing import IO, Iterable, Iterator, Sequence

from gdbext.collector import chunks, crashes, dumps, grown_logs, intake, packings
from gdbext.collector.analyser import Analysis, Outcome
from gdbext.collector.context_fields import moment
from gdbext.collector.crash_context import YEAR_2000
from gdbext.collector.database import Database, Transaction
from gdbext.collector.grown_logs import Counted

HANDLERS_CRASH = re.compile(rb"gdbext/1\[(\d+)\]: crash [^\n]{0,200}? time=([-\d:.TZ]+)")


def _times_in(log: Iterable[bytes], outcomes: Sequence[Outcome]) -> list[float]:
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


def _split(db: Transaction, id: str, first: int, times: Sequence[float]) -> list[str]:
    """Returns the ids of the parts from `first` on. The upload's id goes to that one."""
    numbers = range(first + 1, len(times) + 1)
    parts = [(n, hashlib.sha256(f"{id} {n}".encode()).hexdigest()[: len(id)]) for n in numbers]
    if len(times) > 1:
        db.run(f"UPDATE dumps SET part = ?, source = {dumps.KEY} WHERE id = ?", first, id)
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
    ids = [id, *(each for _, each in parts)]
    db.run_many(
        "UPDATE crashes SET crashed = ? WHERE id = ? AND bug = '' AND received >= ?",
        [(time, each, time) for time, each in zip(times[first - 1 :], ids) if time > YEAR_2000],
    )
    return ids


def _text(file: IO[bytes]) -> Iterator[bytes]:
    with contextlib.suppress(*packings.DAMAGE):
        text = packings.unpacked(file)
        yield from iter(lambda: text.read(intake.BLOCK), b"")


def divide(
    database: Database, id: str, dump: dumps.Waiting, outcomes: Sequence[Outcome]
) -> tuple[int, list[str]]:
    """Returns which part now has the upload's id, and the ids of the later ones, now queued.

    Crashes that an earlier upload of this log has counted are left out. If no other is left, the
    upload is removed, and the part is 0.
    """
    log, times = None, [0.0] * len(outcomes)
    read = [part for part, each in enumerate(outcomes, 1) if isinstance(each, Analysis)]
    if read and dump.suffix.startswith(".log"):
        with tempfile.SpooledTemporaryFile(intake.SMALL_SIZE) as file:
            for chunk in [dump.whole] if dump.whole else chunks.read(database, dump.key):
                file.write(chunk)
            log = grown_logs.measure(database, id, _text(file))
            times = _times_in(_text(file), outcomes)
    with database.ledger(durable=False) as db:
        row = db.row("SELECT part, bug FROM dumps WHERE id = ?", id)
        if not row or row[0]:
            return row[0] if row else 0, []
        if row[1] or grown_logs.last_crash_of(db, id) == id:  # it is only being read again
            log = None
        before = grown_logs.counted_before(db, log) if log else Counted()
        first, ids = before.crashes + 1, []
        if first <= len(outcomes):
            ids = _split(db, id, first, times)
        else:
            dumps.remove(db, [id])
            crashes.remove_uncounted(db, id)
        if log:
            counted = Counted(read[-1], ids[read[-1] - first]) if read[-1] >= first else before
            grown_logs.note(db, id, log, counted)
    return first if ids else 0, ids[1:]
