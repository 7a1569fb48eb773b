"""Where symbols are found on this machine, and in which forms."""

import os
import re
from pathlib import Path

import pytest

import gdbext as api
from support.cores import crash
from support.corpus import CASES, Case
from support.tools import functions, gdbext, report, run, shell

CHAIN = ["t_touch", "t_lookup", "t_fetch", "t_serve", "main"]
FORMS = [
    "gcc -gdwarf-4 -O2 main.c -o app",
    "clang -gdwarf-4 -O2 main.c -o app",
    "clang -g -O2 -flto -fuse-ld=lld main.c -o app",
    "gcc -g -O2 -static-pie main.c -o app",
    "gcc -g -O2 -m32 -gz main.c -o app",
    "gcc -g -O2 -fno-asynchronous-unwind-tables -gz main.c -o app",
    "gcc -g -O2 main.c -o app; objcopy --compress-debug-sections=zstd app",
    "gcc -g -O2 main.c -o app; objcopy --compress-debug-sections=zlib-gnu app",
    "gcc -g -O2 -Wl,--build-id=none main.c -o app",
    "gcc -g -O2 -Wl,--build-id=none main.c -o full; objcopy --only-keep-debug full app.dbg;"
    "objcopy -S --add-gnu-debuglink=app.dbg full app",
    "clang -g -gsplit-dwarf -O2 -c main.c; clang main.o -o app",
    "gcc -gdwarf-4 -gsplit-dwarf -O2 -c main.c; gcc main.o -o app; mv main.dwo symbols",
    "gcc -g -gsplit-dwarf -gz -O2 -c main.c; gcc -gz main.o -o app; mv main.dwo symbols",
    "gcc -gdwarf-4 -gsplit-dwarf -O2 -c main.c; gcc main.o -o app; dwp -e app; rm main.dwo",
    "echo 'int other(void) { return 1; }' > other.c;"
    "clang -g -gsplit-dwarf -O2 -c other.c main.c;"
    "clang other.o main.o -o app; llvm-dwp other.dwo main.dwo -o symbols/all.dwp; rm *.dwo",
    "gcc -g -O2 main.c -o app; gcc -g -O2 -fno-plt main.c -o twin; dwz -m common app twin;"
    "mv common symbols/moved",
    "gcc -g -O2 main.c -o app; gcc -g -O2 -fno-plt main.c -o twin; dwz -5 -m common app twin;"
    "mv common symbols",
]


def build_and_crash(folder, build, after=""):
    shell(f"cp {CASES}/split-dwarf/main.c {CASES}/corpus.h .; mkdir symbols; {build}", folder)
    core = crash(folder, "./app")
    build_id = api.build_id(folder / "app") or ""
    shell(after, folder, env={"ID": build_id, "TREE": f"{build_id[:2]}/{build_id[2:]}"})
    return core


def assert_full_names(found):
    frames = found["threads"][0]["frames"][:5]
    assert [frame["function"] for frame in frames] == CHAIN, found["warnings"]
    assert [frame["inlined"] for frame in frames] == [True, False, True, False, False]
    lines = [Path(frame["file"]).read_text().splitlines()[frame["line"] - 1] for frame in frames]
    assert "CRASH" in lines[0]
    assert all(f"{callee}(" in line for callee, line in zip(CHAIN, lines[1:]))


@pytest.mark.parametrize(
    "place",
    [
        "install -D full symbols/buildid/$ID/debuginfo",
        "install -D full symbols/.build-id/$TREE.debug",
        "install -D full 'symbols/deep/er/any name'",
        "objcopy --only-keep-debug full symbols/a; cp app symbols/b; rm app",
    ],
)
def test_symbol_folders(tmp_path, place):
    core = build_and_crash(tmp_path, "gcc -g -O2 main.c -o full; strip full -o app", place)
    assert functions(report(core)["threads"][0])[0] is None
    assert_full_names(report("--symbols", tmp_path / "symbols", core))


def test_sysroot(tmp_path):
    core = build_and_crash(
        tmp_path, "gcc -g -O2 main.c -o app", "install -D app root$PWD/app; rm app"
    )
    assert_full_names(report("--sysroot", tmp_path / "root", core))


@pytest.mark.parametrize("build", FORMS)
def test_forms_of_debug_information(tmp_path, build):
    core = build_and_crash(tmp_path, build)
    found = report("--symbols", tmp_path / "symbols", core)
    assert_full_names(found)
    assert found["complete"]


def test_a_rebuild_is_refused_also_without_a_build_id(tmp_path):
    build = "gcc -g -Wl,--build-id=none main.c -o app"
    found = report(build_and_crash(tmp_path, build, f"{build} -O1"))
    assert functions(found["threads"][0])[0] is None
    assert "app (another build)" in "".join(found["warnings"])


