"""The pages. They hold no script, and templates escape all that they are given."""

from __future__ import annotations

from typing import Any

from flask import Blueprint, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from gdbext.collector import (
    bug_details,
    crash_details,
    crash_lists,
    excerpt,
    filters,
    intake,
    queries,
    releases,
    sites,
)
from gdbext.collector.bugs import find as find_bug
from gdbext.collector.bugs import follow
from gdbext.collector.database import Transaction
from gdbext.collector.queries import LISTED
from gdbext.collector.web import wanted
from gdbext.collector.web.access import needs
from gdbext.collector.web.context import context
from gdbext.model import Report
from gdbext.triage.render.html import stack_html
from gdbext.triage.render.text import sections

routes = Blueprint("pages", __name__)
PAGE_SIZE = 50
PLOT_DAYS, SMALL_PLOT_DAYS = 90, 30
RECENT_CRASHES, RECENT_DUMPS = 10, 20


def _page(db: Transaction, template: str, project: str = "", **values: Any) -> str:
    """The navigation stays within `project`, or within the one that the request names."""
    known = wanted.visible(db)
    chosen = (project or wanted.text("project").lower()) if len(known) > 1 else ""
    g.projects, g.project = known, chosen or None
    return render_template(template, url=request.url_root.rstrip("/"), **values)


def _stacks(db: Transaction, project: str, report: Report) -> dict[str, Any]:
    return {
        "report": report,
        "own": excerpt.of_report(db, context().site.store, project, report),
        "threads": [(heading, stack_html(lines)) for heading, lines in sections(report)],
    }


@routes.get("/")
@needs("read")
def bugs() -> ResponseReturnValue:
    chosen, page = wanted.bug_filter("unresolved", ["page"]), max(wanted.number("page", 1), 1)
    days = queries.last_days(PLOT_DAYS)
    with context().database.snapshot() as db:
        scope = wanted.scope(db)
        if chosen.q and (named := crash_details.find(db, scope, chosen.q)):
            return redirect(url_for(".crash", id=named.id))
        moved = follow(db, chosen.q) if chosen.q else None
        if moved and moved.id != chosen.q and moved.project in scope:
            return redirect(url_for(".bug", id=moved.id))
        ids = filters.matching(db, scope, chosen)
        shown = ids[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
        versions = filter(None, queries.overall(db, scope, "version"))
        daily = queries.overall(db, scope, "day")
        return _page(
            db,
            "bugs.html",
            wanted=chosen,
            query={name: value for name, value in chosen._asdict().items() if value},
            found=len(ids),
            page=page,
            pages=-(-len(ids) // PAGE_SIZE),
            bugs=queries.bugs_with(db, shown),
            trends=queries.by_day(db, shown, days[-SMALL_PLOT_DAYS:]),
            days=days,
            daily=[daily[day] for day in days],
            totals=queries.totals(db, scope),
            owners=[filters.NOBODY, *queries.every_owner(db, scope)],
            versions=sorted(versions, key=releases.version_order, reverse=True)[:LISTED],
            environments=sorted(queries.overall(db, scope, "environment"))[:LISTED],
            states=filters.STATES,
            orders=filters.ORDERS,
        )


@routes.get("/bugs/<id>")
@needs("read")
def bug(id: str) -> ResponseReturnValue:
    days = queries.last_days(PLOT_DAYS)
    with context().database.snapshot() as db:
        found = wanted.bug(db, id)
        if found.id != id:  # not permanent, since a merge can be undone
            return redirect(url_for(".bug", id=found.id))
        recent = crash_lists.Wanted([found.project], id)
        return _page(
            db,
            "bug.html",
            found.project,
            bug=found,
            details=bug_details.of_bug(db, found),
            days=days,
            daily=queries.by_day(db, [id], days)[id],
            crashes=crash_lists.newest(db, recent, RECENT_CRASHES).crashes,
            fix=releases.named(db, found.project, found.fixed_in),
            is_fix_ordered=bool(releases.version_order(found.fixed_in)),
            dumps=queries.held_dumps(db, id, RECENT_DUMPS),
            **_stacks(db, found.project, bug_details.example_report(db, id)),
        )


@routes.get("/crashes")
@needs("read")
def crashes() -> str:
    with context().database.snapshot() as db:
        chosen, (found, last) = wanted.crashes(db, PAGE_SIZE)
        shown = queries.bugs_with(db, list({crash.bug for crash in found}))
        return _page(
            db,
            "crashes.html",
            chosen.project if chosen else "",
            bug=chosen,
            crashes=found,
            titles={each.id: each.title for each in shown},
            last=last,
            query=request.args.to_dict(flat=False),
        )


@routes.get("/crashes/<id>")
@needs("read")
def crash(id: str) -> str:
    with context().database.snapshot() as db:
        found = wanted.crash(db, id)
        details = crash_details.of_crash(db, found)
        example = sites.path_example(db, found.path) if details.path_is_known else None
        return _page(
            db,
            "crash.html",
            found.project,
            crash=found,
            details=details,
            bug=find_bug(db, found.bug),
            dump=queries.held_dump(db, found.id),
            example=example,
            no_dump=intake.UNREADABLE,
            **(_stacks(db, found.project, example.report) if example else {}),
        )


@routes.get("/releases")
@needs("read")
def release_list() -> str:
    wanted.only("project", "since")
    with context().database.snapshot() as db:
        by_program: dict[tuple[str, str], list[releases.Release]] = {}
        for each in releases.of_projects(db, wanted.scope(db), wanted.since()):
            by_program.setdefault((each.project, each.program), []).append(each)
        return _page(db, "releases.html", by_program=by_program, most=LISTED)


@routes.get("/symbols")
@needs("read")
def symbols() -> str:
    wanted.only("project")
    with context().database.reading() as db:
        return _page(db, "symbols.html", builds=queries.lacking(db, wanted.scope(db)))


@routes.get("/failed")
@needs("read")
def failed() -> str:
    wanted.only("project")
    with context().database.reading() as db:
        return _page(db, "failed.html", failures=queries.failures(db, wanted.scope(db)))
