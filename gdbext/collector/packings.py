"""Recognises and decompresses an upload."""

from __future__ import annotations

import bz2
import functools
import gzip
import io
import lzma
import zlib
from typing import IO, Any, Callable, Iterator

import lz4.block  # type: ignore[import-untyped]
import lz4.frame  # type: ignore[import-untyped]
import zstandard

from gdbext.triage.promises import SKIPPABLE_FRAMES

DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError, RuntimeError)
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


def _open_bzip2(file: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Joined(_bzip2_pieces(file)))


def _open_lz4_legacy(file: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Joined(_lz4_legacy_pieces(file)))


def unzstd(file: IO[bytes], window: int = 1 << 31) -> Any:
    decoder = zstandard.ZstdDecompressor(max_window_size=window)
    return decoder.stream_reader(file, read_across_frames=True, closefd=False)


PACKINGS: dict[bytes, tuple[str, Callable[[IO[bytes]], Any]]] = {
    b"\x28\xb5\x2f\xfd": (".zst", unzstd),
    **dict.fromkeys(SKIPPABLE_FRAMES, (".zst", unzstd)),
    LZ4_LEGACY_MAGIC: (".lz4", _open_lz4_legacy),
    **{b"BZh%d" % level: (".bz2", _open_bzip2) for level in range(1, 10)},
    b"\x04\x22\x4d\x18": (".lz4", lz4.frame.open),
    b"\xfd7zX": (".xz", functools.partial(lzma.open, format=lzma.FORMAT_XZ)),  # skips padding
    b"\x1f\x8b": (".gz", gzip.open),
}


def _packing(file: IO[bytes]) -> tuple[str, Callable[[IO[bytes]], Any]]:
    file.seek(0)
    magic = file.read(4)
    file.seek(0)
    return PACKINGS.get(magic) or PACKINGS.get(magic[:2]) or ("", lambda file: file)


def suffix_of(file: IO[bytes]) -> str:
    """Empty if it is not compressed. This and `unpacked` rewind the file."""
    return _packing(file)[0]


def unpacked(file: IO[bytes]) -> Any:
    """Reading damaged data raises one of DAMAGE."""
    return _packing(file)[1](file)
