"""Programs and libraries that were changed after linking, on disk or in memory."""

import os
import re
import shutil
import signal

import pytest

import gdbext as api
from support import cores, crashpad, handler
from support.tools import PROGRAMS, conda_prefix, functions, gdb, gdbext, report, run, shell

CHAIN = ["read_stock", "price", "main"]
BOLT = "llvm-bolt-19"
HUGIFY = "llvm-19/lib/libbolt_rt_hugify.a"  # below /usr/lib
LONG = "/" + "x" * 200
OLD_STYLE = "-no-pie -Wl,-z,noseparate-code"  # the header is part of the code
PROGRAM = "gcc -gdwarf-4 -O1 main.c stock.c -o app"
WITH_LIBRARY = (
    "gcc -gdwarf-4 -O1 -shared -fPIC stock.c -o libstock.so {0};"
    "gcc -gdwarf-4 -O1 main.c -o app -L. -lstock -Wl,-rpath,$PWD {0}"
)


def build(folder, commands):
    shell(f"cp {PROGRAMS}/changed/* .; {commands}", folder)


def dumps_of(folder, *argv, preload="", env=None, minidump=True):
    """One crash in each form that it can be reported from."""
    env = env or {}
    settings = [f"{name}={value}" for name, value in {"LD_PRELOAD": preload, **env}.items()]
    found = {}
    for kind in ("core", "gcore"):
        core = cores.crash(folder, "env", *settings, *argv, through_gdb=kind == "gcore")
        found[kind] = core.rename(folder / f"{kind}.dump")
    with_handler = {"LD_PRELOAD": f"{handler.LIBRARY} {preload}", "GDBEXT_DUMP_DIR": "saved"}
    done = handler.launch(*argv, dies_of=signal.SIGSEGV, env={**with_handler, **env}, cwd=folder)
    found["handler"] = handler.only_dump(folder / "saved")
    found["lines"] = folder / "log"
    found["lines"].write_text(done.stderr)
    if minidump:
        database = folder / "crashpad" / "database"
        database.parent.mkdir()
        client = {"LD_PRELOAD": f"{crashpad.variables(database)['LD_PRELOAD']} {preload}"}
        found["minidump"] = crashpad.crash(database, *argv, cwd=folder, env={**client, **env})
    return found


def assert_right_frames(dumps, *arguments):
    slim = dumps["core"].with_name("slim")
    slim.unlink(missing_ok=True)
    gdbext("slim", *arguments, dumps["core"], "-o", slim)
    for kind, dump in {**dumps, "slim": slim}.items():
        found = report(*arguments, dump)
        frames = found["threads"][0]["frames"]
        assert functions(found["threads"][0])[:3] == CHAIN, (kind, found["warnings"])
        places = [(os.path.basename(frame["file"]), frame["line"]) for frame in frames[:3]]
        assert places == [("stock.c", 8), ("stock.c", 13), ("main.c", 5)], kind
        assert found["complete"], (kind, found["warnings"])
        assert {frame["module"] for frame in frames[:3]} <= {"app", "libstock.so"}, kind


