"""Nothing that the collector acknowledges is lost or counted twice."""

import contextlib
import http.client
import io
import os
import random
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import zstandard

from gdbext.collector import chunks
from support.collector import Collector, Service, Shop, descendants, postgresql, system_libc
from support.inbox import open_inbox
from support.servers import http_server, wait_until
from support.tools import gdbext, run


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


def counts(collector):
    groups = collector.groups()
    assert collector.crashes("failed") == 0
    assert collector.crashes("grouped") == sum(group["count"] for group in groups)
    return sorted(group["count"] for group in groups)


def test_kill_9_under_load(shop, tmp_path):
    dumps = [shop.core(bug) for bug in ("total", "total", "pay") * 100]
    acknowledged, chance = [], random.Random(4)

    def send_until_acknowledged(dump):
        def is_taken():
            with contextlib.suppress(OSError, http.client.HTTPException):
                return collector.send(dump).status in (200, 201)

        wait_until(is_taken, "an acknowledgement")
        acknowledged.append(dump)
        time.sleep(0.02)

    with Collector(tmp_path / "data") as collector, ThreadPoolExecutor(4) as pool:
        collector.publish(shop.program, system_libc())
        sent = pool.map(send_until_acknowledged, dumps)
        for goal in range(30, 300, 30):
            wait_until(lambda goal=goal: len(acknowledged) >= goal, "uploads")
            if goal % 120:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(chance.choice(descendants(collector.process.pid)), signal.SIGKILL)
            else:
                collector.kill()
                collector.start()
        list(sent)
        collector.kill()
        collector.start()
        assert counts(collector) == [100, 200]
        assert {reply.status for reply in collector.send_all(dumps)} == {200}
        assert counts(collector) == [100, 200]


