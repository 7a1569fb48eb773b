"""Builds that are large enough to be published in pieces, and the file that holds those."""

import struct
from pathlib import Path
from typing import NamedTuple

from support.stores import entry
from support.tools import run

PIECES = "source/.gdbext-pieces"
NAMES, CODE, ANSWERS, UNIT_ROOTS, WHOLE_SECTION, SPARSE_SECTION = range(6)
HEADER_SIZE, SIZE_AT, ANSWERS_VERSION_AT, COUNTS_AT = 152, 16, 72, 76
PART, BLOCK = struct.Struct("<4I"), struct.Struct("<Q4I")


def enlarge(program, copy, compress=True):
    """A copy of the same build with 2 MiB more of debug sections, which nothing reads."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    padding = Path(f"{copy}.padding")
    padding.write_bytes(bytes(2 << 20))
    run("objcopy", *["--compress-debug-sections"] * compress, program, copy)
    run("objcopy", "--add-section", f".debug_padding={padding}", copy)
    padding.unlink()
    return copy


def pieces_of(store, program):
    return entry(store, program) / PIECES


class Block(NamedTuple):
    kind: int
    row: int  # where the table describes it
    start: int
    end: int


def blocks_in(content):
    part_count, block_count = struct.unpack_from("<2I", content, COUNTS_AT)
    row = HEADER_SIZE + part_count * PART.size
    start = row + block_count * BLOCK.size
    for kind, _, _, count in PART.iter_unpack(content[HEADER_SIZE:row]):
        for _ in range(count):
            end = start + BLOCK.unpack_from(content, row)[2]
            yield Block(kind, row, start, end)
            row, start = row + BLOCK.size, end


def damage(path, kind):
    """Changes one bit in each block of that kind."""
    content = bytearray(path.read_bytes())
    for block in blocks_in(content):
        content[(block.start + block.end) // 2] ^= block.kind == kind
    path.write_bytes(content)


def with_plain_blocks(content):
    """Each zstd frame stores its bytes as they are, for a fuzzer. The checksums are left wrong."""
    blocks = list(blocks_in(content))
    result = bytearray(content[: blocks[0].start])
    for block in blocks:
        plain = run("zstd", "-d", input=content[block.start : block.end]).stdout
        frame = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(plain))
        frame += (len(plain) << 3 | 1).to_bytes(3, "little") + plain
        struct.pack_into("<I", result, block.row + 12, len(frame))
        result += frame
    struct.pack_into("<Q", result, SIZE_AT, len(result))
    return bytes(result)
