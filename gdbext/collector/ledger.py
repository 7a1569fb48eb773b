"""Enters an analysis in the books: its bug, the counts, and the notice that is due.

All of it happens in one transaction, and only while the dump is queued. So a job that is run twice,
or killed at any point, counts once.
"""

from __future__ import annotations

import json
import time
from collections import Counter
from typing import NamedTuple, Sequence

from gdbext._native import to_json
from gdbext.collector import builds, dumps, notices, owners
from gdbext.collector.analyser import SEARCH_FAILED, Analysis
from gdbext.collector.database import Transaction
from gdbext.collector.text import clean
from gdbext.python_frames import merged_frames
from gdbext.reports.evidence import program_name
from gdbext.triage.owners import source_files

TOTAL = ""
KEY_MAX = 2000  # PostgreSQL indexes nothing much longer
SEARCHED_FRAMES = 12


class Crash(NamedTuple):
    id: str
    received: float
    version: str
    bug: str
    stack: str


class _Bug(NamedTuple):
    state: str
    quality: int
    example: str
    resolved: float
    newest_version: str
    newest_build: float
    returns: int


CRASHES = "SELECT crashes.id, crashes.received, version, crashes.bug, stack FROM crashes"


def day_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


def queued(db: Transaction, id: str) -> Crash | None:
    row = db.row(f"{CRASHES} JOIN dumps USING (id) WHERE id = ? AND queued > 0", id)
    return Crash(*row) if row else None


def _tally(db: Transaction, bugs: Sequence[str], crashes: Sequence[Crash], sign: int) -> None:
    counts = Counter(
        (bug, *facet)
        for crash in crashes
        for facet in (("day", day_of(crash.received)), ("version", crash.version))
        for bug in bugs
    )
    _add_tallies(db, [(*key, sign * count) for key, count in counts.items()])


def _add_tallies(db: Transaction, rows: Sequence[Sequence[object]]) -> None:
    db.run_many(
        "INSERT INTO tallies (bug, facet, value, count) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (bug, facet, value) DO UPDATE SET count = tallies.count + excluded.count",
        rows,
    )


def _take_out(db: Transaction, bug: str, crashes: Sequence[Crash], heir: str) -> None:
    """A bug that is left empty goes, and what a person decided about it passes to `heir`."""
    _tally(db, [bug], crashes, -1)
    db.run("DELETE FROM tallies WHERE bug = ? AND count <= 0", bug)
    sql = "UPDATE bugs SET count = count - ? WHERE id = ? RETURNING count, assigned, owners"
    left, assigned, chosen = db.row(sql, len(crashes), bug)
    if assigned:
        db.run(
            "UPDATE bugs SET owners = ?, assigned = 1 WHERE id = ? AND assigned = 0", chosen, heir
        )
    if left <= 0:
        db.run("DELETE FROM bugs WHERE id = ?", bug)
        for table in ("examples", "tallies", "notices"):
            db.run(f"DELETE FROM {table} WHERE bug = ?", bug)


def _set_example(db: Transaction, id: str, analysis: Analysis, quality: int, member: str) -> None:
    group, report = analysis.group, analysis.group.example
    files = list(dict.fromkeys(source_files(report)))
    frames = [
        frame for frame in merged_frames(report.threads[0]) if frame.role in ("user", "shared")
    ]
    words = [group.id, group.title, program_name(report), report.crash.kind, report.crash.signal]
    words += (report.crash.message, report.crash.pointer and report.crash.pointer.expression)
    for frame in frames[:SEARCHED_FRAMES]:
        words += (frame.function, frame.file, frame.module)
    search = " ".join(clean(word, 200) for word in dict.fromkeys(words) if word).lower()
    db.run(
        "UPDATE bugs SET title = ?, program = ?, search = ?, example = ?, quality = ?, "
        "owners = CASE assigned WHEN 0 THEN ? ELSE owners END WHERE id = ?",
        *(clean(group.title), clean(program_name(report) or ""), search, id, quality),
        *(owners.of_files(db, files), group.id),
    )
    db.run("DELETE FROM examples WHERE bug = ?", group.id)
    documents = (member, to_json(group.sample), to_json(report), json.dumps(files))
    db.run("INSERT INTO examples VALUES (?, ?, ?, ?, ?)", group.id, *documents)


