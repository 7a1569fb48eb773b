"""Readers for bzip2 and `lz4 -l`. Like the other decoders, they raise EOFError for damaged data."""

from __future__ import annotations

import bz2
import io
from typing import IO, Any, Iterator

import lz4.block  # type: ignore[import-untyped]

LZ4_LEGACY_MAGIC = b"\x02\x21\x4c\x18"
LZ4_BLOCK, LZ4_PACKED_MAX = 8 << 20, 9 << 20


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _bzip2_pieces(file: IO[bytes]) -> Iterator[bytes]:
    try:
        with bz2.open(file) as plain:
            yield from iter(plain.read1, b"")
    except OSError as error:
        if error.errno:  # of the disk, not the data
            raise
        raise EOFError(str(error)) from None


def _lz4_legacy_pieces(file: IO[bytes]) -> Iterator[bytes]:
    while word := file.read(4):
        size = int.from_bytes(word, "little")
        if word == LZ4_LEGACY_MAGIC:
            continue
        try:
            yield lz4.block.decompress(file.read(min(size, LZ4_PACKED_MAX)), LZ4_BLOCK)
        except lz4.block.LZ4BlockError as error:
            raise EOFError(str(error)) from None


def open_bzip2(file: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Joined(_bzip2_pieces(file)))


def open_lz4_legacy(file: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Joined(_lz4_legacy_pieces(file)))
