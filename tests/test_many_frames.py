"""Files of many frames or blocks are decoded on every core, with the results of one core."""

import os
import random
import zlib

import pytest

from support.tools import report, run, shell

PACKERS = {
    "pzstd": "pzstd -1 < plain",
    "concatenated": "split -b 700001 --filter='zstd -1' plain",
    "tiny": "head -c 100000 plain | split -b 4000 --filter=zstd; tail -c +100001 plain | pzstd",
    "xz": "xz -0 -T2 --block-size=900001 < plain",
    "xz-sha256": "xz -0 -T2 --block-size=2MiB --check=sha256 < plain",
    "xz-without-sizes": "xz -0 -T1 --block-size=900001 < plain",
    "xz-concatenated": "split -b 3000000 --filter='xz -0 -T2 --block-size=1MiB' plain",
}


@pytest.fixture(scope="module")
def plain():
    chance = random.Random(1)
    parts = []
    for _ in range(40):
        pattern = chance.choice([bytes(8), chance.getrandbits(64).to_bytes(8, "little")])
        parts += [pattern * chance.randrange(50_000), chance.getrandbits(800).to_bytes(100, "big")]
    return b"".join(parts)


@pytest.mark.parametrize("packer", PACKERS)
def test_whole_damaged_and_cut_files(c_test, plain, tmp_path, packer):
    (tmp_path / "plain").write_bytes(plain)
    shell(f"({PACKERS[packer]}) > whole", tmp_path)
    whole = (tmp_path / "whole").read_bytes()
    chance = random.Random(packer)
    files = [tmp_path / "whole"]
    for number in range(8):
        at = len(whole) - 1 - 10 * number if number < 3 else chance.randrange(32, len(whole))
        flipped = whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]
        files.append(tmp_path / str(number))
        files[-1].write_bytes(whole[:at] if number % 3 == 1 else flipped)
    program, one_core = c_test("read_stream"), min(os.sched_getaffinity(0))
    verdicts = run(program, *files).stdout.splitlines()
    assert verdicts[0] == f"{len(plain)} {zlib.crc32(plain)}"
    assert verdicts == run("taskset", "-c", one_core, program, *files).stdout.splitlines()
    tool = "xz" if packer.startswith("xz") else "zstd"
    for file, verdict in zip(files, verdicts):
        by_tool = run(tool, "-dc", input=file.read_bytes(), status=None)
        if by_tool.returncode:
            assert f"its {tool} data is" in verdict, file
        else:
            assert verdict == f"{len(by_tool.stdout)} {zlib.crc32(by_tool.stdout)}", file


@pytest.mark.parametrize("filler", [b"\0", b"\1"], ids=["zeros", "ones"])
def test_frames_that_are_longer_than_a_worker_may_run_ahead(c_test, plain, tmp_path, filler):
    content = filler * (66 << 20) + plain[: 1 << 20]
    (tmp_path / "packed").write_bytes(run("zstd", "-1", input=content).stdout * 3)
    crc = zlib.crc32(content, zlib.crc32(content, zlib.crc32(content)))
    assert run(c_test("read_stream"), tmp_path / "packed").stdout == f"{3 * len(content)} {crc}\n"


@pytest.mark.parametrize("packer", ["pzstd -1", "xz -0 -T2 --block-size=100001"])
def test_report_is_the_same(corpus, tmp_path, packer):
    case = corpus("uncaught-exception")
    shell(f"{packer} < {case.core} > packed", tmp_path)
    assert report(tmp_path / "packed")["threads"] == report(case.core)["threads"]
