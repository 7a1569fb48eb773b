"""Stripping, publishing again and publishing a store lose nothing."""

import os
import re
import shutil
import struct

import pytest

from gdbext import _native
from gdbext.errors import Error
from support.bad_disk import gdbext_failing
from support.damage import overwrite, place_of
from support.stores import contents, entry, nginx, sections, shop, symbols, tiny
from support.tools import run, shell

LONG_PATH = "/" + "x" * 300
LOADER = "/lib64/../lib64/ld-linux-x86-64.so.2"
REWRITERS = {
    "bolt": ("-Wl,--emit-relocs", "llvm-bolt-19 plain -o app --update-debug-sections"),
    "bolt, no PIE": ("-no-pie", "llvm-bolt-19 plain -o app --update-debug-sections"),
    "bolt, in place": ("", "llvm-bolt-19 plain -o app --update-debug-sections --use-gnu-stack"),
    "patchelf": ("", f"cp plain app; patchelf --set-rpath {LONG_PATH} app"),
    "patchelf, no PIE": ("-no-pie", f"cp plain app; patchelf --set-rpath {LONG_PATH} app"),
    "patchelf, twice": (
        "",
        f"cp plain app; patchelf --set-rpath /lib app; patchelf --set-interpreter {LOADER} app",
    ),
    "lld": ("-fuse-ld=lld", "cp plain app"),
}


def segments(program):
    """What readelf says of them, and the content of those with code."""
    table = run("readelf", "-lW", program).stdout.partition("Section to Segment")[0]
    code = re.findall(r"LOAD +(\w+) \w+ \w+ (\w+) \w+ R E", table)
    content = program.read_bytes()
    return table, [content[max(int(at, 16), 64) : int(at, 16) + int(size, 16)] for at, size in code]


@pytest.mark.parametrize("tool", REWRITERS)
def test_a_rewritten_program_loads_as_before(tmp_path, tool):
    flags, command = REWRITERS[tool]
    tiny(tmp_path / "plain", f"-g -O1 -Wl,--build-id {flags}")
    shell(command, tmp_path)
    program = tmp_path / "app"
    before = segments(program)
    symbols("strip", program, "--to", tmp_path / "store")
    assert not {".symtab", ".debug_info"} & set(sections(program))
    assert segments(program) == before
    run(program)


def test_a_go_program_whose_section_names_are_loaded(tmp_path):
    (tmp_path / "app.go").write_text("package main\nfunc main() {}\n")
    env = {"GOCACHE": tmp_path / "cache", "GOPROXY": "off"}
    run("go", "build", "-ldflags=-B=0xabcdef12", "app.go", cwd=tmp_path, env=env)
    symbols("strip", "app", "--to", "store", cwd=tmp_path)
    assert ".symtab" not in sections(tmp_path / "app")
    run(tmp_path / "app")


def test_a_program_that_loads_its_own_debug_sections_is_left_alone(tmp_path):
    program = tiny(tmp_path / "app")
    content = bytearray(program.read_bytes())
    (table,), (count,) = (
        struct.unpack_from("<Q", content, 32),
        struct.unpack_from("<H", content, 56),
    )
    last = max(
        at for at in range(table, table + 56 * count, 56) if content[at : at + 4] == b"\1\0\0\0"
    )
    size = sum(place_of(program, ".debug_info")) - struct.unpack_from("<Q", content, last + 8)[0]
    struct.pack_into("<QQ", content, last + 32, size, size)
    program.write_bytes(content)
    assert (
        "could not be stripped"
        in symbols("strip", program, "--to", tmp_path / "s", status=1).stderr
    )
    assert program.read_bytes() == content
    assert sorted(os.listdir(tmp_path)) == ["app", "s"]


@pytest.mark.parametrize("section", [".text", ".rodata", ".dynamic", ".dynsym"])
def test_a_copy_with_another_loaded_byte_is_refused(tmp_path, section):
    program, copy = tiny(tmp_path / "app"), tmp_path / "copy"
    run("eu-strip", program, "-o", copy)
    _native.restore_loaded_bytes(str(program), str(copy))
    overwrite(copy, place_of(program, section)[0], b"\xa5")
    with pytest.raises(Error, match="would change"):
        _native.restore_loaded_bytes(str(program), str(copy))


