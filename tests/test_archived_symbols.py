"""Packages, archives and container images as --symbols, --sysroot and for publishing."""

import fcntl
import os
import random
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from gdbext import _native
from gdbext.session import Session
from support import logs
from support.archives import (
    FOLDER,
    build_shop,
    deb_of,
    docker_save,
    link,
    oci_layout,
    rpm_of,
    tar_of,
    written,
    zip_of,
)
from support.tools import functions, gdb, gdbext, report, run, shell

TOP = ["read_stock", "main"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = build_shop(tmp_path_factory.mktemp("shop"))
    shop.files = {f"{shop.home}/shop": shop.program, f"{shop.home}/lib/libstock.so": shop.library}
    return shop


def names(core, *options):
    return functions(report(core, *options)["threads"][0])[:2]


def entries():
    return sorted(Path(os.environ["XDG_CACHE_HOME"]).glob("gdbext/archives/*"))


def files_of(archive):
    _, files = _native.unpack_elf_files(archive, None)
    return {name[len(str(archive)) + 1 :]: Path(copy).read_bytes() for name, copy in files}


def conda_package(shop, output):
    if os.environ.get("TEST_WITHOUT_CONDA"):
        pytest.skip("needs micromamba on PATH")
    shell(
        f"mkdir -p tree/info; cp -a {shop.app} tree/bin; echo {{}} >tree/info/index.json",
        output.parent,
    )
    run("micromamba", "package", "compress", output.parent / "tree", output)
    return output


def by_umoci(shop, output):
    """The second layer replaces a wrong library, and has whiteouts."""
    written(output.parent / "a/lib/libstock.so", shop.program)
    shell(
        f"umoci init --layout {output}; umoci new --image {output}:1;"
        f"umoci insert --rootless --image {output}:1 a /{shop.home};"
        f"umoci insert --rootless --image {output}:1 a /gone;"
        f"umoci insert --rootless --image {output}:1 --opaque {shop.app} /{shop.home};"
        f"umoci insert --rootless --image {output}:1 --whiteout /gone",
        output.parent,
    )
    assert files_of(output) == shop.files
    return output


def umoci_tar(shop, output):
    run("tar", "cf", output, "-C", by_umoci(shop, output.parent / "layout"), ".")
    return output


def in_artifact(shop, output):
    package = deb_of(shop.app, output.parent / "a.deb").read_bytes()
    return written(output, zip_of({"dist/shop.deb": package, "usr/share/bad.zip": b"PK\3\4"}))


PACKERS = {
    "xz.deb": lambda shop, output: deb_of(shop.app, output),
    "zstd.ddeb": lambda shop, output: deb_of(shop.app, output, "zstd"),
    "none.deb": lambda shop, output: deb_of(shop.app, output, "none"),
    "zstd.rpm": lambda shop, output: rpm_of(shop.app, output),
    "gzip.rpm": lambda shop, output: rpm_of(shop.app, output, "w1.gzdio"),
    "shop-1-0.conda": conda_package,
    "shop-1-0.tar.bz2": conda_package,
    "shop.whl": lambda shop, output: written(output, zip_of(shop.files)),
    "artifact.zip": in_artifact,
    "oci": by_umoci,
    "oci.tar": umoci_tar,
    "docker.tgz": lambda shop, output: written(output, tar_of(docker_save([shop.files]), "gz")),
}


@pytest.mark.parametrize("name", PACKERS)
def test_each_kind_gives_its_symbols_and_can_be_published(shop, tmp_path, name):
    packed = PACKERS[name](shop, tmp_path / name)
    for option in ("--symbols", "--sysroot"):
        assert names(shop.core, option, packed) == TOP
    published = gdbext("symbols", "publish", packed, "--to", tmp_path / "store")
    assert f"{packed}/" in published.stdout
    assert "Published 2 builds" in published.stdout
    assert names(shop.core, "--symbols", tmp_path / "store") == TOP


@pytest.mark.parametrize("name", ["xz.deb", "none.deb", "gzip.rpm", "shop-1-0.conda", "oci.tar"])
def test_a_package_that_is_cut_off_is_an_error_and_is_not_cached(shop, tmp_path, name):
    whole = PACKERS[name](shop, tmp_path / name).read_bytes().rstrip(b"\0")
    before = entries()
    for size in (*random.Random(name).sample(range(512, len(whole) - 9), 6), len(whole) - 9):
        cut = written(tmp_path / "cut", whole[:size])
        assert f"{cut}: " in gdbext("report", shop.core, "--symbols", cut, status=1).stderr
    assert entries() == before


def test_a_debug_package_with_split_dwarf_or_dwz(tmp_path):
    shop = build_shop(tmp_path / "split", "-gsplit-dwarf")
    shell("tar czf ../split.tgz .; rm -r ../moved", shop.app)
    frame = report(shop.core, "--symbols", tmp_path / "split/split.tgz")["threads"][0]["frames"][0]
    assert (frame["function"], frame["line"]) == ("read_stock", 1)
    shop = build_shop(tmp_path / "dwz")
    shell(
        "mv lib/* .; dwz -m common -M /usr/lib/debug/.dwz/shop shop libstock.so;"
        "for f in shop libstock.so; do eu-strip -f $f.debug $f; done;"
        "zip -q ../debug *.debug common; tar cf ../code.tar shop libstock.so",
        shop.app,
    )
    places = [tmp_path / "dwz/code.tar", tmp_path / "dwz/debug.zip"]
    found = report(shop.core, "--sysroot", places[0], "--symbols", places[1])
    assert (found["complete"], functions(found["threads"][0])[:2]) == (True, TOP)
    gdbext("symbols", "publish", *places, "--to", tmp_path / "store", "--fail-on", "incomplete")
    gdbext("symbols", "verify", places[0], "--symbols", tmp_path / "store")
    assert (
        "before you archive"
        in gdbext("symbols", "strip", places[0], "--to", tmp_path / "store", status=2).stderr
    )


def test_layers_whiteouts_and_links(shop, tmp_path):
    old, new = shop.program, shop.library
    first = {"usr/lib/kept": old, "usr/lib/gone": old, "usr/lib/replaced": old, "usr/lib/text": old}
    first.update({"lib": link("usr/lib"), "bin": link("/usr/lib"), "opt/a/b": old, "srv/a/b": old})
    second = {"usr/lib/.wh.gone": b"", "usr/lib/replaced": new, "usr/lib/text": b"#!/bin/sh"}
    second.update({"opt/new": new, "opt/.wh..wh..opq": b"", ".wh.srv": b"", "lib/through": new})
    second.update(
        {"bin": FOLDER, "bin/.wh..wh..opq": b"", "bin/hard": link("opt/new", tarfile.LNKTYPE)}
    )
    layers = [first, {}, second, {"opt/.wh.new": b"", "srv/c": new}]
    expected = {"usr/lib/kept": old, "usr/lib/replaced": new, "usr/lib/through": new}
    expected.update({"bin/hard": new, "srv/c": new})
    for number, members in enumerate((docker_save(layers), oci_layout(amd64=layers))):
        assert files_of(written(tmp_path / f"{number}.tar", tar_of(members))) == expected
    assert [len(list(entry.glob("[0-9]*"))) for entry in entries()] == [5, 5]


def test_a_sysroots_links_are_followed_inside_it_and_never_out(shop, tmp_path):
    def source_with(target):
        files = {"usr/lib/real": shop.library, "lib": link("/usr/lib"), "loop": link("loop")}
        files["usr/lib/libstock.so"] = link("../../../../lib/real")
        files[f"{shop.home}/lib"] = link(target)
        files["out"] = link(str(shop.app))
        files.update({f"../../{tmp_path}/escaped": shop.program, "out/planted": shop.program})
        image = written(tmp_path / "image.tar", tar_of(docker_save([files])))
        modules = report(shop.core, "--sysroot", image)["modules"]
        [source] = (each["source"] for each in modules if each["name"] == "libstock.so")
        return source[len(str(image)) :]

    assert source_with("/lib") == f"/{shop.home}/lib/libstock.so"
    for elsewhere in ("/loop", f"{shop.app}/lib"):  # it is then found by its build ID
        assert source_with(elsewhere) == "/usr/lib/real"
    assert not (tmp_path / "escaped").exists()
    assert not (shop.app / "planted").exists()
    assert {file.name for file in entries()[0].iterdir()} <= {"0", "1", "2", "index", "size"}


@pytest.mark.parametrize("flags", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_of_several_images_the_one_that_fits_is_used(tmp_path, flags):
    shop = build_shop(tmp_path / "right", flags)
    other = build_shop(tmp_path / "wrong", f"{flags} -O0", 2)
    base = {f"{shop.home}/shop": shop.program}
    wrong, right = (
        [base, {f"{shop.home}/lib/libstock.so": each.library}] for each in (other, shop)
    )
    for members in (docker_save(wrong, right), oci_layout(arm64=wrong, amd64=right)):
        found = report(shop.core, "--sysroot", written(tmp_path / "images.tar", tar_of(members)))
        assert functions(found["threads"][0])[:2] == TOP
        [library] = (each for each in found["modules"] if each["name"] == "libstock.so")
        assert "images.tar/[2-" in library["source"]


def test_an_image_that_lacks_a_part_is_an_error(shop, tmp_path):
    whole = docker_save([{"a": b""}, shop.files])
    layer = next(iter(whole))
    cases = {
        "is missing, encrypted or damaged": {**whole, layer: bytes(range(256)) * 9},
        "manifest.json is damaged": {**whole, "manifest.json": whole["manifest.json"][:-9]},
        "but no manifest": {layer: whole[layer]},
        "without an image": {"oci-layout": b"{}", "index.json": b'{"manifests": []}'},
    }
    for cause, members in cases.items():
        image = written(tmp_path / "image.tar", tar_of(members))
        assert cause in gdbext("report", shop.core, "--sysroot", image, status=1).stderr
    assert (
        "correct --sysroot" in gdbext("report", shop.core, "--sysroot", shop.core, status=1).stderr
    )
    assert not entries()


@pytest.mark.parametrize("content", [b"", b"<html>503</html>"])
def test_a_failed_download_is_not_taken_for_a_package_without_symbols(shop, tmp_path, content):
    package = written(tmp_path / "shop.ddeb", content)
    assert "download it again" in gdbext("report", shop.core, "--symbols", package, status=1).stderr
    gdbext("symbols", "publish", package, "--to", tmp_path / "store", status=1)


def test_a_log_without_build_ids_takes_its_program_from_an_archive(tmp_path):
    program = logs.build(tmp_path, "glog")
    running = Path(shutil.copy(program, tmp_path / "running"))
    members = {"bin/shop": program.read_bytes(), "run.log": logs.log_of(running, "null").encode()}
    running.unlink()
    packed, log = (
        written(tmp_path / "a.zip", zip_of(members)),
        written(tmp_path / "log", members["run.log"]),
    )
    expected = report(log, "--exe", program)["fingerprint"]
    assert report(log, "--symbols", packed)["fingerprint"] == expected
    assert report(packed)["fingerprint"] == expected != report(log)["fingerprint"]


def test_crash_load_takes_an_image_and_keeps_its_files_locked(shop, tmp_path):
    image = written(tmp_path / "image.tar", tar_of(docker_save([shop.files])))
    held = "shell flock -n $XDG_CACHE_HOME/gdbext/archives/* true || echo held"
    said = gdb(f"crash-load {shop.core} --sysroot {image}", "info args", "bt", held).stdout
    assert "shelf = 0x0" in said
    assert "in main () at shop.c" in said
    assert "held" in said


def test_the_second_use_reads_only_the_cache_until_the_archive_changes(shop, tmp_path):
    packed = written(tmp_path / "a.tar", tar_of(shop.files))
    command = ("report", shop.core, "--sysroot", packed)
    first, second = (gdbext(*command, env={"LD_DEBUG": "files"}) for _ in range(2))
    assert ("archive.so" in first.stderr, "archive.so" in second.stderr) == (True, False)
    assert first.stdout == second.stdout
    times = packed.stat()
    packed.write_bytes(packed.read_bytes().replace(b"read_stock", b"read_shelf"))
    os.utime(packed, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert names(shop.core, "--sysroot", packed)[0] == "read_shelf"


@pytest.mark.parametrize("harm", ["rm 1", "truncate -s 99 0", "rm index", "printf x >>index"])
def test_a_damaged_cache_is_filled_again(shop, tmp_path, harm):
    packed = written(tmp_path / "a.tar", tar_of(shop.files))
    files_of(packed)
    shell(harm, *entries())
    assert names(shop.core, "--symbols", packed) == TOP
    assert len(entries()) == 1


def test_runs_at_the_same_time_all_get_the_symbols(shop, tmp_path):
    packed = written(tmp_path / "a.tgz", tar_of({**shop.files, "pad": bytes(20 << 20)}, "gz"))
    command = ("gdbext", "report", shop.core, "--symbols", packed)
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(6)]
    assert all(b"read_stock" in each.communicate()[0] for each in runs)
    assert len(entries()) == 1


def test_the_cache_is_bounded_but_keeps_what_is_in_use(shop, tmp_path):
    def fill(name):
        files_of(written(tmp_path / name, tar_of(shop.files)))
        return max(entries(), key=lambda entry: entry.stat().st_mtime_ns)

    used, oldest, large = map(fill, "abc")
    for age, entry in enumerate((used, oldest, large)):
        os.utime(entry, (age, age))
    shell(
        f"ln -sf {8 << 30} size; touch -d @9 .; mkdir ../0.v0 ../partial-x; touch -d @9 ../p*",
        large,
    )
    hold = os.open(used, os.O_RDONLY)
    fcntl.flock(hold, fcntl.LOCK_SH)
    newest = fill("d")
    os.close(hold)
    assert set(entries()) == {used, newest}


def test_without_a_writable_cache_the_files_go_to_the_temporary_folder(shop, tmp_path):
    packed = written(tmp_path / "a.tar", tar_of(shop.files))
    environment = {"XDG_CACHE_HOME": "/dev/null/cache", "TMPDIR": tmp_path}
    for _ in range(2):
        assert (
            "read_stock" in gdbext("report", shop.core, "--symbols", packed, env=environment).stdout
        )
    assert len(list(tmp_path.glob("gdbext-archives-*/*"))) == 1


def test_publishing_a_base_image_prints_a_few_lines(shop, tmp_path):
    tools = ("cat", "cp", "date", "env", "ln", "ls", "mv", "rm")
    files = {f"usr/bin/{name}": Path("/bin", name).read_bytes() for name in tools}
    files["usr/local/bin/shop"] = Path("/bin/true").read_bytes()
    image = written(tmp_path / "base.tar", tar_of(docker_save([files])))
    command = ("symbols", "publish", image, "--to", tmp_path / "store")
    done = gdbext(*command)
    assert done.stdout.splitlines()[0] == f"9 builds from {image}"
    system, own = done.stderr.replace(str(image), "").splitlines()
    assert "no debug information in 8 files, such as /usr/bin/cat" in system
    assert "-g" not in system
    assert "/usr/local/bin/shop: has no debug information; compile it with -g" in own
    (few,) = gdbext(*command, "--exclude", "local", "--exclude", "bin/[c-l]*").stderr.splitlines()
    assert "no debug information in 2 files, such as /usr/bin/mv" in few
    assert "9 already there" in gdbext(*command, "--fail-on", "incomplete", status=3).stdout
    assert "1 already there" in gdbext(*command, "--exclude", "usr/bin").stdout


@pytest.mark.parametrize("name", ["zstd.ddeb", "gzip.rpm"])
def test_packages_in_a_folder_are_opened(shop, tmp_path, name):
    folder, store = tmp_path / "dist", tmp_path / "store"
    package = written(folder / "pool" / name, PACKERS[name](shop, tmp_path / name).read_bytes())
    assert names(shop.core, "--symbols", folder) == TOP
    with_own = written(
        tmp_path / "a.zip", zip_of({"core": shop.core.read_bytes(), "x": shop.program})
    )
    with Session([folder]) as session:
        for dump in (with_own, shop.core):
            assert session.report(dump).threads[0].frames[0].function == TOP[0]
    assert "Published 2 builds" in gdbext("symbols", "publish", folder, "--to", store).stdout
    assert f"{package}/" in gdbext("symbols", "verify", folder, "--symbols", store, status=3).stderr
    assert gdbext("symbols", "list", folder).stdout.split() == ["-", "package", str(package)]
    assert "Did not open 1 archive" in gdbext("symbols", "strip", folder, "--to", store).stderr


def test_an_archive_in_a_folder_that_is_not_read_is_named(shop, tmp_path):
    folder, whole = tmp_path / "dist", deb_of(shop.app, tmp_path / "a.deb").read_bytes()
    publish = ("symbols", "publish", folder, "--to", tmp_path / "store")
    other = written(folder / "shop.zip", zip_of(shop.files))
    assert f"{other} (not opened;" in "".join(report(shop.core, "--symbols", folder)["warnings"])
    assert f"such as {other}" in gdbext(*publish).stderr
    cut = written(folder / "cut.deb", whole[:-99])
    assert f"{cut}: " in gdbext(*publish, "--fail-on", "incomplete", status=3).stderr
    assert str(cut) not in gdbext(*publish, "--exclude", "cut.deb").stderr
    with Session([folder]) as session:
        assert f"from {cut} (" in session.report(shop.core).failures[0]
        cut.write_bytes(whole)
        assert session.report(shop.core).threads[0].frames[0].function == TOP[0]
    for number in range(64):
        os.link(cut, folder / f"more-{number}.deb")
    assert f"{cut} (not opened;" in "".join(report(shop.core, "--symbols", folder)["warnings"])
