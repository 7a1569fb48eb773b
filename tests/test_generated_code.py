"""Generated code: gdb's JIT interface, perf maps, the JVM, and the ids of crashes in it."""

import functools
import json
import random
import shutil
import struct
from pathlib import Path
from typing import NamedTuple

import pytest

import gdbext as api
from support.cores import crash
from support.elfcore import Core
from support.stacks import unfolded
from support.tools import PROGRAMS, conda_prefix, functions, gdbext, report, run

SOURCES = PROGRAMS / "generated"


class Crashed(NamedTuple):
    core: Path
    pid: int
    function: int
    image: int


def line_of(file, marker):
    lines = (SOURCES / file).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* in {marker} */" in line)


def top(result):
    return result["threads"][0]["frames"][0]


def generated(result):
    return [f for f in result["threads"][0]["frames"] if f.get("language") == "generated"]


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    built = tmp_path_factory.mktemp("host")
    run("gcc", "-g", "-O1", SOURCES / "host.c", "-o", built / "host")
    run("gcc", "-g", "-O2", "-c", SOURCES / "queries.c", "-o", built / "queries.o")

    @functools.lru_cache(maxsize=None)
    def make(*arguments, run_number=0):
        folder = tmp_path_factory.mktemp("generated")
        core = crash(folder, built / "host", built / "queries.o", *arguments)
        lines = (folder / "output.txt").read_text().splitlines()
        said = next(line.split() for line in lines if line[:1].isdigit() and " 0x" in line)
        return Crashed(core, *(int(word, 0) for word in said))

    return make


def test_an_object_gives_names_lines_and_inlined_frames(hosted):
    result = report(hosted("by_price", "register", "1000").core)
    assert [(f["function"], f["line"], f["inlined"]) for f in generated(result)] == [
        ("price_of", line_of("queries.c", "price_of"), True),
        ("by_price", line_of("queries.c", "by_price"), False),
    ]
    assert functions(result["threads"][0])[2:4] == ["run_query", "main"]
    assert result["complete"]
    assert not result["warnings"]


@pytest.mark.parametrize(
    "options",
    [["--jit-kind=mcjit"], ["--jit-kind=orc-lazy"], ["--jit-kind=orc", "--jit-linker=jitlink"]],
    ids=["mcjit", "orc-lazy", "jitlink"],
)
def test_llvms_jit_compilers(tmp_path, options):
    run("clang", "-g", "-O1", "-S", "-emit-llvm", SOURCES / "sorts.c", "-o", tmp_path / "sorts.ll")
    core = crash(tmp_path, "lli", *options, "sorts.ll")
    result = report(core)
    assert [(f["function"], f["line"]) for f in generated(result)] == [
        (name, line_of("sorts.c", name)) for name in ("weight_of", "compare", "main")
    ]
    assert {frame["trust"] for frame in result["threads"][0]["frames"][1:8]} <= {"cfi", "tail-call"}
    assert result["fingerprint"]["inputs"][-1] == "frame sorts.c:weight_of"
    gdbext("slim", core, "-o", tmp_path / "slim.zst")
    core.unlink()
    assert generated(report(tmp_path / "slim.zst")) == generated(result)


def test_slim_keeps_names_but_no_constants(hosted, tmp_path):
    core, slim = hosted("by_price", "register", "1000").core, tmp_path / "slim.zst"
    gdbext("slim", core, "-o", slim)
    assert report(slim)["threads"] == report(core)["threads"]
    content = run("zstd", "-dc", slim, input=b"").stdout
    assert b"the user's query" in core.read_bytes()
    assert b"the user's query" not in content
    assert content.count(b"by_stock") <= 2  # in one image's symbols and DWARF, not in 1,000


@pytest.mark.parametrize("how", [["register"], []], ids=["named", "nameless"])
def test_an_id_follows_the_code_and_not_its_address(hosted, how, tmp_path):
    first, again = (hosted("by_price", *how, run_number=number) for number in range(2))
    other = hosted("by_stock", *how)
    gdbext("slim", first.core, "-o", tmp_path / "slim.zst")
    gdbext("report", "--format", "json", "-o", tmp_path / "saved.json", first.core)
    same = (first.core, again.core, tmp_path / "slim.zst", tmp_path / "saved.json")
    for key in ("id", "exact"):
        ids = {report(dump)["fingerprint"][key] for dump in same}
        assert len(ids) == 1
        assert report(other.core)["fingerprint"][key] not in ids