def test_missing_symbols_name_the_build_and_what_was_tried(corpus, tmp_path):
    case = corpus("stripped")
    text = gdbext(
        "report", "--symbols", tmp_path, "--fail-on", "incomplete", case.zst, status=3
    ).stdout
    assert re.search(r"#\d +app\+0x[0-9a-f]+", text)
    assert (
        f"No symbols for app (build ID {api.build_id(case.folder / 'app')}). Tried: {tmp_path}"
        in text
    )
    listing = gdbext("modules", "--symbols", tmp_path, case.zst).stdout
    assert re.search(rf"app +[0-9a-f]{{40}} +none .*\n +tried {tmp_path}", listing)
    assert re.search(
        r"app +[0-9a-f]{40} +dwarf +\S+symbols/app",
        gdbext("modules", *case.symbols, case.zst).stdout,
    )


def test_cache_never_hides_what_arrives_later(tmp_path):
    build = "gcc -g -gsplit-dwarf -O2 -c main.c; gcc main.o -o app; mv main.dwo hidden"
    core = build_and_crash(tmp_path, build)
    without = report(core)
    assert "t_touch" not in functions(without["threads"][0])
    assert "main.dwo" in "".join(without["warnings"])
    (tmp_path / "hidden").rename(tmp_path / "main.dwo")
    assert_full_names(report(core))


def test_damaged_cache_changes_nothing(corpus):
    core = corpus("inline-o2").zst
    expected = report(core)
    files = list(Path(os.environ["XDG_CACHE_HOME"]).glob("gdbext/addresses/*"))
    assert any(b"t_remember" in file.read_bytes() for file in files)
    for damage in (
        lambda data: data.replace(b"t_", b"x_"),
        lambda data: data[:-7],
        lambda data: b"\xff" * 99,
    ):
        for file in files:
            file.write_bytes(damage(file.read_bytes()) if file.exists() else b"")
        assert report(core) == expected


def test_modules_are_the_same_without_a_whole_report(tmp_path):
    core = build_and_crash(tmp_path, "gcc -g -gsplit-dwarf -O2 -c main.c; gcc main.o -o app")
    quick = gdbext("modules", "--format", "json", core).stdout
    assert "main.dwo" in quick
    assert (
        quick == gdbext("modules", "--format", "json", "--fail-on", "crash", core, status=4).stdout
    )


def test_a_full_cache_loses_its_oldest_files(corpus):
    cache = Path(os.environ["XDG_CACHE_HOME"], "gdbext/addresses")
    cache.mkdir(parents=True)
    for number in range(4200):
        (cache / str(number)).touch()
        os.utime(cache / str(number), (number, number))
    report(corpus("inline-o2").zst)
    left = set(os.listdir(cache))
    assert len(left) == 4096
    assert "4199" in left and "0" not in left
    assert any(not name.isdecimal() for name in left)


def test_source_is_shown_only_while_it_belongs_to_the_build(tmp_path):
    case = Case("plain-o0", tmp_path / "case")
    assert re.search(r"> +\d+ +customer->last_price = price", gdbext("report", case.zst).stdout)
    shell("sed -i s/last_price/edited/ main.c", case.folder)
    assert "edited" not in gdbext("report", case.zst).stdout


def test_build_id_agrees_with_readelf(tmp_path):
    source = "int main() {}"
    for number, flags in enumerate(
        ["-m64", "-m32", "-Wl,--build-id=0xabcd0123", "-Wl,--build-id=none", "-c"]
    ):
        run("gcc", flags, "-xc", "-", "-o", tmp_path / str(number), input=source)
        expected = re.search(
            r"Build ID: (\w+)", run("readelf", "-n", tmp_path / str(number)).stdout
        )
        assert api.build_id(tmp_path / str(number)) == (expected and expected[1])
    assert api.build_id(__file__) is None
    with pytest.raises(FileNotFoundError):
        api.build_id(tmp_path / "missing")


def test_many_reports_leak_no_descriptors(corpus):
    core = corpus("split-dwarf").zst
    before = len(os.listdir("/proc/self/fd"))
    assert len({api.report(core) for _ in range(30)}) == 1
    assert len(os.listdir("/proc/self/fd")) == before


def two_part_program(folder, second_compiler, *flags):
    (folder / "main.c").write_text("int part(int *);\nint main(void) { return part(0) + 1; }\n")
    (folder / "part.c").write_text("int part(int *p)\n{\n    return *p;\n}\n")
    run(second_compiler, "-g", *flags, "part.c", "-o", "part", cwd=folder)


def test_a_unit_that_the_address_table_lacks_is_found(tmp_path):
    two_part_program(tmp_path, "clang", "-c")
    run("gcc", "-g", "main.c", "part", "-o", "app", cwd=tmp_path)
    assert run("readelf", "-wr", tmp_path / "app").stdout.count("Offset into .debug_info") == 1
    frames = report(crash(tmp_path, "./app"))["threads"][0]["frames"]
    assert [(frame["function"], frame["line"]) for frame in frames[:2]] == [
        ("part", 3),
        ("main", 2),
    ]


def test_modules_without_a_build_id_share_one_warning(tmp_path):
    two_part_program(tmp_path, "gcc", "-shared", "-fPIC", "-Wl,--build-id=none")
    run("gcc", "-g", "-Wl,--build-id=none", "main.c", "./part", "-o", "app", cwd=tmp_path)
    [warning] = report(crash(tmp_path, "./app"))["warnings"]
    assert f"{tmp_path}/app, {tmp_path}/part. Link with -Wl,--build-id." in warning