def _note_lacks(db: Transaction, crash: Crash, analysis: Analysis, count: int) -> bool:
    """Returns whether the dump must be kept for the symbols, as the first with its stack."""
    for build, name in analysis.lacking.items():
        db.run(
            "INSERT INTO lacks VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (stack, build) DO UPDATE "
            "SET count = lacks.count + excluded.count, last_seen = excluded.last_seen",
            *(analysis.stack, build, clean(name), crash.version, count),
            *(crash.received, analysis.searched),
        )
    return bool(analysis.stack) and not db.value(
        "SELECT 1 FROM dumps CROSS JOIN crashes WHERE dumps.bug = ? AND pinned = 1 "
        "AND crashes.id = dumps.id AND stack = ? AND dumps.id <> ?",
        *(analysis.group.id, analysis.stack, crash.id),
    )


def _is_newer(bug: _Bug, version: str, build: float) -> bool:
    """Than all that the bug was seen in before it was resolved."""
    if version and bug.newest_version and version != bug.newest_version:
        return version > bug.newest_version
    return build > bug.newest_build


def _count(db: Transaction, crashes: Sequence[Crash], analysis: Analysis, bug: _Bug) -> str | None:
    """Adds crashes to their bug. Returns a notice's id if that brings it back."""
    id = analysis.group.id
    _tally(db, [id] if crashes[0].bug else [id, TOTAL], crashes, 1)
    path = json.dumps([name[:200] for name in analysis.group.call_paths[0].functions])
    if len(path) < KEY_MAX:
        _add_tallies(db, [(id, "path", path, len(crashes))])
    first, last = (pick(crash.received for crash in crashes) for pick in (min, max))
    order, version = max((builds.version_order(each.version), each.version) for each in crashes)
    build = builds.first_seen(db, analysis.builds, first)
    returned = bug.state == "resolved" and last > bug.resolved and _is_newer(bug, order, build)
    if returned:
        bug = bug._replace(state="regressed", returns=bug.returns + 1)
    if bug.state != "resolved":
        bug = bug._replace(
            newest_version=max(order, bug.newest_version), newest_build=max(build, bug.newest_build)
        )
    db.run(
        "UPDATE bugs SET count = count + ?, state = ?, returns = ?, newest_version = ?, "
        "newest_build = ?, first_seen = CASE WHEN first_seen < ? THEN first_seen ELSE ? END, "
        "last_seen = CASE WHEN last_seen > ? THEN last_seen ELSE ? END WHERE id = ?",
        *(len(crashes), bug.state, bug.returns, bug.newest_version, bug.newest_build),
        *(first, first, last, last, id),
    )
    return notices.add(db, id, "regressed", bug.returns, version) if returned else None


def _with_followers(db: Transaction, crash: Crash) -> list[Crash]:
    """Crashes whose dumps are gone go wherever one with the very same stack goes."""
    if not crash.stack:
        return [crash]
    sql = (
        "WHERE stack <> '' AND stack = ? AND NOT EXISTS (SELECT 1 FROM dumps WHERE id = crashes.id)"
    )
    crashes = [crash, *(Crash(*row) for row in db.rows(f"{CRASHES} {sql}", crash.stack))]
    db.run("UPDATE lacks SET count = count - ? WHERE stack = ?", len(crashes), crash.stack)
    db.run("DELETE FROM lacks WHERE stack = ? AND count <= 0", crash.stack)
    return crashes


