"""Symbols that are damaged, forbidden or changing, and what a session keeps of many builds."""

import itertools
import json
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace

import pytest

import gdbext as api
from gdbext.errors import MachineError
from gdbext.session import Session
from support.cores import crash
from support.damage import overwrite, place_of
from support.tools import NO_CORE, ROOT, gdb, gdbext, report, run, shell

SOURCE = """
static inline __attribute__((always_inline)) int price_of(volatile int *item) { return *item; }
__attribute__((noinline)) int cart_total(volatile int *item) { return price_of(item) + 1; }
int main(void) { return cart_total(0) + 1; }
"""
FILLER = "".join(f"int f{n}(int x) {{ return x * {n}; }}\n" for n in range(500))


def build(folder, flags="", compiler="gcc", source=SOURCE):
    """A crash of a stripped program, and its unstripped copy in symbols/."""
    (folder / "symbols").mkdir()
    (folder / "shop.c").write_text(source)
    shell(f"{compiler} -g -O1 {flags} shop.c -o symbols/shop; strip symbols/shop -o shop", folder)
    core, symbols = crash(folder, "./shop"), folder / "symbols"
    return SimpleNamespace(
        core=core,
        symbols=symbols,
        debug=symbols / "shop",
        report=lambda **options: report(core, "--symbols", symbols, **options),
    )


def cached_files():
    return sorted(Path(os.environ["XDG_CACHE_HOME"]).glob("gdbext/addresses/*"))


def check_named(found, file):
    assert not found["complete"]
    [failure] = found["failures"]
    assert str(file) in failure
    assert failure in found["warnings"]