def test_a_full_disk(shop, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    # A small file system that only the collector's own mount namespace has.
    script = f'mount -t tmpfs -o size=80m none {data} && exec "$@"'
    prefix = ("unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh")
    with Collector(data, prefix=prefix) as collector:
        inside = ("nsenter", "--preserve-credentials", "-U", "-m", "-t", collector.process.pid)
        token = run(*inside, "gdbext", "collector", "token", "--data", data, "--role", "admin")
        collector.tokens = dict.fromkeys(("upload", "publish", "read"), token.stdout.strip())
        collector.publish(shop.program)
        collector.upload(shop.core("total"))
        filler = Path(f"/proc/{collector.process.pid}/root{data}/filler")

        def while_filling(dump):
            """The disk fills after the check for room, while the body is on its way."""
            yield dump[:1000]
            time.sleep(0.3)
            with pytest.raises(OSError, match="No space"):
                filler.write_bytes(bytes(80 << 20))
            yield dump[1000:]

        # The first fails in the database, and the second already in a temporary file.
        for size in (3 << 20, 9 << 19):
            dump = zstandard.decompress(shop.core("total")) + bytes(size)
            assert collector.send(while_filling(dump)).status == 507
            refused = collector.send(small := shop.core("total"))
            assert (refused.status, refused.headers["Retry-After"]) == (507, "30")
            assert collector.ask("GET", "/health", None).status == 507
            assert "cart_total" in collector.get("/").text
            filler.unlink()
            assert collector.send(dump).status == collector.send(small).status == 201
        assert counts(collector) == [5]


def test_postgresql_with_two_workers_and_one_killed_mid_job(shop, tmp_path):
    asked, release = threading.Event(), threading.Event()

    class Stalling(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.set()
            release.wait(60)

    with contextlib.ExitStack() as stack:
        database = stack.enter_context(postgresql())
        options = ("--jobs", 0, "--owners", shop.codeowners, "--keep", 2)
        collector = stack.enter_context(Collector(tmp_path / "web", *options, database=database))
        collector.publish(shop.program, system_libc())

        def worker(name, server):
            """With a folder of its own, it has only the database and the server."""
            env = {
                "GDBEXT_DATABASE": database,
                "DEBUGINFOD_URLS": server,
                "DEBUGINFOD_TIMEOUT": "60",
                "GDBEXT_READ_TOKENS": f"{collector.url}={collector.tokens['read']}",
            }
            return stack.enter_context(Service("worker", tmp_path / name, "--jobs", 2, env=env))

        doomed = worker("doomed", stack.enter_context(http_server(Stalling)))
        stack.callback(release.set)
        first = collector.send(shop.core("total")).json["id"]
        assert asked.wait(60)
        collector.send(shop.core("total"))
        worker("survivor", collector.url)
        dumps = [shop.core(bug) for bug in ("total", "pay") * 30]
        assert len({reply.json["id"] for reply in collector.send_all(dumps + dumps)}) == 60
        wait_until(lambda: collector.crashes("grouped") >= 60, "the second worker")
        assert collector.get(f"/api/crashes/{first}").json["state"] == "waiting"
        doomed.kill()
        assert counts(collector) == [30, 32]

        late = Shop(tmp_path / "late", "-O0 -Dcomplain=deliver")
        collector.send_all([late.core("ship") for _ in range(5)])
        assert counts(collector) == [5, 30, 32]
        assert "shop" in collector.get("/symbols").text
        collector.publish(late.program)
        assert [group["count"] for group in collector.groups("q=DELIVER")] == [5]

        # Crashpad and Breakpad never send a dump again.
        with collector.database.reading() as db:
            others = "pg_stat_activity WHERE pid <> pg_backend_pid() AND datname = 'postgres'"
            db.run(f"SELECT pg_terminate_backend(pid) FROM {others}")
        assert collector.upload(shop.core("pay"))["state"] == "grouped"

        (cart,) = collector.groups("owner=@org/cart")
        assert len(cart["dumps"]) == 2
        assert collector.get(f"/{cart['dumps'][0]}").body.startswith(b"\x28\xb5")
        collector.form(f"/bugs/{cart['id']}/resolve")
        collector.form(f"/bugs/{cart['id']}/assign", "owners=@ana")
        assert "cart_total" not in collector.get("/?q=%25").text + collector.get("/").text
        assert "cart_total" in collector.get("/?state=resolved&owner=@ana&sort=recent").text
        assert "cart.c:8" in collector.get(f"/bugs/{cart['id']}").text
        assert collector.upload(b"\x7fELF\2\1\1" + bytes(9) + b"\4\0")["state"] == "failed"
        assert "Analyse these" in collector.ask("GET", "/failed").text


def test_a_crash_that_a_failure_misfiled_moves_to_its_bug(shop, tmp_path):
    gdbext("symbols", "publish", shop.program, system_libc(), "--to", tmp_path / "served")
    is_down = threading.Event()
    is_down.set()

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path / "served")

        def do_GET(self):
            self.send_error(403) if is_down.is_set() else super().do_GET()

    with http_server(Handler) as url, Collector(
        tmp_path / "data", env={"DEBUGINFOD_URLS": url}
    ) as collector:
        for _ in range(2):
            collector.upload(shop.core("total"))
        assert "cart_total" not in collector.groups()[0]["title"]
        is_down.clear()
        wait_until(lambda: "cart_total" in collector.groups()[0]["title"], "another analysis")
        assert counts(collector) == [2]


def test_stalled_senders_and_a_silent_webhook_hold_up_nothing(shop, tmp_path):
    with contextlib.ExitStack() as stack:
        inbox = stack.enter_context(open_inbox())
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        hooks = (f"http://127.0.0.1:{silent.getsockname()[1]}", inbox.url)
        options = [f"--webhook={hook}" for hook in hooks]
        collector = stack.enter_context(Collector(tmp_path / "data", "--jobs", 1, *options))
        collector.publish(shop.program, system_libc())
        token = f"Authorization: Bearer {collector.tokens['upload']}\r\n"
        for start in (
            "POST /api/dumps HTTP/1.1\r\nHost: a\r\n",
            "POST /login HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n",
            f"POST /api/dumps HTTP/1.1\r\nHost: a\r\n{token}Content-Length: 9\r\n\r\nab",
            "no HTTP\r\n\r\n",
        ) * 70:
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", collector.port)))
            stalled.sendall(start.encode())
        version = "1.0%20`%20@here%20[a](https://example.invalid)%20<!channel>"
        for bug in ("total", "pay", "add"):
            assert collector.upload(shop.core(bug), version)["state"] == "grouped"
        wait_until(lambda: len(inbox.posts) == 3, "the other webhook's notices")
        assert "cannot tell" not in collector.log.read_text()  # the silent one is still awaited
    quoted = "`shop 1.0 ' @\u200bhere [a](https://example.invalid) &lt;!channel&gt;`"
    assert inbox.posts[0]["text"].startswith(f"New bug in {quoted}: `")


def test_a_small_upload_passes_a_large_one_that_is_being_stored(shop, tmp_path):
    class Interrupted(io.BytesIO):
        def read(self, size):
            if self.tell() == chunks.LARGE:
                assert collector.upload(shop.core("total"))["state"] == "grouped"
                raise InterruptedError
            return super().read(size)

    def stored_chunks():
        chunks.sweep(collector.database)
        with collector.database.reading() as db:
            return db.value("SELECT COUNT(*) FROM chunks")

    with Collector(tmp_path / "data", "--jobs", 1) as collector:
        with pytest.raises(InterruptedError):
            chunks.write_ahead(collector.database, Interrupted(bytes(2 * chunks.LARGE)))
        assert stored_chunks() == chunks.AT_ONCE + 1
        with collector.database.writing() as db:
            db.run("UPDATE loose_chunks SET written = written - ?", chunks.ABANDONED_S + 1)
        assert stored_chunks() == 1
