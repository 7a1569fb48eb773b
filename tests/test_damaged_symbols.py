"""Damage that could pass for absence, and failures that do not matter."""

import shutil
from http.server import BaseHTTPRequestHandler

import pytest
from test_failures import SOURCE, check_named

import gdbext as api
from gdbext.session import Session
from support.cores import crash
from support.damage import overwrite, place_of
from support.servers import http_server
from support.tools import gdbext, report, run, shell

WRECKS = {
    "empty": lambda whole: b"",
    "cut in the header": lambda whole: whole[:20],
    "cut at the end": lambda whole: whole[:-100],
    "zeros": lambda whole: bytes(len(whole)),
    "zeros at the end": lambda whole: whole[:-300] + bytes(300),
}
SEPARATE = (
    "gcc -g -O1 shop.c -o shop; objcopy --only-keep-debug shop shop.dbg; "
    "objcopy --strip-all --add-gnu-debuglink=shop.dbg shop"
)
PACKAGE = "gcc -g -gdwarf-4 -gsplit-dwarf -O1 shop.c -o shop; dwp -e shop; rm *.dwo"
SPLIT = "{} -g -gdwarf-5 -gsplit-dwarf -O1 -c shop.c; gcc shop.o -o shop"
CLANG = "clang -g -gdwarf-5 -O1 shop.c -o shop"


def crashed(folder, commands, source=SOURCE):
    (folder / "shop.c").write_text(source)
    shell(commands, folder)
    return crash(folder, "./shop")


def check_each_is_named(core, file, contents):
    whole, right = file.read_bytes(), api.report(core)
    assert right.complete
    for name, content in contents.items():
        file.write_bytes(content)
        found = api.report(core)
        assert found.failures, name
        check_named(found._asdict(), file)
        assert "DEBUGINFOD_URLS" not in "".join(found.warnings), name
        file.write_bytes(whole)
        assert api.report(core) == right


def wrecks_of(file):
    return {name: wreck(file.read_bytes()) for name, wreck in WRECKS.items()}


def with_zeros(file, name, share=1):
    """Its content, with that share of the section's end zeroed."""
    start, size = place_of(file, name)
    count = int(size * share)
    whole = file.read_bytes()
    return whole[: start + size - count] + bytes(count) + whole[start + size :]


@pytest.mark.parametrize(
    ("name", "commands"),
    [
        ("shop", "gcc -g -O1 shop.c -o shop"),
        ("shop.dbg", SEPARATE),
        ("shop.dwo", SPLIT.format("gcc")),
        ("shop.dwp", PACKAGE),
        ("common", "gcc -g -O1 shop.c -o shop; cp shop twin; dwz -m common shop twin"),
    ],
)
def test_a_wrecked_file_is_not_taken_for_a_missing_one(tmp_path, name, commands):
    core = crashed(tmp_path, commands)
    check_each_is_named(core, tmp_path / name, wrecks_of(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "commands"),
    [("shop", "gcc -g -O1 shop.c -o shop"), ("shop.dbg", SEPARATE), ("shop.dwp", PACKAGE)],
)
def test_a_wrecked_file_under_symbols_is_known_by_its_name(tmp_path, name, commands):
    core = crashed(tmp_path, commands)
    (tmp_path / "symbols/deep").mkdir(parents=True)
    file = (tmp_path / name).rename(tmp_path / "symbols/deep" / name)
    for content in wrecks_of(file).values():
        file.write_bytes(content)
        with Session([tmp_path / "symbols"]) as session:
            check_named(session.report(core)._asdict(), file)


def test_a_wreck_does_not_matter_beside_a_whole_copy_and_a_script_is_none(tmp_path):
    core = crashed(tmp_path, "gcc -g -O1 shop.c -o shop; mkdir symbols; cp shop symbols")
    (tmp_path / "shop").write_bytes(b"")
    found = report(core, "--symbols", tmp_path / "symbols")
    assert found["complete"]
    assert not found["warnings"]
    (tmp_path / "shop").write_text("#!/bin/sh\n")
    assert not report(core).get("failures")


@pytest.mark.parametrize(
    ("name", "commands", "sections"),
    [
        ("shop", CLANG, ".debug_addr .debug_str_offsets .shstrtab .strtab"),
        ("shop", SPLIT.format("clang"), ".debug_addr .debug_str_offsets .debug_str"),
        ("shop.dwo", SPLIT.format("clang"), ".debug_info.dwo .debug_str_offsets.dwo"),
        (
            "shop.dwo",
            SPLIT.format("gcc"),
            ".debug_abbrev.dwo .debug_str_offsets.dwo .debug_str.dwo",
        ),
        ("shop.dwp", PACKAGE, ".debug_info.dwo .debug_cu_index .debug_str_offsets.dwo"),
    ],
)
def test_a_zeroed_section_is_named(tmp_path, name, commands, sections):
    core, file = crashed(tmp_path, commands), tmp_path / name
    check_each_is_named(core, file, {each: with_zeros(file, each) for each in sections.split()})


