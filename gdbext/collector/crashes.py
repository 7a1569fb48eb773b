"""One row for each crash, kept for ever, and its breadcrumbs and attachments, kept for a while."""

from __future__ import annotations

import hashlib
import hmac
import json
import operator
from typing import Mapping, NamedTuple, Sequence

from gdbext.collector.crash_context import CrashContext, bounded
from gdbext.collector.database import Transaction, markers
from gdbext.collector.site import shared

COLUMNS = (
    "id, received, project, name, event_id, crashed, version, environment, tags, person, machine"
)
FILING = ("version", "program", "build", "bug", "site", "path", "stack", "place", "message")
EVICTED_AT_ONCE = 1000


class Crash(NamedTuple):
    id: str
    project: str
    received: float
    crashed: float
    version: str
    environment: str
    tags: str  # JSON, or empty
    person: str  # likewise
    machine: str
    program: str
    build: str
    bug: str
    site: str
    path: str
    stack: str
    place: str = ""  # the file and line of its own frame
    message: str = ""


def where(db: Transaction, test: str, *values: object) -> list[Crash]:
    sql = f"SELECT {', '.join(Crash._fields)} FROM crashes WHERE {test}"
    return [Crash(*row) for row in db.rows(sql, *values)]


def with_ids(db: Transaction, ids: Sequence[str]) -> list[Crash]:
    return where(db, f"id IN {markers(ids)}", *ids)


def save_filing(db: Transaction, filed: Sequence[Crash]) -> None:
    """Stores what an analysis, a merge or a split has decided."""
    changes = ", ".join(f"{name} = ?" for name in FILING)
    rows = map(operator.attrgetter(*FILING, "id"), filed)
    db.run_many(f"UPDATE crashes SET {changes}, error = '' WHERE id = ?", rows)
    db.run_many("UPDATE dumps SET bug = ? WHERE id = ?", [(each.bug, each.id) for each in filed])


def _json(pairs: Mapping[str, str]) -> str:
    return json.dumps(pairs, ensure_ascii=False) if pairs else ""


def _machine_id(key: str, given: CrashContext) -> str:
    """Without the key, a list of host names could be hashed and compared with the ids."""
    text = f"{given.project} {given.machine}".encode("utf-8", "replace")
    return hmac.new(key.encode(), text, "sha256").hexdigest()[:16] if given.machine else ""


def id_of_log(key: str, id: str, given: CrashContext) -> str:
    """A log, such as that of a Go panic, can have the very same bytes on many machines."""
    machine = _machine_id(key, given)
    return hashlib.sha256(f"{machine} {id}".encode()).hexdigest()[: len(id)] if machine else id


def _count_extra_bytes(db: Transaction, change: int) -> int:
    sql = "UPDATE shared SET value = CAST(CAST(value AS BIGINT) + ? AS TEXT)"
    return int(db.value(f"{sql} WHERE name = 'extra bytes' RETURNING value", change))


def _add_extras(db: Transaction, id: str, given: CrashContext, now: float) -> int:
    """Returns their size."""
    if not (given.breadcrumbs or given.attachments):
        return 0
    breadcrumbs = json.dumps(given.breadcrumbs)
    size = len(breadcrumbs) + sum(len(each.content or b"") for each in given.attachments)
    db.insert("extras", [(id, now, size, breadcrumbs)])
    db.insert("attachments", [(id, number, *each) for number, each in enumerate(given.attachments)])
    return size


def add(db: Transaction, contexts: Mapping[str, CrashContext], now: float) -> list[str]:
    """Takes contexts by their crashes' ids, and returns the ids that are new."""
    key = shared(db, "machine key") if any(each.machine for each in contexts.values()) else ""
    # In one order, or two servers that are sent the same dumps could wait for each other.
    kept = {id: bounded(contexts[id], now) for id in sorted(contexts)}
    rows = [
        (
            *(id, now, each.project, each.name, each.event_id, each.crashed or now, each.release),
            *(each.environment, _json(each.tags), _json(each.user), _machine_id(key, each)),
        )
        for id, each in kept.items()
    ]
    inserted = db.insert(f"crashes ({COLUMNS})", rows, "ON CONFLICT DO NOTHING RETURNING id")
    new = [id for (id,) in inserted]
    if size := sum(_add_extras(db, id, kept[id], now) for id in new):
        _count_extra_bytes(db, size)
    return new


def _remove_extras(db: Transaction, id: str) -> int:
    """Returns their size."""
    db.run("DELETE FROM attachments WHERE crash = ?", id)
    return int(db.value("DELETE FROM extras WHERE crash = ? RETURNING size", id) or 0)


def remove_uncounted(db: Transaction, id: str) -> None:
    db.run("DELETE FROM crashes WHERE id = ?", id)
    _count_extra_bytes(db, -_remove_extras(db, id))


def evict_extras(db: Transaction, limit: int) -> None:
    """Removes the oldest breadcrumbs and attachments until all fit in `limit` bytes."""
    excess, freed = int(shared(db, "extra bytes")) - limit, 0
    if excess <= 0:
        return
    sql = "SELECT crash FROM extras ORDER BY received LIMIT ?"
    for id in db.column(sql, EVICTED_AT_ONCE):
        if freed < excess:
            freed += _remove_extras(db, id)
    _count_extra_bytes(db, -freed)
