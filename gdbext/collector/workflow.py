"""What people do with a bug. Each action is written in its history."""

from __future__ import annotations

import secrets
import time
from typing import Sequence

from gdbext.collector import bugs, filing, history, notices, owners, sites
from gdbext.collector.bugs import Bug
from gdbext.collector.database import Transaction
from gdbext.collector.intake import Refused


class Workflow:
    def __init__(self, db: Transaction, bug: Bug, who: str) -> None:
        self._db, self._bug, self._who = db, bug, who

    def _log(self, event: str, text: str = "", bug: str = "") -> None:
        history.add(self._db, bug or self._bug.id, self._who, event, text)

    def _set_state(self, state: str, fixed_in: str = "", ignored_until: int = 0) -> None:
        sql = (
            "UPDATE bugs SET state = ?, resolved = ?, fixed_in = ?, ignored_until = ? WHERE id = ?"
        )
        moment = time.time() if state == "resolved" else 0
        self._db.run(sql, state, moment, fixed_in, ignored_until, self._bug.id)
        if state not in bugs.ACTIVE:
            notices.withdraw_held(self._db, self._bug.id)

    def _move_sites(self, other: str) -> None:
        """Crashes that only move between this bug and the other are not growth."""
        sql = "UPDATE bugs SET ignored_until = ignored_until + ? * count WHERE id IN (?, ?)"
        self._db.run(f"{sql} AND ignored_until > count", -1, self._bug.id, other)
        filing.follow_merges(self._db, self._bug.id)
        self._db.run(f"{sql} AND ignored_until > 0", 1, self._bug.id, other)

    def resolve(self, release: str) -> None:
        self._set_state("resolved", fixed_in=release)
        # A bug of gdbext 0.2.0 has now shown its real sites, so it need not stand for any other.
        if any(site.described() for site in sites.where(self._db, "bug = ?", self._bug.id)):
            sql = "UPDATE sites SET descriptions = '[]' WHERE bug = ? AND descriptions = ?"
            self._db.run(sql, self._bug.id, sites.UNKNOWN)
        self._log("resolved", release)

    def ignore(self, more_crashes: int) -> None:
        """With 0, for good."""
        self._set_state("ignored", ignored_until=more_crashes and self._bug.crashes + more_crashes)
        self._log("ignored", str(more_crashes or ""))

    def reopen(self) -> None:
        self._set_state("open")
        self._log("reopened")

    def assign(self, chosen: Sequence[str]) -> None:
        owners.assign(self._db, self._bug.project, self._bug.id, chosen)
        self._log("assigned", " ".join(chosen))

    def link(self, ticket: str) -> None:
        self._db.run("UPDATE bugs SET ticket = ? WHERE id = ?", ticket, self._bug.id)
        self._log("linked", ticket)

    def comment(self, text: str) -> None:
        self._log("commented", text)

    def merge(self, other: str) -> str:
        """Returns the bug that it is now part of, whose state and owners hold."""
        db, bug, target = self._db, self._bug, bugs.follow(self._db, other)
        if not target or target.project != bug.project:
            raise Refused(400, "this project has no bug with that id; copy it from the bug's page")
        if target.id == bug.id:
            raise Refused(400, "a bug cannot be merged into itself; give another bug's id")
        db.run("UPDATE bugs SET merged_into = ? WHERE id = ?", target.id, bug.id)
        db.run("DELETE FROM notices WHERE bug = ?", bug.id)
        self._move_sites(target.id)
        self._log("merged", target.id)
        return target.id

    def unmerge(self, merged: str) -> str:
        """It gets back its sites with all their crashes, and the state and owners that it had."""
        db = self._db
        if self._bug.id not in bugs.merge_chain(db, merged)[1:]:
            raise Refused(400, "no bug with that id was merged into this one; see its page")
        db.run("UPDATE bugs SET merged_into = '' WHERE id = ?", merged)
        self._move_sites(merged)
        self._log("unmerged", merged)
        self._log("left", self._bug.id, bug=merged)
        return merged

    def split(self, site_id: str) -> str:
        """Returns the new bug."""
        db, bug, site = self._db, self._bug, sites.find(self._db, site_id)
        if not site or site.bug != bug.id:
            raise Refused(400, "this bug has no site with that id; see its page")
        if len(sites.where(db, "home = ?", site.home)) == 1:
            if site.home != bug.id:
                return self.unmerge(site.home)
            raise Refused(
                400, "this is the bug's last site that no merge brought in; split off another"
            )
        sql = "SELECT 1 FROM paths WHERE site = ? AND report IS NOT NULL"
        if not db.value(sql, site.id):
            raise Refused(
                400, "no report of this site is stored; split off the other sites instead"
            )
        new = secrets.token_hex(8)
        bugs.create(db, new, bug.project)
        db.run("UPDATE sites SET home = ?, is_split_off = 1 WHERE id = ?", new, site.id)
        self._move_sites(new)
        self._log("split", new)
        self._log("left", bug.id, bug=new)
        return new
