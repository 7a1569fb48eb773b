"""A frame's name where the plain reading of the symbols gives another, or none."""

import os
import re
from pathlib import Path

import pytest

from support.cores import crash
from support.corpus import bare_name
from support.tools import PROGRAMS, functions, gdbext, report, run, shell

LINKER_FOLDS = "-ffunction-sections -Wl,--icf=all -fuse-ld="
CHAINS = {
    "order": ["order_read", "order_total", "order_report", "main"],
    "invoice": ["invoice_read", "invoice_total", "invoice_report", "main"],
    "refund": ["refund_total", "refund_report", "main"],
    "forward": ["invoice_read", "invoice_total", "invoice_report", "forward", "main"],
}
FOLDING_COMPILERS = [
    f"gcc -g -fno-ipa-icf {LINKER_FOLDS}gold",
    f"gcc -g -fno-ipa-icf {LINKER_FOLDS}lld",
    f"g++ -gdwarf-4 -fno-ipa-icf {LINKER_FOLDS}gold",
    f"g++ -gdwarf-4 -fno-ipa-icf {LINKER_FOLDS}lld",
    f"clang -gdwarf-4 {LINKER_FOLDS}lld",
    f"clang -g {LINKER_FOLDS}gold",
    f"clang++ -xc++ -g {LINKER_FOLDS}lld",
    f"clang++-19 -xc++ -g -gsplit-dwarf {LINKER_FOLDS}lld",
    f"clang-19 -g -gsplit-dwarf {LINKER_FOLDS}gold",
]


def build_twins(folder, compiler):
    shell(f"cp {PROGRAMS}/folded/* .; {compiler} -O2 main.c refund.c -o app", folder)


def own_frames(found):
    frames = found["threads"][0]["frames"]
    return frames[: functions(found["threads"][0]).index("main") + 1]


def owner_of_line(frame):
    line = Path(frame["file"]).read_text().splitlines()[frame["line"] - 1]
    return re.search(r"/\* (\w+) \*/|$", line)[1]


@pytest.mark.parametrize("compiler", FOLDING_COMPILERS)
def test_functions_that_the_linker_folded(tmp_path, compiler):
    build_twins(tmp_path, compiler)
    symbols = run("nm", tmp_path / "app").stdout
    assert len(set(re.findall(r"(\w+) T \w*(?:order|invoice)_report", symbols))) == 1
    for choice, chain in CHAINS.items():
        core = crash(tmp_path, "./app", choice)
        found = report(core)
        frames = own_frames(found)
        assert [bare_name(frame["function"]) for frame in frames] == chain
        assert [owner_of_line(frame) for frame in frames] == chain
        assert not any("other_names" in frame for frame in frames)
    assert report(core) == found


@pytest.mark.parametrize("compiler", ["gcc -g", "g++ -gdwarf-4"])
def test_functions_that_gcc_folded(tmp_path, compiler):
    build_twins(tmp_path, compiler)
    symbols = run("nm", tmp_path / "app").stdout
    assert len(set(re.findall(r"(\w+) t \w*(?:order|invoice)_total", symbols))) == 1
    frames = own_frames(report(crash(tmp_path, "./app", "order")))
    assert [owner_of_line(frame) for frame in frames] == CHAINS["order"]
    folded, *callers = own_frames(report(crash(tmp_path, "./app", "invoice")))
    # gcc keeps none of its lines.
    assert bare_name(folded["function"]) == "invoice_total"
    assert (folded["file"], folded["line"]) == (str(tmp_path / "main.c"), None)
    assert [owner_of_line(frame) for frame in callers] == ["invoice_report", "main"]


@pytest.mark.parametrize("flags", ["-g", "-g0"])
def test_twins_that_cannot_be_told_apart_are_listed(tmp_path, flags):
    build_twins(tmp_path, f"clang {flags} {LINKER_FOLDS}lld")
    core = crash(tmp_path, "./app", "pointer")
    *folded, main = [frame for frame in own_frames(report(core)) if not frame["inlined"]]
    assert [{frame["function"], *frame["other_names"]} for frame in folded] == [
        {f"{kind}_{job}" for kind in ("order", "invoice", "refund")} for job in ("total", "report")
    ]
    assert "other_names" not in main
    assert re.search(
        r"_total .*\s+or the identical \w+_total and others", gdbext("report", core).stdout
    )


def test_twins_are_told_apart_from_the_cache_alone_and_in_a_slim_core(tmp_path):
    build_twins(tmp_path, f"clang -g {LINKER_FOLDS}lld")
    core = crash(tmp_path, "./app", "invoice")
    expected = own_frames(report(core))
    gdbext("slim", core, "-o", tmp_path / "slim")
    assert own_frames(report(tmp_path / "slim")) == expected
    # Whatever had to be read from the DWARF would be appended.
    cache = Path(os.environ["XDG_CACHE_HOME"], "gdbext/addresses")
    before = {file: file.read_bytes() for file in cache.iterdir()}
    assert any(b"invoice_read" in content for content in before.values())
    assert own_frames(report(core)) == expected
    assert {file: file.read_bytes() for file in cache.iterdir()} == before


def test_second_names_in_libc_are_no_twins(corpus):
    frames = corpus("uncaught-exception").report()["threads"][0]["frames"]
    assert "raise" in [frame["function"] for frame in frames]
    assert not any("other_names" in frame for frame in frames)


@pytest.mark.parametrize("version", ["", "--dwarf-5"])
def test_a_dwz_file_of_strings_alone(tmp_path, version):
    (tmp_path / "main.c").write_text(
        "static inline __attribute__((always_inline)) int price_of(volatile int *item)"
        " { return *item; }\n"
        "__attribute__((noinline)) int total(volatile int *item) { return price_of(item) + 1; }\n"
        "int main(void) { return total(0) + 1; }\n"
    )
    shell(
        "gcc -g -O2 main.c -o app; gcc -g -O2 -Wl,--build-id=md5 main.c -o twin;"
        f"dwz {version} -m $PWD/common app twin",
        tmp_path,
    )
    assert ".debug_info" not in run("readelf", "-S", tmp_path / "common").stdout
    core = crash(tmp_path, "./app")
    assert functions(report(core)["threads"][0])[:2] == ["price_of", "total"]
    gdbext("symbols", "publish", "app", "--to", "store", cwd=tmp_path)
    shell("rm app common", tmp_path)
    found = report("--symbols", tmp_path / "store", core, env={"XDG_CACHE_HOME": tmp_path / "cold"})
    assert functions(found["threads"][0])[:2] == ["price_of", "total"]
    assert found["threads"][0]["frames"][0]["file"] == str(tmp_path / "main.c")


def test_names_with_constraints(tmp_path):
    ids = set()
    for flags in ("-g", "-g -O2", "-g0"):
        run(
            "clang++-19",
            "-std=c++20",
            *flags.split(),
            PROGRAMS / "report/constraints.cc",
            "-o",
            "app",
            cwd=tmp_path,
        )
        found = report(crash(tmp_path, "./app"))
        names = [frame["function"] for frame in own_frames(found)]
        assert [re.sub(r"<.*?>+(?=::|$)", "", name) for name in names] == [
            "shop::Table::find",
            "shop::Table::operator[]",
            "shop::Cursor::Cursor",
            "shop::Task::run",
            "shop::visit",
            "main",
        ]
        ids.add(found["fingerprint"]["title"])
    assert ids == {"null-dereference in shop::Table::find"}
