"""The engine without Python, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import itertools
import random
import re
import struct

import pytest

from support.corpus import NAMES
from support.elfcore import Core
from support.tools import run, shell


def test_containers(c_test):
    run(c_test("containers"))


IN_ODD_FRAMES = "split -b 3000001 --filter='zstd -1' plain"


@pytest.mark.parametrize(
    ("pack", "through_pipe"),
    [
        *itertools.product(
            ["zstd -1 < plain", "lz4 < plain", "cat plain", IN_ODD_FRAMES], [False, True]
        ),
        ("(head -c 5000001 plain | pzstd -1; tail -c +5000002 plain | zstd -1)", False),
    ],
)
def test_random_access_to_a_stream(c_test, tmp_path, pack, through_pipe):
    chance = random.Random(1)
    with open(tmp_path / "plain", "wb") as plain:
        for _ in range(700):  # well past what the page store keeps, and past its first marks
            pattern = chance.choice([bytes(8), struct.pack("Q", chance.getrandbits(64))])
            plain.write(pattern * chance.randrange(1, 60_000) + b"x")
    program = c_test("random_access")
    shell(
        f"{pack} | {program} plain -"
        if through_pipe
        else f"{pack} > packed; {program} plain packed",
        tmp_path,
    )
    shell("rm -f plain packed", tmp_path)


@pytest.mark.parametrize(
    ("bits", "library"), [(64, "/lib/x86_64-linux-gnu/libc.so.6"), (32, "/usr/lib32/libc.so.6")]
)
def test_instruction_lengths_agree_with_objdump(c_test, bits, library):
    listing = run("objdump", "-d", "--insn-width=16", "-j", ".text", library).stdout
    found = dict(re.findall(r"^ *\w+:\t([0-9a-f ]+?) *\t(.*)", listing, re.MULTILINE))
    # objdump joins fwait to what follows.
    codes = [
        code.replace(" ", "")
        for code, text in found.items()
        if "bad" not in text and code[:2] != "9b"
    ]
    assert len(codes) > 50_000
    padded = "".join(f"{code}9090\n" for code in codes)
    lengths = run(c_test("instruction_lengths"), bits, input=padded).stdout.split()
    assert [code for code, length in zip(codes, lengths) if len(code) != 2 * int(length)] == []


def test_every_case_is_clean(c_test, corpus, tmp_path):
    cases = [corpus(name) for name in NAMES]
    for number, case in enumerate(cases):
        for file in case.folder.glob("symbols/*"):
            (tmp_path / f"{number}-{file.name}").symlink_to(file)
    dumps = [dump for case in cases for dump in (case.zst, case.core)]
    ids = run(c_test("whole_reports"), tmp_path / "cache", tmp_path, *dumps).stdout.split()
    assert len(ids) == len(dumps)
    assert "error" not in ids
    assert ids[::2] == ids[1::2]


@pytest.mark.parametrize(
    "name", ["uncaught-exception", "altstack-reraise", "musl-abort", "rust-panic"]
)
def test_damaged_cores_are_clean(c_test, corpus, tmp_path, name):
    core = Core(corpus(name).core)
    image = core.write(tmp_path / "whole").read_bytes()
    stack = next(
        load for load in core.loads if 0 <= core.stack_pointer - load.address < len(load.data)
    )
    stack_top = image.rindex(stack.data) + core.stack_pointer - stack.address
    headers = [found.start() for found in re.finditer(b"\x7fELF", image)]
    chance = random.Random(name)
    dumps = []
    for number in range(150):
        damaged = bytearray(image[: len(image) * number // 50] if number < 50 else image)
        for _ in range(chance.randrange(1, 40) * (number >= 50)):
            start = chance.choice([0, 2048, stack_top, *headers])
            at = min(start + chance.randrange(2048) // 4 * 4, len(damaged) - 8)
            elsewhere = stack_top + chance.randrange(256) * 8
            damaged[at : at + 8] = chance.choice(
                [b"\xff" * 8, bytes(8), image[elsewhere : elsewhere + 8].ljust(8)]
            )
        dumps.append(tmp_path / f"core{number}")
        dumps[-1].write_bytes(damaged)
    results = run(
        c_test("whole_reports"), tmp_path / "cache", corpus(name).folder, *dumps
    ).stdout.split()
    for dump in dumps:
        dump.unlink()
    assert len(results) == len(dumps)
    assert 0 < results.count("error") < len(results) / 2


def test_slimming_is_clean(c_test, corpus, tmp_path):
    program = c_test("slim_dumps")
    cores = [corpus(name).core for name in (*NAMES, "uncaught-exception")]
    assert "error" not in run(program, tmp_path, *cores).stdout
    run("zstd", "-qd", "slim", "-o", "plain", cwd=tmp_path)
    # With these build IDs no real library matches, so the stand-ins are read.
    image = (tmp_path / "plain").read_bytes()
    for found in re.findall(rb"\x14\0\0\0\x03\0\0\0GNU\0(.{20})", image, re.DOTALL):
        image = image.replace(found, found[::-1]) if image.count(found) > 2 else image
    starts = [0, image.index(b"GDBEXT"), *(at.start() for at in re.finditer(b"\x7fELF", image))]
    chance = random.Random(5)
    dumps = [tmp_path / f"damaged{number}" for number in range(200)]
    for dump in dumps:
        damaged = bytearray(image)
        for _ in range(chance.randrange(1, 30)):
            at = min(chance.choice(starts) + chance.randrange(6000), len(image) - 8)
            change = chance.choice([b"\xff" * 8, bytes(8), b"\1", b"\x80"])
            damaged[at : at + len(change)] = change
        dump.write_bytes(damaged)
    results = run(program, tmp_path, *dumps).stdout.split()
    assert 0 < results.count("error") < len(results) == len(dumps)
