"""The engine verifies zstd's checksums itself, and must judge every file as zstd does."""

import random
import zlib

from support.tools import run

SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\x05\0\0\0notes"


def content(chance):
    """Runs of zeros, long and short, between other things that compress to almost nothing."""
    fillings = (b"\0", b"\0", b"\0", b"\xff", b"\0" * 70_000 + b"\1")
    parts = []
    for _ in range(chance.randrange(6)):
        filling = chance.choice(fillings)
        parts += [
            filling
            * (chance.choice((100, 300_000, 3_000_000)) // len(filling) + chance.randrange(33)),
            bytes(chance.getrandbits(8) for _ in range(chance.randrange(300))),
        ]
    return b"".join(parts)


def test_files_are_judged_as_by_zstd(c_test, tmp_path):
    chance = random.Random(1)
    files = []
    for number in range(40):
        frames = [
            run(
                "zstd", "-1", chance.choice(("-C", "-C", "--no-check")), input=content(chance)
            ).stdout
            for _ in range(chance.randrange(1, 4))
        ]
        frames.insert(chance.randrange(1, len(frames) + 1), SKIPPABLE_FRAME)
        packed = bytearray(b"".join(frames))
        if number % 2:
            packed[chance.randrange(6, len(packed))] ^= 1 << chance.randrange(8)
        files.append(tmp_path / f"{number}.zst")
        files[-1].write_bytes(packed)
    verdicts = run(c_test("read_stream"), *files).stdout.splitlines()
    for file, verdict in zip(files, verdicts):
        by_zstd = run("zstd", "-dc", input=file.read_bytes(), status=None)
        if by_zstd.returncode:
            assert "its zstd data is" in verdict, file
        else:
            assert verdict == f"{len(by_zstd.stdout)} {zlib.crc32(by_zstd.stdout)}", file
    assert len(verdicts) == len(files)
    assert sum("checksum" in verdict for verdict in verdicts) >= 5