def test_zeros_behind_a_whole_header_are_named(tmp_path):
    core, file = crashed(tmp_path, CLANG), tmp_path / "shop"
    tables = (".debug_addr", ".debug_str_offsets")
    check_each_is_named(core, file, {each: with_zeros(file, each, 0.5) for each in tables})


def test_code_that_the_linker_dropped_is_no_damage(tmp_path):
    unused = "".join(f"int unused{n}(int x) {{ return x * {n}; }}\n" for n in range(2, 9))
    core = crashed(tmp_path, f"{CLANG} -ffunction-sections -Wl,--gc-sections", SOURCE + unused)
    assert report(core)["complete"]


@pytest.mark.parametrize(
    ("commands", "name"),
    [
        (CLANG, ".debug_addr"),
        (CLANG, ".debug_str_offsets"),
        (CLANG, ".shstrtab"),
        (SPLIT.format("gcc"), ".debug_str_offsets.dwo"),
    ],
)
def test_verify_rejects_a_zeroed_section_and_publishing_repairs_it(tmp_path, commands, name):
    (tmp_path / "shop.c").write_text(SOURCE)
    shell(f"{commands}; strip shop -o shipped", tmp_path)
    store = tmp_path / "store"
    publish = ("symbols", "publish", tmp_path / "shop", "--to", store)
    verify = ("symbols", "verify", tmp_path / "shipped", "--symbols", store)
    gdbext(*publish)
    gdbext(*verify)
    pattern = "?" * 16 if name.endswith(".dwo") else api.build_id(tmp_path / "shop")
    [stored] = store.glob(f"buildid/{pattern}/debuginfo")
    stored.chmod(0o644)
    overwrite(stored, 0, with_zeros(stored, name))
    done = gdbext(*verify, status=3)
    assert "damaged" in done.stdout + done.stderr
    gdbext(*publish, "--repair")
    gdbext(*verify)


def test_a_missing_split_unit_matters_where_it_decides_the_id(tmp_path):
    inner, outer = SOURCE.split("int main")
    (tmp_path / "main.c").write_text(f"int cart_total(volatile int *);\nint main{outer}")
    core = crashed(tmp_path, "gcc -g -gsplit-dwarf -O1 -c *.c; gcc *.o -o shop", inner)
    right = report(core)
    (tmp_path / "main.dwo").unlink()
    found = report(core)
    assert found["complete"]
    assert found["fingerprint"]["id"] == right["fingerprint"]["id"]
    (tmp_path / "shop.dwo").unlink()
    found = report(core)
    assert not found["complete"]
    assert not found.get("failures")
    assert "shop.dwo" in "".join(found["warnings"])


def answering(status, body=b""):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    return http_server(Handler)


def served_by(url, empty_folder):
    return Session(servers=[(url, None)], system_debug=str(empty_folder))


@pytest.mark.parametrize("status", [403, 503])
def test_a_server_fault_for_the_runtimes_debug_information_is_a_warning(
    tmp_path, monkeypatch, status
):
    monkeypatch.setenv("DEBUGINFOD_RETRY_LIMIT", "0")
    core = crashed(tmp_path, "gcc -g -O1 shop.c -o shop")
    with answering(status) as url, served_by(url, tmp_path) as session:
        found = session.report(core)
        with open(tmp_path / "slim", "wb") as slim:
            session.slim(core, slim.fileno())
    assert found.complete
    assert not found.failures
    assert f"libc.so.6 from {url} (HTTP status {status}" in "".join(found.warnings)
    assert report(tmp_path / "slim")["fingerprint"]["id"] == found.fingerprint.id


def test_a_server_fault_for_the_library_that_crashed_is_a_failure(tmp_path):
    source = "#include <zlib.h>\nint main(void) { return adler32(1, (void *)8, 64) == 1; }"
    core = crashed(tmp_path, "gcc -g shop.c -o shop -lz", source)
    with answering(403) as url, served_by(url, tmp_path) as session:
        check_named(session.report(core)._asdict(), "libz.so")


def test_a_damaged_download_gets_one_warning_with_advice_that_fits(tmp_path):
    core = crashed(tmp_path, f"{CLANG}; mkdir hidden; cp shop hidden; strip shop")
    file = tmp_path / "hidden/shop"
    bodies = {
        "cut short or damaged": file.read_bytes()[:-100],
        "download a new copy": with_zeros(file, ".debug_addr"),
    }
    for advice, body in bodies.items():
        with answering(200, body) as url, Session(servers=[(url, None)]) as session:
            [warning] = [each for each in session.report(core).warnings if " shop " in each]
        assert advice in warning


@pytest.mark.parametrize("call", [1, 2, 3])
def test_a_failed_stat_is_no_lack_of_memory(tmp_path, call):
    core = crashed(tmp_path, "gcc -g -O1 shop.c -o shop")
    fault = f"inject=newfstatat,fstat,statx:error=EIO:when={call}"
    strace = ("strace", "-fqq", "-o", tmp_path / "log", "-P", tmp_path / "shop", "-e", fault)
    done = run(*strace, shutil.which("gdbext"), "report", core, status=None)
    assert "memory" not in done.stderr
    assert "Input/output error" in done.stdout + done.stderr or "price_of" in done.stdout
