"""Moves stored crashes to the ids that a changed gdbext.ini, or a later gdbext, gives them."""

from __future__ import annotations

import json
from typing import Callable, Sequence

from gdbext.collector import bugs, crashes, filing, identity, notices, sites
from gdbext.collector.bugs import Example
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction
from gdbext.collector.projects import rules_version
from gdbext.collector.settings import DEFAULT_PROJECT, decode_noise
from gdbext.collector.sites import Site
from gdbext.collector.text import LABEL_MAX
from gdbext.noise import NO_NOISE, Noise
from gdbext.reports.evidence import refingerprint
from gdbext.triage.sample import fingerprint_of_sample
from gdbext.triage.single import group_of

LAST_RULES_OF_0_2 = 2
FIRST_NOISE = "SELECT value FROM shared WHERE name = 'noise of 0.2'"


class _Mover:
    """Bugs that were separate stay separate, unless their crashes turn out to be at one site."""

    def __init__(self, db: Transaction, project: str) -> None:
        self._db, self._project = db, project
        self._heirs: dict[tuple[str, str], str] = {}  # by the old bug and the new fingerprint

    def _heir(self, old: str, example: Example) -> str:
        db, fingerprint = self._db, example.report.fingerprint.id
        heir = self._heirs.get((old, fingerprint))
        if not heir or not bugs.find(db, heir):
            heir = self._heirs[old, fingerprint] = identity.new_bug(db, self._project, fingerprint)
            identity.take_decisions(db, old, heir)
            notices.hand_over(db, old, heir)
            bugs.set_example(db, heir, example)
        return heir

    def _site(self, former: Site, example: Example) -> Site:
        db, report = self._db, example.report
        family = sites.family(db, self._project, report.fingerprint.id)
        if site := sites.matching(family, report):
            # An open bug must not vanish into one that is resolved or ignored.
            if bugs.get(db, former.bug).state in bugs.ACTIVE:
                sql = "UPDATE bugs SET state = 'open', resolved = 0, fixed_in = ''"
                db.run(f"{sql} WHERE id = ? AND state IN ('resolved', 'ignored')", site.bug)
            return site
        heir = self._heir(former.home, example)
        site = identity.add_site(db, self._project, report, heir, former)
        if former.descriptions == sites.UNKNOWN:
            db.run("UPDATE sites SET descriptions = ? WHERE id = ?", sites.UNKNOWN, site.id)
        return site

    def _target(self, former: Site, example: Example) -> Site:
        """A site of gdbext 0.2.0 matches nothing, so its paths find each other by their heir."""
        heir = self._heirs.get((former.home, example.report.fingerprint.id), "")
        twins = sites.where(self._db, "home = ? AND descriptions = ?", heir, sites.UNKNOWN)
        is_unknown = former.descriptions == sites.UNKNOWN
        return twins[0] if twins and is_unknown else self._site(former, example)

    def _crashes(self, site: Site) -> dict[str, list[Crash]]:
        by_path: dict[str, list[Crash]] = {}
        for crash in crashes.where(self._db, "bug = ? AND site = ?", site.bug, site.id):
            by_path.setdefault(crash.path, []).append(crash)
        return by_path

    def _refile(self, former: Site, moved: Sequence[Crash], site: Site, path: str) -> None:
        after = [each._replace(bug=site.bug, site=site.id, path=path) for each in moved]
        filing.refile(self._db, moved, after)
        sites.note_seen_in(self._db, site, former.newest_version, former.newest_build)
        identity.pass_on(self._db, former.home, site.home, "regrouped")

    def move(self, former: Site, paths: Sequence[tuple[str, Example, int]]) -> None:
        """Each path comes with its report under the new rules, and the rules that read its dump.
        The old bug's link leads to the heir of the path with the most crashes."""
        by_path = self._crashes(former)
        for path, example, rules in sorted(paths, key=lambda each: len(by_path[each[0]])):
            site = self._target(former, example)
            new_path = sites.note_path(self._db, site.id, example, rules)
            self._refile(former, by_path[path], site, new_path)

    def move_unread(self, former: Site, paths: Sequence[tuple[str, str]], like: Example) -> None:
        """Moves paths, given with their functions, to the id of another crash. They get no report,
        since a report of theirs would give the old id again."""
        db, by_path = self._db, self._crashes(former)
        for path, functions in paths:
            site = self._target(former, like)
            new_path = sites.path_id(site.id, functions)
            sql = "INSERT INTO paths (id, site, functions, names, quality, rules) SELECT ?, ?, "
            sql += "functions, names, -1, rules FROM paths WHERE id = ? ON CONFLICT DO NOTHING"
            db.run(sql, new_path, site.id, path)
            self._refile(former, by_path[path], site, new_path)


