"""Blanks the environment and the command line in a minidump, and reads its annotations.

This runs before a minidump is stored, so unlike the engine it must also deal with one that is
damaged or from another system.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
import mmap
import re
import struct
import uuid
from typing import IO, Any, Iterator, NamedTuple

from gdbext.collector.settings import MIB

THREADS, MEMORY, SYSTEM, MEMORY_64 = 3, 5, 7, 9
ARGUMENTS, ENVIRONMENT, CRASHPAD = 0x47670006, 0x47670007, 0x43500001
LINUX_OR_ANDROID = (0x8201, 0x8203)
HEADER_SIZE, THREAD_STACK = 32, 24
RECORDS_MAX, ANNOTATIONS_MAX, ANNOTATION_MAX = 1 << 18, 200, 4096
AT_PAGESZ, AT_CLKTCK, AT_RANDOM, AT_EXECFN, AUXV_ENTRIES_MAX = 6, 17, 25, 31, 64
START_UP_MAX, SEARCHED_TEXT_MAX = 8 * MIB, 96 << 10
# The kernel puts AT_PAGESZ and its value just before AT_CLKTCK. By struct's letter for a word.
AUXV = {
    word: re.compile(
        re.escape(struct.pack(f"<{word}", AT_PAGESZ))
        + b".{%d}" % struct.calcsize(f"<{word}")
        + re.escape(struct.pack(f"<{word}", AT_CLKTCK)),
        re.DOTALL,
    )
    for word in "QI"
}
# Not zero: a return address that an argument has overwritten must still look overwritten.
FILLER = b"x"
# A pointer ends in two zeros, so none is taken for text. One zero only separates two strings.
NOT_TEXT = re.compile(rb"\0{2,}|[\1-\10\16-\37\177]")
PAGE = 4096


class Damaged(Exception):
    """The lists that say where memory is cannot be read."""


class Piece(NamedTuple):
    """Of the process's memory."""

    address: int
    start: int  # in the file
    end: int


class Facts(NamedTuple):
    time: float = 0
    report_id: str = ""
    client_id: str = ""
    annotations: tuple[tuple[str, str], ...] = ()


class _Minidump:
    def __init__(self, data: mmap.mmap) -> None:
        self.data = data
        count, directory = self.read("<II", 8)
        self.entries = list(self.records("<III", directory, count))
        self.streams = {kind: (at, size) for kind, size, at in reversed(self.entries) if size}

    def read(self, layout: str, at: int) -> tuple[Any, ...]:
        if at + struct.calcsize(layout) > len(self.data):
            raise Damaged
        return struct.unpack_from(layout, self.data, at)

    def records(self, layout: str, at: int, count: int) -> Iterator[tuple[Any, ...]]:
        end = at + count * struct.calcsize(layout)
        if count > RECORDS_MAX or end > len(self.data):
            raise Damaged
        return struct.iter_unpack(layout, self.data[at:end])

    def _piece(self, address: int, size: int, at: int) -> Piece:
        start = min(at, len(self.data))
        return Piece(address, start, min(at + size, len(self.data)) if at else start)

    def listed(self, kind: int, layout: str) -> list[Piece]:
        if kind not in self.streams:
            return []
        at, size = self.streams[kind]
        (count,) = self.read("<I", at)
        at += 8 if size == 8 + count * struct.calcsize(layout) else 4  # some writers align them
        return [self._piece(*record) for record in self.records(layout, at, count)]

    def large_pieces(self) -> Iterator[Piece]:
        if MEMORY_64 in self.streams:
            at = self.streams[MEMORY_64][0]
            count, start = self.read("<QQ", at)
            for address, size in self.records("<QQ", at + 16, count):
                yield self._piece(address, size, start)
                start += size

    def text(self, at: int) -> str:
        (size,) = self.read("<I", at)
        return self.data[at + 4 : at + 4 + min(size, ANNOTATION_MAX)].decode(errors="replace")


def _fill(data: mmap.mmap, start: int, end: int, byte: bytes = b"\0") -> None:
    end = min(end, len(data))
    for at in range(start, end, MIB):
        data[at : min(at + MIB, end)] = byte * min(MIB, end - at)


