"""The pages. They hold no script, and templates escape all that they are given."""

from __future__ import annotations

import json
import re
import secrets
import shlex
import time

from flask import Blueprint, make_response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from gdbext._native import access_text, heap_text
from gdbext.collector import builds, ledger, owners, queries, tokens
from gdbext.collector.database import Transaction
from gdbext.collector.intake import Refused
from gdbext.collector.ledger import TOTAL
from gdbext.collector.text import TEXT_MAX, clean
from gdbext.collector.web import access
from gdbext.collector.web.access import ANYONE, LOGIN_COOKIE, VISITOR_COOKIE, needs
from gdbext.collector.web.api import requested_filter, requested_number
from gdbext.collector.web.context import context
from gdbext.render.terminal import printable
from gdbext.reports.saved import load_report
from gdbext.triage.codeowners import OWNER
from gdbext.triage.render.html import stack_html
from gdbext.triage.render.text import call_path, sections

routes = Blueprint("pages", __name__)
PAGE_SIZE = 50
PLOT_DAYS, SMALL_PLOT_DAYS = 90, 30
OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
UNITS = (("d", 24 * 3600), ("h", 3600), ("min", 60))

routes.add_app_template_filter(printable)
routes.add_app_template_filter(access_text, "access_text")
routes.add_app_template_filter(heap_text, "heap_text")
routes.add_app_template_filter(shlex.quote, "shell")
routes.add_app_template_filter(lambda count: f"{count:,}", "number")


@routes.app_template_filter()
def utc(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(moment))


@routes.app_template_filter()
def ago(moment: float) -> str:
    age = time.time() - moment
    return next(
        (f"{age // size:.0f} {unit} ago" for unit, size in UNITS if age >= size), "just now"
    )


def _bug(db: Transaction, id: str) -> queries.Bug:
    for found in queries.bugs(db, [clean(id)]):
        return found
    raise Refused(404, "no bug has this id; one that lacked symbols gets a new id when they arrive")


def _with_cookie(reply: Response, name: str, value: str) -> Response:
    secure = request.is_secure or context().settings.url.startswith("https:")
    reply.set_cookie(name, value, tokens.LOGIN_S, httponly=True, samesite="Lax", secure=secure)
    return reply


def _login_form(problem: str = "") -> Response:
    visitor = request.cookies.get(VISITOR_COOKIE) or secrets.token_hex(32)
    page = render_template("login.html", key=access.form_key(visitor), problem=problem)
    return _with_cookie(make_response(page, 401 if problem else 200), VISITOR_COOKIE, visitor)


@routes.route("/login", methods=["GET", "POST"])
@needs(ANYONE)
def login() -> Response:
    if request.method != "POST":
        return _login_form()
    access.check_form(VISITOR_COOKIE)
    secret = request.form.get("token", "").strip()
    with context().database.reading() as db:
        token = tokens.find(db, secret)
    if not token or not token.may("read"):
        return _login_form("That is no valid token for read or admin.")
    with context().database.writing() as db:
        cookie = tokens.log_in(db, secret)
    wanted = request.args.get("next", "")
    target = request.script_root + (wanted if OWN_PATH.fullmatch(wanted) else "/")
    return _with_cookie(redirect(target, 303), LOGIN_COOKIE, cookie)


@routes.post("/logout")
@needs("read")
def logout() -> Response:
    with context().database.writing() as db:
        tokens.log_out(db, request.cookies.get(LOGIN_COOKIE, ""))
    return _with_cookie(redirect(url_for(".login"), 303), LOGIN_COOKIE, "")


@routes.get("/")
@needs("read")
def bugs() -> str:
    wanted, page = requested_filter("unresolved"), max(requested_number("page", 1), 1)
    with context().database.snapshot() as db:
        ids = queries.matching(db, wanted)
        shown = queries.bugs(db, ids[(page - 1) * PAGE_SIZE : page * PAGE_SIZE])
        versions = [version for version, _ in queries.tallies(db, TOTAL, "version") if version]
        return render_template(
            "bugs.html",
            wanted=wanted,
            query={name: value for name, value in wanted._asdict().items() if value},
            found=len(ids),
            page=page,
            pages=-(-len(ids) // PAGE_SIZE),
            bugs=[(bug, queries.history(db, bug.id, SMALL_PLOT_DAYS)) for bug in shown],
            history=queries.history(db, TOTAL, PLOT_DAYS),
            totals=queries.totals(db),
            owners=[queries.NOBODY, *queries.every_owner(db)],
            versions=sorted(versions, key=builds.version_order, reverse=True),
            states=queries.STATES,
        )


@routes.get("/bugs/<id>")
@needs("read")
def bug(id: str) -> str:
    with context().database.snapshot() as db:
        found = _bug(db, id)
        report = load_report(db.value("SELECT report FROM examples WHERE bug = ?", id).encode(), id)
        paths = queries.tallies(db, id, "path")
        return render_template(
            "bug.html",
            bug=found,
            report=report,
            threads=[(heading, stack_html(lines)) for heading, lines in sections(report)],
            history=queries.history(db, id, PLOT_DAYS),
            versions=queries.tallies(db, id, "version"),
            paths=[(call_path(json.loads(path)), count) for path, count in paths],
            dumps=queries.held_dumps(db, id),
            url=request.url_root.rstrip("/"),
        )


@routes.post("/bugs/<id>/<any(resolve, reopen, assign):action>")
@needs("change")
def change(id: str, action: str) -> ResponseReturnValue:
    chosen = request.form.get("owners", "").replace(",", " ").split()
    if len(" ".join(chosen)) > TEXT_MAX or not all(
        owner.isprintable() and OWNER.fullmatch(owner) for owner in chosen
    ):
        raise Refused(400, "write owners as in CODEOWNERS: @user, @org/team or an email address")
    with context().database.ledger() as db:
        _bug(db, id)
        if action == "assign":
            owners.assign(db, id, chosen)
        else:
            ledger.set_resolved(db, id, action == "resolve")
    return redirect(url_for(".bug", id=id), 303)


@routes.get("/symbols")
@needs("read")
def symbols() -> str:
    with context().database.reading() as db:
        lacking = queries.lacking(db)
    return render_template("symbols.html", builds=lacking, url=request.url_root.rstrip("/"))


@routes.get("/failed")
@needs("read")
def failed() -> str:
    with context().database.reading() as db:
        return render_template("failed.html", failures=queries.failures(db))


@routes.post("/failed/retry")
@needs("change")
def retry() -> ResponseReturnValue:
    with context().database.ledger() as db:
        ids = ledger.retry_failures(db)
    context().tasks.queue(ids)
    return redirect(url_for(".failed"), 303)
