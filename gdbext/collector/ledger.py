"""Records an analysis: the crash's bug, the counts, and the notice that is due.

All of it happens in one transaction, and only while the dump is queued. So a job that is run twice,
or killed at any point, counts once.
"""

from __future__ import annotations

from typing import Sequence

from gdbext.collector import (
    bugs,
    builds,
    crashes,
    dumps,
    filing,
    history,
    identity,
    notices,
    projects,
    regressions,
    regroup,
    releases,
    sites,
)
from gdbext.collector.analyser import Analysis
from gdbext.collector.bugs import Example
from gdbext.collector.crash_context import id_in_project
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction, markers
from gdbext.collector.releases import version_order
from gdbext.collector.sites import Site
from gdbext.collector.text import LABEL_MAX, clean

READ_AGAIN = f"queued > 0 AND bug <> '' AND pinned <> {dumps.UNPINNED}"


def queued(db: Transaction, ids: Sequence[str]) -> list[Crash]:
    is_queued = "EXISTS (SELECT 1 FROM dumps WHERE dumps.id = crashes.id AND queued > 0)"
    return crashes.where(db, f"id IN {markers(ids)} AND {is_queued}", *ids)


def _with_followers(db: Transaction, crash: Crash) -> list[Crash]:
    """Crashes whose dumps are gone go wherever one with the very same stack goes."""
    if not crash.stack:
        return [crash]
    test = "stack <> '' AND stack = ? AND NOT EXISTS (SELECT 1 FROM dumps WHERE id = crashes.id)"
    found = [crash, *crashes.where(db, test, crash.stack)]
    db.run("UPDATE lacks SET count = count - ? WHERE stack = ?", len(found), crash.stack)
    db.run("DELETE FROM lacks WHERE stack = ? AND count <= 0", crash.stack)
    return found


def _note_lacks(db: Transaction, crash: Crash, analysis: Analysis, count: int) -> None:
    for build, name in analysis.lacking.items():
        db.run(
            "INSERT INTO lacks VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (stack, build) "
            "DO UPDATE SET count = lacks.count + excluded.count, last_seen = excluded.last_seen",
            *(crash.stack, build, clean(name), crash.version, count),
            *(crash.received, analysis.searched, crash.project),
        )


def _pin(db: Transaction, crash: Crash, has_gap: bool) -> int:
    """Why the dump is kept until the symbols come, if it is."""
    if not crash.stack:
        return dumps.UNPINNED
    if not db.value(
        "SELECT 1 FROM dumps CROSS JOIN crashes WHERE dumps.bug = ? AND pinned = ? "
        "AND crashes.id = dumps.id AND stack = ? AND dumps.id <> ? LIMIT 1",
        *(crash.bug, dumps.FIRST_OF_STACK, crash.stack, crash.id),
    ):
        return dumps.FIRST_OF_STACK
    sql = "SELECT size, (SELECT MAX(count) FROM lacks WHERE stack = ?) FROM dumps WHERE id = ?"
    size, count = db.row(sql, crash.stack, crash.id)
    is_kept = has_gap and count <= min(dumps.IN_DOUBT_MAX, dumps.IN_DOUBT_SIZE / size)
    return dumps.IN_DOUBT if is_kept else dumps.UNPINNED


def _may_join(db: Transaction, crash: Crash, former: Site, other: Site) -> bool:
    """Symbols may show two bugs to be sites of one. They stay apart if a state would be lost."""
    ours, theirs = bugs.get(db, former.bug), bugs.get(db, other.bug)
    if ours.id == theirs.id or ours.state == theirs.state:
        return True
    # What was ignored before this crash came is meant to take in new sites.
    return ours.state in bugs.ACTIVE and (
        theirs.state in bugs.ACTIVE or theirs.created < crash.received
    )


def _site(
    db: Transaction, crash: Crash, analysis: Analysis, example: Example, former: Site | None
) -> Site:
    """Finds or makes it, and its bug."""
    report, project = analysis.group.example, crash.project
    family = sites.family(db, project, report.fingerprint.id)
    stays = former in family
    if site := sites.matching([each for each in family if each == former], report) or (
        sites.matching(family, report)
    ):
        sites.learn(db, site, report, version_order(crash.version) < site.newest_version)
        return site
    if not former and regroup.adopt_old_bug(db, project, example):
        return _site(db, crash, analysis, example, None)
    if former and not stays:
        family = [each for each in family if _may_join(db, crash, former, each)]
    home = former.home if former and stays else identity.home_for_new_site(db, family, report)
    if not home:
        home = identity.new_bug(db, project, report.fingerprint.id)
        if family and not former:
            history.add(db, home, history.COLLECTOR, "new site", family[0].bug)
        if analysis.group.is_crash:
            notices.add(db, home, "new", 0, crash.version, hold=True)
    return identity.add_site(db, project, report, home, former)