@pytest.mark.parametrize(
    ("compiler", "flags"), [("gcc", ""), ("gcc", "-gz"), ("gcc", "-gdwarf-4"), ("clang", "")]
)
def test_zeros_in_a_debug_file_are_named_or_harmless(tmp_path, compiler, flags):
    """The session meets the repaired file each time, and must give the right report again."""
    shop = build(tmp_path, flags, compiler)
    whole = shop.debug.read_bytes()
    named = 0
    with Session([shop.symbols]) as session:
        right = session.report(shop.core)
        assert right.complete
        for name in (".debug_info", ".debug_abbrev", ".debug_line", ".debug_str"):
            start, size = place_of(shop.debug, name)
            for skip in range(0, size - 24, size // 5):
                overwrite(shop.debug, start + skip, bytes(min(128, size - skip)))
                found = session.report(shop.core)
                named += bool(found.failures)
                if found.failures:
                    check_named(found._asdict(), shop.debug)
                else:
                    assert found.fingerprint.id == right.fingerprint.id, (name, skip)
                overwrite(shop.debug, 0, whole)
                assert session.report(shop.core) == right
    assert named >= 12


def test_answers_from_a_damaged_file_are_not_cached(tmp_path):
    shop = build(tmp_path, "-gz", source=SOURCE + FILLER)
    overwrite(shop.debug, place_of(shop.debug, ".debug_line")[0] + 32, bytes(16))
    check_named(shop.report(), shop.debug)
    assert not [file for file in cached_files() if api.build_id(shop.debug) in file.name]
    check_named(shop.report(), shop.debug)


@pytest.mark.parametrize("split", [False, True])
def test_the_cache_does_not_outlive_damage_that_cannot_be_seen(tmp_path, split):
    shop = build(tmp_path, "-gsplit-dwarf" * split)
    [file] = shop.symbols.glob("*.dwo") if split else [shop.debug]
    whole, times = file.read_bytes(), file.stat()
    overwrite(file, 0, whole.replace(b"price_of", b"prize_of"))
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "prize_of" in str(shop.report())
    overwrite(file, 0, whole)
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "prize_of" not in str(shop.report())


def test_caches_of_earlier_versions_are_removed(tmp_path):
    shop = build(tmp_path)
    folder = Path(os.environ["XDG_CACHE_HOME"], "gdbext/addresses")
    folder.mkdir(parents=True)
    old = folder / f"{api.build_id(shop.debug)}-{shop.debug.stat().st_size}.v2"
    old.write_bytes(bytes(16))
    shop.report()
    assert cached_files()
    assert not old.exists()


@pytest.mark.parametrize("size", [0, 5000])
def test_a_stored_file_that_is_cut_short_is_named(tmp_path, size):
    shop = build(tmp_path)
    stored = shop.symbols / f"buildid/{api.build_id(shop.debug)}/debuginfo"
    stored.parent.mkdir(parents=True)
    os.truncate(shop.debug.rename(stored), size)
    check_named(shop.report(), stored)


@pytest.mark.parametrize("what", ["file", "folder"])
def test_a_forbidden_file_matters_only_if_no_other_will_do(tmp_path, what):
    shop = build(tmp_path)
    hidden = shop.symbols / "private"
    hidden.mkdir()
    shutil.copy(shop.debug, hidden)
    forbidden = hidden / "shop" if what == "file" else hidden
    forbidden.chmod(0)
    limited = ("setpriv", "--bounding-set=-dac_override,-dac_read_search") * (os.geteuid() == 0)
    command = (*limited, "gdbext", "report", shop.core, "--format", "json", "--symbols")
    try:
        assert json.loads(run(*command, shop.symbols).stdout)["complete"]
        shop.debug.unlink()
        check_named(json.loads(run(*command, shop.symbols).stdout), f"{forbidden} (Permission")
    finally:
        forbidden.chmod(0o700)


CHANGING_REPORT = """
import sys
from gdbext.errors import MachineError
from gdbext.session import Session
from support.servers import http_server
from http.server import BaseHTTPRequestHandler

def report_while_changing(core, symbols, change):
    debug = symbols + "/shop"
    whole = open(debug, "rb").read()
    changes = [change]

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            if changes:
                with open(debug, "r+b") as file:
                    file.truncate(0) if changes.pop() == "truncate" else file.write(whole[::-1])
            self.send_error(404)

        def log_message(self, *arguments):
            pass

    with http_server(Server) as url:
        session = Session([symbols], servers=[(url, None)], system_debug=symbols)
        try:
            print(session.report(core).fingerprint.title)
        except MachineError as error:
            print(error)
        with open(debug, "wb") as file:
            file.write(whole)
        print(session.report(core).fingerprint.title)
"""


@pytest.mark.parametrize("change", ["truncate", "overwrite"])
def test_a_file_that_changes_during_a_report_does_not_kill_gdb(tmp_path, change):
    """It changes when the server is asked for libc's symbols, after it has been mapped."""
    shop = build(tmp_path, source=SOURCE + FILLER)
    (tmp_path / "script.py").write_text(CHANGING_REPORT)
    done = gdb(
        f"python sys.path.append('{ROOT}/tests')",
        f"source {tmp_path}/script.py",
        f"python report_while_changing('{shop.core}', '{shop.symbols}', '{change}')",
    )
    first, second = done.stdout.splitlines()
    assert re.search("(changed|cut short) while it was being read", first)
    assert "price_of" in second


@pytest.mark.parametrize("replacement", ["/dev/null", "shop"])
def test_symbolize_outlives_the_program_that_it_names(tmp_path, replacement):
    shop = build(tmp_path, source=SOURCE + FILLER)
    starts = {
        name: int(at, 16) for at, name in re.findall(r"(\w+) T (\w+)", run("nm", shop.debug).stdout)
    }
    build_id = api.build_id(shop.debug)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["gdbext", "symbolize"], **pipes) as process:

        def symbolize(name):
            place = f"{shop.debug}+{starts[name]:#x}) (BuildId: {build_id}"
            process.stdin.write(f"    #0 {0x5500000000 + starts[name]:#x}  ({place})\n\nend\n")
            process.stdin.flush()
            return "".join(itertools.takewhile(lambda line: line != "end\n", process.stdout))

        assert "f1 " in symbolize("f1")
        shop.debug.write_bytes((tmp_path / replacement).read_bytes())
        assert "shop.c" not in symbolize("f400")
        process.stdin.close()
        assert process.wait(20) == 0


def test_faults_that_are_not_the_engines_reach_the_host(tmp_path):
    """Python's faulthandler stands in for gdb's own handler, and a signal comes from outside."""
    os.mkfifo(tmp_path / "pipe")
    script = "import gdbext, sys; gdbext.report(sys.argv[1])"
    command = (*NO_CORE, sys.executable, "-X", "faulthandler")
    with subprocess.Popen(
        [*command, "-c", script, tmp_path / "pipe"], stderr=subprocess.PIPE, cwd=tmp_path
    ) as process, open(tmp_path / "pipe", "wb"):
        process.send_signal(signal.SIGSEGV)
        assert process.wait(20) == -signal.SIGSEGV
        assert b"Fatal Python error: Segmentation fault" in process.stderr.read()


