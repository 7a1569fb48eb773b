"""The writer of slim cores, against a model and against elfutils."""

import random
import re

import pytest

from support.handler import build
from support.tools import ROOT, run


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    flags = (f"-I{ROOT}/csrc", ROOT / "csrc/layout/slim_core.c")
    checks = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    return build(tmp_path_factory.mktemp("slim"), "write_slim.c", *flags, *checks)


def write(writer, core, script, word=8, capacity=64, buffer=4096, status=0):
    lines = "".join(f"{kind} {start} {end}\n" for kind, start, end in script)
    done = run("setarch", "-R", writer, word, capacity, buffer, input=lines.encode(), status=status)
    assert done.stderr == b""
    core.write_bytes(done.stdout)


def read(core):
    """The addresses that segments cover, and the bytes that they hold by address."""
    content, covered, held = core.read_bytes(), [], {}
    listing = run("eu-readelf", "-l", core).stdout
    for row in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) (\w+)", listing):
        offset, address, stored, size = (int(number, 16) for number in row)
        covered += range(address, address + size)
        held.update(zip(range(address, address + stored), content[offset : offset + stored]))
    return covered, held


def addresses(script, kind):
    return {at for found, start, end in script if found == kind for at in range(start, end)}


@pytest.mark.parametrize("seed", range(24))
def test_it_holds_exactly_what_is_kept_and_mapped(writer, tmp_path, seed):
    rng = random.Random(seed)
    bounds = sorted(rng.sample(range(1000), 12))
    script = [("m", *pair) for pair in zip(bounds, bounds[1:]) if rng.random() < 0.7]
    for kind, count in (("k", rng.randrange(100)), ("b", rng.randrange(4))):
        starts = (rng.randrange(1000) for _ in range(count))
        script += [(kind, start, start + rng.randrange(60)) for start in starts]
    write(writer, tmp_path / "core", script, rng.choice((4, 8)), 40, rng.choice((1, 7, 4096)))
    covered, held = read(tmp_path / "core")
    mapped, blank = addresses(script, "m"), addresses(script, "b")
    assert covered == sorted(mapped)
    kept = mapped & addresses(script, "k")
    assert held == {at: 0 if at in blank else at % 251 + 1 for at in kept}


@pytest.mark.parametrize("word", [4, 8])
def test_elfutils_reads_the_notes(writer, tmp_path, word):
    write(writer, tmp_path / "core", [("f", 4096, 8192), ("m", 8192, 9000)], word)
    notes = run("eu-readelf", "-n", tmp_path / "core").stdout
    assert re.findall(r"\bpid: (\d+)", notes) == ["77", "76", "78"]
    assert notes.count("cursig: 11") == 2
    assert "fname: a-name-that-is-," in notes
    assert re.search(r"1 files:\s+0*1000-0*2000 0*5 4096 +/some/file", notes)


def test_more_segments_than_the_header_can_count(writer, tmp_path):
    script = [("m", 0, 140000), *(("k", 2 * i, 2 * i + 1) for i in range(70000))]
    write(writer, tmp_path / "core", script, capacity=70000)
    assert read(tmp_path / "core")[1] == {at: at % 251 + 1 for at in range(0, 140000, 2)}


def test_ranges_beyond_the_capacity_are_refused_and_the_rest_written(writer, tmp_path):
    script = [("m", 0, 100), *(("k", 2 * i, 2 * i + 1) for i in range(20))]
    write(writer, tmp_path / "core", script, capacity=8, status=1)
    assert list(read(tmp_path / "core")[1]) == list(range(0, 16, 2))
