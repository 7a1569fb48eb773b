"""The file beside a large debug file from which a report reads only what it needs.

csrc/pieces/format.h has its format.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
from typing import ContextManager, NamedTuple, Sequence

from gdbext import _native
from gdbext.store.base import Store, key
from gdbext.store.inventory import ElfFile

FILE = "source/.gdbext-pieces"
LEAST_SIZE = 2 << 20  # PIECES_FROM in that file
HEADER_SIZE = 152


class Header(NamedTuple):
    age: int  # below 0 if an earlier version wrote it, and above 0 if a later one did
    size: int
    debug_size: int
    code_size: int


def _header(store: Store, build_id: str) -> Header | None:
    """None if the file is absent, cut or no file of pieces."""
    start = store.read_start(key(build_id, FILE), HEADER_SIZE)
    fields = start and _native.pieces_header(start[0])
    header = Header(*fields) if fields else None
    return header if header and start and (header.age > 0 or header.size == start[1]) else None


def exist(store: Store, build_id: str) -> bool:
    return store.modified(key(build_id, FILE)) is not None


def is_damaged(store: Store, build_id: str) -> bool:
    """Reads all of it. A file that is absent, or of another version, is not damaged."""
    with store.fetch(key(build_id, FILE)) as path:
        if path is None:
            return False
        with open(path, "rb") as file:
            fields = _native.pieces_header(file.read(HEADER_SIZE))
        return not (fields and Header(*fields).age) and not _native.pieces_are_sound(path, build_id)


def _stored(
    store: Store, place: str, there: ElfFile | None, at_hand: Sequence[ElfFile]
) -> ContextManager[str | None]:
    """A server's file is downloaded only if it is not one of those at hand."""
    if there is None:
        return contextlib.nullcontext()
    for file in () if store.puts_atomically else at_hand:
        if (file.build_id, file.size, file.richness) == (
            there.build_id,
            there.size,
            there.richness,
        ):
            return contextlib.nullcontext(file.path)
    return store.fetch(place)


def add(store: Store, build_id: str, at_hand: Sequence[ElfFile], anew: bool, check: bool) -> bool:
    """Makes the pieces of the stored files, unless they are there. Returns whether it did."""

    def peek(file_id: str | None, slot: str) -> tuple[str, ElfFile | None]:
        place = key(file_id or "", slot)
        there = store.peek(place) if file_id else None
        return place, there if there and there.build_id == file_id and not there.defect else None

    debug_key, debug = peek(build_id, "debuginfo")
    if not debug or not debug.has_dwarf or debug.size < LEAST_SIZE:
        return False
    code_key, code = peek(build_id, "executable")
    if not (code and code.has_code):
        code_key, code = debug_key, debug if debug.has_code else None
    header = _header(store, build_id)
    is_current = header == (0, header and header.size, debug.size, code.size if code else 0)
    if header and header.age > 0:
        return False
    check = check or store.was_altered(key(build_id, FILE))
    if is_current and not anew and not (check and is_damaged(store, build_id)):
        return False
    dwz_key, dwz = peek(debug.dwz_id, "debuginfo")
    if debug.dwz_id and not dwz:
        return False
    with contextlib.ExitStack() as stack:
        debug_path, code_path, dwz_path = (
            stack.enter_context(_stored(store, place, there, at_hand)) or ""
            for place, there in ((debug_key, debug), (code_key, code), (dwz_key, dwz))
        )
        made = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "pieces")
        _native.export_pieces(debug_path, code_path, dwz_path, made)
        store.write_file(key(build_id, FILE), made)
    return True
