"""`gdbext upload` against a collector that follows a script."""

import contextlib
import email.utils
import hashlib
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from gdbext.commands.dispatch import dispatch
from gdbext.commands.host import Host
from gdbext.store import connection
from support.archives import tar_of, zip_of
from support.bad_disk import gdbext_failing
from support.servers import free_port, http_server, wait_until
from support.tools import gdbext, report, run

TOKEN = "upload-token-7731"
CASES = ("plain-o0", "null-call", "assert-first")


@contextlib.contextmanager
def collector():
    """Each item of `script` decides one reply: (status, headers, body), or a function to call."""
    seen = SimpleNamespace(script=[], requests=[], stored=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            address = urlsplit(self.path)
            query = {k: v[0] for k, v in parse_qs(address.query, errors="surrogateescape").items()}
            request = SimpleNamespace(
                path=address.path, query=query, headers=self.headers, body=body
            )
            seen.requests.append(request)
            reply = seen.script.pop(0) if seen.script else None
            if callable(reply):
                reply()
                return
            if self.headers["Authorization"] != f"Bearer {TOKEN}":
                reply = (401, {}, b"")
            if not reply:
                seen.stored.append(request)
                reply = (201, {}, json.dumps({"id": hashlib.sha256(body).hexdigest()}).encode())
            status, headers, text = reply
            self.send_response(status)
            for name, value in {"Content-Length": len(text), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(text)

        def log_message(self, *arguments):
            pass

    with http_server(Handler) as seen.url:
        yield seen


@pytest.fixture
def server():
    with collector() as seen:
        yield seen


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("GDBEXT_TOKEN", TOKEN)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr(connection, "time", SimpleNamespace(sleep=asked.append))
    return asked


@pytest.fixture
def upload(capfd, pauses):
    """Runs the command in this process, where its pauses take no time."""

    def command(*arguments, status=0):
        ended = dispatch("upload", "gdbext upload", list(map(str, arguments)), Host())
        output = capfd.readouterr()
        assert ended == status, output
        assert TOKEN not in output.out + output.err
        return output

    return command


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


@pytest.fixture
def dumps(corpus, tmp_path):
    folder = tmp_path / "dumps"
    folder.mkdir()
    for number, name in enumerate(CASES):
        age(shutil.copy(corpus(name).zst, folder / f"core.{name}.zst"), 9000 - number)
    return folder


def names(requests):
    return [request.query["name"].split(".")[1] for request in requests]


def test_sends_a_slim_core_with_its_token(corpus, server, tmp_path):
    core = tmp_path / os.fsdecode(b"core.a b&c=\xff\n")
    shutil.copy(corpus("assert-first").core, core)
    done = gdbext("upload", f"{server.url}/crashes/", core, "--app-version", "1.2+rc 3")
    (request,) = server.stored
    assert request.path == "/crashes/api/dumps"
    assert float(request.query.pop("crashed")) == pytest.approx(core.stat().st_mtime, abs=0.01)
    assert len(request.query.pop("machine")) == 32
    assert request.query == {"name": core.name, "version": "1.2+rc 3"}
    assert request.headers["Content-Type"] == "application/octet-stream"
    assert done.stdout.startswith(hashlib.sha256(request.body).hexdigest() + " ")
    assert done.stdout.count("\n") == 1
    assert request.body == gdbext("slim", core, "-o", "-", input=b"").stdout
    (tmp_path / "received").write_bytes(request.body)
    assert report(tmp_path / "received") == report(core)


def test_env_and_no_slim(corpus, server, upload, tmp_path):
    case = corpus("plain-o0")
    upload(server.url, case.core)
    upload(server.url, case.core, "--env")
    upload(server.url, case.core, "--no-slim")
    gdbext("upload", server.url, "-", "--no-slim", input=case.zst.read_bytes())
    plain, with_env, whole, piped = (request.body for request in server.stored)
    assert b"LC_ALL=C" not in run("zstd", "-d", input=plain).stdout
    assert b"LC_ALL=C" in run("zstd", "-d", input=with_env).stdout
    assert (whole, piped) == (case.core.read_bytes(), case.zst.read_bytes())
    assert "not a core" in upload(server.url, "/bin/sh", "--no-slim", status=1).err
    assert len(server.requests) == 4


def test_each_crash_of_a_growing_log_is_sent_once_without_the_rest(server, upload, tmp_path):
    log = tmp_path / "logs" / "app.log"
    log.parent.mkdir()
    crashes = [
        f"app[{n}]: segfault at 0 ip 1281 sp 7ff0 error 4 in app[1000+1000]\n" for n in "123"
    ]
    private = "card 4111\n" + "ready\n" * 100
    log.write_text(private + crashes[0] + private + crashes[1])
    upload(server.url, log.parent)
    log.write_text(log.read_text() + crashes[2] + private)
    upload(server.url, log.parent)
    assert [each.body.decode().replace("ready\n", "") for each in server.requests] == crashes
    upload(server.url, log, "--no-slim")
    assert server.requests[-1].body == log.read_bytes()
    gdbext("upload", server.url, "-", input=log.read_text())
    assert [each.body for each in server.requests[4:]] == [
        each.body for each in server.requests[:3]
    ]


def test_identical_crashes_of_a_log_are_each_sent(server, upload, tmp_path):
    crash = "panic: no stock\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/shop.go:3 +0x1d\n"
    log = tmp_path / "logs" / "app.log"
    log.parent.mkdir()
    for count in (3, 4):
        log.write_text(("ready\n" * 70 + crash) * count)
        upload(server.url, log.parent)
        assert len({each.body for each in server.requests}) == len(server.requests) == count
    (tmp_path / "last.log").write_bytes(server.requests[-1].body)
    assert report(tmp_path / "last.log")["fingerprint"] == report(log)["fingerprint"]


def test_a_long_panic_is_sent_from_its_first_line(server, upload, tmp_path):
    stack = "goroutine 1 [running]:\nmain.main()\n\t/src/shop.go:3 +0x1d\n"
    (tmp_path / "app.log").write_text(log := "panic: no stock\n" + "of this\n" * 99 + stack)
    upload(server.url, tmp_path / "app.log")
    assert [each.body.decode() for each in server.requests] == [log]


def test_folder_sends_each_dump_once_and_changes_nothing(dumps, server, upload, corpus, tmp_path):
    (dumps / "notes.txt").write_text("not a dump")
    (dumps / "empty").touch()
    (dumps / "stopped.log").write_text("#0  poll () at a.c:1\n#1  0x1281 in main () at a.c:2\n")
    os.mkfifo(dumps / "pipe")
    (dumps / "core.link").symlink_to(corpus("double-free").core)
    before = {file: file.lstat().st_mtime_ns for file in dumps.iterdir()}
    assert upload(server.url, dumps, dumps).err == ""
    assert names(server.requests) == list(CASES)
    assert {file: file.lstat().st_mtime_ns for file in dumps.iterdir()} == before

    (dumps / "old").mkdir()
    (dumps / "core.plain-o0.zst").rename(dumps / "old" / "core.moved")
    (dumps / "core.null-call.zst").touch()
    assert upload(server.url, dumps).out == ""
    shutil.copy(corpus("deadlock").zst, dumps / "core.assert-first.zst")
    shutil.copy(corpus("killed").core, dumps / "old" / "core.killed")
    upload(server.url, dumps)
    assert names(server.requests[3:]) == ["assert-first", "killed"]
    with collector() as other:
        upload(other.url, dumps)
        assert len(other.stored) == 4


def test_each_dump_of_an_archive_is_sent_by_itself(corpus, server, upload, tmp_path):
    members = {f"job/{name}.core": corpus(name).core.read_bytes() for name in CASES}
    packed = tmp_path / "night.zip"
    packed.write_bytes(zip_of({"notes.txt": b"private", **members}))
    assert f"{packed}/job/null-call.core" in upload(server.url, packed).out
    assert [each.query["name"] for each in server.stored] == [f"{name}.core" for name in CASES]
    upload(server.url, packed / "job/null-call.core", "--no-slim")
    assert [each.body for each in server.stored[3:]] == [members["job/null-call.core"]]
    assert "is not a dump" in upload(server.url, packed / "notes.txt", status=1).err


def test_a_refused_member_blocks_no_other_and_is_not_offered_at_once(
    corpus, server, upload, tmp_path
):
    packed = tmp_path / "dumps/night.tar"
    packed.parent.mkdir()
    packed.write_bytes(tar_of({name: corpus(name).zst.read_bytes() for name in CASES}))
    server.script.append((413, {}, b""))
    assert f"night.tar/{CASES[0]}: " in upload(server.url, packed.parent, status=1).err
    upload(server.url, packed.parent)
    assert (len(server.requests), len(server.stored)) == (3, 2)


def test_an_archive_in_a_folder_is_sent_once_even_if_it_grows(corpus, server, upload, tmp_path):
    whole = tar_of({name: corpus(name).core.read_bytes() for name in CASES})
    packed = tmp_path / "dumps/night.tar"
    packed.parent.mkdir()
    packed.write_bytes(whole[: len(whole) - 20_000])
    assert "still be being written" in upload(server.url, packed.parent).err
    age(packed, 99999)
    assert "damaged or cut-off" in upload(server.url, packed.parent, status=1).err
    assert len(server.stored) == 2
    packed.write_bytes(whole)
    for _ in range(2):
        upload(server.url, packed.parent)
    assert [each.query["name"] for each in server.stored] == list(CASES)


def test_dump_dir_is_the_default(dumps, server, upload, monkeypatch):
    assert "GDBEXT_DUMP_DIR" in upload(server.url, status=2).err
    monkeypatch.setenv("GDBEXT_DUMP_DIR", str(dumps / "no crash yet"))
    upload(server.url)
    monkeypatch.setenv("GDBEXT_DUMP_DIR", str(dumps))
    upload(server.url)
    assert len(server.stored) == 3
    assert "No such file" in upload(server.url, dumps / "typo", status=1).err
    assert "URL comes first" in upload(dumps, server.url, status=2).err


@pytest.mark.parametrize("form", ["core", "zst"])
def test_file_being_written_waits(corpus, server, upload, tmp_path, form):
    content = getattr(corpus("plain-o0"), form).read_bytes()
    folder = tmp_path / "dumps"
    folder.mkdir()
    (folder / ".#core.systemd").write_bytes(content)
    (folder / ".partial.app.1.2").write_bytes(content)
    cuts = random.Random(3).sample(range(len(content)), 8)
    for cut in sorted([0, 3, 40, len(content) - 1, *cuts]):
        (folder / "core.growing").write_bytes(content[:cut])
        upload(server.url, folder)
    with open(folder / "core.growing", "wb") as writer:
        writer.write(content)
        writer.flush()
        assert "next run" in upload(server.url, folder).err
    assert not server.requests
    upload(server.url, folder)
    assert names(server.requests) == ["growing"]


def test_dump_that_stays_cut_short_is_sent_in_the_end(corpus, server, upload, tmp_path):
    (tmp_path / "dumps").mkdir()
    core = shutil.copy(corpus("truncated-core").core, tmp_path / "dumps")
    upload(server.url, tmp_path / "dumps")
    assert not server.requests
    age(core, 3600)
    upload(server.url, tmp_path / "dumps")
    assert len(server.stored) == 1


def test_unreadable_dump_is_reported_and_blocks_no_other(dumps, server, upload):
    (dumps / "core.stub").write_bytes(b"\x7fELF\2\1\1")
    age(dumps / "core.stub", 99999)
    assert "core.stub" in upload(server.url, dumps, status=1).err
    assert names(server.stored) == list(CASES)


@pytest.mark.parametrize("options", [(), ("--no-slim",)])
@pytest.mark.parametrize("call", ["pread64", "openat", "%%stat"])
def test_a_dump_on_a_failing_disk_is_sent_by_the_next_run(dumps, server, tmp_path, options, call):
    core = dumps / "core.plain-o0.zst"
    core.touch()  # so that it could be taken for one that is being written
    done = gdbext_failing(call, core, "upload", server.url, dumps, *options, status=1)
    assert "Input/output error" in done.stderr
    assert names(server.stored) == list(CASES[1:])
    gdbext("upload", server.url, dumps, *options)
    assert names(server.stored[2:]) == ["plain-o0"]


def test_a_dump_folder_that_cannot_be_reached_is_not_taken_for_none(server, upload, monkeypatch):
    loop = Path(os.environ["XDG_STATE_HOME"]).with_name("loop")
    loop.symlink_to("loop")
    monkeypatch.setenv("GDBEXT_DUMP_DIR", str(loop / "dumps"))
    assert "symbolic links" in upload(server.url, status=1).err


def test_a_dump_with_a_lost_start_is_never_done_with(dumps, server, upload, corpus):
    (dumps / "core.torn").write_bytes(bytes(64) + corpus("plain-o0").core.read_bytes()[64:])
    age(dumps / "core.torn", 99999)
    for _ in range(2):
        assert "core.torn" in upload(server.url, dumps, status=1).err


def test_an_empty_core_is_reported_once_it_has_settled(dumps, server, upload):
    (dumps / "core.1").touch()
    (dumps / "notes").touch()
    assert "core.1 may still be being written" in upload(server.url, dumps).err
    age(dumps / "core.1", 99999)
    assert "core.1: is empty" in upload(server.url, dumps, status=1).err


def test_offline_backs_off_and_keeps_its_place(dumps, server, upload, pauses):
    assert "refused" in upload(f"http://127.0.0.1:{free_port()}", dumps, status=3).err
    assert len(pauses) == 4
    assert pauses == sorted(pauses)
    server.script = [None, *[(503, {}, b"")] * 5]
    assert "run again later" in upload(server.url, dumps, status=3).err
    upload(server.url, dumps)
    # The one that failed has lost its turn.
    assert names(server.stored) == ["plain-o0", "assert-first", "null-call"]


def test_passing_faults_are_retried_with_the_same_bytes(corpus, server, upload, pauses):
    server.script = [
        (429, {"Retry-After": 7}, b""),
        lambda: None,
        (507, {}, b""),
        (201, {"Content-Length": 99}, b'{"id"'),
    ]
    upload(server.url, corpus("plain-o0").zst)
    assert pauses[0] == 7
    assert len(server.requests) == 5
    assert len({request.body for request in server.requests}) == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_long_retry_after_outlasts_the_run(dumps, server, upload, pauses, monkeypatch, as_date):
    now = time.time()
    wait = email.utils.formatdate(now + 3600, usegmt=True) if as_date else 3600
    server.script = [(429, {"Retry-After": wait}, b"")]
    upload(server.url, dumps, status=3)
    assert "more before a retry" in upload(server.url, dumps, status=3).err
    assert (len(server.requests), pauses) == (1, [])
    monkeypatch.setattr("gdbext.upload.ledger.time", SimpleNamespace(time=lambda: now + 3700))
    upload(server.url, dumps)
    assert len(server.stored) == 3


@pytest.mark.parametrize("status", [400, 413, 415])
def test_refused_dump_waits_for_a_day_unless_named(dumps, server, upload, status, monkeypatch):
    server.script = [(status, {}, b"")]
    assert "core.plain-o0.zst" in upload(server.url, dumps, status=1).err
    upload(server.url, dumps)
    assert names(server.requests) == list(CASES)
    upload(server.url, dumps / "core.plain-o0.zst")
    assert len(server.stored) == 3
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    upload(server.url, dumps)
    upload(server.url, dumps)
    assert names(server.stored[3:]) == ["plain-o0"]


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        ((403, {}, TOKEN.encode()), "GDBEXT_TOKEN"),
        ((404, {}, b""), "check the URL"),
        ((200, {}, b"<html>Please log in</html>"), "not as a collector"),
        ((200, {}, b"[]"), "not as a collector"),
    ],
)
def test_wrong_setup_loses_no_dump(dumps, server, upload, reply, advice):
    server.script = [reply]
    assert advice in upload(server.url, dumps, status=1).err
    assert len(server.requests) == 1
    upload(server.url, dumps)
    assert sorted(names(server.stored)) == sorted(CASES)


