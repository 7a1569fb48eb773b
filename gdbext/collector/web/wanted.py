"""What a request asks for, within what its token may see."""

from __future__ import annotations

from typing import Collection, Mapping

from flask import g, request

from gdbext.collector import bugs, crash_details, crash_lists, filters, projects
from gdbext.collector.bugs import Bug
from gdbext.collector.crash_context import id_in_project
from gdbext.collector.crash_lists import Listing
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction
from gdbext.collector.filters import Filter, moment_of
from gdbext.collector.intake import Refused
from gdbext.collector.queries import LISTED
from gdbext.collector.text import clean

CRASH_FILTERS = ("bug", "site", "release", "environment", "tag", "user", "machine", "since")


def only(*names: str, given: Mapping[str, str] | None = None, what: str = "filter") -> None:
    """A misspelt filter must not look like one that matches everything."""
    for name in request.args if given is None else given:
        if name not in names:
            advice = f"use {', '.join(names)}" if names else "leave it out"
            raise Refused(400, f"there is no {what} `{clean(name, 40)}` here; {advice}")


def text(name: str) -> str:
    given = {clean(each.strip()) for each in request.args.getlist(name)} - {""}
    if len(given) > 1:
        raise Refused(400, f"give `{name}` only once")
    return given.pop() if given else ""


def number(name: str, default: int) -> int:
    given = text(name) or str(default)
    if not (given.isdecimal() and len(given) < 10):
        raise Refused(400, f"set `{name}` to a whole number")
    return int(given)


def since() -> float:
    return moment_of("since", text("since")) if text("since") else 0


def visible(db: Transaction) -> list[str]:
    return [g.token.project] if g.token.project else projects.every(db)


def scope(db: Transaction) -> list[str]:
    """The projects that the token sees, or the one that the request names."""
    name, known = text("project").lower(), visible(db)
    if name and not g.token.sees(name):
        raise Refused(403, f"this token is tied to the project {g.token.project}; use another")
    if name and name not in known:
        raise Refused(400, f"there is no such project; set `project` to one of {', '.join(known)}")
    return [name] if name else known


def _filter(state: str = "all") -> Filter:
    given = {name: text(name) for name in Filter._fields if name != "tag"}
    if text("release") and given["version"] not in ("", text("release")):
        raise Refused(400, "`release` and `version` are the same filter; give one of them")
    given["version"] = given["version"] or text("release")
    tags = tuple(clean(each.strip()) for each in request.args.getlist("tag") if each.strip())
    defaults = Filter(state=state)._asdict()
    return Filter(**{**defaults, **{k: v for k, v in given.items() if v}, "tag": tags})


def bug_filter(state: str, paging: Collection[str]) -> Filter:
    only(*Filter._fields, "release", *paging)
    return _filter(state)


def bug(db: Transaction, id: str) -> Bug:
    """By any id that it has had. Its fingerprint will do too, within one project."""
    id, known = clean(id).lower(), scope(db)
    for each in (id, id_in_project(known[0], id)) if len(known) == 1 else (id,):
        if (found := bugs.follow(db, each)) and found.project in known:
            return found
    raise Refused(404, "no bug has this id; search the list of bugs for it")


def crash(db: Transaction, id: str) -> Crash:
    if found := crash_details.find(db, scope(db), id):
        return found
    raise Refused(404, "no crash has this id; use the one that `upload` or the SDK printed")


def crashes(db: Transaction, most: int) -> tuple[Bug | None, Listing]:
    """The newest of a bug, or of all projects in scope."""
    only("project", *CRASH_FILTERS, "version", "after", "limit")
    facets = [*filters.facets(_filter()), *([("site", text("site"))] if text("site") else [])]
    if any(facet == "tag" for facet, _ in facets):
        raise Refused(400, "crashes are found by a tag's value; write `tag` as region=eu")
    chosen = bug(db, text("bug")) if text("bug") else None
    last = crash(db, text("after")) if text("after") else None
    asked = crash_lists.Wanted(
        [chosen.project] if chosen else scope(db),
        chosen.id if chosen else "",
        facets,
        since(),
        (last.crashed, last.id) if last else crash_lists.NEWEST,
    )
    return chosen, crash_lists.newest(db, asked, min(number("limit", most) or most, LISTED))