def assert_known_after_listing(folder, dumps, bugs):
    known = folder / "known.txt"
    known.touch()
    for update in (["--update-known"], []):
        done = gdbext("triage", *dumps, "--known", known, "--fail-on", "none", *update)
        assert f"{bugs} bug{'s' * (bugs > 1)}: 0 new, {bugs} known" in done.stdout
        assert "another gdbext.ini" not in done.stderr


def test_a_known_list_gives_the_same_ids(hosted, tmp_path):
    cases = [(name, *how) for name in ("by_price", "by_stock") for how in ([], ["register"])]
    assert_known_after_listing(tmp_path, [hosted(*case).core for case in cases], 4)


def test_nameless_code_says_how_to_get_names(hosted):
    result = report(hosted("by_stock").core)
    assert top(result)["function"] is None
    title = f"null-dereference in generated code {top(result)['code_hash']} < run_query"
    assert result["fingerprint"]["title"] == title
    assert not result["complete"]
    assert "perf map" in result["warnings"][0]


def test_a_damaged_image_gives_a_report(hosted, tmp_path):
    crashed, damaged = hosted("by_price", "register"), tmp_path / "core"
    content = crashed.core.read_bytes()
    load = next(
        each for each in Core(crashed.core).loads if each.address + each.size > crashed.image
    )
    start = content.index(load.data) + crashed.image - load.address
    table, count = struct.unpack_from("<40xQ12xH", content, start)
    chance, names = random.Random(1), set()
    with api.Session() as session:
        for _ in range(150):
            copy = bytearray(content)
            for _ in range(4):
                at = start + chance.choice([0, table]) + chance.randrange(64 * count)
                copy[at] = chance.choice([0, 1, 0xFF, chance.randrange(256)])
            damaged.write_bytes(copy)
            names.add(session.report(damaged).threads[0].frames[0].function)
    assert names >= {"price_of", "by_price", None}


def write_map(folder, crashed, *lines, pid=None):
    path = folder / f"perf-{pid or crashed.pid}.map"
    path.write_bytes("".join(lines).encode())
    return path


def test_the_last_line_for_an_address_wins(hosted, tmp_path):
    crashed, chance = hosted("by_stock"), random.Random(2)
    pc = int(top(report(crashed.core))["pc"], 16)
    with api.Session(symbols=[tmp_path]) as session:
        for _ in range(30):
            pieces = [(pc + chance.randint(-8, 4), chance.randint(0, 8)) for _ in range(6)]
            lines = (f"{start:x} {size:x} piece {i}\n" for i, (start, size) in enumerate(pieces))
            write_map(tmp_path, crashed, f"{pc + 99:x} 1 far\n", *lines)
            covering = [f"piece {i}" for i, (at, size) in enumerate(pieces) if 0 <= pc - at < size]
            found = session.report(crashed.core).threads[0].frames[0].function
            assert found == (covering[-1] if covering else None)


@pytest.mark.parametrize(
    ("text", "function", "file"),
    [
        ("\ufeff{at:X} 40 query 7\r\n", "query 7", None),
        ("junk\n\n{long}\n0x{at:016x} 0x0000040\tquery", "query", None),
        ("{many}{at:x} 40 query\n{long} {at:x} 40 no\n", "query", None),
        ("{at:x} 40 _ZN2db6filterEi\n", "db::filter(int)", None),
        ("{at:x} 40 JS:*get sum /my shop/cart.js:12:20\n", "get sum", "/my shop/cart.js"),
        ("{at:x} 40 LazyCompile:~ file:///cart.mjs:3:1\n", "{anonymous#3}", "file:///cart.mjs"),
        ("{at:x} 40 void A$$Lambda$1/0x00007f12c0.run()\n", "void A$$Lambda$1.run()", None),
    ],
)
def test_forms_of_a_map(hosted, tmp_path, text, function, file):
    crashed = hosted("by_stock")
    many = f"{crashed.function:x} 40 earlier\n" * 9000
    path = write_map(
        tmp_path, crashed, text.format(at=crashed.function, long="x" * 200_000, many=many)
    )
    result = report("--symbols", path, crashed.core)
    assert (top(result)["function"], top(result)["file"]) == (function, file)
    assert result["complete"]


