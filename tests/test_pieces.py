"""A large build is published in pieces too, and they give the answers of the whole file."""

import json
import os
import re
import shutil
import struct
import zlib
from pathlib import Path
from types import SimpleNamespace

import pytest
from test_pointers import CHAIN, DEBUG_FORMATS, GCC, SOME

import gdbext as api
from gdbext._native import to_json
from gdbext.session import Session
from support import pieces
from support.collector import Collector
from support.cores import crash
from support.corpus import NAMES
from support.pieces import PIECES, enlarge, pieces_of
from support.servers import debuginfod
from support.stores import (
    build_id,
    contents,
    entry,
    logged_requests,
    nginx,
    scripted_store,
    symbols,
    tiny,
)
from support.symbolizers import function_symbols, random_addresses
from support.tools import PROGRAMS, ROOT, gdb, gdbext, report, run, shell

SOURCE = PROGRAMS / "report/pointers.cc"
DOWNLOADS = "DEBUGINFOD_CACHE_PATH"


def findings(found):
    """A report without the places that its files came from."""
    places = dict.fromkeys(("files", "source", "tried"))
    modules = [{**module, **places} for module in found["modules"]]
    # A site holds a line of source, which is read only beside a local build.
    fingerprint = {**found["fingerprint"], "site": None}
    warnings = [warning.partition(" Tried: ")[0] for warning in found["warnings"]]
    return {**found, "modules": modules, "fingerprint": fingerprint, "warnings": warnings}


def whole_downloads(work):
    """Call this once nginx has ended, when its log is whole."""
    rows = map(str.split, (work / "access.log").read_text().splitlines())
    return [path for _, path, status, _ in rows if status == "200"]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """A C++ program that is only in the store, with two cores and their reports."""
    folder = tmp_path_factory.mktemp("app")
    run(*GCC.split(), "-g", SOURCE, "-o", folder / "app")
    program = enlarge(folder / "app", folder / "built/app")
    cores = [crash(folder, "./app", how).rename(folder / how) for how in ("chain", "element")]
    (folder / "app").unlink()
    symbols("publish", program, "--to", folder / "store")
    caches = {"XDG_CACHE_HOME": folder / "cache"}
    truths = [findings(report("--symbols", program, core, env=caches)) for core in cores]
    assert truths[0]["crash"]["pointer"]["expression"] in CHAIN
    return SimpleNamespace(
        program=program, store=folder / "store", cores=cores, core=cores[0], truths=truths
    )


@pytest.fixture
def store(app, tmp_path):
    """A copy to change."""
    return shutil.copytree(app.store, tmp_path / "store")


def report_from(url, *arguments, env=(), **options):
    return report(*arguments, env={"DEBUGINFOD_URLS": url, **dict(env)}, **options)


def analyse(core, root, *stores):
    """Only the system's libraries are found by their paths."""
    with Session(stores, sysroot=root, recorded_paths=False, system_debug=root) as session:
        return findings(json.loads(to_json(session.report(core))))


def check_equal_reports(cores, built, tmp_path, monkeypatch):
    root, whole, store = tmp_path / "root", tmp_path / "whole", tmp_path / "store"
    root.mkdir()
    for name in ("lib", "lib32", "usr"):
        (root / name).symlink_to(f"/{name}")
    symbols("publish", *built, "--to", whole, "--no-pieces")
    symbols("publish", *built, "--to", store)
    assert not list(whole.rglob(".gdbext-pieces"))
    truths = [analyse(core, root, whole) for core in cores]
    assert [analyse(core, root, store) for core in cores] == truths
    with nginx(tmp_path / "nginx", store) as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        assert [analyse(core, root) for core in cores] == truths
    large = [
        path
        for path in whole_downloads(tmp_path / "nginx")
        if (store / path[1:]).stat().st_size > 2 << 20
    ]
    assert not large
    return truths


