"""What happened to a bug, who did it, and people's comments."""

from __future__ import annotations

import secrets
import time
from typing import NamedTuple

from gdbext.collector.database import Transaction

COLLECTOR = ""  # in place of a person
SHOWN = 200
MADE_IN = "CASE origin WHEN '' THEN bug ELSE origin END"


class Entry(NamedTuple):
    bug: str  # in which it was made; that may have been merged, or replaced by this one
    time: float
    who: str
    event: str
    text: str


def add(db: Transaction, bug: str, who: str, event: str, text: str = "", id: str = "") -> None:
    """An entry with an `id` is added only once."""
    row = (bug, id or secrets.token_hex(8), time.time(), who, event, text, "")
    db.insert("history", [row], "ON CONFLICT DO NOTHING")


def copy(db: Transaction, old: str, new: str) -> None:
    sql = f"INSERT INTO history SELECT ?, id, time, who, event, text, {MADE_IN} FROM history"
    db.run(f"{sql} WHERE bug = ? ON CONFLICT DO NOTHING", new, old)


def of_bug(db: Transaction, bug: str) -> list[Entry]:
    """The newest entries, with those of the bugs that were merged into it. The oldest is first."""
    rows = db.rows(
        "WITH RECURSIVE merged (id) AS (SELECT CAST(? AS TEXT) UNION SELECT bugs.id FROM bugs "
        "JOIN merged ON merged_into = merged.id AND merged_into <> '') "
        f"SELECT {MADE_IN}, time, who, event, text FROM history "
        "WHERE bug IN (SELECT id FROM merged) ORDER BY time DESC LIMIT ?",
        *(bug, SHOWN),
    )
    return [Entry(*row) for row in reversed(rows)]
