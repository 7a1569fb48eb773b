"""The Flask application: its routes, its headers, and one answer for each kind of failure."""

from __future__ import annotations

import logging

from flask import Flask, Response, jsonify, make_response, render_template, request
from werkzeug.exceptions import HTTPException
from werkzeug.middleware.proxy_fix import ProxyFix

from gdbext.collector.database import Full, is_full
from gdbext.collector.intake import Refused
from gdbext.collector.web import access, api, pages, symbols, uploads
from gdbext.collector.web.context import Context, context
from gdbext.errors import Error
from gdbext.explain import explain

log = logging.getLogger("gdbext.collector")

FORM_MAX = 64 << 10
SILENCE_S = 60
RETRY_AFTER_S = 30
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _limit_silence() -> None:
    if connection := request.environ.get("gunicorn.socket"):
        connection.settimeout(SILENCE_S)


def _protect(reply: Response) -> Response:
    if request.blueprint != "uploads":
        reply.headers.update(HEADERS)
    return reply


def _failure(error: Exception) -> Response:
    headers = {}
    if isinstance(error, Refused):
        status, message = error.status, str(error)
    elif isinstance(error, HTTPException):
        status, message = error.code or 500, error.description or ""
        headers = {name: value for name, value in error.get_headers() if name != "Content-Type"}
    else:
        log.warning("cannot answer %s: %s", request.endpoint, explain(error))
        full = isinstance(error, Full) or (isinstance(error, OSError) and is_full(error))
        status = 507 if full else 503
        message = f"the collector's {'disk is full' if full else 'storage failed'}; try later"
        headers["Retry-After"] = str(RETRY_AFTER_S)
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    context().refusals.labels(status).inc()
    if access.is_browser():
        return make_response(render_template("error.html", message=message), status, headers)
    return make_response(jsonify(error=message), status, headers)


def create(here: Context, behind_proxy: bool) -> Flask:
    app = Flask(__name__)
    app.extensions["gdbext"] = here
    app.config["MAX_CONTENT_LENGTH"] = FORM_MAX
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.before_request(_limit_silence)
    app.before_request(access.guard)
    app.after_request(_protect)
    for kind in (Refused, HTTPException, Error, OSError):
        app.register_error_handler(kind, _failure)
    for module in (uploads, symbols, api, pages):
        app.register_blueprint(module.routes)
    for name in app.jinja_env.list_templates():
        app.jinja_env.get_template(name)  # or the first visitor waits for it
    if behind_proxy:
        app.wsgi_app = ProxyFix(app.wsgi_app, x_host=1, x_prefix=1)  # type: ignore[method-assign]
    return app
