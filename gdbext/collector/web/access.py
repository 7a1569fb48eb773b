"""Who may do what. Every view states the right that it needs; one that does not is refused."""

from __future__ import annotations

import hmac
from typing import Any, Callable, TypeVar

from flask import current_app, g, redirect, request, url_for
from werkzeug import Response

from gdbext.collector import tokens
from gdbext.collector.intake import Refused
from gdbext.collector.web.context import context

View = TypeVar("View", bound=Callable[..., Any])

ANYONE = "anyone"
LOGIN_COOKIE, VISITOR_COOKIE = "gdbext_login", "gdbext_visitor"


def needs(right: str) -> Callable[[View], View]:
    def mark(view: View) -> View:
        view.right = right  # type: ignore[attr-defined]
        return view

    return mark


def is_browser() -> bool:
    return "text/html" in request.headers.get("Accept", "")


def form_key(cookie: str) -> str:
    """Forms carry this. Another site can neither read the cookie nor work it out."""
    return tokens.digest(f"form {cookie}")


def check_form(cookie_name: str) -> None:
    cookie = request.cookies.get(cookie_name)
    sent = request.form.get("csrf", "").encode("utf-8", "replace")
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if is_foreign or not cookie or not hmac.compare_digest(sent, form_key(cookie).encode()):
        raise Refused(403, "the form is stale or from another site; load the page again")


def _presented(right: str) -> str | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return secret.strip()
    # Stock gdb can send a token as the password in a URL.
    if right == "symbols" and scheme.lower() == "basic" and request.authorization:
        return request.authorization.password or request.authorization.username
    return None


def require(token: tokens.Token | None, right: str) -> tokens.Token:
    if not token:
        raise Refused(401, "the token is missing, wrong or revoked; see `gdbext collector token`")
    if not token.may(right):
        roles = " or ".join(role for role, rights in tokens.RIGHTS.items() if right in rights)
        raise Refused(
            403, f"a token with the role {token.role} may not do this; use the role {roles}"
        )
    return token


def guard() -> Response | None:
    if request.endpoint in (None, "static"):
        return None
    right = getattr(current_app.view_functions[request.endpoint], "right", "")
    if right == ANYONE:
        return None
    secret = _presented(right)
    cookie = request.cookies.get(LOGIN_COOKIE) if secret is None else None
    with context().database.reading() as db:
        token = tokens.find_login(db, cookie) if cookie else tokens.find(db, secret or "")
    if not token and secret is None and request.method == "GET" and is_browser():
        return redirect(url_for("login.login", next=request.full_path.rstrip("?")))
    if token:
        g.token = token
        if cookie:
            g.form_key = form_key(cookie)
    require(token, right)
    if cookie and request.method not in ("GET", "HEAD"):
        check_form(LOGIN_COOKIE)
    return None
