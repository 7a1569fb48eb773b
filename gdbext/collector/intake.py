"""The checks on an upload: its size, its size unpacked, and whether it looks like a dump.

A minidump is also blanked. Only the analyser, in its own process, reads a dump's crash.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import re
import tempfile
import threading
from typing import IO, Any, Iterator, NamedTuple

import zstandard

from gdbext.collector import context_fields, minidumps, packings
from gdbext.collector.crash_context import CrashContext
from gdbext.collector.settings import MIB, Settings

BLOCK = 64 << 10
CORE = re.compile(rb"\x7fELF.{12}(\x04\0|\0\x04)", re.DOTALL)
LOG_MARKS = (
    *(b"gdbext/1[", b"*** SIG", b"*** Check failure", b"Sanitizer", b"{{{bt:", b")[0x"),
    *(b"segfault at", b"traps: "),
)
# Most programs word a crash in their own way, and only the analyser knows them all. So text
# with one of these is taken, and is listed as failed if it holds no crash after all.
CRASH_WORDS = (
    *(b"signal", b"sigsegv", b"sigabrt", b"sigbus", b"sigill", b"sigfpe", b"segmentation fault"),
    *(b"abort", b"panic", b"fatal", b"illegal instruction", b"bus error", b"floating point"),
    *(b"backtrace", b"stack trace", b"stack dump", b"goroutine ", b"dumped core", b"#0  "),
    *(b"assert", b"libfuzzer", b"runtime error: ", b"internal error (", b"#00 "),
    *(b"out of memory", b"insufficient memory", b"memory allocation of", b"overflowed its stack"),
)
# A decoder's memory grows with its output, so only a few at a time may go far.
LIGHT_SIZE, HEAVY_WAIT_S = 16 * MIB, 20
HEAVY_TURNS = threading.Semaphore(2)
# Suffixes of dumps that are made here: a Sentry event as a log, and why a crash cannot be read.
EVENT, UNREADABLE = ".event.log", ".txt"
SMALL_SIZE = MIB
_small_decoder = zstandard.ZstdDecompressor(max_window_size=8 * MIB)  # for the event loop's thread
_small_plain = bytearray(SMALL_SIZE)  # likewise


class Refused(Exception):
    """An HTTP status, and a message for the sender."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Dump(NamedTuple):
    file: IO[bytes]
    id: str
    size: int
    suffix: str
    context: CrashContext = CrashContext()  # what came in it, or with it


def too_large(what: str, limit: int, option: str = "") -> Refused:
    advice = (
        f"; send a slim core, or raise the collector's {option}"
        if option
        else "; that limit is fixed, so leave it out"
    )
    return Refused(413, f"{what} is larger than {limit / MIB:,g} MiB{advice}")


def blocks(file: IO[bytes], limit: int, refusal: Refused) -> Iterator[bytes]:
    # read1 hands over what a stream that is cut off still holds.
    read = getattr(file, "read1", file.read)
    while block := read(BLOCK):
        limit -= len(block)
        if limit < 0:
            raise refusal
        yield block


