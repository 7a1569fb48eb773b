"""What each output holds of a process's private data is what docs/privacy.md says."""

import contextlib
import json
import os
import re
import shutil
import socket
import sqlite3
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from signal import SIGABRT
from types import SimpleNamespace

import pytest
import zstandard

from support import crashpad
from support.collector import Collector, system_libc
from support.cores import crash
from support.handler import launch, only_dump
from support.inbox import open_inbox
from support.servers import http_server, wait_until
from support.tools import PROGRAMS, ROOT, gdbext, run

PLACES = ("ENVIRON", "ARGUMENT", "HEAP", "GLOBAL", "STACK", "MESSAGE")
MARKERS = {place: "_".join([place] * 4) for place in PLACES}
ENVIRONMENT = {"API_KEY": MARKERS["ENVIRON"]}


def promises():
    """{output: the places that it holds something of}"""
    table = (ROOT / "docs/privacy.md").read_text().split("|---" * 7 + "|\n")[1].split("\n\n")[0]
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return {name: {place for place, cell in zip(PLACES, cells) if cell} for name, *cells in rows}


def places_in(output):
    content = output.encode() if isinstance(output, str) else output
    assert content, "there is nothing to search"
    # Up to 7 bytes at either end of a copy are said to remain.
    return {
        place
        for place, marker in MARKERS.items()
        if any(marker[start : start + 8].encode() in content for start in range(len(marker) - 7))
    }


def unpacked(content):
    if not content.startswith(zstandard.FRAME_HEADER):
        return content
    return zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True).read()


