"""Each fuzz target on its seeds, on damaged copies of them, and on what it has found before."""

import random

import pytest

from support.fuzzing import SOURCES, TARGETS, Seeds, sources_of
from support.sanitized import c_program
from support.tools import run


def damaged(seed, chance):
    copy = bytearray(seed)
    for _ in range(chance.randrange(1, 16)):
        at = chance.randrange(chance.choice([len(seed), min(len(seed), 4096)])) // 4 * 4
        elsewhere = chance.randrange(len(seed)) // 4 * 4
        word = chance.choice([b"\xff" * 8, bytes(4), b"\1", seed[elsewhere : elsewhere + 8]])
        copy[at : at + len(word)] = word
    return copy


@pytest.mark.parametrize("target", TARGETS)
def test_replay(c_test, corpus, tmp_path, target):
    inputs = Seeds(tmp_path / "files", corpus, few=True).write(target, tmp_path / "inputs")
    seeds = [file.read_bytes() for file in sorted(inputs.iterdir())]
    chance = random.Random(target)
    for number in range(40):
        (inputs / f"damaged-{number}").write_bytes(damaged(chance.choice(seeds), chance))
    files = [*sorted(inputs.iterdir()), *SOURCES.glob(f"findings/{target}-*")]
    folder = c_test("containers").parent  # where the engine is built already
    program = c_program(folder, f"fuzz-{target}", [*sources_of(target), SOURCES / "replay.c"])
    settings = {"FUZZ_FILES": tmp_path / "files", "ASAN_OPTIONS": "max_allocation_size_mb=256"}
    done = run(program, *files, env=settings)
    assert done.stderr.splitlines() == list(map(str, files))
