"""Each allocation, open, read, write and mmap fails in turn, and no result is wrong for it.

Triage and upload have the most calls, and take a seeded sample unless TEST_SWEEP_ALL=1.
"""

import collections
import contextlib
import hashlib
import json
import os
import sys
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from support import ledger
from support.cores import crash
from support.pieces import enlarge
from support.servers import http_server
from support.tools import PROGRAMS, ROOT, gdbext, run, shell

EVERY = 100_000
KINDS = pytest.mark.parametrize("kind", ["memory", "files"])
# libdw links a split unit before anyone can give that a handler for a lack of memory.
LIBDW_EXITS = "libdw: Cannot allocate memory"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Two crashes of a stripped program, with compressed DWARF, part of it in a split unit.

    musl's few symbols keep the runs short.
    """
    folder = tmp_path_factory.mktemp("sweep")
    sources = PROGRAMS / "triage"
    shell(
        f"""gcc -shared -fPIC -O1 -fno-builtin {PROGRAMS}/refuse.c -o refuse.so -ldl
        mkdir symbols dumps src; cp {sources}/shop.c {sources}/cart.c src
        cd symbols; musl-gcc -g -gsplit-dwarf -O1 -c ../src/cart.c
        musl-gcc -g -gz -O1 -Wl,--build-id ../src/shop.c cart.o -o shop; rm cart.o
        strip shop -o ../shop""",
        folder,
    )
    for bug in ("total", "add"):
        run("zstd", "--rm", crash(folder, "./shop", bug), "-o", folder / f"dumps/core.{bug}.zst")
        os.utime(folder / f"dumps/core.{bug}.zst", (1e9, 1e9))
    names = {name: folder / name for name in ("symbols", "dumps", "src")}
    return SimpleNamespace(folder=folder, core=folder / "dumps/core.total.zst", **names)


def sweep(shop, job, kind, most, *arguments, env=None):
    """Return the run without a fault, and those with one, each with whether it `failed`."""
    most = EVERY if os.environ.get("TEST_SWEEP_ALL") else most
    env = {"LD_PRELOAD": shop.folder / "refuse.so", "PYTHONPATH": ROOT / "tests", **(env or {})}
    command = (sys.executable, "-m", "support.sweep", job, kind, most, *arguments)
    lines = run(*command, env=env, cwd=shop.folder, timeout=900).stdout.splitlines()
    right, *runs = (json.loads(line) for line in lines)
    assert not right["said"].count("Traceback")
    assert len(runs) == min(most, right["calls"]) > 5
    for each in runs:
        if LIBDW_EXITS in each["said"]:
            each.update(status=1, output="")
        assert each["status"] in (right["status"], 1), each
        assert "Traceback" not in each["said"], each
        each["failed"] = each["status"] == 1
    assert any(each["failed"] for each in runs)
    return right, runs


def check_error(each):
    """It names the machine's failure, and does not blame the input."""
    causes = ("memory", "Input/output error", "No space left", "Too many open files")
    assert any(cause in each["said"] + each["output"] for cause in causes), each


def report_in(each):
    """Another copy of a file may take the place of one that could not be opened."""
    report = json.loads(each["output"])
    return {
        **report,
        "modules": [{**module, "files": None, "source": None} for module in report["modules"]],
    }


@KINDS
@pytest.mark.parametrize("job", ["report", "session"])
def test_report(shop, job, kind):
    options = ("--format", "json", "--symbols") if job == "report" else ()
    check_reports(*sweep(shop, job, kind, EVERY, shop.core, *options, shop.symbols))


@pytest.fixture(scope="module")
def large_shop(shop):
    """Its core, and the program, which is published in pieces."""
    folder = shop.folder / "large"
    folder.mkdir()
    shell("musl-gcc -g -O1 -Wl,--build-id ../src/*.c -o shop", folder)
    program = enlarge(folder / "shop", folder / "built/shop")
    core = crash(folder, "./shop", "total")
    (folder / "shop").unlink()
    gdbext("symbols", "publish", program, "--to", folder / "store")
    return SimpleNamespace(core=core, program=program, store=folder / "store")