def test_dump_follows_no_redirect_to_another_server(dumps, server, upload):
    with collector() as other:
        server.script = [(307, {"Location": f"{other.url}/api/dumps"}, b"")]
        assert "another server" in upload(server.url, dumps, status=1).err
        assert not other.requests
    server.script = [(308, {"Location": "/moved/api/dumps"}, b"")]
    upload(server.url, dumps)
    assert server.stored[0].path == "/moved/api/dumps"


def test_killed_run_and_rival_runs_send_nothing_twice(dumps, server):
    released = threading.Event()
    server.script = [None, released.wait]
    command = ["gdbext", "upload", server.url, dumps]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as first:
        wait_until(lambda: len(server.requests) == 2, "the second dump")
        rivals = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
        first.send_signal(signal.SIGKILL)
    released.set()
    assert [rival.wait(60) for rival in rivals] == [0, 0]
    assert sorted(names(server.stored)) == sorted(CASES)


def test_ledger_that_cannot_be_used_says_why(dumps, server, upload, tmp_path):
    assert "--state" in upload(server.url, dumps, "--state", "/dev/null/x", status=1).err
    upload(server.url, dumps, "--state", tmp_path / "own")
    (ledger,) = (tmp_path / "own").glob("*.sqlite")
    with contextlib.closing(sqlite3.connect(ledger)) as database:
        database.execute("PRAGMA user_version = 2")
    assert "newer gdbext" in upload(server.url, dumps, "--state", ledger.parent, status=1).err
    ledger.write_bytes(b"junk" * 999)
    assert "remove the file" in upload(server.url, dumps, "--state", ledger.parent, status=1).err


def test_systemd_units(dumps, server, tmp_path):
    folder = Path(gdbext("path", "systemd").stdout.strip())
    units = sorted(folder.iterdir())
    assert [unit.suffix for unit in units] == [".path", ".service", ".timer"]
    done = run("systemd-analyze", "verify", *units)
    assert "gdbext" not in done.stdout + done.stderr
    # A shell splits these words as systemd does.
    command = units[1].read_text().partition("\nExecStart=")[2].partition("\n")[0]
    variables = {"GDBEXT_URL": server.url, "GDBEXT_UPLOAD_PATHS": dumps}
    run("sh", "-c", command.replace("%S", str(tmp_path)), env=variables)
    assert len(server.stored) == 3
