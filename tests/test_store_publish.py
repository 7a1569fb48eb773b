"""`gdbext symbols list` and `publish`, into a folder."""

import os
import random
import re
import subprocess

import pytest

from gdbext import _native
from gdbext.errors import Error
from gdbext.store import inventory
from support.stores import build_id, contents, entry, sections, shop, symbols, tiny
from support.tools import run, shell


def stored_sources(store, program):
    top = entry(store, program) / "source"
    return {f"/{path.relative_to(top)}" for path in top.rglob("[!.]*") if path.is_file()}


def test_files_are_found_by_content(tmp_path):
    tree, store = tmp_path / "tree", tmp_path / "store"
    builds = [
        tiny(tree / "bin" / "no suffix"),
        tiny(tree / "lib" / "libx.so", "-g -shared"),
        tiny(tree / "lib" / "liby.so.1.2", "-g -shared"),
        tiny(tree / ".plugins" / os.fsdecode(b"odd\n\xff.txt"), "-g -shared"),
        tiny(tree / "arm", compiler="aarch64-linux-gnu-gcc"),
    ]
    tiny(tree / "main.o", "-g -c")
    (tree / "lib" / "liby.so").symlink_to("liby.so.1.2")
    (tree / "lib" / "libfake.so.1").write_text("INPUT(-lx)")
    (tree / "dangling").symlink_to("nowhere")
    (tree / "loop").symlink_to(".")
    os.mkfifo(tree / "fifo")

    done = symbols("publish", tree, "--to", store)
    assert not done.stderr
    assert "Published 5 builds" in done.stdout
    assert len(os.listdir(store / "buildid")) == 5
    for build in builds:
        for name in ("debuginfo", "executable"):
            assert (entry(store, build) / name).read_bytes() == build.read_bytes()
            assert not (entry(store, build) / name).samefile(build)
    listed = symbols("list", tree, "--exclude", "*.o", "--exclude", "liby.so").stdout.splitlines()
    assert sorted(line.split()[0] for line in listed) == sorted(map(build_id, builds))

    # Without an option the executable lists the tree itself.
    (tree / "caf\u00e9\n\udcff").write_bytes(builds[0].read_bytes()[:200])
    paths = (tree, builds[0].parent, f"{tree}/")
    whole = run("gdbext", "symbols", "list", *paths, env={"PYTHONHOME": "/nonexistent"}).stdout
    assert whole == symbols("list", *paths, "--exclude", "nothing").stdout
    assert {"dwarf", "damaged"} <= {line.split()[1] for line in whole.splitlines()}


def test_an_unchanged_tree_costs_only_headers(tmp_path):
    program, store = shop(tmp_path, "-g -O2 -gsplit-dwarf"), tmp_path / "store"
    (tmp_path / "padding").write_bytes(bytes(4 << 20))
    run("objcopy", "--add-section", f".debug_padding={tmp_path}/padding", program)
    arguments = ("publish", program.parent, "--to", store, "--sources")
    symbols(*arguments)
    before = contents(store)

    calls = "read,pread64,mmap,sendfile,copy_file_range"
    trace = ("strace", "-ff", "-y", "-e", calls, "-o", tmp_path / "trace")
    assert "1 already there" in run(*trace, "gdbext", "symbols", *arguments).stdout
    lines = [line for log in tmp_path.glob("trace.*") for line in log.read_text().splitlines()]
    ours = [line for line in lines if f"<{tmp_path}" in line]
    assert all(line.startswith(("read", "pread64")) for line in ours)
    assert 0 < sum(int(line.split()[-1]) for line in ours) < 64 << 10
    assert contents(store) == before


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2, 0)])
def test_the_fullest_form_wins_in_any_order(tmp_path, order):
    full, store = tiny(tmp_path / "full"), tmp_path / "store"
    shell("strip -o bare full; strip -g -o named full", tmp_path)
    forms = [tmp_path / "bare", tmp_path / "named", full]
    for count, index in enumerate(order, 1):
        done = symbols("publish", forms[index], "--to", store)
        best = forms[max(order[:count])]
        assert (entry(store, full) / "executable").read_bytes() == best.read_bytes()
        assert (entry(store, full) / "debuginfo").exists() == (best == full)
        assert ("-g" in done.stderr) == (best != full)


def test_many_jobs_at_once_leave_whole_files_and_every_label(tmp_path):
    full, store = tiny(tmp_path / "full", "-g -static"), tmp_path / "store"
    run("strip", "-o", tmp_path / "bare", full)
    jobs = [
        subprocess.Popen(
            ["gdbext", "symbols", "publish", name, "--to", store, "--label", f"job/{number}"],
            cwd=tmp_path,
        )
        for number, name in enumerate(["bare", "full"] * 4)
    ]
    assert [job.wait() for job in jobs] == [0] * 8
    for name in ("debuginfo", "executable"):
        assert (entry(store, full) / name).read_bytes() == full.read_bytes()
    assert len(os.listdir(entry(store, full) / "labels")) == 8
    assert not os.listdir(store / ".incoming")


