"""Lets an analyser send a few words in place of a report that only repeats a known one."""

from __future__ import annotations

import hashlib
import mmap
from typing import NamedTuple

DIGEST_SIZE, PLACES = 16, 1 << 14


class Repeat(NamedTuple):
    """All that is recorded of a crash that goes where an earlier one went."""

    likeness: bytes
    quality: int
    message: str
    member: str


def likeness_of(*facts: object) -> bytes:
    return hashlib.sha256(ascii(facts).encode()).digest()[:DIGEST_SIZE]


class Likenesses:
    """A set that processes forked later see change. A new member may push an older one out."""

    def __init__(self) -> None:
        self._table = mmap.mmap(-1, PLACES * DIGEST_SIZE)

    @staticmethod
    def _place(likeness: bytes) -> slice:
        start = int.from_bytes(likeness[:4], "big") % PLACES * DIGEST_SIZE
        return slice(start, start + DIGEST_SIZE)

    def __contains__(self, likeness: bytes) -> bool:
        return self._table[self._place(likeness)] == likeness

    def add(self, likeness: bytes) -> None:
        self._table[self._place(likeness)] = likeness

    def discard(self, likeness: bytes) -> None:
        self._table[self._place(likeness)] = bytes(DIGEST_SIZE)