LESSER_FORMS = {
    "no symbol table": "strip --strip-all --keep-section='.debug*' app -o lesser",
    "fewer symbols": "objcopy --strip-symbol=mark app lesser",
    "no lines": "objcopy --remove-section=.debug_line app lesser",
    "no macros, packed": "objcopy -R .debug_macro --compress-debug-sections app lesser",
}


@pytest.mark.parametrize("form", LESSER_FORMS)
def test_the_store_gets_all_that_stripping_removes(tmp_path, form):
    program, store = tiny(tmp_path / "app", "-g3"), tmp_path / "store"
    whole = program.read_bytes()
    shell(LESSER_FORMS[form], tmp_path)
    symbols("publish", tmp_path / "lesser", "--to", store)
    symbols("strip", program, "--to", store)
    symbols("strip", tmp_path / "lesser", "--to", store)
    assert (entry(store, program) / "debuginfo").read_bytes() == whole


def test_of_two_forms_that_each_lack_something_neither_is_lost(tmp_path):
    tiny(tmp_path / "app", "-g3")
    shell("objcopy -R .debug_macro app one; objcopy --strip-symbol=mark app other", tmp_path)
    symbols("strip", "one", "--to", "store", cwd=tmp_path)
    before = contents(tmp_path / "store")
    assert (
        ".debug_macro" in symbols("strip", "other", "--to", "store", cwd=tmp_path, status=3).stderr
    )
    assert ".debug_macro" in sections(tmp_path / "other")
    assert contents(tmp_path / "store") == before


