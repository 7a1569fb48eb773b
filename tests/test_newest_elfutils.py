"""The newest libdw and libelf give the same reports as the system's."""

import re
import tempfile

import pytest
from test_damaged_symbols import CLANG, PACKAGE, SPLIT, crashed, with_zeros, wrecks_of
from test_names import CHAINS, FOLDING_COMPILERS, build_twins
from test_symbols import FORMS, build_and_crash

from support.cores import crash
from support.corpus import NAMES
from support.pieces import enlarge
from support.tools import PROGRAMS, conda_prefix, gdbext, run


@pytest.fixture(scope="module")
def libraries():
    return conda_prefix("elfutils", "elfutils") / "lib"


def cold_report(*arguments, **environment):
    with tempfile.TemporaryDirectory() as cache:
        environment["XDG_CACHE_HOME"] = cache
        done = gdbext("report", "--format", "json", *arguments, status=None, env=environment)
    assert '"frames"' in done.stdout, done.stderr
    return done.returncode, done.stdout, done.stderr


def preloaded(libraries):
    return {"LD_PRELOAD": f"{libraries}/libdw.so.1 {libraries}/libelf.so.1"}


def check_same(libraries, *arguments):
    assert cold_report(*arguments, **preloaded(libraries)) == cold_report(*arguments)


def test_the_engine_calls_the_newest_libraries(libraries, tmp_path):
    core = crashed(tmp_path, CLANG)
    *_, bindings = cold_report(core, **preloaded(libraries), LD_DEBUG="bindings")
    found = re.findall(r"file \S*gdbext\S* .* to (\S+) .* `(?:dwarf|dwelf|g?elf)_\w+'", bindings)
    assert set(found) == set(preloaded(libraries)["LD_PRELOAD"].split())


@pytest.mark.parametrize("name", NAMES)
def test_corpus(libraries, corpus, name):
    case = corpus(name)
    check_same(libraries, *case.symbols, case.zst)


@pytest.mark.parametrize("build", FORMS)
def test_forms_of_debug_information(libraries, tmp_path, build):
    check_same(libraries, "--symbols", tmp_path / "symbols", build_and_crash(tmp_path, build))


@pytest.mark.parametrize("compiler", ["g++ -gdwarf-4", "clang++ -gdwarf-5"])
def test_pieces(libraries, tmp_path, compiler):
    run(
        *compiler.split(),
        "-std=c++17",
        "-O2",
        PROGRAMS / "report/pointers.cc",
        "-o",
        tmp_path / "app",
    )
    core = crash(tmp_path, "./app", "chain")
    gdbext(
        "symbols",
        "publish",
        enlarge(tmp_path / "app", tmp_path / "large"),
        "--to",
        tmp_path / "store",
    )
    (tmp_path / "app").unlink()
    newest = cold_report("--symbols", tmp_path / "store", core, **preloaded(libraries))
    assert "order->customer->account" in newest[1]
    assert newest == cold_report("--symbols", tmp_path / "store", core)


@pytest.mark.parametrize("compiler", FOLDING_COMPILERS)
def test_folded_functions(libraries, tmp_path, compiler):
    build_twins(tmp_path, compiler)
    for choice in CHAINS:
        check_same(libraries, crash(tmp_path, "./app", choice))


@pytest.mark.parametrize(
    ("name", "commands"),
    [("shop", CLANG), ("shop.dwo", SPLIT.format("clang")), ("shop.dwp", PACKAGE)],
)
def test_damaged_files(libraries, tmp_path, name, commands):
    core, file = crashed(tmp_path, commands), tmp_path / name
    sections = re.findall(r"\] (\.debug_\S+)", run("readelf", "-SW", file).stdout)
    assert sections
    zeroed = [with_zeros(file, section, share) for section in sections for share in (0.5, 1)]
    for content in (*wrecks_of(file).values(), *zeroed):
        file.write_bytes(content)
        check_same(libraries, core)
