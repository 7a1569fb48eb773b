"""Triage passes over only what is certainly no crash, and keeps no id that a failure made."""

import bz2
import gzip
import io
import json
import lzma
import os
import random
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from gdbext.paths import PACKAGE
from support import logs
from support.bad_disk import gdbext_failing
from support.servers import free_port
from support.shop import build_shop, by_function, leave_cores, triage
from support.tools import gdb, gdbext, report, run, shell

NOISE = b"test 7 of 9 passed\n"


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """A folder with the shop's cores, and a log, a report and a shard of the first."""
    folder = tmp_path_factory.mktemp("night")
    shop = build_shop(folder)
    leave_cores(shop, folder / "cores", ["total", "add", "pay"])
    (folder / "log").write_text(logs.log_of(shop, "total", env=logs.handler_environment()))
    gdbext("report", "cores/core.0.total", "-o", "report.json", cwd=folder)
    gdbext("triage", "cores/core.0.total", "-o", "shard.json", cwd=folder, status=4)
    return folder


@pytest.fixture
def samples(night):
    names = ("cores/core.0.total", "log", "report.json", "shard.json")
    return [(night / name).read_bytes() for name in names]


def fates(files, folder):
    """For each name: the error, "read" or "passed over"."""
    for name, content in files.items():
        (folder / name).write_bytes(content)
    result = triage(*files, "--fail-on", "none", status=0, cwd=folder)
    found = {each["path"]: each["error"] for each in result["failed"]}
    found.update({dump: "read" for group in result["groups"] for dump in group["dumps"]})
    return {name: found.get(name, "passed over") for name in files}