def test_a_heap_that_cannot_grow_in_place_is_no_lack_of_memory(tmp_path):
    """So it is under qemu-user, and there every malloc that takes more memory sets ENOMEM."""
    shop = build(tmp_path)
    script = (
        "import ctypes, gdbext, sys; libc = ctypes.CDLL(None); word = ctypes.c_long; "
        "libc.sbrk.restype = word; "
        "libc.mmap(word(libc.sbrk(word(0)) + 8191 & ~4095), word(4096), 0, 0x22, -1, word(0)); "
        "print(gdbext.report(sys.argv[1], symbols=[sys.argv[2]]).complete)"
    )
    assert (
        run(sys.executable, "-c", script, shop.core, shop.symbols, cwd=tmp_path).stdout == "True\n"
    )


def with_large_dwarf(program, size):
    """Compresses .debug_info, with so many zeros behind it."""
    image = bytearray(program.read_bytes())
    start, length = place_of(program, ".debug_info")
    header = image.rindex(struct.pack("<QQ", start, length)) - 16
    packed = zlib.compress(image[start : start + length] + bytes(size), 1)
    packed = struct.pack("<IIQQ", 1, 0, length + size, 1) + packed
    image += bytes(-len(image) % 8)
    struct.pack_into("<QQQQ", image, header, 0x800, 0, len(image), len(packed))
    return bytes(image + packed)


@pytest.mark.parametrize("mib", [1, 24])
def test_100_builds_take_at_most_twice_the_memory_of_one(tmp_path, mib):
    shop = build(tmp_path, compiler="musl-gcc -Wl,--build-id")
    first = bytes.fromhex(api.build_id(shop.debug))
    program, core = with_large_dwarf(shop.debug, mib << 20), shop.core.read_bytes()
    (tmp_path / "dumps").mkdir()
    for number in range(100):
        build_id = random.Random(number).getrandbits(160).to_bytes(20, "big")
        (shop.symbols / f"{number}").write_bytes(program.replace(first, build_id))
        (tmp_path / f"dumps/core.{number}").write_bytes(core.replace(first, build_id))

    def peak_kib(dumps):
        triage = ("gdbext", "triage", "-j", "1", "--symbols", shop.symbols, dumps)
        script = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        output = run(sys.executable, "-c", script, *triage).stdout
        assert "1 bug" in output
        assert "price_of" in output
        return int(output.split()[-1])

    one = peak_kib(tmp_path / "dumps/core.0")
    assert one > mib << 10
    assert peak_kib(tmp_path / "dumps") <= 2 * one
    shutil.rmtree(tmp_path / "dumps")


def test_a_slim_core_is_not_made_of_half_the_files(tmp_path):
    """It could not carry the warning, and the uploader never sends a dump twice."""
    shop = build(tmp_path)
    (tmp_path / "shop").unlink()
    servers = [((tmp_path / "store").as_uri(), None)]
    (tmp_path / f"store/buildid/{api.build_id(shop.debug)}").mkdir(parents=True)
    (tmp_path / f"store/buildid/{api.build_id(shop.debug)}/executable").write_text("<html>")
    refusal = pytest.raises(MachineError, match="sent another file")
    with Session(servers=servers) as session, open(tmp_path / "slim", "wb") as slim, refusal:
        session.slim(shop.core, slim.fileno())
    gdbext("slim", shop.core, "-o", tmp_path / "offline")


def test_every_allocation_is_recorded():
    for file in {*ROOT.glob("csrc/**/*.c")} - {*ROOT.glob("csrc/preload/**/*.c")}:
        code = re.sub(r'/\*.*?\*/|"(\\.|[^"\\\n])*"', "", file.read_text(), flags=re.DOTALL)
        calls = r"\b(?:[mc]alloc|realloc(?:array)?|strn?dup)\("
        bare = re.sub(rf"allocated\(\s*{calls}|volatile reserve = malloc", "", code)
        assert not re.search(calls, bare), f"{file}: pass the result through allocated()"


def test_code_that_was_zeroed_in_a_file_is_damage(tmp_path):
    padding = 'asm(".fill 2048, 1, 0x90");'
    source = f"#include <stdlib.h>\nint main(void) {{ {padding} if (rand()) abort(); {padding} }}"
    run("gcc", "-g", "-xc", "-", "-o", tmp_path / "app", input=source)
    core = crash(tmp_path, "./app")
    assert report(core)["complete"]
    start, size = place_of(tmp_path / "app", ".text")
    overwrite(tmp_path / "app", start + size // 2 - 1024, bytes(2048))
    found = report(core, status=None)
    assert not found["complete"]
    assert "part of its code is overwritten with zeros" in "".join(found["warnings"])