def _inherit(db: Transaction, analysis: Analysis) -> None:
    """A bug that version 2 of the rules gave another id keeps what people decided about it."""
    group, earlier = analysis.group, analysis.id_of_version_2
    if earlier == group.id or db.row("SELECT 1 FROM bugs WHERE id = ?", group.id):
        return
    row = db.row("SELECT sample, report FROM examples WHERE bug = ?", earlier)
    if not row or json.loads(row[1])["fingerprint"]["version"] > 2:
        return
    # That id may have covered several bugs, such as all callers of a helper. Only one was stored.
    chosen = sum(line.startswith("frame ") for line in group.example.fingerprint.inputs)
    pairs = zip(json.loads(row[0])["stacks"][0], group.sample.stacks[0][:chosen])
    if all(stored["function"] == frame.function for stored, frame in pairs):
        kept = "state, owners, assigned, first_seen, resolved, newest_version, newest_build"
        sql = f"INSERT INTO bugs (id, quality, {kept}) SELECT ?, -1, {kept} FROM bugs WHERE id = ?"
        db.run(sql, group.id, earlier)


def enter(db: Transaction, crash: Crash, analysis: Analysis, keep: int) -> str | None:
    """Returns the id of a notice that may be due now."""
    group, former = analysis.group, crash.bug
    if not former and not crash.version:
        crash = crash._replace(version=clean(analysis.version, 200))
    crashes = _with_followers(db, crash)
    _inherit(db, analysis)
    row = db.row(f"SELECT {', '.join(_Bug._fields)} FROM bugs WHERE id = ?", group.id)
    bug = _Bug(*row) if row else _Bug("open", -1, "", 0, "", 0, 0)
    notice = None
    if not row:
        sql = "INSERT INTO bugs (id, state, first_seen) VALUES (?, 'open', ?)"
        db.run(sql, group.id, crash.received)
        if group.is_crash:
            notice = notices.add(db, group.id, "new", 0, crash.version, hold=True)

    member = json.dumps([*group.members[0][1:4], group.call_paths[0].functions])
    quality = 2 * (not analysis.lacking) + group.example.complete
    if former != group.id:
        if former:
            _take_out(db, former, crashes, heir=group.id)
        if returned := _count(db, crashes, analysis, bug):
            notice, bug = returned, bug._replace(quality=-1)  # show the build that matters now
    if quality > bug.quality or bug.example == crash.id:
        _set_example(db, crash.id, analysis, quality, member)
        bug = bug._replace(example=crash.id)
        notice = notices.release(db, group.id, bool(analysis.lacking)) or notice

    pinned = _note_lacks(db, crash, analysis, len(crashes))
    db.run_many(
        "UPDATE crashes SET bug = ?, stack = ?, version = ?, error = '' WHERE id = ?",
        [(group.id, analysis.stack, each.version, each.id) for each in crashes],
    )
    sql = "UPDATE dumps SET queued = 0, bug = ?, member = ?, pinned = ? WHERE id = ?"
    db.run(sql, group.id, member, int(pinned), crash.id)
    dumps.trim(db, group.id, keep, bug.example)
    return notice


def enter_failure(db: Transaction, crash: Crash, reason: str) -> None:
    """A crash that was read before stays with its bug, until it can be read with its symbols."""
    db.run("UPDATE dumps SET queued = 0 WHERE id = ?", crash.id)
    if crash.bug:
        db.run("UPDATE lacks SET tried = ? WHERE stack = ?", SEARCH_FAILED, crash.stack)
    else:
        db.run("UPDATE crashes SET error = ? WHERE id = ?", clean(reason), crash.id)
        _add_tallies(db, [(TOTAL, "failed", "", 1)])
        dumps.trim(db, "", dumps.FAILED_KEPT)


def retry_failures(db: Transaction) -> list[str]:
    """Queues the failed dumps that are still held, and returns them."""
    sql = "UPDATE dumps SET queued = ?, attempts = 0 WHERE bug = '' AND queued = 0 RETURNING id"
    ids = db.column(sql, time.time())
    db.run_many("UPDATE crashes SET error = '' WHERE id = ?", [(id,) for id in ids])
    _add_tallies(db, [(TOTAL, "failed", "", -len(ids))])
    return ids


def set_resolved(db: Transaction, bug: str, resolved: bool) -> None:
    state, moment = ("resolved", time.time()) if resolved else ("open", 0)
    db.run("UPDATE bugs SET state = ?, resolved = ? WHERE id = ?", state, moment, bug)