def test_files_without_symbols_are_named_with_the_flag(tmp_path):
    tree, store = tmp_path / "tree", tmp_path / "store"
    good = tiny(tree / "good")
    tiny(tree / "anonymous", "-g -Wl,--build-id=none")
    tiny(tree / "plain", "-O2")
    (tree / "cut").write_bytes(good.read_bytes()[:5000])
    lines = symbols("publish", tree, "--to", store).stderr.splitlines()
    assert len(lines) == 3
    assert re.search("anonymous: .*-Wl,--build-id", lines[0])
    assert re.search("cut: .*damaged", lines[1])
    assert re.search("plain: .*with -g", lines[2])
    assert (entry(store, good) / "debuginfo").read_bytes() == good.read_bytes()
    symbols("publish", tree, "--to", store, "--fail-on", "incomplete", status=3)


def test_a_damaged_file_in_the_store_is_replaced(tmp_path):
    program, store = tiny(tmp_path / "app"), tmp_path / "store"
    entry(store, program).mkdir(parents=True)
    (entry(store, program) / "debuginfo").write_bytes(program.read_bytes()[:-100])
    (entry(store, program) / "executable").write_text("<html>")
    symbols("publish", program, "--to", store)
    for name in ("debuginfo", "executable"):
        assert (entry(store, program) / name).read_bytes() == program.read_bytes()


def test_other_code_under_the_same_build_id_is_refused(tmp_path):
    fixed, store = "-g -Wl,--build-id=0x1234567890abcdef", tmp_path / "store"
    first, second = tiny(tmp_path / "a", fixed), tiny(tmp_path / "b", fixed + " -static")
    symbols("publish", first, "--to", store)
    assert "--build-id=sha1" in symbols("strip", second, "--to", store, status=1).stderr
    assert ".debug_info" in sections(second)
    assert (entry(store, first) / "debuginfo").read_bytes() == first.read_bytes()


def test_a_separate_debug_file_is_followed(tmp_path):
    program, store = tiny(tmp_path / "app"), tmp_path / "store"
    shell(
        "mkdir .debug; objcopy --only-keep-debug app .debug/app.debug;"
        "objcopy --strip-all --add-gnu-debuglink=.debug/app.debug app",
        tmp_path,
    )
    assert not symbols("publish", program, "--to", store).stderr
    assert ".debug_info" in sections(entry(store, program) / "debuginfo")
    assert (entry(store, program) / "executable").read_bytes() == program.read_bytes()


@pytest.mark.parametrize("form", ["", "--dwarf-5"])
def test_a_dwz_file_goes_with_its_programs(tmp_path, form):
    program, store = shop(tmp_path), tmp_path / "store"
    shell(f"cp shop twin; dwz {form} -m ../common.debug -r shop twin; rm twin", program.parent)
    common = (tmp_path / "shop" / "common.debug").rename(tmp_path / "moved")
    assert "--look-in" in symbols("publish", program, "--to", store).stderr
    assert not symbols("publish", program, "--to", store, "--look-in", common).stderr
    assert common.read_bytes() in [path.read_bytes() for path in store.glob("buildid/*/debuginfo")]


SPLIT_BUILDS = {
    "gcc": ("gcc", "", None),
    "gcc-4-compressed": ("gcc", "-gdwarf-4 -gz", None),
    "gcc-type-units": ("gcc", "-fdebug-types-section", None),
    "gcc-4-dwp": ("gcc", "-gdwarf-4", "dwp"),
    "clang-dwp": ("clang", "", "llvm-dwp"),
}


@pytest.mark.parametrize("kind", SPLIT_BUILDS)
def test_each_split_unit_is_stored_under_its_id(tmp_path, kind):
    compiler, flags, packer = SPLIT_BUILDS[kind]
    program, store = shop(tmp_path, f"-g -O2 -gsplit-dwarf {flags}", compiler), tmp_path / "store"
    if packer:
        shell(f"{packer} ../obj/*.dwo -o shop.dwp; rm ../obj/*.dwo", program.parent)
    assert not symbols("publish", program, "--to", store).stderr

    skeletons = run("llvm-dwarfdump", "--debug-info", program).stdout
    ids = re.findall(r"(?:DWO_id = |DW_AT_GNU_dwo_id\s+\()0x(\w{16})", skeletons)
    functions = []
    for dwo_id in ids:
        unit = store / "buildid" / dwo_id / "debuginfo"
        assert build_id(unit) == dwo_id
        dump = run("llvm-dwarfdump", "--debug-info", unit).stdout
        assert dwo_id in dump
        functions.append(set(re.findall(r'"(read_price|basket|argc)"', dump)))
    assert functions == [{"basket"}, {"read_price"}, {"argc"}]
    assert (entry(store, program) / "dwp").exists() == bool(packer)


