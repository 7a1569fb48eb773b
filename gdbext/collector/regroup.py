"""Moves stored crashes to the ids that a changed gdbext.ini, or a later gdbext, gives them."""

from __future__ import annotations

import json
from typing import Sequence

from gdbext.collector import bugs, crashes, filing, identity, notices, sites
from gdbext.collector.bugs import Example
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction
from gdbext.collector.settings import decode_noise
from gdbext.collector.sites import Site
from gdbext.model import Report
from gdbext.noise import NO_NOISE, Noise
from gdbext.reports.evidence import fingerprint_of_stacks, refingerprint
from gdbext.triage.examine import group_of

LAST_RULES_OF_0_2 = 2


def rules_version() -> int:
    return fingerprint_of_stacks([[]], "abort", None, None, (), NO_NOISE)[0].version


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
        return twins[0] if twins else self._site(former, example)

    def move(self, former: Site, paths: Sequence[tuple[str, Example, int]]) -> None:
        """Each path comes with its report under the new rules, and the rules that read its dump.
        The old bug's link leads to the heir of the path with the most crashes."""
        db = self._db
        by_path: dict[str, list[Crash]] = {}
        for crash in crashes.where(db, "bug = ? AND site = ?", former.bug, former.id):
            by_path.setdefault(crash.path, []).append(crash)
        for path, example, rules in sorted(paths, key=lambda each: len(by_path[each[0]])):
            site = self._target(former, example)
            new_path = sites.note_path(db, site.id, example, rules)
            moved = by_path[path]
            after = [each._replace(bug=site.bug, site=site.id, path=new_path) for each in moved]
            filing.refile(db, moved, after)
            identity.pass_on(db, former.home, site.home, "regrouped")


def _changed_paths(
    db: Transaction, site: Site, noise: Noise, old_noise: Noise | None
) -> list[tuple[str, Example, int]]:
    """`old_noise` is None if the built-in rules have changed too."""
    changed, without_report = [], []
    for path, functions, rules in db.rows(
        "SELECT id, functions, rules FROM paths WHERE site = ?", site.id
    ):
        if not (example := sites.path_example(db, path)):
            without_report.append((path, json.loads(functions)))
            continue
        report = refingerprint(example.report, noise)
        id = report.fingerprint.id
        # A report of gdbext 0.2.0 may get another id even under its own gdbext.ini.
        if id == site.fingerprint or (
            old_noise and id == refingerprint(example.report, old_noise).fingerprint.id
        ):
            continue
        again = bugs.example_of(example.crash, group_of(report, ""), example.quality)
        changed.append((path, again, rules))
    # Such a path follows one that has a report, if it starts with the frames of the new id.
    for _, example, rules in changed[:1]:
        *process, names = json.loads(example.member)
        changed += [
            (path, example._replace(member=json.dumps([*process, functions]), quality=-1), rules)
            for path, functions in without_report
            if _start_alike(functions, names, example.report)
        ]
    return changed


def _start_alike(one: Sequence[str], other: Sequence[str], report: Report) -> bool:
    """As far as the frames go that the report's id is made from."""
    chosen = sum(line.startswith("frame ") for line in report.fingerprint.inputs)
    return all(ours[:200] == theirs[:200] for ours, theirs in zip(one, other[:chosen]))


def adopt_rules(db: Transaction, project: str, noise: Noise) -> None:
    saved, saved_rules = db.row("SELECT noise, rules FROM projects WHERE name = ?", project)
    old_noise, rules = decode_noise(json.loads(saved)) if saved else NO_NOISE, rules_version()
    if (old_noise, saved_rules) == (noise, rules):
        return
    mover = _Mover(db, project)
    for id in db.column("SELECT id FROM sites WHERE project = ? ORDER BY created", project):
        site = sites.find(db, id)
        comparable = old_noise if saved_rules == rules else None
        if site and (paths := _changed_paths(db, site, noise, comparable)):
            mover.move(site, paths)
    sql = "UPDATE projects SET noise = ?, rules = ? WHERE name = ?"
    db.run(sql, json.dumps(noise), rules, project)


def adopt_old_bug(db: Transaction, project: str, old_id: str, example: Example) -> None:
    """The reports of gdbext 0.2.0 lack some of what ids are now made from, such as `[[noreturn]]`.
    So its crashes move only when a new crash shows what their id has become."""
    report, functions = example.report, json.loads(example.member)[-1]
    for site in sites.family(db, project, old_id):
        sql = "SELECT id, functions FROM paths WHERE site = ? AND rules <= ?"
        paths = [
            (path, example._replace(quality=-1), LAST_RULES_OF_0_2)
            for path, stored in db.rows(sql, site.id, LAST_RULES_OF_0_2)
            if _start_alike(json.loads(stored), functions, report)
        ]
        if paths:
            _Mover(db, project).move(site, paths)