def zipped(name, content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return packed.getvalue()


def test_what_looks_damaged_or_newer_is_failed(samples, tmp_path):
    core, log, saved, shard = samples
    announced = log[: log.index(b"#0")].rpartition(b"\n")[0]
    cases = {
        "empty.json": (b"", "is empty"),
        "empty.zst": (b"", "is empty"),
        "core-shop-4112": (b"", "is empty"),
        "shop-12.coredump": (b"", "is empty"),
        "core.sh": (b"", "is empty"),
        "shard-1": (b"", "is empty"),
        "shard-4": (b"null", "holds only null"),
        "shard-2": (b"<html>503</html>", "is a web page"),
        "null.json": (b"null\n", "holds only null or an error"),
        "404.json": (b'{"message": "Not Found"}', "holds only null or an error"),
        "cut.zst": (b"\x28\xb5\x2f", "is not a valid .zst"),
        "after a message.gz": (NOISE + gzip.compress(core), "is not a valid .gz"),
        "core.12.zip": (zipped("x", NOISE), "is an archive without a dump"),
        "night.zip": (zipped("job/core.12", core)[:-30], "is a damaged or cut-off archive"),
        "page.zip": (b"<html>503</html>", "is not a valid .zip"),
        "7z.log": (b"7z\xbc\xaf\x27\x1c" + bytes(range(99)), "is compressed"),
        "night.rar": (b"Rar!\x1a\x07\1\0" + bytes(range(99)), "is compressed with RAR"),
        "night.tar.lzma": (lzma.compress(core, lzma.FORMAT_ALONE), "is compressed with lzma"),
        "run.log.bz2": (bz2.compress(log)[:-99], "ends before its first"),
        "unmarked.txt": (log.decode().encode("utf-16-be"), "is UTF-16"),
        "appended.txt": (NOISE + log.decode().encode("utf-16-le"), "is UTF-16"),
        "zeros": (bytes(300_000), "is not a core dump, and has zeros"),
        "log with a hole": (NOISE * 9000 + bytes(4096), "is not a core dump, and has zeros"),
        "shard without its start": (bytes(512) + shard[512:], "holds a saved"),
        "shard after a message": (NOISE + shard, "holds a saved"),
        "report after a message": (gzip.compress(NOISE + saved), "holds a saved"),
        "shard before a message": (shard + NOISE, "is not valid JSON"),
        "shard cut at once": (shard[:5], "is not valid JSON"),
        "only-a-message.json": (b"Killed\n", "is not valid JSON"),
        "slurped": (b"[" + shard + b"]", "holds a saved"),
        "wrapped": (b'{"shard": ' + shard + b"}", "is not JSON as gdbext saves it"),
        "without schema": (shard.replace(b'"schema": 1,', b""), "is not JSON as gdbext"),
        "newer shard": (b'{"schema": 2, "bugs": []}', "has schema 2"),
        "dump after a message": (NOISE + core, "holds a dump"),
        "dump without its start": (bytes(64) + core[64:], "holds a dump"),
        "big-endian dump": (core[:5] + b"\2" + core[6:16] + b"\0\4" + core[18:], "is not an x86"),
        "utf-16 log": (log.decode().encode("utf-16"), "is UTF-16"),
        "utf-16be log": (f"\ufeff{log.decode()}".encode("utf-16-be"), "is UTF-16"),
        "unmarked utf-16.log": (log.decode().encode("utf-16-le"), "is UTF-16"),
        "newer lines": (log.replace(b"gdbext/1[", b"gdbext/2["), "has the crash handler's"),
        "some newer lines": (log + log.replace(b"gdbext/1[", b"gdbext/2["), "has the crash"),
        "log cut before the frames": (announced, "mentions a crash"),
        "log cut after its start": (log[log.index(b"#0") :], "mentions a crash"),
        "cut archive": (gzip.compress(NOISE * 90_000 + log)[:-600], "its gzip data is cut"),
    }
    found = fates({name: content for name, (content, _) in cases.items()}, tmp_path)
    causes = {name: cause for name, (_, cause) in cases.items()}
    assert {name: found[name][: len(cause)] for name, cause in causes.items()} == causes
    for option in ("new", "crash", "incomplete"):
        triage("zeros", "--fail-on", option, cwd=tmp_path, status=3)


def test_what_can_be_read_is_read_and_the_rest_passed_over(samples, tmp_path):
    _, log, saved, shard = samples
    binary = random.Random(1).getrandbits(80_000).to_bytes(10_000, "little")
    crashes = {
        "utf-16": saved.decode().encode("utf-16"),
        "marked": b"\xef\xbb\xbf" + saved,
        "sorted": json.dumps({"added": 1, **json.loads(saved)}, sort_keys=True).encode(),
        "truncated while open": bytes(300_000) + log,
        "after binary output": binary + log,
    }
    others = {
        "empty.log": b"",
        ".gitkeep": b"",
        "core.py": b"",
        "core.png": b"\x89PNG\r\n\x1a\n" + binary,
        "core.jar": zipped("core.class", binary),
        "core-test2": b"#!/bin/sh\n",
        "shard-3": NOISE,
        "tsconfig.json": b'{ // strict\n  "files": ["a.ts",],\n}\n',
        "notes.txt": "hello\n".encode("utf-16"),
        "powershell.log": (NOISE * 99).decode().encode("utf-16"),
        "binary": binary,
        "rotated.log": bytes(5000) + NOISE,
        "with a note": b"gdbext/1[7]: note there is no dump folder\n",
        "lines.json": b'{"Action": "run"}\n{"Action": "pass"}\n',
        "theirs.json": b'{"title": "x", "schema": {"groups": []}}',
        "powershell.json": '{"passed": 7}'.encode("utf-16"),
    }
    assert fates({**crashes, **others}, tmp_path) == {
        **dict.fromkeys(crashes, "read"),
        **dict.fromkeys(others, "passed over"),
    }
    assert triage("-", input=shard.decode().encode("utf-16")) == json.loads(shard)
    assert report("-", input=crashes["sorted"]) == json.loads(saved)


def test_a_checkout_that_has_gdbext_installed_holds_no_crash():
    assert gdbext("triage", PACKAGE).stdout == "No dumps.\n"


def test_no_cut_or_zeroed_block_turns_a_result_green(samples, tmp_path):
    chance, files = random.Random(2), {}
    for number in range(150):
        content = chance.choice(samples[2:])
        start, end = sorted(chance.sample(range(1, len(content) - 2), 2))
        files[str(number)] = chance.choice(
            (content[:end], content[:start] + bytes(end - start) + content[end:])
        )
    assert {"read", "passed over"}.isdisjoint(fates(files, tmp_path).values())


def test_a_second_crash_without_frames_makes_the_log_incomplete(samples, tmp_path):
    (tmp_path / "log").write_bytes(samples[1] + b"gdbext/1[7]: crash SIGSEGV signal=11 pid=7\n")
    triage("log", "--known", "known", "--update-known", cwd=tmp_path, status=3)


def test_a_known_crash_hides_no_other_in_its_log(samples, tmp_path):
    log = samples[1]
    (tmp_path / "log").write_bytes(log)
    triage("log", "--known", "known", "--update-known", cwd=tmp_path, status=0)
    run("tar", "czf", "logs.tgz", "log", cwd=tmp_path)
    triage("logs.tgz", "--known", "known", cwd=tmp_path, status=0)
    other = log.replace(b"gdbext/1[", b"gdbext/1[9")
    frames = other[other.rindex(b"\n", 0, other.index(b"#0")) + 1 :]
    logs = {
        "whole": log + other,
        "headless": log + frames,
        "headless first": frames + log,
        "zeros": log + NOISE * 20_000 + bytes(4096),
        "zeros at once": log + bytes(4096),
        "zeros first": NOISE + bytes(4096) + log,
        "utf-16": log + other.decode().encode("utf-16-le"),
        "cut": gzip.compress(log + NOISE * 90_000 + other)[:-300],
    }
    for name, content in logs.items():
        (tmp_path / name).write_bytes(content)
    gdbext("report", "whole", "-o", "saved.json", cwd=tmp_path)
    names = sorted([*logs, "saved.json"])
    result = triage(*names, "--known", "known", "--fail-on", "new", cwd=tmp_path, status=3)
    assert [each["path"] for each in result["failed"]] == [n for n in names if n != "whole"]
    assert [group["dumps"] for group in result["groups"]] == [sorted([*names, "whole"])]
    assert (
        triage("-", "--known", "known", input=json.dumps(result), cwd=tmp_path, status=3) == result
    )


def test_exclude_leaves_out_what_is_no_crash(tmp_path):
    shell("mkdir -p in/vendor; : >in/vendor/core; : >in/a.json; : >in/b.json", tmp_path)
    assert "--exclude" in gdbext("triage", "in", cwd=tmp_path, status=3).stderr
    for paths in (["."], ["in"], ["in/vendor", "in/a.json", "in/b.json"]):
        options = ("--exclude", "vendor", "--exclude", "a.*", "--exclude", ".*")
        failed = triage(*paths, *options, cwd=tmp_path, status=3)["failed"]
        assert [each["path"] for each in failed] == ["in/b.json"]


def test_a_full_disk_is_not_blamed_on_the_option(night, tmp_path):
    known = tmp_path / "known"
    arguments = ("triage", night / "log", "--known", known, "--update-known")
    done = gdbext_failing("flock", known, *arguments, error="ENOSPC", status=1)
    assert "free some space" in done.stderr


@pytest.mark.parametrize("call", ["pread64", "openat", "%%stat"])
def test_a_file_or_folder_on_a_failing_disk_is_failed(samples, tmp_path, call):
    (tmp_path / "logs" / "job").mkdir(parents=True)
    (tmp_path / "logs" / "job" / "output").write_bytes(samples[1])
    for path in ("logs/job/output", "logs/job")[: 1 if call == "pread64" else 2]:
        done = gdbext_failing(call, tmp_path / path, "triage", tmp_path / "logs", status=3)
        assert "Input/output error" in done.stdout
        assert "permissions" not in done.stdout


def test_links_that_lead_nowhere_are_failed(tmp_path):
    shell("mkdir in; ln -s /unmounted/shards in/shards; ln -s loop in/loop", tmp_path)
    shell("ln -s gone in/latest; ln -s ../core.css in; ln -s core.12 in/last", tmp_path)
    failed = triage("in", cwd=tmp_path, status=3)["failed"]
    assert [each["path"] for each in failed] == ["in/last", "in/loop", "in/shards"]
    assert "is a link to core.12" in failed[0]["error"]
    assert "is a link to gone" in gdbext("triage", "in/latest", cwd=tmp_path, status=3).stdout
    (tmp_path / "gdbext.ini").symlink_to("/unmounted/gdbext.ini")
    assert "gdbext.ini" in gdbext("triage", "in", cwd=tmp_path, status=1).stderr


def test_an_id_that_a_failure_made_is_never_listed_or_known(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = build_shop(tmp_path)
    run("strip", shop, "-o", "shop")
    leave_cores(tmp_path / "shop", tmp_path / "cores", ["total"])
    shop.unlink()
    down = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{free_port()}", "no_proxy": "*"}
    gdbext("report", "cores/core.0.total", "-o", "saved.json", env=down)
    result = triage("cores", "saved.json", "--known", "known", "--update-known", env=down, status=3)
    assert result["groups"] == []
    assert [down["DEBUGINFOD_URLS"] in each["error"] for each in result["failed"]] == [True, True]
    assert "frame" not in Path("known").read_text()


def test_a_kind_and_fields_of_a_later_version(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    later = json.loads(samples[2])
    later["crash"].update(kind="use-after-free", lease={"state": "expired"})
    later["fingerprint"].update(id="0123456789abcdef", version=99, colour="x")
    later["threads"][0]["frames"][0].update(language="c", registers={"rax": [1]})
    Path("later.json").write_text(json.dumps({**later, "tasks": []}))
    Path("gdbext.ini").write_text("[noise]\nfunctions = complain\n")
    assert "use after free" in gdbext("report", "later.json").stdout
    outputs = [f"-oshard.{ending}" for ending in ("json", "xml", "md", "html")]
    gdbext("triage", "later.json", *outputs, status=4)
    (group,) = triage("shard.json", "--known", "known", "--update-known", status=0)["groups"]
    assert (group["id"], group["sample"]["kind"]) == ("0123456789abcdef", "use-after-free")
    triage("later.json", "--known", "known", status=0)


def test_overlapping_updates_keep_every_entry(night, tmp_path):
    known, cores = tmp_path / "known", sorted((night / "cores").iterdir())
    pipes = [tmp_path / f"pipe{number}" for number in range(2 * len(cores))]
    runs = []
    for pipe in pipes:
        os.mkfifo(pipe)
        command = ["gdbext", "triage", pipe, "--known", known, "--update-known"]
        runs.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    # A run opens its pipe only after it has read the list.
    writers = [open(pipe, "wb") for pipe in pipes]  # noqa: SIM115
    known.write_text("0123456789abcdef typed meanwhile\n")
    for writer, core in zip(writers, 2 * cores):
        with writer, open(core, "rb") as content:
            shutil.copyfileobj(content, writer)
    assert [each.wait() for each in runs] == [0] * len(runs)
    ids = [group["id"] for group in triage(*cores)["groups"]]
    assert [known.read_text().count(id) for id in (*ids, "typed meanwhile")] == [1] * 4


def test_accents_in_gdb_without_a_utf8_locale(any_gdb, tmp_path):
    folder = tmp_path / "café"
    shop = build_shop(folder)
    leave_cores(shop, folder / "corés", ["total"])
    (folder / "CODEOWNERS").write_text("src/cart/ @shop/cart\n")
    core = "corés/core.0.total"
    gdbext("report", core, "-o", "sauvé.json", cwd=folder)
    gdbext("symbols", "publish", shop, "--to", "dépôt", "--sources", cwd=folder)
    commands = (
        "crash-report",
        "crash-report sauvé.json",
        "crash-triage corés --owners CODEOWNERS --fail-on none -o trié.json",
        f"crash-load {core} --symbols dépôt",
        "crash-report",
    )
    done = gdb(*commands, program=any_gdb, arguments=[shop, core], cwd=folder, env={"LC_ALL": "C"})
    assert "Error" not in done.stderr
    assert done.stdout.count("null-dereference in cart_total") == 4
    result = json.loads((folder / "trié.json").read_text())
    assert by_function(result)["cart_total"]["owners"] == ["@shop/cart"]
