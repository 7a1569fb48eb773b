"""Symbols from debuginfod: the real one, and servers that misbehave."""

import collections
import contextlib
import os
import pty
import signal
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest

import gdbext as api
from gdbext import _native
from gdbext.errors import MachineError
from gdbext.session import Session, probe_server
from support.corpus import Case
from support.servers import debuginfod, free_port, http_server, wait_until
from support.tools import functions, gdb, gdbext, shell


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """A program and two libraries that are on the server and nowhere else."""
    case = Case("shared-and-dlopen", tmp_path_factory.mktemp("shipped") / "case")
    case.store = case.folder / "store"
    case.store.mkdir()
    case.files = {}
    for name in ("app", "libhost.so", "plugin.so"):
        shell(
            f"objcopy --only-keep-debug {name} store/{name}.debug; strip {name} -o store/{name}",
            case.folder,
        )
        prefix = f"/buildid/{api.build_id(case.folder / name)}"
        case.files[f"{prefix}/executable"] = (case.store / name).read_bytes()
        case.files[f"{prefix}/debuginfo"] = (case.store / f"{name}.debug").read_bytes()
        (case.folder / name).unlink()
    return case


@contextlib.contextmanager
def server(answer, tls=None):
    """`answer(request)` returns a status and a body, or None once it has answered by itself."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self)
            with contextlib.suppress(OSError):
                reply = answer(self)
                if reply:
                    self.send_response(reply[0])
                    self.send_header("Content-Length", str(len(reply[1])))
                    self.end_headers()
                    self.wfile.write(reply[1])

        def log_message(self, *arguments):
            pass

    with http_server(Handler, tls) as url:
        yield SimpleNamespace(url=url, requests=requests)


def serving(case):
    return lambda request: (
        (200, case.files[request.path]) if request.path in case.files else (404, b"")
    )


def hanging(request):
    request.rfile.read()


def downloaded_files():
    cache = Path(os.environ["DEBUGINFOD_CACHE_PATH"])
    return sorted(file.name for file in cache.glob("*/*"))


def test_real_debuginfod(shipped, monkeypatch):
    with debuginfod(shipped.store) as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        assert not shipped.report("--offline")["complete"]
        found = shipped.report()
        build_id = found["modules"][0]["build_id"]
        assert api.build_id(api.fetch(build_id)) == build_id
        assert api.fetch("00" * 20) is None
    shipped.check_stacks(found)
    assert found["complete"]
    assert found["modules"][0]["source"] == url
    shipped.check_stacks(shipped.report("--offline"))


def test_fetching_inside_each_gdb(shipped, any_gdb):
    with debuginfod(shipped.store) as url:
        done = gdb(f"crash-report {shipped.zst}", program=any_gdb, env={"DEBUGINFOD_URLS": url})
    assert "t_plugin_run" in done.stdout
    assert "*counter += 1" in done.stdout
    assert not done.stderr


def test_only_what_the_stacks_need_and_side_by_side(shipped):
    together = threading.Barrier(3, timeout=60)

    def answer(request):
        if request.path in shipped.files:
            together.wait()
        return serving(shipped)(request)

    with server(answer) as store:
        shipped.check_stacks(shipped.report(env={"DEBUGINFOD_URLS": store.url}))
    asked = [each.path for each in store.requests if not each.path.endswith(".gdbext-releases")]
    assert sorted(asked) == sorted(shipped.files)


@pytest.mark.parametrize("wrong", ["html", "another build", "cut short"])
def test_a_wrong_download_is_neither_used_nor_kept(shipped, wrong):
    def answer(request):
        right = shipped.files.get(request.path, b"")
        bodies = {
            "html": b"<html>Log in</html>",
            "another build": Path("/bin/sh").read_bytes(),
            "cut short": right[:2000],
        }
        return 200, bodies[wrong]

    with server(answer) as bad, server(serving(shipped)) as good:
        found = shipped.report(env={"DEBUGINFOD_URLS": bad.url})
        assert functions(found["threads"][0])[0] is None
        why = "a file that is cut short or damaged" if wrong == "cut short" else "another file"
        assert f"{bad.url} (sent {why})" in "".join(found["warnings"])
        assert not downloaded_files()
        shipped.check_stacks(shipped.report(env={"DEBUGINFOD_URLS": f"{bad.url} {good.url}"}))


def test_a_lasting_error_is_named_and_not_remembered(shipped, monkeypatch):
    """Neither on disk, nor by the session that met it."""
    healthy = threading.Event()
    with server(
        lambda request: serving(shipped)(request) if healthy.is_set() else (503, b"")
    ) as store:
        monkeypatch.setenv("DEBUGINFOD_URLS", store.url)
        monkeypatch.setenv("DEBUGINFOD_RETRY_LIMIT", "1")
        with Session() as session:
            first = session.report(shipped.zst)
            assert not first.complete
            assert f"{store.url} (HTTP status 503)" in "".join(first.warnings)
            assert not downloaded_files()
            healthy.set()
            assert session.report(shipped.zst).complete


def cut_off(request):
    request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 100000\r\n\r\n" + bytes(500))


@pytest.mark.parametrize(
    "fault",
    [lambda _: (503, b""), lambda _: (429, b""), cut_off, lambda _: None],
    ids=["503", "429", "cut off", "no reply"],
)
def test_a_passing_fault_is_retried_after_growing_pauses(shipped, fault):
    times = collections.defaultdict(list)

    def answer(request):
        times[request.path].append(time.monotonic())
        return fault(request) if len(times[request.path]) < 3 else serving(shipped)(request)

    with server(answer) as store:
        found = shipped.report(env={"DEBUGINFOD_URLS": store.url})
    shipped.check_stacks(found)
    assert found["complete"]
    assert all(b - a >= 0.2 and c - b >= 0.4 for a, b, c in times.values())


def test_retry_after_is_obeyed_and_a_refusal_is_final(monkeypatch):
    times = []

    def answer(request):
        times.append(time.monotonic())
        if len(times) > 1:
            return 403, b""
        request.wfile.write(b"HTTP/1.0 503 Busy\r\nRetry-After: 1\r\n\r\n")
        return None

    with server(answer) as store:
        monkeypatch.setenv("DEBUGINFOD_URLS", store.url)
        with pytest.raises(MachineError, match="HTTP status 403; check its token"):
            api.fetch("ab" * 20)
    assert len(times) == 2
    assert times[1] - times[0] >= 1


def test_a_server_that_keeps_failing_costs_its_pauses_once(monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_RETRY_LIMIT", "2")
    with server(lambda _: (500, b"")) as store, Session(servers=[(store.url, None)]) as session:
        for _ in range(4):
            with pytest.raises(MachineError, match="HTTP status 500"):
                session.fetch("ab" * 20)
    assert len(store.requests) == 3 + 3


@pytest.mark.parametrize("file", ["/src/shop.c", "/src/c++/shop.config"])
def test_a_failed_source_download_is_not_remembered(corpus, file):
    whole = api.report(corpus("plain-o0").core)
    thread = whole.threads[0]
    report = whole._replace(
        threads=(thread._replace(frames=(thread.frames[0]._replace(file=file),)),)
    )
    answers = [(403, b""), (200, b"int main;")]
    with server(lambda _: answers.pop(0)) as store, Session(servers=[(store.url, None)]) as session:
        found, (warning,) = _native.find_sources(session.native, report, 1, None)
        assert found == [(file, None)]
        assert "HTTP status 403" in warning
        assert not downloaded_files()
        ((_, path),), warnings = _native.find_sources(session.native, report, 1, None)
        assert (Path(path).read_bytes(), warnings) == (b"int main;", ())


def test_a_failed_source_download_makes_the_text_report_incomplete(shipped):
    def answer(request):
        return (403, b"") if "/source/" in request.path else serving(shipped)(request)

    with server(answer) as store:
        env = {"DEBUGINFOD_URLS": store.url}
        done = gdbext("report", shipped.zst, "--fail-on", "incomplete", env=env, status=3)
    assert "Source is missing" in done.stdout
    assert "HTTP status 403" in " ".join(done.stdout.split())


def test_a_slow_server_is_awaited_and_an_unreachable_one_costs_one_short_wait():
    """Both take seconds, so they run side by side."""

    def slowly(_):
        time.sleep(6)
        return 404, b""

    # With its queue full, a listener drops further connections as a firewall does.
    full = socket.create_server(("127.0.0.1", 0), backlog=0)
    address = full.getsockname()
    with full, socket.create_connection(address), server(slowly) as slow:
        with ThreadPoolExecutor() as pool:
            probe = pool.submit(probe_server, slow.url, None)
            with Session(servers=[("http://{}:{}".format(*address), None)]) as session:
                for number in range(5):
                    with pytest.raises(MachineError, match="no connection in 5 s"):
                        session.fetch(f"{number:040}")
                    if not number:  # A second try would now connect, and fail in other words.
                        full.accept()[0].close()
        assert probe.result() is None


def test_a_private_authority(tmp_path, monkeypatch):
    shell(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key "
        "-out cert -subj /CN=store -addext subjectAltName=IP:127.0.0.1",
        tmp_path,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with server(lambda _: (404, b""), context) as store:
        assert "name its authority in SSL_CERT_FILE" in probe_server(store.url, None)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert probe_server(store.url, None) is None
        assert len(store.requests) == 1


def test_a_dead_server_is_given_up_after_one_wait(shipped):
    with server(hanging) as dead, server(serving(shipped)) as good:
        urls = f"http://127.0.0.1:{free_port()} {dead.url} {good.url}"
        found = shipped.report(
            env={"DEBUGINFOD_URLS": urls, "DEBUGINFOD_TIMEOUT": 3, "DEBUGINFOD_RETRY_LIMIT": 0}
        )
    shipped.check_stacks(found)
    assert {request.path.rpartition("/")[2] for request in dead.requests} == {"executable"}


def test_a_silent_server_is_asked_once_and_leaves_no_file(shipped):
    """libdebuginfod by itself would try three times."""
    with server(hanging) as dead:
        found = shipped.report(env={"DEBUGINFOD_URLS": dead.url, "DEBUGINFOD_TIMEOUT": 2})
    paths = [request.path for request in dead.requests]
    assert len(paths) == len(set(paths)) > 0
    assert "no answer in 2 s" in "".join(found["warnings"])
    assert not downloaded_files()


def test_a_token_or_password_goes_to_its_own_server_alone(shipped):
    with server(lambda request: (404, b"")) as public, server(serving(shipped)) as private:
        env = {
            "DEBUGINFOD_URLS": f"{public.url.replace('//', '//me:hunter2@')} {private.url}",
            "GDBEXT_READ_TOKENS": f"{private.url}=sesame {public.url[:-1]}=other",
            "GDBEXT_TOKEN": "for-publishing",
        }
        found = shipped.report(env=env)
    shipped.check_stacks(found)
    assert {request.headers["Authorization"] for request in private.requests} == {"Bearer sesame"}
    assert {request.headers["Authorization"].split()[0] for request in public.requests} == {"Basic"}
    assert "sesame" not in str(found)
    assert "hunter2" not in str(found)


def test_an_unwritable_download_cache_is_named(shipped):
    with server(serving(shipped)) as store:
        found = shipped.report(
            env={"DEBUGINFOD_URLS": store.url, "DEBUGINFOD_CACHE_PATH": "/proc/none"}
        )
    assert not found["complete"]
    assert "cannot write to /proc/none" in "".join(found["warnings"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_progress_then_cancel_leaves_nothing(shipped, number):
    def stall(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 100000\r\n\r\n" + bytes(50_000))
        hanging(request)

    ours, theirs = pty.openpty()
    with server(stall) as store, open(ours, "rb", buffering=0) as terminal:
        env = {**os.environ, "DEBUGINFOD_URLS": store.url, "DEBUGINFOD_TIMEOUT": "600"}
        with subprocess.Popen(["gdbext", "report", shipped.zst], stderr=theirs, env=env) as process:
            os.close(theirs)
            shown = b""
            while b"Downloading the executable of plugin.so 50%" not in shown:
                shown += terminal.read(100)
            assert downloaded_files()
            process.send_signal(number)
            assert process.wait(20) == (1 if number == signal.SIGINT else -number)
        wait_until(lambda: not downloaded_files(), "half-written files to go", 20)