@KINDS
def test_pieces(shop, large_shop, kind):
    arguments = (large_shop.core, "--format", "json")
    check_reports(*sweep(shop, "report", kind, 50, *arguments, "--symbols", large_shop.store))
    server = {"DEBUGINFOD_URLS": f"file://{large_shop.store}"}
    check_reports(*sweep(shop, "report", kind, 40, *arguments, env=server))
    check_written_files(
        *sweep(shop, "symbols", kind, 20, "publish", large_shop.program, "--to", "out")
    )


def check_reports(right, runs):
    report = report_in(right)
    assert report["complete"]
    assert report["threads"][0]["frames"][0]["line"]
    for each in runs:
        assert report_in(each["next"]) == report, each
        if each["failed"]:
            check_error(each)
        elif report_in(each) != report:
            found = report_in(each)
            assert not found["complete"], each
            assert "Could not get the symbols" in "".join(found["warnings"]), each


@KINDS
def test_archive(shop, kind):
    packed = shop.folder / f"{kind}.tgz"
    shell(f"tar czf {packed} dumps/core.total.zst symbols/shop", shop.folder)
    right, runs = sweep(shop, "report", kind, 60, packed, "--format", "json")
    assert json.loads(right["output"])["modules"][0]["source"] == f"{packed}/symbols/shop"
    for each in runs:
        assert report_in(each["next"]) == report_in(right), each
        if each["failed"]:
            check_error(each)
        else:
            assert report_in(each) == report_in(right) or not report_in(each)["complete"], each


@KINDS
def test_heap(shop, kind):
    folder = shop.folder / f"heap-{kind}"
    folder.mkdir()
    run("zstd", "--rm", crash(folder, ledger.build(folder), 1, 2, 400, stack_kib=256))
    right, runs = sweep(shop, "heap", kind, 60, folder / "core.zst", "--format", "json")
    for each in runs:
        if each["failed"]:
            check_error(each)
        else:
            assert json.loads(each["output"])["groups"] == json.loads(right["output"])["groups"]


@KINDS
def test_triage(shop, kind):
    options = ("--format", "json", "-j", "1", "--symbols", shop.symbols)
    right, runs = sweep(shop, "triage", kind, 150, shop.dumps, *options)

    def bugs(each):
        return {(group["id"], *group["dumps"]) for group in json.loads(each["output"])["groups"]}

    assert len(bugs(right)) == 2
    for each in runs:
        assert each["next"]["output"] == right["output"], each
        if each["failed"]:
            check_error(each)
        if each["output"]:
            failed = json.loads(each["output"])["failed"]
            assert bugs(each) <= bugs(right), each
            assert len(bugs(each)) + len(failed) >= 2, each


def check_written_files(right, runs):
    assert right["files"]
    for each in runs:
        assert each["next"]["files"] == right["files"], each
        if each["failed"]:
            check_error(each)
            assert each["files"].items() <= right["files"].items(), each
        else:
            assert each["files"] == right["files"], each


@KINDS
def test_slim(shop, kind):
    check_written_files(*sweep(shop, "slim", kind, EVERY, shop.core, "-o", "out/slim"))


@KINDS
def test_publish(shop, kind):
    options = ("--to", "out", "--sources", "--source-root", shop.src)
    check_written_files(*sweep(shop, "symbols", kind, EVERY, "publish", shop.symbols, *options))


@KINDS
def test_upload(shop, kind):
    received = collections.defaultdict(set)

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            size = int(self.headers["Content-Length"])
            body = self.rfile.read(size)
            if len(body) < size:
                return
            digest = hashlib.sha256(body)
            received[self.path.split("/")[1]].add(digest.hexdigest())
            self.send_response(201)
            self.end_headers()
            with contextlib.suppress(OSError):
                self.wfile.write(json.dumps({"id": digest.hexdigest()}).encode())

        def log_message(self, *arguments):
            pass

    with http_server(Collector) as url:
        arguments = (url + "/{run}", shop.dumps)
        _, runs = sweep(shop, "upload", kind, 60, *arguments, env={"GDBEXT_TOKEN": "token"})
    assert len(received[f"{kind}0"]) == 2
    for each in runs:
        assert each["next"]["status"] == 0, each
        assert received[f"{kind}{each['victim']}"] == received[f"{kind}0"], each
