"""Dumps and logs inside zips and tars, the rarer compressions, and cores of other systems."""

import bz2
import gzip
import json
import lzma
import os
import random
import struct
import zipfile
from pathlib import Path

import pytest

import gdbext as api
from gdbext.session import Session
from support import logs
from support.archives import build_shop, tar_of, written, zip_of
from support.fuzzing import apport_report
from support.shop import triage
from support.tools import functions, gdb, gdbext, report, shell

TOP = ["read_stock", "main"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = build_shop(tmp_path_factory.mktemp("shop"))
    shop.bytes = shop.core.read_bytes()
    shop.symbols = {"bin/shop": shop.program, "bin/libstock.so": shop.library}
    environment = {**logs.handler_environment(), "LD_LIBRARY_PATH": shop.app / "lib"}
    shop.log = logs.log_of(shop.app / "shop", env=environment).encode()
    return shop


def top(found):
    return functions(found["threads"][0])[:2]


def outcome(*paths, status):
    result = triage(*paths, status=status)
    dumps = sorted(dump for group in result["groups"] for dump in group["dumps"])
    return dumps, {each["path"]: each["error"] for each in result["failed"]}


@pytest.mark.parametrize(
    "pack",
    [
        "zip -q1 x core",
        "zip -q0 x core",
        "zip -q -Z bzip2 x core",
        "zip -q1 - core | cat >x.zip",
        "zip -q1 - - <core | cat >x.zip",
        "zip -q1 -fz x core",
        "mv core 'cör é'; LC_ALL=C.UTF-8 zip -q1 x cö*",
        "tar cf x core",
        "tar cSf x core",
        "tar c --format=v7 -f x core",
        "mv core cöre; LC_ALL=C.UTF-8 tar cS --format=pax -f x cöre",
        "(tar c core | gzip -1; head -c 999 /dev/zero) >x",
        "tar c core | xz -0 >x",
        "tar c core | bzip2 >x",
        "tar c core | zstd >x",
        "tar c core | lz4 >x",
        "zstd -q core; tar czf a.tgz core.zst; zip -q x a.tgz",
        "zip -q1 a core; gzip <a.zip >x",
        "bzip2 <core >x",
        "(head -c 9999 core | bzip2; tail -c +10000 core | bzip2) >x",
        "lz4 -l <core >x",
        "(head -c 9999 core | lz4 -l; tail -c +10000 core | lz4 -l) >x",
        "(head -c 9999 core | xz -0; head -c 8 /dev/zero; tail -c +10000 core | xz -0; "
        "head -c 200000 /dev/zero) >x",
        r"(printf '\136\052\115\030\2\0\0\0hi'; zstd <core) >x",
        r"(printf '\121\052\115\030\0\0\1\0'; head -c 65536 core; zstd <core) >x",
        r"(printf '\120\052\115\030\2\0\0\0hi'; lz4 <core) >x",
    ],
)
def test_a_packed_core_gives_the_report_of_the_plain_one(shop, tmp_path, pack):
    shell(f"cp {shop.core} core; {pack}; rm -f core", tmp_path)
    [packed] = tmp_path.glob("x*")
    with Session([shop.app], system_debug=str(tmp_path)) as session:
        assert session.report(packed) == session.report(shop.core)
    assert top(report("-", "--symbols", shop.app, input=packed.read_bytes())) == TOP


def test_a_gzipped_apport_file(shop, tmp_path):
    packed = gzip.compress(apport_report(gzip.compress(shop.bytes, 1)))
    for content in (packed, zip_of({"_shop.0.crash.gz": packed})):
        assert top(report(written(tmp_path / "x", content), "--symbols", shop.app)) == TOP


def test_every_command_takes_an_archive_and_uses_its_symbols(shop, tmp_path):
    members = {"core.7": shop.bytes, "pod.json": b"{}", "run.log": shop.log, **shop.symbols}
    packed = written(tmp_path / "night.tgz", tar_of(members, "gz"))
    assert top(report(shop.core)) != TOP
    found = report(packed)
    assert top(found) == TOP
    assert found["modules"][0]["source"] == f"{packed}/bin/shop"
    assert top(report("-", input=packed.read_bytes())) == TOP
    assert top(report(packed / "run.log")) == TOP
    assert "bin/libstock.so" in gdbext("modules", packed).stdout
    assert gdbext("heap", packed).stdout == gdbext("heap", shop.core, "--symbols", shop.app).stdout
    gdbext("slim", packed / "core.7", "-o", tmp_path / "slim")
    assert top(report(tmp_path / "slim", "--symbols", shop.app)) == TOP
    assert "shelf" in gdbext("report", "--full", packed).stdout
    assert "shelf = 0x0" in gdb(f"crash-report {packed}/core.7", "crash-load", "info args").stdout
    assert "shelf = 0x0" in gdbext("debug", packed, "--batch", "--ex", "info args").stdout


def test_a_session_does_not_lend_one_archives_symbols_to_the_next_dump(shop, tmp_path):
    packed = written(tmp_path / "a.zip", zip_of({"core": shop.bytes, **shop.symbols}))
    with Session() as session:
        alone = session.report(shop.core)
        assert session.report(packed).threads[0].frames[0].function == "read_stock"
        assert session.report(shop.core) == alone
    with Session(recorded_paths=False) as collectors:
        assert not collectors.report(packed).threads[0].frames[0].function


def test_several_dumps_are_listed_and_each_can_be_named(shop, tmp_path):
    inner = tar_of([("core", shop.bytes), ("./core", shop.bytes)])
    packed = written(tmp_path / "a.zip", zip_of({"job/core.1": shop.bytes, "more.tar": inner}))
    names = ["job/core.1", "more.tar/core", "more.tar/core~2"]
    assert (
        f"holds 3 dumps: {', '.join(names)}; name one" in gdbext("report", packed, status=1).stderr
    )
    for name in names:
        assert api.report(packed / name, [shop.app]).threads[0].frames[0].function == "read_stock"
    assert "is not in that archive" in gdbext("report", packed / "job/core.2", status=1).stderr
    assert "Not a directory" in gdbext("report", shop.core / "x", status=1).stderr
    assert outcome(packed, status=4) == (sorted(f"{packed}/{name}" for name in names), {})
    assert outcome(packed / names[2], status=4) == ([f"{packed}/{names[2]}"], {})
    many = written(tmp_path / "b.zip", zip_of({f"core.{n}": shop.bytes[:99] for n in range(99)}))
    assert " more; name one" in gdbext("report", many, status=1).stderr


def test_a_log_or_a_saved_report_counts_where_there_is_no_core(shop, tmp_path):
    saved = gdbext("report", shop.core, "--symbols", shop.app, "--format", "json").stdout.encode()
    for content in (shop.log, saved):
        packed = zip_of({"build.log": b"all is well\n", "it": content})
        assert top(report(written(tmp_path / "a.zip", packed))) == TOP
        assert top(report("-", input=packed)) == TOP
    idle = written(tmp_path / "b.zip", zip_of(shop.symbols))
    assert "name it with --symbols" in gdbext("report", idle, status=1).stderr


@pytest.mark.parametrize("others", [0, 40])
def test_triage_reads_every_member_with_symbols_that_come_last(shop, tmp_path, others):
    members = {"core.1": shop.bytes, "run.log": shop.log, "core.2.gz": gzip.compress(shop.bytes, 1)}
    members.update({f"{n}.txt": b"fine" for n in range(others)}, **shop.symbols)
    packed = written(tmp_path / "a.tgz", tar_of(members, "gz"))
    [group] = triage(packed, "--full", status=4)["groups"]
    assert group["dumps"] == [f"{packed}/{name}" for name in ("core.1", "core.2.gz", "run.log")]
    assert top(group["example"]) == TOP
    assert group["example"]["threads"][0]["frames"][0]["variables"][0]["name"] == "shelf"
    assert outcome(tmp_path, "--exclude", "core.*", status=4) == ([f"{packed}/run.log"], {})


def test_triage_judges_members_by_their_names_but_passes_over_a_jar(shop, tmp_path):
    jar = {"a/core.properties": b"a=1", "a/empty.json": b"", "a/core.class": b"\xca\xfe\xba\xbe"}
    jar["__MACOSX/._shop.core"] = b"\0\5\26\7" + bytes(80)
    written(tmp_path / "a.jar", zip_of(jar))
    written(tmp_path / "empty.zip", zip_of({}))
    assert outcome(tmp_path, status=0) == ([], {})
    lost = {"core.12": b"", "shard-1.json": b"null", "x": shop.bytes[:200]}
    packed = written(tmp_path / "b.zip", zip_of(lost))
    assert set(outcome(tmp_path, status=3)[1]) == {f"{packed}/{name}" for name in lost}


def test_no_damage_to_an_archive_makes_triage_green(shop, tmp_path):
    """Each has a harmless file first, so that a reader that stops early would find nothing."""
    slim = gdbext("slim", shop.core, "-o", "-", input=b"").stdout
    members = {"notes.txt": b"fine\n" * 200, "it": slim}
    tar, chance = tar_of(members), random.Random(1)
    cases = {"boundary.tar": tar[:1536], "hole.tar": tar[:1536] + bytes(1024) + tar[2560:]}
    whole = {"zip": zip_of(members), "tar": tar[: 2048 + len(slim)], "tgz": gzip.compress(tar)}
    whole.update({"tar.xz": lzma.compress(tar, preset=0), "tar.bz2": bz2.compress(tar)})
    cases["unlisted.zip"] = whole["zip"][:-18] + bytes(18)  # an end record that counts no members
    for ending, content in whole.items():
        for number in range(25):
            at = chance.randrange(len(content))
            cases[f"cut{number}.{ending}"] = content[:at]
            cases[f"zeroed{number}.{ending}"] = content[:at] + bytes(40) + content[at + 40 :]
    for name, content in cases.items():
        written(tmp_path / name, content)
    dumps, failed = outcome(tmp_path, "--fail-on", "none", status=0)
    assert {Path(path).relative_to(tmp_path).parts[0] for path in (*dumps, *failed)} == set(cases)
    assert all(any(name in path for path in failed) for name in cases if name.startswith("cut"))


def test_a_wrong_checksum_or_a_password_is_an_error(shop, tmp_path):
    shell(f"cp {shop.core} core; zip -q -P secret locked core; rm core", tmp_path)
    stored = bytearray(zip_of({"core": shop.bytes}, zipfile.ZIP_STORED))
    stored[len(stored) // 2] ^= 1
    written(tmp_path / "flipped.zip", stored)
    packed = tar_of({"core": shop.bytes}, "gz")
    written(tmp_path / "flipped.tgz", packed[:-8] + bytes(4) + packed[-4:])
    causes = {"locked.zip": "encrypted", "flipped.zip": "CRC", "flipped.tgz": "data check"}
    failed = outcome(tmp_path, status=None)[1]
    for name, cause in causes.items():
        assert cause in failed[str(tmp_path / name)]
        assert cause in gdbext("report", tmp_path / name, status=1).stderr


def test_limits_cover_what_is_inside(shop, tmp_path):
    shell(
        "yes | head -c 9999 >log; truncate -s 9G log; tar cSf log.tar log;"
        f"cp {shop.core} core; truncate -s 4097G core; tar cSf core.tar core; rm log core",
        tmp_path,
    )
    nested = shop.bytes[:99]
    for _ in range(5):
        nested = zip_of({"a.zip": nested})
    written(tmp_path / "deep.zip", nested)
    for name, limit in {"log.tar": "8 GiB", "core.tar": "4 TiB", "deep.zip": "4 other"}.items():
        assert limit in gdbext("report", tmp_path / name, status=1).stderr


def test_only_an_archive_loads_libarchive(shop, tmp_path):
    packed = written(tmp_path / "a.zip", zip_of({"core": shop.bytes}))
    for dump in (shop.core, packed):
        done = gdbext("report", dump, "--symbols", shop.app, env={"LD_DEBUG": "files"})
        assert ("archive.so" in done.stderr) == (dump == packed)
    assert not os.path.exists(os.environ["XDG_CACHE_HOME"] + "/gdbext/archives")


def foreign_core(abi, owner, machine=62):
    name = owner.encode() + b"\0"
    note = struct.pack("<III", len(name), 160, 1) + name + bytes(-len(name) % 4 + 160)
    header = b"\x7fELF\2\1\1" + bytes([abi]) + bytes(8)
    header += struct.pack("<HHIQQQIHHHHHH", 4, machine, 1, 0, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    return header + struct.pack("<IIQQQQQQ", 4, 4, 120, 0, 0, len(note), 0, 4) + note


@pytest.mark.parametrize(
    ("system", "core"),
    [
        ("FreeBSD", foreign_core(9, "FreeBSD")),
        ("FreeBSD", foreign_core(9, "FreeBSD", machine=43)),
        ("NetBSD", foreign_core(0, "NetBSD-CORE")),
        ("OpenBSD", foreign_core(0, "OpenBSD")),
        ("macOS", struct.pack("<8I", 0xFEEDFACF, 0x100000C, 0, 4, 0, 0, 0, 0) + bytes(999)),
    ],
    ids=range(5),
)
def test_a_core_of_another_system_is_refused_by_its_name(tmp_path, system, core):
    for name, content in {"plain": core, "zipped": zip_of({"it": gzip.compress(core)})}.items():
        said = gdbext("report", written(tmp_path / name, content), status=1).stderr
        assert f"is a core from {system}," in said
    assert len(outcome(tmp_path, status=3)[1]) == 2


@pytest.mark.parametrize("pack", [zip_of, lambda members: tar_of(members, "gz")])
def test_triage_reads_every_dump_of_an_archive_on_standard_input(shop, pack):
    packed = pack({"core.1": shop.bytes, "core.2": shop.bytes, **shop.symbols})
    command = ("triage", "-", "--format", "json")
    [group] = json.loads(gdbext(*command, input=packed, status=4).stdout)["groups"]
    assert (group["dumps"], top(group["example"])) == (["-/core.1", "-/core.2"], TOP)
    for bad in (packed[:-99], pack({"notes.txt": b"fine"})):
        done = gdbext(*command, "--fail-on", "incomplete", input=bad, status=3)
        assert [each["path"] for each in json.loads(done.stdout)["failed"]] == ["-"]
