"""`gdbext symbols strip` and `verify`."""

import os
import re
import shutil
import stat
import struct

import pytest

from support.stores import build_id, contents, entry, scripted_store, sections, shop, symbols, tiny
from support.tools import run, shell


def is_stripped(path):
    return not any(name.startswith((".debug", ".symtab")) for name in sections(path))


def test_all_but_the_symbols_is_kept(tmp_path):
    tree = tmp_path / "a tree"
    program, outside = tiny(tree / "bin" / "-my app"), tiny(tmp_path / "outside")
    (tmp_path / "payload").write_text("the program reads this")
    run("objcopy", "--add-section", f"payload={tmp_path}/payload", program)
    os.link(program, tree / "hard link")
    os.link(program, tmp_path / "build tree's link")
    (tree / "soft").symlink_to("bin/-my app")
    (tree / "away").symlink_to(outside)
    os.setxattr(program, "user.origin", b"ci")
    program.chmod(0o4511)
    before, whole, store = program.stat(), program.read_bytes(), tree / "symbols"

    assert "Stripped 2 files." in symbols("strip", ".", "--to", "symbols", cwd=tree).stdout
    assert is_stripped(program)
    assert "payload" in sections(program)
    run(program)
    after = program.stat()
    assert (stat.S_IMODE(after.st_mode), after.st_mtime_ns) == (0o4511, before.st_mtime_ns)
    assert os.getxattr(program, "user.origin") == b"ci"
    assert program.samefile(tree / "hard link")
    assert os.readlink(tree / "soft") == "bin/-my app"
    assert not is_stripped(outside)
    assert (tmp_path / "build tree's link").read_bytes() == whole
    assert (entry(store, program) / "debuginfo").read_bytes() == whole

    everything = contents(tree)
    assert not symbols("strip", tree, "--to", store).stderr
    assert contents(tree) == everything
    symbols("strip", store, "--to", tmp_path / "another")
    assert contents(tree) == everything


def test_other_architectures_and_linkers(tmp_path):
    tree, store = tmp_path / "tree", tmp_path / "store"
    tiny(tree / "aarch64", compiler="aarch64-linux-gnu-gcc")
    tiny(tree / "lld", "-g -fuse-ld=lld -Wl,--build-id", "clang")
    tiny(tree / "static", "-g -gz -static")
    tiny(tree / "zstd", "-g -Wl,--compress-debug-sections=zstd")
    tiny(tree / "aarch64-static", "-g -static", "aarch64-linux-gnu-gcc")
    tiny(tree / "relocations", "-g -Wl,--emit-relocs")
    tiny(tree / "module.ko", "-g -r -nostdlib -Wl,--build-id")
    for target in ("powerpc64", "armv7", "i386"):
        bare = "-g -shared -fPIC -nostdlib -fuse-ld=lld -Wl,--build-id"
        tiny(tree / target, f"--target={target}-linux-gnu {bare}", "clang")
    originals = {path: (build_id(path), path.read_bytes()) for path in tree.iterdir()}
    symbols("strip", tree, "--to", store)
    for path, (identity, whole) in originals.items():
        assert ".debug_info" not in sections(path)
        assert (".symtab" in sections(path)) == (path.suffix == ".ko")
        assert build_id(path) == identity
        assert (entry(store, path) / "debuginfo").read_bytes() == whole
    run(tree / "static")
    run(tree / "lld")
    run(tree / "relocations")
    run("qemu-aarch64", tree / "aarch64-static")
    symbols("verify", tree, "--symbols", store)


def test_what_would_lose_something_is_left_alone(tmp_path):
    tree = tmp_path / "tree"
    tiny(tree / "anonymous", "-g -Wl,--build-id=none")
    tiny(tree / "names only", "-O2")
    with open(tiny(tree / "self-extracting"), "ab") as file:
        file.write(b"an archive that the program unpacks")
    shell("objcopy --only-keep-debug self-extracting apart.debug", tree)
    before = contents(tree)
    done = symbols("strip", tree, "--to", tmp_path / "store", status=3)
    assert contents(tree) == before
    assert [line.split(": ")[0] for line in done.stderr.splitlines()] == sorted(
        map(str, tree.iterdir())
    )


def test_a_store_that_only_pretends_loses_nothing(tmp_path):
    program = tiny(tmp_path / "app")
    with scripted_store(lambda request: (200, {}, b"<html>Please log in</html>")) as (url, _, _):
        assert "after being sent" in symbols("strip", program, "--to", url, status=1).stderr
    assert not is_stripped(program)


def test_a_stored_file_that_has_decayed_is_mended_before_the_original_goes(tmp_path):
    program, store = tiny(tmp_path / "app"), tmp_path / "store"
    whole = program.read_bytes()
    symbols("publish", program, "--to", store)
    (entry(store, program) / "debuginfo").write_bytes(whole.replace(b"GNU C", b"\0\0\0\0\0"))
    symbols("strip", program, "--to", store)
    assert (entry(store, program) / "debuginfo").read_bytes() == whole


