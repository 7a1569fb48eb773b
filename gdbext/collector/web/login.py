"""Logging in with a token, and out."""

from __future__ import annotations

import re
import secrets

from flask import Blueprint, make_response, redirect, render_template, request, url_for
from werkzeug import Response

from gdbext.collector import tokens
from gdbext.collector.web import access
from gdbext.collector.web.access import ANYONE, LOGIN_COOKIE, VISITOR_COOKIE, needs
from gdbext.collector.web.context import context

routes = Blueprint("login", __name__)
OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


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
        return _login_form("That is not a valid read or admin token.")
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
