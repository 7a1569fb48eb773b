"""Records the dumps that could not be read, and queues them again on request."""

from __future__ import annotations

import time
from collections import Counter
from typing import Sequence

from gdbext.collector import (
    dumps,
    tallies,
)
from gdbext.collector.analyser import SEARCH_FAILED
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction
from gdbext.collector.text import clean


def enter(db: Transaction, crash: Crash, reason: str) -> None:
    """A crash that was read before stays with its bug, until it can be read with its symbols."""
    db.run("UPDATE dumps SET queued = 0 WHERE id = ?", crash.id)
    if crash.bug:
        db.run("UPDATE lacks SET tried = ? WHERE stack = ?", SEARCH_FAILED, crash.stack)
    else:
        db.run("UPDATE crashes SET error = ? WHERE id = ?", clean(reason), crash.id)
        tallies.count_failures(db, crash.project, 1)
        dumps.trim(db, "", dumps.FAILED_KEPT)


def retry(db: Transaction, wanted: Sequence[str]) -> list[str]:
    """Queues these projects' failed dumps that are still held, and returns them."""
    sql = "SELECT id, project FROM dumps WHERE bug = '' AND queued = 0"
    failed = {id: project for id, project in db.rows(sql) if project in wanted}
    sql = "UPDATE dumps SET queued = ?, attempts = 0 WHERE id = ?"
    db.run_many(sql, [(time.time(), id) for id in failed])
    db.run_many("UPDATE crashes SET error = '' WHERE id = ?", [(id,) for id in failed])
    for project, count in Counter(failed.values()).items():
        tallies.count_failures(db, project, -count)
    return list(failed)