def test_the_corpus(corpus, tmp_path, monkeypatch):
    cases = [corpus(name) for name in NAMES if name not in ("dwz", "split-dwarf")]
    built = []
    for case in cases:
        for file in case.folder.rglob("*"):
            is_elf = file.is_file() and file.name != "core" and file.read_bytes()[:4] == b"\x7fELF"
            if is_elf and b".debug_info" in file.read_bytes() and api.build_id(file):
                built.append(enlarge(file, tmp_path / f"built/{len(built)}", len(built) % 4 > 0))
    truths = check_equal_reports([case.zst for case in cases], built, tmp_path, monkeypatch)
    frames = [frame for each in truths for thread in each["threads"] for frame in thread["frames"]]
    assert sum(frame["line"] is not None for frame in frames) > 200
    assert any(frame["trust"] == "tail-call" for frame in frames)
    assert len(list((tmp_path / "store").rglob(".gdbext-pieces"))) > 40


@pytest.mark.parametrize("form", ["dwz", "clang, split", "LTO, at a fixed address"])
def test_pointers_in_each_form_of_dwarf(form, tmp_path, monkeypatch):
    shutil.copy(SOURCE, tmp_path / "app.cc")
    shell(DEBUG_FORMATS[form], tmp_path)
    cores = [crash(tmp_path, "./app", how).rename(tmp_path / how) for how in SOME]
    if form == "dwz":
        # objcopy would drop the sections of a file that has no others.
        with open(tmp_path / "common", "ab") as common:
            common.write(bytes(2 << 20))
    built = [enlarge(tmp_path / "app", tmp_path / "large")]
    truths = check_equal_reports(cores, built, tmp_path, monkeypatch)
    assert all(each["crash"]["pointer"]["expression"] for each in truths)
    assert len(list((tmp_path / "store").rglob(".gdbext-pieces"))) == 1 + (form == "dwz")


@pytest.mark.parametrize("linker", ["gold", "lld"])
def test_every_address_of_folded_code(linker, tmp_path):
    flags = ("-g", "-O2", "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all,--build-id")
    run("gcc", *flags, *PROGRAMS.glob("folded/*.c"), "-o", tmp_path / "app")
    program = enlarge(tmp_path / "app", tmp_path / "large")
    symbols("publish", program, "--to", tmp_path / "store")
    functions = function_symbols(program)
    end = max(start + size for start, size, _ in functions)
    check_addresses(program, tmp_path / "store", range(min(functions)[0] - 64, end + 64))


def check_addresses(program, store, addresses):
    listing = "".join(f"{address:#x}\n" for address in addresses)
    stored = entry(store, program) / "debuginfo"
    whole, published = (
        gdbext("symbolize", "--exe", file, input=listing, status=None).stdout
        for file in (program, stored)
    )
    assert re.search(r"\.(c|cc|h):\d+", whole)
    assert published == whole


def test_random_addresses(app):
    check_addresses(app.program, app.store, random_addresses(app.program, 20_000))


def test_random_addresses_of_a_streamed_file(tmp_path):
    """Three times libc's .debug_info is enough to be streamed, unless a batch needs most of it."""
    libc = "/lib/x86_64-linux-gnu/libc.so.6"
    name = build_id(libc)
    debug = Path(f"/usr/lib/debug/.build-id/{name[:2]}/{name[2:]}.debug")
    run("objcopy", "--decompress-debug-sections", debug, tmp_path / "plain")
    symbols("publish", tmp_path / "plain", "--to", tmp_path / "store")
    script = """
        objcopy --dump-section .debug_info=info plain; cat info info info > thrice
        objcopy --update-section .debug_info=thrice plain large
        objcopy --compress-debug-sections=zlib large
    """
    run("sh", "-ec", script, cwd=tmp_path)
    assert (tmp_path / "thrice").stat().st_size > 16 << 20
    addresses = random_addresses(debug, 20_000)
    check_addresses(tmp_path / "large", tmp_path / "store", addresses[:300])
    check_addresses(tmp_path / "large", tmp_path / "store", addresses)