def files_in(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def shown(*arguments, **options):
    done = gdbext(*arguments, **options)
    return done.stdout + done.stderr


def reports(case):
    for form in ("text", "json"):
        report = ("report", case.core, "--format", form)
        yield "Report, text or JSON", shown(*report, "--all")
        yield "Report with `--env`", shown(*report, "--env")
        yield "`modules`", shown("modules", case.core, "--format", form)
        yield "`heap`", shown("heap", case.core, "--all", "--format", form)
    everything = shown(*report, "--full")
    yield "Report with `--full`", everything
    for saved in (everything, shown(*report, "--env")):
        yield "A saved report, read again", shown("report", "-", "--format", "json", input=saved)


def triages(case):
    triage = ("triage", "--fail-on", "none")
    files = [case.folder / f"triage.{ending}" for ending in ("txt", "json", "xml", "md", "html")]
    known = ("--known", case.folder / "known", "--update-known")
    gdbext(*triage, case.core, *(word for file in files for word in ("-o", file)))
    for file in files:
        yield "Triage, in any format", file.read_text()
    for option in ("--env", "--full"):
        gdbext(*triage, case.core, option, "-o", files[1], *known)
        yield f"Triage with `{option}`", files[1].read_text()
        yield "A saved report, read again", shown(*triage, files[1], "--format", "json")
    yield "Known list", known[1].read_text()


def handler_and_tracer(case):
    dumps, trace = case.folder / "dumps", case.folder / "trace"
    command = ("gdbext", "run", "--report-timeout", 60, "--dump-dir", dumps, "--trace", trace)
    log = launch(*command, "--", *case.argv, dies_of=SIGABRT, env=ENVIRONMENT).stderr
    assert "died of SIGABRT" in log
    yield "The handler's lines and report", log
    yield "The handler's slim core", only_dump(dumps).read_bytes()
    added = re.findall(r" => .*|\(inlined by\) .*", shown("symbolize", input=log))
    yield "What `symbolize` adds to a log", "".join(added)
    yield "Trace file", trace.read_bytes()
    for form in ("text", "json", "chrome", "folded", "dot", "flame"):
        yield "`calls`, in any format", shown("calls", trace, "--format", form)
    yield "`calls`, in any format", shown("calls", only_dump(dumps), "--format", "json")


def slim_cores(case):
    def slim(*arguments):
        gdbext("slim", *arguments, "-o", case.folder / "slim")
        return unpacked((case.folder / "slim").read_bytes())

    yield "`slim`", slim(case.core)
    yield "`slim --env`", slim(case.core, "--env")
    minidump = crashpad.crash(case.folder / "crashpad" / "db", *case.argv, env=ENVIRONMENT)
    yield "Crashpad's minidump", minidump.read_bytes()
    yield "`slim` of that minidump", slim(minidump)


def the_collector(case):
    data, state, cores = (case.folder / name for name in ("data", "state", "cores"))
    cores.mkdir()
    runtime = run("g++", "-print-file-name=libstdc++.so.6").stdout.strip()
    shutil.copy(case.core, cores)
    with contextlib.ExitStack() as stack:
        inbox = stack.enter_context(open_inbox())
        notices = ("--webhook", inbox.url, "--smtp", inbox.smtp, "--mail", "all@example.com")
        collector = stack.enter_context(Collector(data, *notices))
        collector.publish(case.argv[0], system_libc(), runtime)

        def upload(*arguments):
            token = {"GDBEXT_TOKEN": collector.tokens["upload"]}
            id = gdbext("upload", collector.url, *arguments, env=token).stdout.split()[0]
            assert collector.fate(id)["state"] == "grouped"
            return unpacked(collector.get(f"/dumps/{id}").body)

        yield "`upload --no-slim`", upload("--no-slim", case.core)
        (group,) = collector.groups()
        crash_id = group["dumps"][0].partition("/")[2]
        for path in ("/api/groups", f"/bugs/{group['id']}", f"/crashes/{crash_id}"):
            others = b"".join(collector.get(page).body for page in ("/", "/symbols", "/failed"))
            name = "The collector's pages and API, even for a whole core"
            yield name, collector.get(path).body + others
        wait_until(lambda: inbox.mails and inbox.posts, "the notices", 20)
        yield "Mail from the collector", inbox.mails[0].get_content()
        others = collector.get("/metrics").text + collector.log.read_text()
        yield "Webhooks, metrics and the collector's log", str(inbox.posts) + others
        (minidump,) = crashpad.pending(case.folder / "crashpad" / "db")
        yield "That minidump, downloaded from the collector", upload("--no-slim", minidump)

        collector = stack.enter_context(Collector(data := case.folder / "second"))
        yield "`upload`", upload(cores, "--state", state)
        yield "The uploader's record", files_in(state)
        with contextlib.closing(sqlite3.connect(data / "collector.db")) as db:
            (stored,) = db.execute("SELECT bytes FROM chunks").fetchone()
        yield "The collector's folder, after `upload`", files_in(data) + unpacked(stored)
        gdbext("collector", "backup", "--data", data, "-o", case.folder / "backup")
        backup = unpacked((case.folder / "backup").read_bytes())
        assert stored in backup
        yield "A backup of that collector", backup + unpacked(stored)
        (listed,) = collector.get("/api/crashes").json["crashes"]
        details = collector.get(f"/api/crashes/{listed['id']}").json
        del details["message"]  # the collector took that from the dump
        context = json.dumps(details)
        assert listed["machine"] and f'"{socket.gethostname()}"' not in context
        yield "The context that `upload` sends", context


def servers_and_caches(case):
    requests = []

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(f"{self.requestline}\n{self.headers}")
            self.send_error(404)

    scratch = case.folder / "scratch"
    scratch.mkdir()
    packed = zstandard.compress(case.core.read_bytes())
    with http_server(Server) as url:
        env = {"DEBUGINFOD_URLS": url, "TMPDIR": scratch, "no_proxy": "*"}
        gdbext("report", "-", "--full", "--env", input=packed, env=env)
    yield "Requests to symbol servers", "".join(requests)
    assert not list(scratch.iterdir())
    caches = (os.environ[name] for name in ("XDG_CACHE_HOME", "DEBUGINFOD_CACHE_PATH"))
    yield "Caches and `TMPDIR`, afterwards", b"".join(map(files_in, caches))


@pytest.fixture
def case(tmp_path):
    source, program = PROGRAMS / "privacy" / "markers.cc", tmp_path / "app"
    run("g++", "-g", "-pthread", "-finstrument-functions", source, "-o", program)
    argv = (program, MARKERS["ARGUMENT"])
    return SimpleNamespace(folder=tmp_path, argv=argv, core=crash(tmp_path, *argv, env=ENVIRONMENT))


def test_each_output_holds_what_the_manual_says(case):
    found = {}
    parts = (reports, triages, handler_and_tracer, slim_cores, the_collector, servers_and_caches)
    for part in parts:
        for name, output in part(case):
            found.setdefault(name, set()).add(frozenset(places_in(output)))
    assert found == {name: {frozenset(places)} for name, places in promises().items()}
