"""The dumps in a zip or tar archive, one after another, in one pass over it."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from typing import Iterator, NamedTuple

from gdbext import _native
from gdbext.errors import Error
from gdbext.session import Progress, Session

# Most archives end within this many files. Then it is known whether they have symbols.
FILES_AHEAD = 16


class Member(NamedTuple):
    name: str  # ARCHIVE/MEMBER, which every command takes as a dump
    descriptor: int  # of a temporary copy
    is_dump: bool  # a core, a minidump or an apport file; other files may be logs

    @property
    def path(self) -> str:
        return f"/proc/self/fd/{self.descriptor}"


def is_file_or_member(path: str) -> bool:
    return os.path.isfile(path) or bool(_native.archive_part(path))


def archive_of(dump: str) -> str | None:
    """The archive that a dump's path names, or leads into."""
    path = _native.archive_part(dump) or dump
    return path if _open(path) else None


def _open(path: str) -> _native._Members | None:
    return _native.open_members(path) if path != "-" and os.path.isfile(path) else None


@contextlib.contextmanager
def with_archive_of(dump: str, session: Session) -> Iterator[Session]:
    """For a dump that is unpacked first: a session that has the symbols of its archive too."""
    archive = archive_of(dump)
    with session.including(archive) if archive else contextlib.nullcontext(session) as fuller:
        yield fuller


class Archive:
    """Iterating gives each member, whose copy lasts until the next. Damage is raised last."""

    def __init__(self, path: str, name: str, members: _native._Members, progress: Progress) -> None:
        self._path, self._name, self._members, self._progress = path, name, members, progress
        self._session: Session | None = None
        self._ahead: deque[Member] = deque()
        self._ended = self._has_symbols = False
        self._error: Error | None = None

    @classmethod
    def at(cls, path: str, progress: Progress = None, name: str | None = None) -> Archive | None:
        """None if the file is no archive. `name` is shown instead of the path of a copy."""
        members = _open(path)
        return cls(path, name or path, members, progress) if members else None

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._ahead:
            os.close(self._ahead.pop().descriptor)
        if self._session:
            self._session.close()

    def session(self, plain: Session) -> Session:
        """The session for a member that has a crash: it sees the archive's own symbols too."""
        if not (self._session or self._error) and (self._has_symbols or not self._ended):
            try:
                self._session = plain.including(self._path, self._progress)
            except Error as error:
                self._error = error
        return self._session or plain

    def _read_ahead(self) -> None:
        # Never more than two dumps at a time, since their copies may be large.
        while not self._ended and len(self._ahead) < FILES_AHEAD:
            if sum(member.is_dump for member in self._ahead) == 2:
                return
            try:
                name, descriptor, is_dump, self._has_symbols = _native.next_member(
                    self._members, self._progress
                )
            except Error as error:
                name, self._error = None, type(error)(f"{self._name}: {error}")
            self._ended = name is None
            if name is not None:
                self._ahead.append(Member(f"{self._name}/{name}", descriptor, is_dump))

    def __iter__(self) -> Iterator[Member]:
        self._read_ahead()
        while self._ahead:
            yield self._ahead[0]
            os.close(self._ahead.popleft().descriptor)
            self._read_ahead()
        if self._error:
            raise self._error