def test_dwarf_is_read_only_through_the_calls_that_fill_it_in():
    """libdw would read zeros from a block that has not been needed yet."""
    calls = r"\bdwarf_(diename|formstring|formref_die|getsrc\w*|decl_file|getlocation\w*)\("
    users = {
        file.stem for file in (ROOT / "csrc").rglob("*.c") if re.search(calls, file.read_text())
    }
    assert users == {"names", "references"}  # the latter opens whole files


def test_little_is_downloaded_and_nothing_twice(app, tmp_path):
    rules = 'if ($http_authorization != "Bearer secret") { return 401; }'
    with nginx(tmp_path / "nginx", app.store, rules) as url:
        env = {"GDBEXT_READ_TOKENS": f"{url}=secret"}
        assert findings(report_from(url, app.core, env=env)) == app.truths[0]
        first = logged_requests(tmp_path / "nginx", url)
        shutil.rmtree(os.environ["XDG_CACHE_HOME"])
        assert findings(report_from(url, app.core, env=env)) == app.truths[0]
        second = logged_requests(tmp_path / "nginx", url)[len(first) :]
    own = f"/buildid/{build_id(app.program)}/"
    assert not [path for _, path, *_ in second if own in path]
    assert sum(int(size) for *_, size in first) < app.program.stat().st_size / 10
    cached = [file.name for file in Path(os.environ[DOWNLOADS]).glob(f"{own[9:]}*")]
    # libdebuginfod cleans those.
    assert cached and all(name.startswith("source") for name in cached)


def test_a_token_does_not_follow_a_redirect_to_another_server(app, tmp_path):
    refusal = "if ($http_authorization) { return 500; }"
    with nginx(tmp_path / "storage", app.store, refusal) as storage:
        rules = f"return 307 {storage}$uri;"
        with nginx(tmp_path / "front", tmp_path, rules) as url:
            env = {"GDBEXT_READ_TOKENS": f"{url}=secret"}
            assert findings(report_from(url, app.core, env=env)) == app.truths[0]
    assert not whole_downloads(tmp_path / "storage")


def test_gdb_and_fetch_get_whole_files(app, tmp_path, monkeypatch):
    with nginx(tmp_path / "nginx", app.store) as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        commands = (f"crash-report {app.core}", f"crash-load {app.core}", "print order->customer")
        assert "(Customer *) 0x" in gdb(*commands).stdout
        fetched = api.fetch(build_id(app.program))
    assert Path(fetched).read_bytes() == app.program.read_bytes()


def test_the_collector(app, tmp_path):
    with Collector(tmp_path / "data") as collector:
        collector.publish(app.program)
        assert "1 already there" in collector.publish(app.program).stdout
        env = {"GDBEXT_READ_TOKENS": f"{collector.url}={collector.tokens['read']}"}
        assert findings(report_from(collector.url, app.core, env=env)) == app.truths[0]
    assert not list(Path(os.environ[DOWNLOADS]).glob("*/debuginfo"))


def test_a_folder_as_a_server(app):
    assert findings(report_from(f"file://{app.store}", app.core)) == app.truths[0]
    assert not list(Path(os.environ[DOWNLOADS]).glob("*/debuginfo"))


def test_a_server_without_ranges_is_asked_once(app):
    with scripted_store() as (url, _, requests):
        symbols("publish", app.program, "--to", url)
        requests.clear()
        assert findings(report_from(url, app.core)) == app.truths[0]
    own = [
        path for _, path, _ in requests if build_id(app.program) in path and "releases" not in path
    ]
    assert [path for path in own if "/source/" not in path or PIECES in path] == [own[0]]
    with debuginfod(app.store) as url:
        shutil.rmtree(os.environ[DOWNLOADS])
        assert findings(report_from(url, app.core)) == app.truths[0]


def with_field(content, offset, value):
    changed = bytearray(content)
    struct.pack_into("<I", changed, offset, value)
    tables_end = next(pieces.blocks_in(content)).start
    struct.pack_into("<I", changed, 12, zlib.crc32(changed[pieces.SIZE_AT : tables_end]))
    return changed


