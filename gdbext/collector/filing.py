"""Puts crashes under their bug, site and call path, and keeps all that is derived from that."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Sequence

from gdbext.collector import bugs, crashes, labels, releases, search, sites, tallies
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction, markers
from gdbext.collector.tallies import Key


def _values(keys: Sequence[Key], bug: str, facet: str) -> list[str]:
    return [key.value for key in keys if key.bug == bug and key.facet == facet]


def _add_to_counts(db: Transaction, bug: str, change: int, machines: int, users: int) -> None:
    db.run(
        "UPDATE bugs SET count = count + ?, machines = machines + ?, users = users + ?, "
        "first_seen = COALESCE((SELECT MIN(crashed) FROM crashes WHERE bug = ?), first_seen), "
        "last_seen = COALESCE((SELECT MAX(crashed) FROM crashes WHERE bug = ?), last_seen) "
        "WHERE id = ?",
        *(change, machines, users, bug, bug, bug),
    )


def _update_bug(
    db: Transaction, project: str, bug: str, change: int, new: Sequence[Key], gone: Sequence[Key]
) -> None:
    machines, users = (
        len(_values(new, bug, facet)) - len(_values(gone, bug, facet))
        for facet in ("machine", "user")
    )
    _add_to_counts(db, bug, change, machines, users)
    if _values(new, bug, "release") or _values(gone, bug, "release"):
        releases.update_spans(db, project, bug)
    if _values(gone, bug, "path"):
        search.rebuild_functions(db, bug)
    elif paths := _values(new, bug, "path"):
        search.add_functions(db, bug, paths)


def _replace_lost_example(db: Transaction, bug: str) -> None:
    sql = "SELECT 1 FROM bugs JOIN crashes ON crashes.id = example WHERE bugs.id = ? AND bug = ?"
    if not db.value(sql, bug, bug) and (example := sites.best_example(db, bug)):
        bugs.set_example(db, bug, example)


def refile(db: Transaction, before: Sequence[Crash], after: Sequence[Crash]) -> None:
    """Both are the same crashes, of one project. Sites and paths that are left empty go."""
    if not after:
        return
    project = after[0].project
    crashes.save_filing(db, after)
    labels.replace(db, before, after)
    new, gone = tallies.replace(db, before, after)
    for name in _values(new, tallies.total_of(project), "version"):
        if name:
            first = next(crash for crash in after if crash.version == name)
            releases.note(db, project, name, first.received)
    for facet in ("site", "path") if gone else ():
        emptied = {key.value for key in gone if key.facet == facet}
        emptied -= {getattr(crash, facet) for crash in after}
        db.run_many(f"DELETE FROM {facet}s WHERE id = ?", [(id,) for id in emptied])

    changes = Counter(crash.bug for crash in after)
    changes.subtract(crash.bug for crash in before if crash.bug)
    for bug, change in changes.items():
        _update_bug(db, project, bug, change, new, gone)
        if before[0].bug:
            _replace_lost_example(db, bug)


def _move_sites(db: Transaction, project: str, ids: Sequence[str], old: str, new: str) -> None:
    """With their crashes. In few statements, since all other changes wait for it."""
    db.run(f"UPDATE sites SET bug = ? WHERE id IN {markers(ids)}", new, *ids)
    moving = (f"bug = ? AND site IN {markers(ids)}", old, *ids)
    if tallies.values(db, old, "site").keys() <= set(ids):
        tallies.move_all(db, old, new)
    else:
        tallies.move(db, crashes.where(db, *moving), old, new)
    count = db.run(f"UPDATE crashes SET bug = ? WHERE {moving[0]}", new, *moving[1:])
    its_bug = "(SELECT bug FROM crashes WHERE id = dumps.id)"
    db.run(f"UPDATE dumps SET bug = ? WHERE bug = ? AND {its_bug} = ?", new, old, new)
    for bug, change in ((new, count), (old, -count)):
        known = bugs.get(db, bug)
        machines, users = (tallies.distinct(db, bug, facet) for facet in ("machine", "user"))
        _add_to_counts(db, bug, change, machines - known.machines, users - known.users)
        releases.update_spans(db, project, bug)
        search.rebuild_functions(db, bug)


def follow_merges(db: Transaction, bug: str) -> None:
    """After a merge, a split or the undoing of one: moves the bug's sites to where they belong."""
    leaving = defaultdict(list)
    for site in sites.where(db, "bug = ?", bug):
        if (target := bugs.merge_chain(db, site.home)[-1]) != bug:
            leaving[site.project, target].append(site.id)
    for (project, target), ids in leaving.items():
        _move_sites(db, project, ids, bug, target)
        _replace_lost_example(db, target)
    if leaving:
        _replace_lost_example(db, bug)