def test_a_map_of_another_process_is_not_used(hosted, tmp_path):
    crashed = hosted("by_stock")
    line = f"{crashed.function:x} 40 query\n"
    elsewhere = [f"{0x1000_0000_0000 + 64 * i:x} 40 other\n" for i in range(20)]
    for lines, pid, why in (
        ([line], crashed.pid + 1, f"this process's map is perf-{crashed.pid}.map"),
        ([line, *elsewhere], None, "its addresses do not belong to this process"),
        (["<html>\n"], None, "it has no line of the form"),
    ):
        path = write_map(tmp_path, crashed, *lines, pid=pid)
        result = report("--symbols", path, crashed.core)
        assert top(result)["function"] is None
        assert result["warnings"][0].startswith(f"{path} is not used: {why}")


def node_report(folder, *arguments):
    folder.mkdir()
    node = conda_prefix("node22", "nodejs=22") / "bin" / "node"
    options = ("--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining")
    core = crash(folder, node, *options, "--predictable", SOURCES / "shop.js", *arguments)
    shutil.move(f"/tmp/perf-{report(core)['process']['pid']}.map", folder)
    result = report("--symbols", folder, core)
    assert not result["fingerprint"]["generic"]
    # Without the map, every function's call of process.abort() looks the same.
    assert report(core)["fingerprint"]["generic"]
    core.unlink()
    (folder / "saved.json").write_text(json.dumps(result))
    return result


def test_node(tmp_path):
    cold = node_report(tmp_path / "cold", "checkout", "0")
    hot = node_report(tmp_path / "hot", "checkout", "300000")
    other = node_report(tmp_path / "other", "refund", "0")
    for result in (cold, hot):
        own = [f["function"] for f in generated(result) if f["file"] == str(SOURCES / "shop.js")]
        assert own == ["checkout", "serve", "{anonymous#1}"]
        assert result["threads"][0]["stop"] == "outermost"
        assert result["fingerprint"]["title"] == "abort in node::Abort < checkout"
    assert cold["fingerprint"]["id"] == hot["fingerprint"]["id"] != other["fingerprint"]["id"]
    assert_known_after_listing(tmp_path, list(tmp_path.glob("*/saved.json")), 2)


@pytest.fixture(scope="module")
def depot(tmp_path_factory):
    classes = tmp_path_factory.mktemp("java")
    run("javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, SOURCES / "Depot.java")
    options = ("-Xmx16m", "-Xbatch", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:ErrorFile=hs.log")
    return ("java", *options, "-XX:CompileCommand=dontinline,Depot::*", "-cp", classes, "Depot")


def java_frames(result):
    frames = [each for each in unfolded(result["threads"][0]["frames"]) if each["role"] == "user"]
    return [each["function"] for each in frames if each.get("language") == "generated"]


@pytest.mark.parametrize(("method", "calls"), [("price", 0), ("price", 30000), ("stock", 30000)])
def test_a_jvms_crashed_thread_is_as_in_its_own_file(depot, tmp_path, method, calls):
    """Compiled code keeps no frame pointer, and the JVM may fault again as it writes that file."""
    core = crash(tmp_path, *depot, method, calls)
    result, logged = report(core), report(tmp_path / "hs.log")
    gdbext("slim", core, "-o", tmp_path / "slim")
    core.unlink()
    recursion = ["Depot.ping", "Depot.pong"] * 8
    expected = [f"Depot.{method}", "Depot.read", *recursion, "Depot.ping", "Depot.main"]
    assert java_frames(result) == java_frames(logged) == expected
    assert (result["crash"]["kind"], result["crash"]["address"]) == ("null-dereference", "0x8")
    assert result["fingerprint"]["title"].endswith(f" Depot.{method}")
    assert result["fingerprint"]["id"] == logged["fingerprint"]["id"]
    assert any("jhsdb" in warning for warning in result["warnings"])
    assert report(tmp_path / "slim")["threads"][0] == result["threads"][0]
    (tmp_path / "saved.json").write_text(json.dumps(result))
    assert_known_after_listing(tmp_path, [tmp_path / "saved.json"], 1)
