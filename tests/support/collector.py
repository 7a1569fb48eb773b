"""A real collector, PostgreSQL and crashes for tests and benchmarks, all on this machine."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import zstandard

from gdbext.collector import tokens
from gdbext.collector.database import Database
from support.servers import free_port, wait_until
from support.shop import build_shop
from support.tools import NO_CORE, gdbext, run

CODEOWNERS = "* @org/shop\n/src/cart/ @org/cart cart@example.com\n"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)


def descendants(pid):
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return []
    return [each for child in map(int, children) for each in (child, *descendants(child))]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Service:
    """`gdbext collector ACTION`, which is ready once it has said so."""

    def __init__(self, action, data, *options, env=None, prefix=()):
        tied = ("setpriv", "--pdeathsig", "KILL")
        self.command = [*prefix, *tied, "gdbext", "collector", action, "--data", data, *options]
        self.env = {**os.environ, "DEBUGINFOD_URLS": "", "no_proxy": "*", **(env or {})}
        self.log = data.with_name(f"{data.name}.{action}.log")
        self.start()

    def start(self):
        with open(self.log, "wb") as log:
            command, quiet = list(map(str, self.command)), subprocess.DEVNULL
            self.process = subprocess.Popen(
                command, env=self.env, stdin=quiet, stdout=log, stderr=log
            )

        def is_ready():
            assert self.process.poll() is None, self.log.read_text()
            return any(word in self.log.read_text() for word in ("Listening on", "Analysing"))

        wait_until(is_ready, "the collector's start")

    def kill(self):
        """Kills only the first process. All the others must end with it."""
        others = descendants(self.process.pid)
        self.process.kill()
        self.process.wait()
        wait_until(lambda: not any(map(is_alive, others)), "the end of its processes")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        print(self.log.read_text())
        assert "Traceback" not in self.log.read_text()


class Collector(Service):
    def __init__(self, data, *options, database=None, **more):
        self.data, self.port = data, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        options += ("--database", database) if database else ()
        super().__init__("serve", data, "--port", self.port, *options, **more)
        self.database, self.tokens = Database(str(data), database), {}
        if "prefix" not in more:  # which may give it a folder that only it can see
            with self.database.writing() as db:
                self.tokens = {role: tokens.create(db, role, "")[1] for role in tokens.RIGHTS}

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def ask(self, method, path, role="admin", body=None, headers=None, connection=None):
        token = {"Authorization": f"Bearer {self.tokens.get(role, role)}"} if role else {}
        with contextlib.nullcontext(connection) if connection else self.connect() as link:
            # A refusal may come, and the connection close, before all of the body is sent.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                link.request(method, path, body, {**token, **(headers or {})})
            reply = link.getresponse()
            return Reply(reply.status, reply.headers, reply.read())

    def get(self, path):
        reply = self.ask("GET", path, "read")
        assert reply.status == 200, reply
        return reply

    def form(self, path, body=""):
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        assert self.ask("POST", path, body=body, headers=kind).status == 303

    def send(self, dump, version="", **options):
        return self.ask(
            "POST", f"/api/dumps?name=core&version={version}", "upload", dump, **options
        )

    def upload(self, dump, version=""):
        """Returns what became of it."""
        reply = self.send(dump, version)
        assert reply.status in (200, 201), reply
        return self.fate(reply.json["id"])

    def send_all(self, dumps, senders=4):
        def send(share):
            with self.connect() as connection:
                return [self.send(dump, connection=connection) for dump in share]

        with ThreadPoolExecutor(senders) as pool:
            shares = pool.map(send, (dumps[start::senders] for start in range(senders)))
            return [reply for share in shares for reply in share]

    def fate(self, id):
        wait_until(lambda: self.get(f"/api/crashes/{id}").json["state"] != "waiting", "analysis")
        return self.get(f"/api/crashes/{id}").json

    def metrics(self):
        lines = self.get("/metrics").text.splitlines()
        pairs = (line.split() for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in pairs}

    def crashes(self, state):
        return self.metrics()[f'gdbext_crashes{{state="{state}"}}']

    def groups(self, query=""):
        """Once nothing is waiting."""
        wait_until(lambda: not self.crashes("waiting"), "the analyses")
        return self.get(f"/api/groups?{query}").json["groups"]

    def publish(self, *paths):
        token = {"GDBEXT_TOKEN": self.tokens["publish"]}
        return gdbext("symbols", "publish", *paths, "--to", self.url, env=token)


def slim_core(program, *arguments):
    """What the crash handler saves."""
    with tempfile.TemporaryDirectory() as folder:
        options = ("--dump-dir", folder, "--report-timeout", "0")
        run(*NO_CORE, "gdbext", "run", *options, "--", program, *arguments, status=None)
        (core,) = Path(folder).iterdir()
        return core.read_bytes()


def variant(core, number):
    """Other bytes for the same crash, as from another machine."""
    return zstandard.compress(core + number.to_bytes(8, "little"))


class Shop:
    """One build of the shop, shipped stripped."""

    def __init__(self, folder, flags="-O0"):
        self.program = build_shop(folder, flags)
        self.codeowners = folder / "CODEOWNERS"
        self.codeowners.write_text(CODEOWNERS)
        self.shipped = folder / "shop"
        run("strip", self.program, "-o", self.shipped)
        self._cores, self._made = {}, 0

    def core(self, bug):
        if bug not in self._cores:
            self._cores[bug] = slim_core(self.shipped, bug)
        self._made += 1
        return variant(self._cores[bug], self._made)


def system_libc():
    return os.path.realpath(run("gcc", "-print-file-name=libc.so.6").stdout.strip())


@contextlib.contextmanager
def postgresql():
    """Yields the URL of a new server's database."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    # It refuses to run as root.
    user = {"user": "postgres", "group": "postgres"} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)
        run(programs / "initdb", "-N", "-A", "trust", "-U", "test", "-E", "UTF8", "data",
            cwd=folder, **user)  # fmt: skip
        command = [programs / "postgres", "-D", "data", "-h", "", "-k", folder]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL, **user) as server:
            try:
                ready = (programs / "pg_isready", "-h", folder, "-U", "test")
                wait_until(lambda: run(*ready, status=None).returncode == 0, "PostgreSQL")
                yield f"postgresql://test@/postgres?host={folder}"
            finally:
                server.send_signal(signal.SIGQUIT)
