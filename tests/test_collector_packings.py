"""The collector's intake takes each compression that the engine reads."""

import io

import pytest

from gdbext.collector import intake, packings
from gdbext.collector.settings import Settings
from support.tools import run

CORE = b"\x7fELF\2\1\1" + bytes(9) + b"\4\0" + bytes(range(256)) * 40_000


@pytest.mark.parametrize(
    ("pack", "suffix"),
    [
        ("bzip2", ".core.bz2"),
        ("lz4 -l", ".core.lz4"),
        (r"printf '\136\052\115\030\2\0\0\0hi'; zstd", ".core.zst"),
        ("xz -0; head -c 512 /dev/zero", ".core.xz"),
    ],
)
def test_a_rarer_compression_is_recognised_and_its_damage_refused(pack, suffix):
    content = CORE[:99999] if pack == "bzip2" else CORE
    packed = run("sh", "-c", pack, input=content).stdout
    assert intake.check(io.BytesIO(packed), Settings()).suffix == suffix
    assert packings.unpacked(io.BytesIO(packed)).read() == content
    with pytest.raises(intake.Refused):
        intake.check(io.BytesIO(packed[:12] + b"\xff" * 99), Settings())