def _strings_by_auxv(data: mmap.mmap, stack: Piece) -> range | None:
    """The file offsets from AT_RANDOM's bytes up to the program's path, which is no secret."""
    for word, pattern in AUXV.items():
        size = struct.calcsize(f"<{word}")
        matches = pattern.finditer(data, max(stack.start, stack.end - START_UP_MAX), stack.end)
        for found in itertools.islice(matches, AUXV_ENTRIES_MAX):
            count = min(AUXV_ENTRIES_MAX, (stack.end - found.start()) // (2 * size))
            entries = data[found.start() : found.start() + count * 2 * size]
            pairs = struct.iter_unpack(f"<2{word}", entries)
            auxv = dict(itertools.takewhile(lambda pair: pair[0], pairs))
            shift = stack.start - stack.address
            start, end = (auxv.get(kind, 0) + shift for kind in (AT_RANDOM, AT_EXECFN))
            if found.start() < start < stack.end:
                return range(start, end if start < end < stack.end else stack.end)
    return None


def _strings_by_shape(data: mmap.mmap, stack: Piece) -> range | None:
    """For a stack whose auxv was overwritten. It still ends like "A=b\\0/bin/app\\0" and a null."""
    low = max(stack.start, stack.end - START_UP_MAX)
    last = data[max(low, stack.end - 8192) : stack.end]
    found = re.search(rb"\0([^\0]+\0{5,9})\Z", last)
    if not (found and b"/" in found[1]):
        return None
    end = stack.end - len(found[1])
    return range(max(data.rfind(bytes(16), low, end), low), end)


def _blank_copies(data: mmap.mmap, stacks: list[Piece], secrets: bytes) -> None:
    """The loader spills vector registers that held pieces of them, and programs copy them."""
    texts = NOT_TEXT.split(secrets[:SEARCHED_TEXT_MAX])
    parts = b"".join(text[at : at + 8] for text in texts for at in range(len(text) - 7))
    words = set(memoryview(parts).cast("Q"))
    for stack in stacks if words else ():
        before = b""
        for start in range(stack.start, stack.end, PAGE):
            # With the end of the last page as it was, for a copy that lies across both.
            page = before + data[start : min(start + PAGE, stack.end)]
            for at in _places_of(words, page):
                at_in_file = start - len(before) + at
                data[at_in_file : at_in_file + 8] = FILLER * 8
            before = page[-7:]


def _places_of(words: set[int], page: bytes) -> Iterator[int]:
    for shift in range(8 if page.strip(b"\0") else 0):
        view = memoryview(page)[shift:]
        shifted = view[: len(view) // 8 * 8].cast("Q")
        if not words.isdisjoint(shifted):
            yield from (shift + 8 * index for index, word in enumerate(shifted) if word in words)


def _blank(dump: _Minidump) -> None:
    data, secrets = dump.data, b""
    threads = dump.listed(THREADS, f"<{THREAD_STACK}xQII8x")
    pieces = {*threads, *dump.listed(MEMORY, "<QII"), *dump.large_pieces()}
    # A real dump holds each byte once, or twice if a stack is also part of a larger piece.
    named = [(at, size) for kind, size, at in dump.entries if kind in (ARGUMENTS, ENVIRONMENT)]
    if sum(piece.end - piece.start for piece in pieces) > 3 * len(data) or len(named) > 4:
        raise Damaged
    if SYSTEM not in dump.streams or not threads:
        raise Damaged
    if dump.read("<I", dump.streams[SYSTEM][0] + 20)[0] not in LINUX_OR_ANDROID:
        for piece in pieces:  # gdbext cannot read it, nor tell where its environment is
            _fill(data, piece.start, piece.end)
        return
    for at, size in named:
        secrets += data[at : at + min(size, SEARCHED_TEXT_MAX)]
        _fill(data, at, at + size)

    pointers = sorted(thread.address for thread in threads)
    stacks = [
        piece
        for piece in pieces
        if bisect.bisect_left(pointers, piece.address)
        < bisect.bisect_left(pointers, piece.address + piece.end - piece.start)
    ]
    # The main stack may be in the dump although its thread is on another, such as a coroutine's.
    found = [(span, b"\0") for piece in pieces if (span := _strings_by_auxv(data, piece))]
    if not found:
        found = [(span, FILLER) for piece in stacks if (span := _strings_by_shape(data, piece))]
    for span, byte in found:
        if len(secrets) < SEARCHED_TEXT_MAX:
            text = data[span.start : min(span.stop, span.start + START_UP_MAX)]
            secrets += re.sub(rb"\0{8,}", bytes(8), text)
        _fill(data, span.start, span.stop, byte)
    _blank_copies(data, stacks, secrets)


def _facts(dump: _Minidump) -> Facts:
    facts = Facts(dump.read("<I", 20)[0])
    with contextlib.suppress(Damaged, KeyError):
        report, client, size, at = dump.read("<4x16s16sII", dump.streams[CRASHPAD][0])
        ids = (str(uuid.UUID(bytes_le=id)) if any(id) else "" for id in (report, client))
        facts = Facts(facts.time, next(ids), next(ids))
        count = min(dump.read("<I", at)[0], ANNOTATIONS_MAX) if size else 0
        pairs = dump.records("<II", at + 4, count)
        return facts._replace(annotations=tuple((dump.text(a), dump.text(b)) for a, b in pairs))
    return facts


def blank(file: IO[bytes]) -> Facts:
    """Changes the file, and keeps its size. Of a minidump whose memory cannot be located, only the
    header is left: it cannot be analysed either."""
    file.flush()
    with mmap.mmap(file.fileno(), 0) as data:
        facts = Facts()
        try:
            dump = _Minidump(data)
            facts = _facts(dump)
            _blank(dump)
        except Damaged:
            _fill(data, HEADER_SIZE, len(data))
        return facts