def _in_turn(content: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for block in content:
        yield block
        size += len(block)
        if size > LIGHT_SIZE:
            break
    else:
        return
    if not HEAVY_TURNS.acquire(timeout=HEAVY_WAIT_S):
        raise Refused(503, "the collector is busy with other large dumps; try later")
    try:
        yield from content
    finally:
        HEAVY_TURNS.release()


def _kind_by_header(head: bytes) -> str | None:
    if CORE.match(head):
        return ".core"
    if head.startswith(b"MDMP") and len(head) >= 32:
        return ".dmp"
    if head.startswith(b"ProblemType:"):
        return ".crash"
    if head.startswith(b"PK\3\4"):
        return ".zip"
    return ".tar" if head[257:262] == b"ustar" else None


def _may_be_crash_log(block: bytes) -> bool:
    text = b"" if b"\0" in block else block.lower()
    return any(mark in block for mark in LOG_MARKS) or any(word in text for word in CRASH_WORDS)


def _kind(content: Iterator[bytes]) -> str | None:
    """The suffix for a file of this kind. A dump that is cut short still counts."""
    head, kind = b"", None
    with contextlib.suppress(*packings.DAMAGE):
        for block in content:
            if kind:
                continue
            kind = None if head else _kind_by_header(block)
            if not (kind or head) and block.startswith(b"\x7fELF"):
                return None
            head = head[-32:] + block
            if not kind and _may_be_crash_log(head):
                kind = ".log"
    return kind


def holds_memory(file: IO[bytes]) -> bool:
    """Whether it starts like a core or a minidump."""
    with contextlib.suppress(*packings.DAMAGE):
        return _kind_by_header(packings.unpacked(file).read(32)) in (".core", ".dmp")
    return False


def is_archive(dump: Dump) -> bool:
    return dump.suffix.startswith((".tar", ".zip"))


def _id(digest: Any) -> str:
    return str(digest.hexdigest()[:32])


def check_small_core(file: IO[bytes], size: int, settings: Settings) -> Dump | None:
    """A quick `check` of the usual upload, a slim core. None for any other."""
    if size > SMALL_SIZE:
        return None
    file.seek(0)
    sent = file.read()
    with contextlib.suppress(*packings.DAMAGE):
        filled = _small_decoder.stream_reader(sent, read_across_frames=True).readinto(_small_plain)
        if filled < min(SMALL_SIZE, settings.max_unpacked) and CORE.match(_small_plain, 0, filled):
            return Dump(file, _id(hashlib.sha256(sent)), len(sent), ".core.zst")
    return None


def packed(dump: Dump) -> Dump:
    """Compressed, under the same id."""
    if packings.suffix_of(dump.file):
        return dump
    file = tempfile.SpooledTemporaryFile(SMALL_SIZE)  # noqa: SIM115 (the Dump owns it)
    size = zstandard.ZstdCompressor().copy_stream(dump.file, file)[1]
    return dump._replace(file=file, size=size, suffix=f"{dump.suffix}.zst")


def _blanked(dump: Dump, content: Iterator[bytes]) -> Dump:
    """It keeps the id of the bytes that were sent."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the Dump owns it)
    with contextlib.suppress(*packings.DAMAGE):
        for block in content:
            file.write(block)
    size, facts = file.tell(), minidumps.blank(file)
    own = CrashContext(event_id=facts.report_id, crashed=facts.time, machine=facts.client_id)
    context = context_fields.merged(own, context_fields.from_pairs(facts.annotations))
    plain = Dump(file, dump.id, size, ".dmp", context)
    return plain if dump.suffix == plain.suffix else packed(plain)


def recognise(file: IO[bytes], settings: Settings) -> Dump | None:
    """None if it is neither a dump nor an archive."""
    file.seek(0)
    digest = hashlib.sha256()
    refusal = too_large("the dump", settings.max_upload, "--max-upload")
    for block in blocks(file, settings.max_upload, refusal):
        digest.update(block)
    size = file.tell()
    refusal = too_large("the decompressed dump", settings.max_unpacked, "--max-unpacked")

    def content() -> Iterator[bytes]:
        return _in_turn(blocks(packings.unpacked(file), settings.max_unpacked, refusal))

    if not (kind := _kind(content())):
        return None
    dump = Dump(file, _id(digest), size, kind + packings.suffix_of(file))
    return _blanked(dump, content()) if kind == ".dmp" else dump


def not_a_dump() -> Refused:
    return Refused(415, "this is not a core, minidump, apport file or crash log; send one of those")


def check(file: IO[bytes], settings: Settings) -> Dump:
    if not (dump := recognise(file, settings)):
        raise not_a_dump()
    return dump


def made(content: bytes, suffix: str) -> Dump:
    return Dump(io.BytesIO(content), _id(hashlib.sha256(content)), len(content), suffix)


def unreadable(reason: str, identity: str) -> Dump:
    """Stands for a crash that can only be listed as failed. `identity` tells it from others."""
    return made(f"{' '.join(reason.split())}\n{identity}\n".encode(errors="replace"), UNREADABLE)
