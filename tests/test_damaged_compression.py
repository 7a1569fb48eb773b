"""Damaged or cut compression gives one cause, whichever command reads the core."""

import json

import pytest

from support.cores import crash
from support.elfcore import Core
from support.pythons import DEBIAN, crash_script
from support.tools import gdb, gdbext, report, run


def with_wrong_checksum(core, folder):
    packed = bytearray(run("zstd", "-c", input=core.read_bytes()).stdout)
    packed[-1] ^= 1
    (folder / "bad.zst").write_bytes(packed)
    return folder / "bad.zst"


def cut(core, folder, pack="zstd"):
    packed = run(*pack.split(), input=core.read_bytes()).stdout
    (folder / "bad.zst").write_bytes(packed[: len(packed) // 2])
    return folder / "bad.zst"


@pytest.fixture(scope="module")
def core(corpus, tmp_path_factory):
    """With its notes first, as the kernel writes them."""
    return Core(corpus("plain-o0").core).write(tmp_path_factory.mktemp("whole") / "core")


@pytest.mark.parametrize("damage", [with_wrong_checksum, lambda *a: cut(*a, "gzip")])
def test_a_loaded_core_gives_the_same_report(core, tmp_path, damage):
    bad = damage(core, tmp_path)
    expected = report(bad)
    assert not expected["complete"]
    (warning,) = expected["warnings"]
    assert "bad.zst" in warning
    assert warning.lower().count("copy") == 1
    assert report("--full", bad)["warnings"] == [warning]
    again = f"crash-report --fail-on incomplete -o {tmp_path}/out.json"
    for load in (
        lambda: gdb(f"crash-load {bad}", again, status=3),
        lambda: gdbext("debug", bad, "--batch", "--ex", again, status=3),
    ):
        done = load()
        said = " ".join((done.stdout + done.stderr).split())
        assert said.count(warning) == 1
        assert not any(advice in said for advice in ("ulimit", "coredump_filter", "full core"))
        found = json.loads((tmp_path / "out.json").read_text())
        for key in ("complete", "warnings", "crash", "threads"):
            assert found[key] == expected[key]


def test_a_piped_core_keeps_its_damage(core, tmp_path):
    packed = with_wrong_checksum(core, tmp_path).read_bytes()
    again = "crash-report --fail-on incomplete"
    done = gdbext("debug", "-", "--batch", "--ex", again, input=packed, status=3)
    assert done.stdout.count(b"may be wrong") == 2


def test_the_heap_is_not_judged_from_wrong_bytes(corpus, tmp_path):
    whole = corpus("heap-overrun").core
    bad = with_wrong_checksum(whole, tmp_path)
    assert "block" in report(whole)["crash"]
    assert "block" not in report(bad)["crash"]
    for done in (gdbext("heap", bad, status=1), gdb(f"crash-load {bad}", "crash-heap", status=1)):
        assert (
            "bad.zst: would give wrong verdicts on its heap: its zstd data is damaged"
            in done.stderr
        )


def test_the_heap_of_a_cut_core_names_the_cause(corpus, tmp_path):
    bad = tmp_path / "bad.zst"
    bad.write_bytes(corpus("heap-overrun").zst.read_bytes()[:-2])
    assert "zstd data is cut short" in " ".join(gdbext("heap", bad).stdout.split())


@pytest.mark.parametrize(
    ("name", "diagnosis"),
    [
        ("smashed-return", "overwritten"),
        ("jit-frame-pointers", "generated"),
        ("deadlock", "waits for"),
    ],
)
def test_wrong_bytes_are_not_blamed_on_the_program(corpus, tmp_path, name, diagnosis):
    whole = corpus(name).core
    assert diagnosis in gdbext("report", whole).stdout
    bad = with_wrong_checksum(whole, tmp_path)
    gdbext("slim", bad, "-o", tmp_path / "slim", status=3)
    for dump in (bad, tmp_path / "slim"):
        text = gdbext("report", dump).stdout
        assert "Values and frames from" in text
        assert diagnosis not in text


def test_the_gil_is_not_judged_from_wrong_bytes(tmp_path):
    whole = crash_script(tmp_path, DEBIAN, "everything.py", stack_kib=512)
    assert "GIL" in gdbext("report", whole).stdout
    text = gdbext("report", with_wrong_checksum(whole, tmp_path)).stdout
    assert "CPython" in text
    assert "GIL" not in text


def check_one_error(bad, cause):
    expected = gdbext("report", bad, status=1).stderr.removeprefix("gdbext report")
    assert expected.startswith(f": {bad}: ")
    assert expected.endswith(f"{cause}; copy the file again\n")
    assert gdbext("debug", "--batch", bad, status=1).stderr == "gdbext debug" + expected
    assert gdb(f"crash-load {bad}", status=1).stderr == "crash-load" + expected


@pytest.mark.parametrize("size", [0, 130 << 20])
def test_a_cut_before_the_threads_is_one_error(tmp_path, size):
    """gcore lists them last. A large core is otherwise unpacked inside gdb."""
    source = f"char *p; int main() {{ p = __builtin_calloc({size} + 1, 1); __builtin_trap(); }}"
    run("gcc", "-xc", "-", "-o", tmp_path / "app", input=source)
    check_one_error(cut(crash(tmp_path, "./app", through_gdb=True), tmp_path), "cut short")


def test_a_wrong_header_is_blamed_on_the_checksum(core, tmp_path):
    image = bytearray(core.read_bytes())
    image[39] ^= 1  # in e_phoff
    (tmp_path / "core").write_bytes(image)
    check_one_error(with_wrong_checksum(tmp_path / "core", tmp_path), "checksum)")