UNUSABLE = {
    "absent, as in a store of 0.2.0": None,
    "empty": lambda content: b"",
    "cut in its tables": lambda content: content[:200],
    "cut in its last blocks": lambda content: content[: len(content) * 2 // 3],
    "a damaged table": lambda content: content[:300] + b"\xff" * 4 + content[304:],
    "another build's": lambda content: with_field(content, 88, 0),
    "a later format": lambda content: with_field(content, 8, 2),
    "earlier answers": lambda content: with_field(content, pieces.ANSWERS_VERSION_AT, 1),
}


@pytest.mark.parametrize("how", UNUSABLE)
def test_unusable_pieces_change_no_answer(app, store, tmp_path, how):
    file = pieces_of(store, app.program)
    right = file.read_bytes()
    file.unlink()
    if UNUSABLE[how]:
        file.write_bytes(UNUSABLE[how](right))
    assert findings(report("--symbols", store, app.core)) == app.truths[0]
    with nginx(tmp_path / "nginx", store) as url:
        assert findings(report_from(url, app.core)) == app.truths[0]
    symbols("publish", app.program, "--to", store, "--repair")
    assert (file.read_bytes() == right) == (how != "a later format")


def test_pieces_of_another_form_of_the_build_are_not_used(app, store, tmp_path):
    stored = entry(store, app.program) / "debuginfo"
    run("objcopy", "--add-section", f".more={SOURCE}", stored)
    shutil.copy(stored, stored.with_name("executable"))
    pieces.damage(pieces_of(store, app.program), pieces.ANSWERS)
    assert findings(report("--symbols", store, app.core)) == app.truths[0]
    with nginx(tmp_path / "nginx", store) as url:
        assert findings(report_from(url, app.core)) == app.truths[0]


def test_pieces_are_renewed_with_their_file_even_if_none_are_wanted(app, tmp_path):
    poorer, store = tmp_path / "poorer", tmp_path / "store"
    run("objcopy", "--strip-all", "--keep-section=.debug*", app.program, poorer)
    symbols("publish", poorer, "--to", store)
    warnings = report("--symbols", store, app.core, status=None)["warnings"]
    assert any("has no symbol table" in warning for warning in warnings)
    symbols("publish", app.program, "--to", store, "--no-pieces")
    stored, right = (pieces_of(each, app.program).read_bytes() for each in (store, app.store))
    assert stored == right


def check_failed(found, truth, advice):
    """Whatever it still says is right."""
    assert not found["complete"]
    assert re.search(f"Could not get the symbols of app .*{advice}", "".join(found["warnings"]))
    assert "expression" not in found["crash"].get("pointer", {})
    lines = {(frame["pc"], frame["line"]) for frame in truth["threads"][0]["frames"]}
    for frame in found["threads"][0]["frames"]:
        assert frame["line"] is None or (frame["pc"], frame["line"]) in lines


@pytest.mark.parametrize(
    "kind", [pieces.ANSWERS, pieces.UNIT_ROOTS, pieces.WHOLE_SECTION, pieces.SPARSE_SECTION]
)
def test_a_damaged_piece_is_a_failure_until_it_is_repaired(app, store, tmp_path, kind):
    pieces.damage(pieces_of(store, app.program), kind)
    check_failed(report("--symbols", store, app.core, status=None), app.truths[0], "--repair")
    with nginx(tmp_path / "nginx", store) as url:
        check_failed(report_from(url, app.core, status=None), app.truths[0], "download a new copy")
        run("strip", app.program, "-o", tmp_path / "shipped")
        refusal = symbols("verify", tmp_path / "shipped", "--symbols", url, status=3)
        assert "are damaged" in refusal.stdout + refusal.stderr
        symbols("publish", tmp_path / "shipped", "--to", url)
        symbols("verify", tmp_path / "shipped", "--symbols", url)
        assert findings(report_from(url, app.core)) == app.truths[0]
    assert findings(report("--symbols", store, app.core)) == app.truths[0]


@pytest.mark.parametrize("answer", ["return 503", "return 404", "return 200 whole"])
def test_a_failed_range_is_a_failure_and_is_not_kept(app, store, tmp_path, answer):
    content = pieces_of(store, app.program).read_bytes()
    start = next(each for each in pieces.blocks_in(content) if each.kind == pieces.ANSWERS).start
    rules = f'if ($http_range ~ "={start}-") {{ {answer}; }}'
    env = {"DEBUGINFOD_RETRY_LIMIT": 0}
    with nginx(tmp_path / "failing", store, rules) as url:
        check_failed(report_from(url, app.core, env=env, status=None), app.truths[0], "try again")
    with nginx(tmp_path / "nginx", app.store) as url:
        assert findings(report_from(url, app.core)) == app.truths[0]


def test_offline_with_some_pieces(app, tmp_path):
    with nginx(tmp_path / "nginx", app.store) as url:
        gdbext(
            "symbolize",
            "--build-id",
            build_id(app.program),
            "0x10",
            env={"DEBUGINFOD_URLS": url},
            status=None,
        )
        check_failed(report("--offline", app.core, status=None), app.truths[0], "--offline")
        assert findings(report_from(url, app.core)) == app.truths[0]
    assert findings(report("--offline", app.core)) == app.truths[0]


def test_offline_a_partial_download_is_not_taken_for_a_lack_of_dwarf(app, tmp_path):
    with nginx(tmp_path / "nginx", app.store) as url:
        report_from(url, app.core)
    full = report("--offline", "--full", app.core, status=None)
    check_failed(full, app.truths[0], "--offline")
    # A failed range can leave only the outline of the code.
    (Path(os.environ[DOWNLOADS]) / build_id(app.program) / "source-outline-debuginfo").unlink()
    check_failed(report("--offline", app.core, status=None), app.truths[0], "--offline")


def test_code_that_is_published_later_is_used_with_the_same_cache(app, tmp_path):
    store = tmp_path / "store"
    run("objcopy", "--only-keep-debug", app.program, tmp_path / "app.debug")
    run("strip", app.program, "-o", tmp_path / "app")
    symbols("publish", tmp_path / "app.debug", "--to", store)
    with nginx(tmp_path / "nginx", store) as url:
        report_from(url, app.core, status=None)
        assert list(Path(os.environ[DOWNLOADS]).glob("*/source-pieces"))
        symbols("publish", tmp_path / "app", "--to", store)
        assert findings(report_from(url, app.core)) == app.truths[0]


def test_the_store_keeps_them_with_their_build(app, tmp_path):
    store, other = tmp_path / "store", tmp_path / "other"
    small = tiny(tmp_path / "small")
    run("objcopy", "--only-keep-debug", app.program, tmp_path / "app.debug")
    run("strip", app.program, "-o", tmp_path / "app")
    symbols("publish", tmp_path / "app.debug", small, "--to", store, "--label", "nightly")
    assert not pieces_of(store, small).exists()
    without_code = pieces_of(store, app.program).stat().st_size
    symbols("publish", tmp_path / "app", "--to", store, "--label", "nightly")
    assert pieces_of(store, app.program).stat().st_size > without_code
    before = contents(store / "buildid" / build_id(app.program) / "source")
    symbols(
        "publish", tmp_path / "app", tmp_path / "app.debug", "--to", store, "--label", "nightly"
    )
    assert contents(store / "buildid" / build_id(app.program) / "source") == before
    assert "pieces" not in symbols("list", store).stdout.replace(str(store), "")
    symbols("publish", store, "--to", other)
    assert pieces_of(other, app.program).read_bytes() == pieces_of(store, app.program).read_bytes()
    symbols("prune", store, "--label", "nightly", "--yes")
    assert not list(store.rglob(".gdbext-pieces"))