def decay(stored, unnoticed=False):
    before = stored.stat()
    overwrite(stored, place_of(stored, ".debug_info")[0], bytes(64))
    if unnoticed:
        os.utime(stored, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_publishing_again_repairs_a_file_that_was_written_to(tmp_path):
    program, store = tiny(tmp_path / "app"), tmp_path / "store"
    symbols("publish", program, "--to", store)
    decay(entry(store, program) / "debuginfo")
    assert "Published 1 build" in symbols("publish", program, "--to", store).stdout
    for slot in ("debuginfo", "executable"):
        assert (entry(store, program) / slot).read_bytes() == program.read_bytes()
    shutil.copy(program, tmp_path / "damaged")
    decay(tmp_path / "damaged")
    assert (
        "Published 0" in symbols("publish", tmp_path / "damaged", "--to", store, "--repair").stdout
    )


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("served", [False, True])
def test_the_advice_of_verify_repairs_the_store(tmp_path, served, elsewhere):
    program, store = tiny(tmp_path / "app"), tmp_path / "store"
    shell("strip app -o shipped; objcopy --only-keep-debug app app.debug", tmp_path)
    with nginx(tmp_path / "nginx", store) as url:
        place = url if served else store
        symbols("publish", tmp_path / "app.debug", "--to", place)
        decay(entry(store, program) / "debuginfo", unnoticed=True)
        gate = ("verify", tmp_path / "shipped", "--symbols", place)
        assert "publish the unstripped file again" in symbols(*gate, status=3).stderr
        other_machine = {"XDG_CACHE_HOME": tmp_path / "other"} if elsewhere else {}
        symbols("publish", program, "--to", place, *["--repair"] * elsewhere, env=other_machine)
        symbols(*gate)


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize("section", [".text", ".eh_frame", "all"])
def test_verify_compares_the_stored_code(tmp_path, separate, section):
    program, store = tiny(tmp_path / "app"), tmp_path / "store"
    shell("strip app -o shipped; objcopy --only-keep-debug app app.debug", tmp_path)
    files = [tmp_path / "app.debug", tmp_path / "shipped"] if separate else [program]
    symbols("publish", *files, "--to", store)
    stored = entry(store, program) / "executable"
    if section == "all":
        os.truncate(stored, 0)
    else:
        overwrite(stored, place_of(stored, section)[0] + 8, b"\xcc")
    gate = ("verify", tmp_path / "shipped", "--symbols", store)
    assert "is damaged" in symbols(*gate, status=3).stderr
    symbols("publish", *files, "--to", store)
    assert not symbols(*gate).stderr
    stored.unlink()
    assert ("stored without its code" in symbols(*gate).stderr) == separate


def test_a_split_unit_is_repaired_too(tmp_path):
    program, store = shop(tmp_path, "-g -O2 -gsplit-dwarf"), tmp_path / "store"
    symbols("publish", program, "--to", store)
    unit = min(set(store.glob("buildid/*")) - {entry(store, program)}) / "debuginfo"
    whole = unit.read_bytes()
    overwrite(unit, place_of(unit, ".debug_info.dwo")[0], bytes(64))
    assert str(unit) in symbols("publish", store, "--to", tmp_path / "copy", status=1).stderr
    symbols("publish", program, "--to", store)
    assert unit.read_bytes() == whole


@pytest.mark.parametrize("served", [False, True])
def test_one_store_is_published_to_another_whole(tmp_path, served):
    program = shop(tmp_path, "-gdwarf-4 -O2 -gsplit-dwarf")
    first, second = tmp_path / "first", tmp_path / "second"
    run("llvm-dwp", "-o", f"{program}.dwp", *(tmp_path / "shop/obj").glob("*.dwo"))
    symbols("publish", program, "--to", first, "--sources", "--label=release/1", "--label=nightly")
    symbols("publish", tiny(tmp_path / "plain"), "--to", first)
    shutil.rmtree(tmp_path / "shop")
    (label,) = first.glob("buildid/*/labels/nightly.json")
    os.utime(label, (1e9, 1e9))

    def files(store):
        found = (path for path in store.glob("buildid/**/*") if path.is_file())
        return {path.relative_to(store): path.read_bytes() for path in found}

    expected = files(first)
    assert {"dwp", "sources.json", "main.c"} <= {path.name for path in expected}
    (label.parents[1] / "source" / "secret").symlink_to(tmp_path / "plain")
    with nginx(tmp_path / "nginx", second) as url:
        assert not symbols("publish", first, "--to", url if served else second).stderr
    assert files(second) == expected
    assert served or (second / label.relative_to(first)).stat().st_mtime == 1e9


@pytest.mark.parametrize("damage", ["empty", "cut", "gone", "foreign", "dwarf", "compressed"])
def test_a_damaged_build_is_named_when_its_store_is_published(tmp_path, damage):
    program = tiny(tmp_path / "app", "-g -Wl,--build-id" + " -gz" * (damage == "compressed"))
    sound = tiny(tmp_path / "sound", "-g -O2 -Wl,--build-id")
    first, second = tmp_path / "first", tmp_path / "second"
    symbols("publish", program, sound, "--to", first)
    build = entry(first, program)
    for path in (build / "debuginfo", build / "executable"):
        if damage == "gone":
            path.unlink()
        elif damage == "foreign":
            path.write_bytes(sound.read_bytes())
        elif damage in ("empty", "cut"):
            os.truncate(path, 999 * (damage == "cut"))
        else:
            start = place_of(path, ".debug_info")[0]
            overwrite(path, start + 30 * (damage == "compressed"), bytes(32))
    for root in (first, first / "buildid", build):
        assert build.name in symbols("publish", root, "--to", second, status=1).stderr
    assert [path.name for path in second.glob("buildid/*")] == [entry(first, sound).name]
    symbols("publish", first, "--to", second, "--exclude", build.name)


def test_a_debug_file_that_cannot_be_read_is_not_taken_for_none(tmp_path):
    tiny(tmp_path / "app")
    shell(
        "objcopy --only-keep-debug app app.debug; objcopy -S --add-gnu-debuglink=app.debug app",
        tmp_path,
    )
    command = ("symbols", "publish", tmp_path / "app", "--to", tmp_path / "store")
    done = gdbext_failing("openat", tmp_path / "app.debug", *command, error="EACCES", status=1)
    assert "Permission denied" in done.stderr


def test_bazels_folder_is_not_taken_for_the_publishers(tmp_path):
    (tmp_path / "a.c").write_text("int main(void) { return 0; }\n")
    shell("PWD=/proc/self/cwd gcc -g a.c -o app", tmp_path)
    publish = ("publish", "app", "--to", "store", "--sources")
    assert "--prefix-map" in symbols(*publish, cwd=tmp_path).stderr
    assert not list(tmp_path.glob("store/**/a.c"))
    symbols(*publish, "--prefix-map", ".=/proc/self/cwd", cwd=tmp_path)
    assert list(tmp_path.glob("store/**/a.c"))