def assert_gdb_has_the_frames(core, *arguments, program="gdb"):
    shown = gdb(
        f"crash-load {' '.join(map(str, arguments))} {core}",
        "bt",
        "info sharedlibrary",
        program=program,
    )
    assert re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+) \(", shown.stdout, re.M)[-3:] == CHAIN
    assert re.search(r"Yes .*libc\.so", shown.stdout)


@pytest.mark.parametrize(
    ("patchelf", "commands", "change"),
    [
        ("debian", f"{PROGRAM} -no-pie", f"--set-rpath {LONG} app"),
        ("newest", f"{PROGRAM} -no-pie -fuse-ld=gold", "--add-needed libm.so.6 app"),
        ("newest", PROGRAM, f"--set-rpath {LONG} app"),
        ("debian", WITH_LIBRARY.format(""), "--add-needed libm.so.6 libstock.so"),
    ],
    ids=["fixed", "gold", "pie", "library"],
)
def test_patchelf_after_publishing(tmp_path, patchelf, commands, change):
    """Its versions lay a file out in different ways."""
    changed = change.split()[-1]
    folder = conda_prefix("patchelf", "patchelf") / "bin" if patchelf == "newest" else "/usr/bin"
    build(tmp_path, f"{commands}; gdbext symbols publish {changed} --to store; strip {changed}")
    shell(f"{folder}/patchelf {change}", tmp_path)
    dumps = dumps_of(tmp_path, "./app")
    symbols = ("--symbols", tmp_path / "store")
    assert_right_frames(dumps, *symbols)
    assert_gdb_has_the_frames(dumps["core"], *symbols)
    (tmp_path / changed).unlink()
    assert_right_frames(dumps, *symbols)
    assert_gdb_has_the_frames(dumps["core"], *symbols)


@pytest.mark.parametrize("flags", ["-no-pie", "-pie"])
def test_one_session_and_cache_serve_a_program_before_and_after_patchelf(tmp_path, flags):
    build(tmp_path, f"{PROGRAM} {flags}")
    before = cores.crash(tmp_path, "./app").rename(tmp_path / "before")
    shell(f"patchelf --set-rpath {LONG} app; gdbext symbols publish app --to store", tmp_path)
    after = cores.crash(tmp_path, "./app")
    (tmp_path / "app").unlink()
    with api.Session(symbols=[str(tmp_path / "store")]) as session:
        for core in (before, after, before):
            frames = session.report(str(core)).threads[0].frames
            assert [frame.function for frame in frames[:3]] == CHAIN


def test_each_gdb_takes_the_published_files_of_patched_modules(tmp_path, any_gdb):
    build(
        tmp_path,
        f"{WITH_LIBRARY.format('')}; gdbext symbols publish app libstock.so --to store;"
        "patchelf --add-needed libm.so.6 app libstock.so",
    )
    core = cores.crash(tmp_path, "./app")
    shell("rm app libstock.so", tmp_path)
    assert_gdb_has_the_frames(core, "--symbols", tmp_path / "store", program=any_gdb)


def test_patchelf_may_move_the_build_id_out_of_the_core(tmp_path):
    loader = "/lib64/" + "./" * 40 + "ld-linux-x86-64.so.2"
    build(tmp_path, f"{PROGRAM}; gdbext symbols publish app --to store; strip app")
    run("patchelf", "--set-interpreter", loader, tmp_path / "app")
    assert_right_frames(dumps_of(tmp_path, "./app"), "--symbols", tmp_path / "store")


@pytest.mark.parametrize(
    ("commands", "changed", "options"),
    [
        (f"{PROGRAM} -Wl,-q", "app", ""),
        (f"{PROGRAM} -Wl,-q -no-pie", "app", "--use-gnu-stack"),
        (f"{PROGRAM} -Wl,-q -no-pie", "app", f"--hugify --runtime-hugify-lib={HUGIFY}"),
        (WITH_LIBRARY.format("-Wl,-q"), "libstock.so", ""),
    ],
)
def test_bolt(tmp_path, commands, changed, options):
    build(tmp_path, f"{commands}; mkdir old; mv {changed} old")
    reorder = "--update-debug-sections --reorder-functions=random"
    shell(f"{BOLT} old/{changed} -o {changed} {reorder} {options}", tmp_path)
    dumps = dumps_of(tmp_path, "./app")
    assert functions(report(dumps["core"])["threads"][0])[:3] == CHAIN
    assert handler.chain(handler.crashes_in(dumps["lines"].read_text())[0].frames) == ["main"]
    shell(f"gdbext symbols publish {changed} --to store; rm {changed}", tmp_path)
    assert_right_frames(dumps, "--symbols", tmp_path / "store")
    assert_gdb_has_the_frames(dumps["core"], "--symbols", tmp_path / "store")
    for dump in dumps.values():
        found = report("--symbols", tmp_path / "old", dump)
        assert not found["threads"][0]["frames"][0]["line"]


def test_call_sites_that_bolt_left_behind_make_no_frame(tmp_path):
    (tmp_path / "tail.c").write_text(
        "#define NOINLINE __attribute__((noipa))\n"
        "NOINLINE int load(int *from) { return *from + 1; }\n"
        "NOINLINE int pass_on(int *from) { return load(from); }\n"
        "int main(void) { return pass_on(0) + 1; }\n"
    )
    shell(f"gcc -g -O2 -Wl,-q tail.c -o old; {BOLT} old -o app --update-debug-sections", tmp_path)
    found = report(cores.crash(tmp_path, "./app"))
    names = [name for name in functions(found["threads"][0]) if name != "pass_on"]
    assert (names[:2], found["complete"]) == (["load", "main"], True)


def test_a_debuglink_from_before_bolt_is_refused(tmp_path):
    build(
        tmp_path,
        f"{PROGRAM} -Wl,-q,--build-id=none; objcopy --only-keep-debug app app.debug;"
        "objcopy --add-gnu-debuglink=app.debug app linked;"
        f"{BOLT} linked -o app --use-old-text --align-text=16 --reorder-functions=random",
    )
    found = report(cores.crash(tmp_path, "./app"))
    assert functions(found["threads"][0])[:3] == CHAIN
    assert found["modules"][0]["symbols"] == "symtab"


@pytest.mark.parametrize(
    ("how", "flags"),
    [
        ("code", ""),
        ("code file", ""),
        ("header", ""),
        ("code", OLD_STYLE),
        ("code file", OLD_STYLE),
    ],
)
def test_code_on_huge_pages(tmp_path, how, flags):
    commands = WITH_LIBRARY.format(flags.replace("-no-pie", "")) + " -no-pie" * bool(flags)
    build(tmp_path, f"{commands}; gcc -shared -fPIC remap.c -o remap.so")
    # Crashpad lists no program whose header is not mapped from its file.
    header_stays = how.startswith("code") and not flags
    dumps = dumps_of(
        tmp_path, "./app", preload=f"{tmp_path}/remap.so", env={"REMAP": how}, minidump=header_stays
    )
    assert_right_frames(dumps)
    assert_gdb_has_the_frames(dumps["core"])
    frames = handler.crashes_in(dumps["lines"].read_text())[0].frames
    assert [frame.name for frame in frames[:3]] == CHAIN


def build_overwriter(folder, compiler="gcc"):
    library = f"{compiler} -g -O2 -shared -fPIC -DLIBRARY overwrite.c -o"
    build(
        folder,
        f"{library} same.so; {library} larger.so -DLARGER; cp same.so librate.so; echo > text.so;"
        f"{compiler} -g -O2 overwrite.c -o app -L. -lrate -Wl,-rpath,$PWD,-z,now",
    )


@pytest.mark.parametrize(
    ("compiler", "new"),
    [("gcc", "same.so"), ("gcc", "larger.so"), ("gcc", "overwrite.c"), ("musl-gcc", "same.so")],
)
def test_a_library_overwritten_in_place_is_named(tmp_path, compiler, new):
    build_overwriter(tmp_path, compiler)
    dumps = [cores.crash(tmp_path, "./app", f"cp {new}"), tmp_path / "slim"]
    gdbext("slim", dumps[0], "-o", dumps[1])
    if compiler == "gcc" and new.endswith(".so"):
        shutil.copy(tmp_path / "same.so", tmp_path / "librate.so")
        argv = ("run", "--dump-dir", "saved", "--report-timeout", "0", "./app", f"cp {new}")
        lines = run(*handler.without_core("gdbext", *argv), cwd=tmp_path, status=None).stderr
        assert not re.search(r"librate.so\S+ (build-id|name)=", lines)
        dumps.append(handler.only_dump(tmp_path / "saved"))
    for dump in dumps:
        found = report(dump)
        about = [warning for warning in found["warnings"] if "librate.so" in warning]
        assert len(about) == 1 and "was overwritten while it was loaded" in about[0], dump
        assert not found["complete"]
        frames = found["threads"][0]["frames"]
        assert not any(frame["function"] for frame in frames if frame["module"] == "librate.so")


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_a_library_replaced_by_renaming_is_not(tmp_path, compiler):
    build_overwriter(tmp_path, compiler)
    found = report(cores.crash(tmp_path, "./app", "mv larger.so"))
    assert found["crash"]["signal"] == "SIGABRT"
    assert "overwritten while" not in "".join(found["warnings"])


@pytest.mark.parametrize("recorded", ["/proc/self/cwd", "//proc/./thread-self/cwd", ".", "src"])
def test_source_never_comes_from_the_readers_folder(tmp_path, recorded):
    build(tmp_path, f"{PROGRAM} -fdebug-prefix-map=$PWD={recorded}")
    core = cores.crash(tmp_path, "./app")
    shell(
        "mkdir -p elsewhere/src; cd elsewhere; seq -f 'unrelated %g' 30 > stock.c; cp stock.c src;"
        "touch -d 2020-01-01 stock.c src/stock.c",
        tmp_path,
    )
    shown = gdbext("report", core, cwd=tmp_path / "elsewhere").stdout
    assert "read_stock" in shown and "unrelated" not in shown


def test_published_sources_of_a_bazel_build_are_shown(tmp_path):
    mapping = "$PWD=/proc/self/cwd"
    build(
        tmp_path,
        f"{PROGRAM} -fdebug-prefix-map={mapping};"
        f"gdbext symbols publish app --to store --sources --prefix-map {mapping}",
    )
    shown = gdbext("report", "--symbols", tmp_path / "store", cores.crash(tmp_path, "./app")).stdout
    assert re.search(r"> +8 +return \*shelf", shown)
