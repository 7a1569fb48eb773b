"""Which notices of new and returning bugs are to be sent, and when.

A notice is written with the crash that causes it, and removed once every destination has taken it.
"""

from __future__ import annotations

import time

from gdbext.collector.database import Transaction

# Without symbols a bug has no owner, and is likely to turn into another one when they come.
HOLD_S = 900
DOUBT_S = 10
# In `bugs.told`, in place of the destinations, which gdbext 0.2.0 did not record.
ALL_TOLD = "*"


def add(db: Transaction, bug: str, event: str, turn: int, version: str, hold: bool = False) -> None:
    id = f"{bug}-{turn}"
    sql = "INSERT INTO notices (id, bug, event, version, due) VALUES (?, ?, ?, ?, ?)"
    db.run(f"{sql} ON CONFLICT DO NOTHING", id, bug, event, version, time.time() + hold * HOLD_S)


def release(db: Transaction, bug: str, lacks_symbols: bool, is_in_doubt: bool) -> None:
    """Makes a bug's first notice due, unless symbols may still name its owner."""
    if not lacks_symbols or db.value("SELECT owners FROM bugs WHERE id = ?", bug):
        sql = "UPDATE notices SET due = ? WHERE id = ? AND attempts = 0"
        db.run(sql, time.time() + is_in_doubt * DOUBT_S, f"{bug}-0")


def withdraw_held(db: Transaction, bug: str) -> None:
    """Someone has dealt with a bug whose first notice still waits for symbols."""
    sql = "DELETE FROM notices WHERE id = ? AND attempts = 0 AND due > ?"
    db.run(sql, f"{bug}-0", time.time() + DOUBT_S)


def hand_over(db: Transaction, old: str, heir: str) -> None:
    """A bug has a new id. Its unsent notices follow, and nobody hears of it a second time."""
    marks = db.column("SELECT told FROM bugs WHERE id IN (?, ?)", old, heir)
    told = "".join(f"{mark} " for mark in sorted(set(" ".join(marks).split())))
    sql = "UPDATE bugs SET told = ? WHERE id = ? RETURNING state, merged_into"
    state, merged_into = db.row(sql, told, heir)
    db.run(
        "INSERT INTO notices (id, bug, event, version, delivered, due) SELECT REPLACE(id, bug, ?), "
        "?, event, version, delivered, due FROM notices WHERE bug = ? ON CONFLICT DO NOTHING",
        *(heir, heir, old),
    )
    if ALL_TOLD in told or merged_into or state in ("resolved", "ignored"):
        db.run("DELETE FROM notices WHERE id = ?", f"{heir}-0")
    else:
        db.run("UPDATE notices SET delivered = ? WHERE id = ?", told, f"{heir}-0")
