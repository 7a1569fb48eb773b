"""Which bug a crash belongs to, and what a bug passes on when its crashes get another id."""

from __future__ import annotations

import secrets

from gdbext.collector import bugs, filing, history, sites
from gdbext.collector.crash_context import id_in_project
from gdbext.collector.database import Transaction
from gdbext.collector.sites import Site
from gdbext.model import Report

DECISIONS = "state, resolved, fixed_in, ignored_until, returns, merged_into"


def new_bug(db: Transaction, project: str, fingerprint: str) -> str:
    """The first bug with a fingerprint is named after it."""
    id = id_in_project(project, fingerprint)
    if bugs.find(db, id):
        id = secrets.token_hex(8)
    bugs.create(db, id, project)
    return id


def take_decisions(db: Transaction, old: str, new: str) -> None:
    sql = f"UPDATE bugs SET ({DECISIONS}) = (SELECT {DECISIONS} FROM bugs WHERE id = ?)"
    db.run(f"{sql} WHERE id = ?", old, new)


def home_for_new_site(db: Transaction, family: list[Site], report: Report) -> str | None:
    """A new site joins its fingerprint's bug, unless that is resolved: then it needs its own."""
    for site in family:
        is_unknown = site.descriptions == sites.UNKNOWN and site.may_be_of(sites.program_of(report))
        if is_unknown or not (site.is_split_off or bugs.get(db, site.bug).state == "resolved"):
            return site.home
    return None


def add_site(db: Transaction, project: str, report: Report, home: str, former: Site | None) -> Site:
    return sites.create(db, project, report, bugs.merge_chain(db, home)[-1], home, former)


def _retire(db: Transaction, old: str, heir: str) -> None:
    if old in bugs.merge_chain(db, heir):  # the heir had been merged into it
        take_decisions(db, old, heir)
    db.run("UPDATE bugs SET merged_into = ? WHERE merged_into = ? AND merged_into <> ''", heir, old)
    filing.follow_merges(db, old)
    db.run("UPDATE redirects SET bug = ? WHERE bug = ?", heir, old)
    db.insert("redirects", [(old, heir)])
    db.run("DELETE FROM bugs WHERE id = ?", old)
    for table in ("examples", "searches", "history", "notices"):
        db.run(f"DELETE FROM {table} WHERE bug = ?", old)


def pass_on(db: Transaction, old: str, heir: str, event: str) -> None:
    """After crashes have moved. A bug that is left without any gives way to its heir."""
    if old == heir:
        return
    former = bugs.get(db, old)
    if former.assigned:
        sql = "UPDATE bugs SET owners = ?, assigned = 1 WHERE id = ? AND assigned = 0"
        db.run(sql, former.owners, heir)
    db.run("UPDATE bugs SET ticket = ? WHERE id = ? AND ticket = ''", former.ticket, heir)
    history.copy(db, old, heir)
    history.add(db, heir, history.COLLECTOR, event, old, id=f"from {old}")
    if not db.value("SELECT 1 FROM sites WHERE home = ? LIMIT 1", old):
        _retire(db, old, heir)
