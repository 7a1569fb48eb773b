"""The Flask application: its routes and its headers."""

from __future__ import annotations

from flask import Flask, Response, jsonify, make_response, render_template, request
from werkzeug.middleware.proxy_fix import ProxyFix

from gdbext.collector.web import (
    access,
    actions,
    api,
    failures,
    formats,
    login,
    monitoring,
    pages,
    symbols,
)
from gdbext.collector.web.context import Context, context

FORM_MAX = 64 << 10
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _protect(reply: Response) -> Response:
    reply.headers.update(HEADERS)
    return reply


def _failure(error: Exception) -> Response:
    status, message, headers = failures.answer(context(), request.path, error)
    if access.is_browser():
        return make_response(render_template("error.html", message=message), status, headers)
    return make_response(jsonify(error=message), status, headers)


def create(here: Context) -> Flask:
    app = Flask(__name__)
    app.extensions["gdbext"] = here
    app.config["MAX_CONTENT_LENGTH"] = FORM_MAX
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.before_request(access.guard)
    app.after_request(_protect)
    for kind in failures.KINDS:
        app.register_error_handler(kind, _failure)
    for module in (symbols, api, monitoring, formats, login, pages, actions):
        app.register_blueprint(module.routes)
    for name in app.jinja_env.list_templates():
        app.jinja_env.get_template(name)  # or the first visitor waits for it
    if here.behind_proxy:
        app.wsgi_app = ProxyFix(app.wsgi_app, x_host=1, x_prefix=1)  # type: ignore[method-assign]
    return app