def _offer_example(db: Transaction, site: Site, example: Example, is_newer: bool) -> bool:
    """A bug shows its best report, of a frequent site, from its newest release."""
    quality, shown = db.row("SELECT quality, example FROM bugs WHERE id = ?", site.home)
    is_taken: bool = example.quality > quality or shown == example.crash
    if is_newer and not is_taken and example.quality == quality:
        is_taken = db.value("SELECT site FROM crashes WHERE id = ?", shown) == site.id
    is_taken = is_taken or sites.deserves_the_example(db, site.id, example.quality)
    if is_taken:
        bugs.set_example(db, site.home, example)
    return is_taken


def _pass_on(db: Transaction, former: Site, site: Site, queued_at: float) -> None:
    """A bug that began only after the symbols had come is the old one under its real name."""
    if former.home != site.home and bugs.get(db, site.home).created >= queued_at:
        if not history.of_bug(db, site.home):
            identity.take_decisions(db, former.home, site.home)
            filing.follow_merges(db, site.home)
        notices.hand_over(db, former.home, site.home)
    identity.pass_on(db, former.home, site.home, "symbols")


def enter(db: Transaction, crash: Crash, analysis: Analysis, keep: int) -> None:
    group, report, project = analysis.group, analysis.group.example, crash.project
    example = bugs.example_of(crash.id, group, analysis.quality)
    before = _with_followers(db, crash)
    former_ids = dict.fromkeys(each.site for each in before if each.bug)
    formers = [site for id in former_ids if (site := sites.find(db, id))]
    version, place = clean(analysis.version, LABEL_MAX), bugs.place_of(report)
    crash = crash._replace(version=crash.version or version)
    site = _site(db, crash, analysis, example, formers[0] if formers else None)
    is_newer = version_order(crash.version) > site.newest_version
    path = sites.note_path(db, site.id, example, report.fingerprint.version, is_newer)
    filed = [
        each._replace(
            bug=site.bug,
            site=site.id,
            path=path,
            program=sites.program_of(report) or site.program,
            build=next(iter(analysis.builds), ""),
            stack=analysis.stack and id_in_project(project, analysis.stack),
            version=each.version or version,
            place=place,
        )
        for each in before
    ]
    filed[0] = filed[0]._replace(message=clean(report.crash.message or "", LABEL_MAX))
    is_shown = _offer_example(db, site, example, is_newer)
    filing.refile(db, before, filed)
    if report.release and report.release.commit and report.release.name == filed[0].version:
        commit = clean(report.release.commit, LABEL_MAX)
        releases.note(db, project, filed[0].version, crash.received, commit)
    projects.note_used(db, project, {*analysis.builds, *analysis.lacking})
    build = builds.first_seen(db, analysis.builds, min(each.received for each in filed))
    # A crash that did not bring back its former bug does not bring back that bug's heir either.
    was_resolved = formers and bugs.get(db, formers[0].bug).state == "resolved"
    if not was_resolved and regressions.judge(db, site, filed, build):
        _offer_example(db, site, example, is_newer)
    for former in formers:
        if bugs.find(db, former.home):
            _pass_on(db, former, site, db.value("SELECT queued FROM dumps WHERE id = ?", crash.id))
    if is_shown:
        # A dump that is being read again may show this to be an old bug under a new id.
        is_in_doubt = not formers and db.value(f"SELECT 1 FROM dumps WHERE {READ_AGAIN} LIMIT 1")
        notices.release(db, site.home, bool(analysis.lacking), bool(is_in_doubt))

    _note_lacks(db, filed[0], analysis, len(filed))
    pinned = _pin(db, filed[0], analysis.has_gap)
    sql = "UPDATE dumps SET queued = 0, member = ?, pinned = ? WHERE id = ? RETURNING bug"
    bug = db.value(sql, example.member, pinned, crash.id)
    dumps.trim(db, bug, keep, db.value("SELECT example FROM bugs WHERE id = ?", bug))