def test_a_stale_split_unit_is_not_taken_for_the_right_one(tmp_path):
    program, store = shop(tmp_path, "-g -O2 -gsplit-dwarf"), tmp_path / "store"
    shell("mkdir ../../kept; mv cart.dwo ../../kept/x; cp main.dwo cart.dwo", tmp_path / "shop/obj")
    assert "cart.dwo" in symbols("strip", program, "--to", store, status=3).stderr
    assert ".debug_info" in sections(program)
    symbols("strip", program, "--to", store, "--look-in", tmp_path / "kept")
    symbols("verify", program, "--symbols", store)


@pytest.mark.parametrize("flags", ["-g", "-gdwarf-4", "-g -gsplit-dwarf", "-g -O2 -flto"])
def test_sources_are_the_projects_own_and_only_on_request(tmp_path, flags):
    (tmp_path / "other.h").write_text("int theirs(void) __attribute__((weak)); int theirs(void) {}")
    program, store = shop(tmp_path, f"{flags} -include {tmp_path}/other.h"), tmp_path / "store"
    symbols("publish", program, "--to", store)
    assert not stored_sources(store, program)
    symbols("publish", program, "--to", store, "--sources")
    own = ("src/cart.c", "src/catalog.c", "src/main.c", "include/shop.h")
    assert stored_sources(store, program) == {f"{tmp_path}/shop/{name}" for name in own}


def test_rust_sources_leave_out_the_standard_library(tmp_path):
    (tmp_path / "main.rs").write_text('fn main() { println!("hello") }')
    shell("rustc -g main.rs", tmp_path)
    symbols("strip", tmp_path / "main", "--to", tmp_path / "store", "--sources")
    assert stored_sources(tmp_path / "store", tmp_path / "main") == {f"{tmp_path}/main.rs"}
    assert run(tmp_path / "main").stdout == "hello\n"


def test_dwarf_cannot_name_a_secret_into_the_store(tmp_path):
    project, store = tmp_path / "project", tmp_path / "store"
    (project / ".git").mkdir(parents=True)
    secrets = [project / ".git" / "token.c", project / "key.pem", tmp_path / "outside.c"]
    for secret in secrets:
        secret.write_text("secret")
    (project / "link.c").symlink_to(tmp_path / "outside.c")
    named = enumerate([*secrets, project / "link.c"])
    lines = "".join(f'#line 1 "{path}"\nvoid f{number}(void) {{}}\n' for number, path in named)
    (project / "main.c").write_text("int main(void) {}\n" + lines)
    shell("gcc -g main.c -o app", project)
    symbols("publish", project / "app", "--to", store, "--sources")
    assert stored_sources(store, project / "app") == {f"{project}/main.c"}


def test_sources_are_stored_under_the_names_that_the_compiler_recorded(tmp_path):
    mapping, store = f"{tmp_path}/shop=/build/shop", tmp_path / "store"
    program = shop(tmp_path, f"-g -fdebug-prefix-map={mapping}")
    assert "--prefix-map" in symbols("publish", program, "--to", store, "--sources").stderr
    choice = ("--prefix-map", mapping, "--source-root", tmp_path / "shop" / "include")
    symbols("publish", program, "--to", store, "--sources", *choice)
    assert stored_sources(store, program) == {"/build/shop/include/shop.h"}


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("publish", "absent", "--to", "store"), 1, "absent does not exist"),
        (("publish", "app", "--to", ""), 2, "is empty"),
        (("publish", "app", "--to", "s3://bucket"), 2, "not a store"),
        (("publish", "app", "--to", "http://"), 2, "malformed"),
        (("publish", "app", "--to", "app/store"), 1, "cannot write to app/store"),
        (("publish", "app", "--to", "store", "--label", "a\nb"), 2, "a label is"),
        (("prune", ".", "--older-than", "30"), 2, "30d"),
        (("prune", ".", "--older-than", "30d"), 1, "no buildid folder"),
        (("prune", "."), 2, "--label"),
        (("verify", "app"), 2, "no store to ask"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, arguments, status, words):
    tiny(tmp_path / "app")
    (message,) = symbols(*arguments, cwd=tmp_path, status=status).stderr.splitlines()
    assert words in message


def test_mangled_files_are_never_fatal(tmp_path):
    program = shop(tmp_path, "-g -O2 -gsplit-dwarf", "clang")
    shell("llvm-dwp ../obj/*.dwo -o shop.dwp", program.parent)
    chance, victim, seen = random.Random(5), tmp_path / "victim", set()
    for original in (program, program.with_suffix(".dwp"), tmp_path / "shop/obj/cart.dwo"):
        for _ in range(150):
            data = bytearray(original.read_bytes())
            for _ in range(chance.randint(1, 12)):
                data[-chance.randint(1, min(len(data), 4500))] = chance.choice([0, 1, 127, 255])
            victim.write_bytes(data[: chance.choice([None] * 9 + [chance.randrange(len(data))])])
            file = inventory.inspect(str(victim))
            seen.add(file.content)
            try:
                _native.export_split_units(
                    file.path, _native.split_unit_ids(file.path), str(tmp_path / "shop")
                )
                inventory.units_of(file, sources=True)
            except Error:
                seen.add("refused")
    assert seen >= {inventory.PROGRAM, inventory.SPLIT, inventory.DAMAGED, "refused"}