def _changed_paths(
    db: Transaction, site: Site, noise: Noise, old_noise: Noise | None
) -> list[tuple[str, Example, int]]:
    """`old_noise` is None if the built-in rules have changed too."""
    changed = []
    for path, rules in db.rows("SELECT id, rules FROM paths WHERE site = ?", site.id):
        if not (example := sites.path_example(db, path)):
            continue  # left to `adopt_old_bug`
        report = refingerprint(example.report, noise)
        id = report.fingerprint.id
        # A report of gdbext 0.2.0 may get another id even under its own gdbext.ini.
        if id == site.fingerprint or (
            old_noise and id == refingerprint(example.report, old_noise).fingerprint.id
        ):
            continue
        again = bugs.example_of(example.crash, group_of(report, ""), example.quality)
        changed.append((path, again, rules))
    return changed


def _noise(saved: str | None) -> Noise:
    return decode_noise(json.loads(saved)) if saved else NO_NOISE


def adopt_rules(db: Transaction, project: str, noise: Noise, say: Callable[[str], None]) -> None:
    saved, saved_rules = db.row("SELECT noise, rules FROM projects WHERE name = ?", project)
    old_noise, rules = _noise(saved), rules_version()
    if (old_noise, saved_rules) == (noise, rules):
        return
    if db.value("SELECT 1 FROM sites WHERE project = ? LIMIT 1", project):
        say(f"The fingerprint rules of the project {project} have changed; regrouping its bugs.")
    mover = _Mover(db, project)
    # The largest site goes last, so that a bug's old link leads to the heir of that one.
    for id in db.column(
        "SELECT id FROM sites JOIN tallies ON tallies.bug = sites.bug AND facet = 'site' "
        "AND value = id WHERE project = ? ORDER BY count, created",
        project,
    ):
        site = sites.find(db, id)
        comparable = old_noise if saved_rules == rules else None
        if site and (paths := _changed_paths(db, site, noise, comparable)):
            mover.move(site, paths)
    sql = "UPDATE projects SET noise = ?, rules = ? WHERE name = ?"
    db.run(sql, json.dumps(noise), rules, project)


def _start_alike(one: Sequence[str], other: Sequence[str]) -> bool:
    return all(ours[:LABEL_MAX] == theirs[:LABEL_MAX] for ours, theirs in zip(one, other))


def adopt_old_bug(db: Transaction, project: str, example: Example) -> bool:
    """gdbext 0.2.0 kept one report for each bug, and that lacks some of what ids are now made from,
    such as `[[noreturn]]`. So its crashes move when a new crash shows what their id has become.

    Returns whether any did.
    """
    if project != DEFAULT_PROJECT:
        return False
    report, noise = example.report, _noise(db.value(FIRST_NOISE))
    then = group_of(refingerprint(report, noise), "")
    old = fingerprint_of_sample(then.sample, noise, as_version_2=True)
    if not old or old.id == report.fingerprint.id:
        return False
    # If `give_up` is noise now, the id is made from `refund`: then `give_up < refund` must agree.
    count = sum(line.startswith("frame ") for line in report.fingerprint.inputs)
    chosen, names = json.loads(example.member)[-1][:count], then.call_paths[0].functions
    depth = max([len(chosen), *(names.index(name) + 1 for name in chosen if name in names)])
    sql = "SELECT id, functions FROM paths WHERE site = ? AND rules <= ?"
    mover, moved = _Mover(db, project), False
    for site in sites.family(db, project, old.id):
        stored = db.rows(sql, site.id, LAST_RULES_OF_0_2)
        alike = [(id, text) for id, text in stored if _start_alike(json.loads(text), names[:depth])]
        if alike:
            mover.move_unread(site, alike, example._replace(quality=-1))
            moved = True
    return moved
