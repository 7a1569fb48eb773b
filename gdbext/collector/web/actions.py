"""The forms that change a bug. Programs post the same ones."""

from __future__ import annotations

from typing import Callable

from flask import Blueprint, g, redirect, request, url_for
from flask.typing import ResponseReturnValue

from gdbext.collector import failed_dumps
from gdbext.collector.intake import Refused
from gdbext.collector.text import LABEL_MAX, TEXT_MAX, clean
from gdbext.collector.web import wanted
from gdbext.collector.web.access import needs
from gdbext.collector.web.context import context
from gdbext.collector.workflow import Workflow
from gdbext.triage.codeowners import OWNER

routes = Blueprint("actions", __name__)
COMMENT_MAX = 5000


def _owners(text: str) -> list[str]:
    chosen = text.replace(",", " ").split()
    if not all(owner.isprintable() and OWNER.fullmatch(owner) for owner in chosen):
        raise Refused(400, "write owners as in CODEOWNERS: @user, @org/team or an email address")
    return chosen


def _count(text: str) -> int:
    if text and not (text.isdecimal() and len(text) < 10 and int(text)):
        raise Refused(400, "set `crashes` to a whole number above 0, or leave it empty")
    return int(text or 0)


def _comment(text: str) -> str:
    if not text:
        raise Refused(400, "the comment is empty; write it in `text`")
    return "\n".join(clean(line.expandtabs(4), COMMENT_MAX) for line in text.splitlines())


def _id(text: str) -> str:
    """People paste a bug's link as often as its id."""
    return clean(text.rstrip("/").rpartition("/")[2].lower())


# Each action's field, that field's limit, and the work, which may return the bug to show next.
ACTIONS: dict[str, tuple[str, int, Callable[[Workflow, str], str | None]]] = {
    "resolve": ("release", LABEL_MAX, lambda bug, text: bug.resolve(clean(text))),
    "reopen": ("", 0, lambda bug, _: bug.reopen()),
    "ignore": ("crashes", LABEL_MAX, lambda bug, text: bug.ignore(_count(text))),
    "assign": ("owners", TEXT_MAX, lambda bug, text: bug.assign(_owners(text))),
    "ticket": ("ticket", TEXT_MAX, lambda bug, text: bug.link(clean(text))),
    "comment": ("text", COMMENT_MAX, lambda bug, text: bug.comment(_comment(text))),
    "merge": ("into", TEXT_MAX, lambda bug, text: bug.merge(_id(text))),
    "unmerge": ("bug", TEXT_MAX, lambda bug, text: bug.unmerge(_id(text))),
    "split": ("site", LABEL_MAX, lambda bug, text: bug.split(_id(text))),
}


@routes.post(f"/bugs/<id>/<any({', '.join(ACTIONS)}):action>")
@needs("change")
def change(id: str, action: str) -> ResponseReturnValue:
    field, limit, work = ACTIONS[action]
    if request.content_length and not request.form:
        raise Refused(415, "send the fields as a form, as `curl -d NAME=VALUE` does")
    wanted.only("project")
    sent = {name: value for name, value in request.form.items() if name != "csrf"}
    wanted.only(*filter(None, [field]), given=sent, what="field")
    text = sent.get(field, id if action == "unmerge" else "").strip()
    if len(text) > limit:
        raise Refused(400, f"`{field}` is longer than {limit:,} characters; shorten it")
    with context().database.ledger() as db:
        bug = wanted.bug(db, id)
        shown = work(Workflow(db, bug, g.token.name or f"token {g.token.id}"), text)
    return redirect(url_for("pages.bug", id=shown or bug.id), 303)


@routes.post("/failed/retry")
@needs("change")
def retry() -> ResponseReturnValue:
    with context().database.ledger() as db:
        ids = failed_dumps.retry(db, wanted.scope(db))
    context().tasks.queue(ids)
    return redirect(url_for("pages.failed", project=wanted.text("project") or None), 303)
