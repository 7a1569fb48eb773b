"""Servers on the loopback address for tests to talk to."""

import contextlib
import re
import socket
import subprocess
import threading
import time
import urllib.request
from http.server import ThreadingHTTPServer

_reserved = []


def free_port():
    """Nothing listens on it, and the kernel gives it to no other socket while this process lives.

    So a connection is refused until a server that sets SO_REUSEADDR takes it, as all of ours do.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reserved.append(holder)
    return holder.getsockname()[1]


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)


@contextlib.contextmanager
def debuginfod(*folders):
    """Yield the URL of a real debuginfod that has finished scanning the folders."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def scanned():
        try:
            with urllib.request.urlopen(f"{url}/metrics") as reply:
                metrics = reply.read().decode()
        except OSError:
            return False
        traversed = re.search(r'thread_work_total\{role="traverse"\} [1-9]', metrics)
        return traversed and not re.search(
            r'thread_(work_pending|busy)\{role="scan"\} [^0]', metrics
        )

    options = ("-F", "-d", ":memory:", "-t", "0", "-g", "0", "-p", str(port))
    with subprocess.Popen(["debuginfod", *options, *folders], stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(scanned, "debuginfod's scan")
            yield url
        finally:
            server.kill()


class RoomyServer(ThreadingHTTPServer):
    # Python's backlog of 5 drops some of 16 parallel connections, which then wait 1 s to retry.
    request_queue_size = socket.SOMAXCONN


@contextlib.contextmanager
def http_server(handler, tls=None):
    """Yield the URL of a server that answers with a BaseHTTPRequestHandler class."""
    with RoomyServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
