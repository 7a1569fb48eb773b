"""The HTTP server. aiohttp does all waiting for the network, so a stalled peer holds no thread.

Uploads and published files have aiohttp handlers. Every other request is read whole, and then
answered by the Flask application in a thread.
"""

from __future__ import annotations

import asyncio
import io
import logging
import resource
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Iterator
from urllib.parse import unquote

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from flask import Flask
from werkzeug.test import run_wsgi_app

from gdbext.collector.intake import Refused
from gdbext.collector.settings import MIB
from gdbext.collector.web import bodies, failures, symbols, uploads
from gdbext.collector.web.app import FORM_MAX
from gdbext.collector.web.context import CONTEXT, Context

PAGE_THREADS = 16
LINE_MAX = 64 << 10
GRACE_S = 5


@web.middleware
async def _answer_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except failures.KINDS as error:
        status, message, headers = failures.answer(request.app[CONTEXT], request.path, error)
        return web.json_response({"error": message}, status=status, headers=headers)


def _environ(request: web.Request, body: bytes) -> dict[str, Any]:
    path, _, query = request.rel_url.raw_path_qs.partition("?")
    host, port, *_ = request.get_extra_info("sockname", ("", 0))
    environ = {
        # With `_` allowed, X_Forwarded_For would get past a proxy that clears X-Forwarded-For.
        f"HTTP_{name.upper().replace('-', '_')}": _wsgi_text(",".join(request.headers.getall(name)))
        for name in request.headers
        if "_" not in name and name.lower() != "transfer-encoding"
    }
    return {
        **environ,
        "REQUEST_METHOD": request.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(_wsgi_text(path), "latin-1"),
        "QUERY_STRING": _wsgi_text(query),
        "CONTENT_TYPE": environ.get("HTTP_CONTENT_TYPE", ""),
        "CONTENT_LENGTH": str(len(body)),
        "REMOTE_ADDR": request.remote or "",
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "SERVER_PROTOCOL": "HTTP/{}.{}".format(*request.version),
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": request.scheme,
        "wsgi.input": io.BytesIO(body),
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }


def _wsgi_text(text: str) -> str:
    return text.encode("utf-8", "surrogateescape").decode("latin-1")


def _next_block(pieces: Iterator[bytes]) -> bytearray:
    block = bytearray()
    for piece in pieces:
        block += piece
        if len(block) >= MIB // 4:
            break
    return block


def _handler_for(application: Flask) -> Handler:
    threads = ThreadPoolExecutor(PAGE_THREADS)

    def in_thread(job: Callable[..., Any], *arguments: object) -> Any:
        return asyncio.wrap_future(threads.submit(job, *arguments))

    async def handle(request: web.Request) -> web.StreamResponse:
        refusal = Refused(413, f"the form is larger than {FORM_MAX >> 10} KiB; shorten it")
        body = b"".join([block async for block in bodies.blocks(request, FORM_MAX, refusal)])
        content, status, headers = await in_thread(
            run_wsgi_app, application, _environ(request, body)
        )
        reply = web.StreamResponse(status=int(status[:3]), headers=list(headers))
        pieces = iter(content)
        try:
            await reply.prepare(request)
            while block := await in_thread(_next_block, pieces):
                await asyncio.wait_for(reply.write(block), bodies.SILENCE_S)
        except (asyncio.TimeoutError, *failures.KINDS) as error:
            if not isinstance(error, (asyncio.TimeoutError, ConnectionError)):
                failures.answer(request.app[CONTEXT], request.path, error)
            # The status is sent already, so only a broken connection can show the failure.
            if request.transport:
                request.transport.abort()
        finally:
            if hasattr(content, "close"):
                content.close()
        return reply

    return handle


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a traceback for each malformed request, such as HTTPS on an HTTP port."""
    senders_faults = (HttpProcessingError, web.RequestPayloadError, ConnectionError)
    return not (record.exc_info and isinstance(record.exc_info[1], senders_faults))


def run(
    here: Context, application: Flask, listener: socket.socket, tls: ssl.SSLContext | None
) -> None:
    """Returns after SIGTERM or SIGINT."""
    most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    options = {"auto_decompress": False, "max_line_size": LINE_MAX, "max_field_size": LINE_MAX}
    server = web.Application(middlewares=[_answer_failures], handler_args=options)
    server[CONTEXT] = here
    server.add_routes([*uploads.routes, *symbols.publishing])
    server.router.add_route("*", r"/{path:[\s\S]*}", _handler_for(application))
    web.run_app(
        server,
        sock=listener,
        ssl_context=tls,
        backlog=socket.SOMAXCONN,
        keepalive_timeout=bodies.SILENCE_S,  # also the time that a request's headers may take
        shutdown_timeout=GRACE_S,
        access_log=None,
        print=None,
    )
