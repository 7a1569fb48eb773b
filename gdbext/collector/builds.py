"""When builds were first seen, and what to do when their symbols arrive."""

from __future__ import annotations

import time
from typing import Sequence

from gdbext.collector.database import Transaction, markers
from gdbext.collector.site import share, shared


def first_seen(db: Transaction, builds: Sequence[str], now: float) -> float:
    """When the newest of these builds was first published or seen in a crash."""
    known = dict(
        db.rows(f"SELECT id, first_seen FROM builds WHERE id IN {markers(builds)}", *builds)
    )
    for build in builds:
        if build not in known:
            db.run("INSERT INTO builds (id, first_seen) VALUES (?, ?)", build, now)
    return float(max((known.get(build, now) for build in builds), default=0))


def restart_analysers(db: Transaction) -> None:
    """They remember which builds are absent, and which belong to other projects."""
    share(db, "symbols", str(int(shared(db, "symbols")) + 1))


def symbols_arrived(db: Transaction, build: str) -> list[str]:
    """Returns the dumps that are now to be analysed again."""
    now = time.time()
    first_seen(db, [build], now)
    restart_analysers(db)
    # Without a dump to read again, nothing else would ever take these off the list.
    db.run(
        "DELETE FROM lacks WHERE build = ? AND NOT EXISTS (SELECT 1 FROM crashes JOIN dumps "
        "USING (id) WHERE crashes.stack <> '' AND crashes.stack = lacks.stack)",
        build,
    )
    db.run("UPDATE lacks SET tried = ? WHERE build = ?", now, build)
    # A build comes as two files. The ledger goes by the time of the first.
    return db.column(
        "UPDATE dumps SET queued = CASE queued WHEN 0 THEN ? ELSE queued END, attempts = 0 "
        "WHERE id IN (SELECT id FROM crashes "
        "WHERE stack <> '' AND stack IN (SELECT stack FROM lacks WHERE build = ?)) RETURNING id",
        now,
        build,
    )
