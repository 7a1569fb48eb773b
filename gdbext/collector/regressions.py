"""Whether crashes open a resolved or ignored bug again."""

from __future__ import annotations

from typing import Sequence

from gdbext.collector import (
    bugs,
    history,
    notices,
    releases,
    sites,
)
from gdbext.collector.bugs import Bug
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction
from gdbext.collector.releases import version_order
from gdbext.collector.sites import Site


def _has_the_fix(db: Transaction, bug: Bug, version: str, build: float) -> bool:
    """Whether a crash is from the release that a person named, or from a later one."""
    known = releases.named(db, bug.project, bug.fixed_in)
    order, fixed = version_order(version), version_order(known or bug.fixed_in)
    if order and fixed:
        return order >= fixed
    seen = releases.first_seen(db, bug.project, [known, version])
    return known in seen and seen.get(version, build) >= seen[known]


def _is_regression(db: Transaction, bug: Bug, site: Site, crash: Crash, build: float) -> bool:
    """Only versions of the same program are compared."""
    if bug.state != "resolved" or crash.received <= bug.resolved:
        return False
    if bug.fixed_in and site.may_be_of(bug.program):
        return _has_the_fix(db, bug, crash.version, build)
    peers = [each for each in sites.where(db, "bug = ?", bug.id) if each.may_be_of(site.program)]
    order, newest = version_order(crash.version), max(each.newest_version for each in peers)
    if order and newest and order != newest:
        return order > newest
    return build > max(each.newest_build for each in peers)


def judge(db: Transaction, site: Site, filed: Sequence[Crash], build: float) -> bool:
    """Opens a resolved or ignored bug again if these crashes call for it, and says so."""
    bug = bugs.get(db, site.bug)
    crash = max(filed, key=lambda each: (version_order(each.version), each.received))
    event = None
    if _is_regression(db, bug, site, crash, build):
        event, state = "regressed", "regressed"
    elif bug.state == "ignored" and 0 < bug.ignored_until <= bug.crashes:
        event, state = "grown", "open"
    if event or bug.state != "resolved" or bug.fixed_in:
        sites.note_seen_in(db, site, version_order(crash.version), build)
    if not event:
        return False
    # With no quality, the example is replaced by the next crash, from the build that matters now.
    db.run(
        "UPDATE bugs SET state = ?, returns = returns + 1, ignored_until = 0, fixed_in = '', "
        "quality = -1 WHERE id = ?",
        *(state, bug.id),
    )
    history.add(db, bug.id, history.COLLECTOR, event, crash.version)
    notices.add(db, bug.id, event, bug.returns + 1, crash.version)
    return True
