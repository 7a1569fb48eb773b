"""A real HTTP server and a real SMTP server, which keep what the collector tells them."""

import contextlib
import email
import email.policy
import json
from http.server import BaseHTTPRequestHandler

from aiosmtpd.controller import Controller

from support.servers import free_port, http_server


class Inbox:
    def __init__(self):
        self.posts, self.mails, self.refusals = [], [], 0

    def handler(inbox):
        class Hook(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                refused = inbox.refusals > 0
                inbox.refusals -= refused
                if not refused:
                    inbox.posts.append({**body, "path": self.path})
                self.send_response(500 if refused else 204)
                self.end_headers()

        return Hook

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def about(self, bug):
        posts = [(post["event"], post["path"]) for post in self.posts if post["bug"] == bug]
        return sorted(posts), [mail["To"] for mail in self.mails if bug in mail.get_content()]


@contextlib.contextmanager
def open_inbox(**smtp_options):
    inbox = Inbox()
    smtp = Controller(inbox, "127.0.0.1", free_port(), **smtp_options)
    smtp.start()
    try:
        with http_server(inbox.handler()) as inbox.url:
            inbox.smtp = f"smtp://127.0.0.1:{smtp.port}"
            yield inbox
    finally:
        smtp.stop()