# Python, which dies just before its nth change to a name in the file system.
KILLED_AT = """
import os, sys
from gdbext.shell import main
left = int(sys.argv.pop(1))
def count(event, arguments):
    global left
    if event in ("os.rename", "os.link", "os.chmod"):
        left -= 1
        if not left:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
sys.exit(main())
"""


def test_killed_at_any_step_a_second_run_finishes(tmp_path):
    model = tiny(tmp_path / "model")
    whole, identity = model.read_bytes(), build_id(model)
    for step in range(1, 30):
        tree, store = tmp_path / f"tree{step}", tmp_path / f"store{step}"
        names = [tree / "a", tree / "b", tree / "sub" / "c"]
        names[2].parent.mkdir(parents=True)
        shutil.copy(model, names[0])
        for name in names[1:]:
            os.link(names[0], name)
        arguments = ("symbols", "strip", tree, "--to", store)
        killed = run("python", "-c", KILLED_AT, step, *arguments, status=None, cwd=tmp_path)
        stored = store / "buildid" / identity / "debuginfo"
        for name in names:
            run(name)
            assert name.read_bytes() == whole or stored.read_bytes() == whole
        run("gdbext", *arguments)
        assert sorted(contents(tree)) == ["a", "b", "sub/c"]
        assert is_stripped(names[0])
        assert names[0].stat().st_nlink == 3
        assert stored.read_bytes() == whole
        if killed.returncode == 0:
            break
    assert 8 < step < 29


def test_verify_names_every_unfit_file(tmp_path):
    tree, store = tmp_path / "tree", tmp_path / "store"
    good, swapped, cut = (tiny(tree / name) for name in ("good", "swapped", "cut in store"))
    shell("objcopy --only-keep-debug good ../good.debug", tree)
    symbols("strip", tree, "--to", store)
    assert "Verified 3 ELF files" in symbols("verify", tree, "--symbols", store).stdout

    shutil.copy(swapped, entry(store, swapped) / "debuginfo")
    os.truncate(entry(store, cut) / "debuginfo", 9000)
    symbols("publish", tiny(tree / "unstripped"), "--to", store)
    tiny(tree / "unpublished", "-g -s")
    tiny(tree / "anonymous", "-s -Wl,--build-id=none")
    (tmp_path / "good.debug").rename(tree / "good.debug")
    tiny(tree / "vendor" / "theirs", "-s")
    done = symbols("verify", tree, "--symbols", store, "--exclude", "vendor", status=3)
    named = dict(line.split(": ", 1) for line in done.stderr.splitlines())
    expected = {
        "anonymous": "no build ID",
        "cut in store": "damaged",
        "good.debug": "leave it out",
        "swapped": "is not its debug information",
        "unpublished": "no store has",
        "unstripped": "not stripped",
    }
    assert sorted(named) == [str(tree / name) for name in expected]
    assert all(words in named[str(tree / name)] for name, words in expected.items())
    assert str(good) not in named


@pytest.mark.parametrize("part", ["split DWARF", "dwz file"])
def test_verify_wants_the_companions_too(tmp_path, part):
    program = shop(tmp_path, "-g -O2" if part == "dwz file" else "-g -O2 -gsplit-dwarf")
    if part == "dwz file":
        shell("cp shop twin; dwz -m ../common.debug -r shop twin; rm twin", program.parent)
    store, second = tmp_path / "store", tmp_path / "second"
    symbols("strip", program, "--to", store)
    lost = min(set(store.glob("buildid/*")) - {entry(store, program)})
    (second / "buildid").mkdir(parents=True)
    lost.rename(second / "buildid" / lost.name)
    assert part in symbols("verify", program, "--symbols", store, status=3).stderr
    symbols("verify", program, "--symbols", store, "--symbols", second)


def test_verify_reads_the_stored_dwarf(tmp_path):
    program, store = tiny(tmp_path / "app"), tmp_path / "store"
    symbols("strip", program, "--to", store)
    stored = entry(store, program) / "debuginfo"
    offset = re.search(r"\.debug_info +\w+ +\w+ (\w+)", run("readelf", "-SW", stored).stdout)[1]
    with open(stored, "r+b") as file:
        file.seek(int(offset, 16))
        file.write(struct.pack("<IH", 100, 99))
    assert "damaged" in symbols("verify", program, "--symbols", store, status=3).stderr


def test_verify_takes_any_folder_of_unstripped_files(tmp_path):
    run("strip", "-o", tmp_path / "app", tiny(tmp_path / "kept" / "anything"))
    symbols("verify", tmp_path / "app", "--symbols", tmp_path / "kept")


def test_verify_does_not_pass_an_empty_folder(tmp_path):
    assert "no ELF file" in symbols("verify", tmp_path, "--symbols", tmp_path, status=1).stderr
