"""One run of the uploader."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import os
import shutil
import sys
import tempfile
from collections import Counter
from typing import IO, Callable, Iterable, Iterator, Sequence

from gdbext import _native
from gdbext.archives import Archive, Member
from gdbext.errors import Error, MachineError, NotADump
from gdbext.explain import explain, reason_of
from gdbext.session import Session
from gdbext.store.base import StoreFailure
from gdbext.triage.promises import member_must_be_dump, must_be_dump
from gdbext.upload.client import Collector, Postponed, Refused
from gdbext.upload.folders import Found, is_open_for_writing
from gdbext.upload.ledger import Ledger
from gdbext.upload.origin import origin_of

Bodies = Sequence[IO[bytes]]


def _digest(body: IO[bytes]) -> bytes:
    digest = hashlib.sha256()
    body.seek(0)
    for block in iter(functools.partial(body.read, 1 << 20), b""):
        digest.update(block)
    return digest.digest()


def _numbered(excerpts: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes count once, but a log without timestamps can repeat a crash exactly."""
    seen: Counter[bytes] = Counter()
    for each in excerpts:
        yield b"(repeat %d of these lines)\n%s" % (seen[each], each) if seen[each] else each
        seen[each] += 1


def _about(path: str, error: Exception) -> Error:
    is_named = isinstance(error, Error) or getattr(error, "filename", None) == path
    return Error(explain(error) if is_named else f"{path}: {explain(error)}")


class _Unfinished(Exception):
    """An archive looks damaged, but may still be being written."""


class Sender:
    """Slims each dump with `session`, or sends it as it is if there is none.

    `sent(path, id)` and `say(message)` tell the user; `failures` counts dumps that need attention.
    A fault of the collector's as a whole is raised.
    """

    def __init__(
        self,
        collector: Collector,
        session: Session | None,
        *,
        env: bool,
        version: str | None,
        tags: Sequence[str] = (),
        sent: Callable[[str, str], None],
        say: Callable[[str], None],
    ) -> None:
        self._collector, self._session, self._env, self._version = collector, session, env, version
        self._tags, self._sent, self._say = tags, sent, say
        self.failures = self._refusals = 0

    def complain(self, error: Error) -> None:
        self.failures += 1
        self._say(str(error))

    @contextlib.contextmanager
    def _bodies(self, path: str, session: Session | None = None) -> Iterator[tuple[Bodies, bool]]:
        """What to send, and whether the dump's file was whole.

        Each crash of a log is sent by itself, so that a log which grows repeats none of them.
        """
        if self._session:
            with tempfile.TemporaryFile() as slim:
                made = (session or self._session).slim_or_excerpts(
                    path, slim.fileno(), env=self._env
                )
                if isinstance(made, list):
                    yield list(map(io.BytesIO, _numbered(made))), True
                else:
                    yield [slim], made
        elif path != "-" and (os.path.isfile(path) or not os.path.exists(path)):
            whole = _native.is_whole_dump(path)
            with open(path, "rb") as file:
                yield [file], whole
        else:  # a pipe, which has no length to announce
            with contextlib.ExitStack() as stack:
                copy = stack.enter_context(tempfile.NamedTemporaryFile())
                pipe = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
                shutil.copyfileobj(pipe, copy)
                copy.flush()
                yield [copy], _native.is_whole_dump(copy.name)

    def _send(self, path: str, body: IO[bytes], copy: str | None = None) -> None:
        name = "" if path == "-" else os.path.basename(path)
        fields = [("name", name), ("version", self._version), *origin_of(copy or path).items()]
        fields += [("tag", tag) for tag in self._tags]
        self._sent(path, self._collector.send(body, fields))

    def _send_unsent(
        self, path: str, bodies: Bodies, ledger: Ledger | None, copy: str | None = None
    ) -> None:
        """A file that was only renamed, copied or touched is not sent again."""
        for body in bodies:
            if not ledger:
                self._send(path, body, copy)
            elif not ledger.has_sent(digest := _digest(body)):
                self._send(path, body, copy)
                ledger.note_sent(digest)

    def _send_member(self, member: Member, archive: Archive, ledger: Ledger | None) -> bool:
        """False if it has no crash."""
        session = archive.session(self._session) if self._session and member.is_dump else None
        with contextlib.ExitStack() as stack:
            try:
                bodies, _ = stack.enter_context(self._bodies(member.path, session))
            except (Error, OSError) as error:
                if isinstance(error, NotADump) and not member_must_be_dump(member.name):
                    return False
                self.complain(Error(f"{member.name}: {reason_of(error, member.path)}"))
                return True
            try:
                self._send_unsent(member.name, bodies, ledger, member.path)
            except Refused as error:
                self._refusals += 1
                self.complain(Error(f"{member.name}: {error}"))
        return True

    def _send_archive(
        self, path: str, ledger: Ledger | None = None, may_grow: bool = False
    ) -> bool:
        """Sends each dump in an archive, or the one that `path` names. False for any other file."""
        outer = _native.archive_part(path)
        count = 0
        try:
            if not (archive := Archive.at(outer or path)):
                return False
            with archive:
                for member in archive:
                    if not outer or os.path.normpath(member.name) == os.path.normpath(path):
                        count += self._send_member(member, archive, ledger)
        except (Postponed, StoreFailure):
            raise
        except Error as error:
            if may_grow and not isinstance(error, MachineError):
                raise _Unfinished from error
            self.complain(error)
            return True
        if not count and (not ledger or must_be_dump(path, empty=False)):
            self.complain(Error(f"{path}: is not a dump or an archive of dumps; check the path"))
        return True

    def _send_found_archive(self, file: Found, ledger: Ledger) -> bool:
        """After a failure it is read again, but what was sent of it is not sent again."""
        failures, refusals = self.failures, self._refusals
        try:
            if not self._send_archive(file.path, ledger, may_grow=file.is_recent()):
                return False
        except _Unfinished:
            self._leave(file)
            return True
        if self.failures == failures:
            ledger.settle(file)
        elif self.failures - failures == self._refusals - refusals:
            ledger.put_off(file)
        return True

    def send_named(self, path: str) -> None:
        if self._send_archive(path):
            return
        with contextlib.ExitStack() as stack:
            try:
                bodies, _ = stack.enter_context(self._bodies(path))
            except (Error, OSError) as error:
                self.complain(_about(path, error))
                return
            try:
                self._send_unsent(path, bodies, None)
            except Refused as error:
                self.complain(Error(f"{path}: {error}"))

    def _leave(self, file: Found) -> None:
        self._say(f"{file.path} may still be being written; left for the next run")

    def _prepare(self, file: Found, ledger: Ledger, stack: contextlib.ExitStack) -> Bodies | None:
        """What to send of a folder's file, or None if it is no dump or not finished."""
        try:
            bodies, whole = stack.enter_context(self._bodies(file.path))
        except Error as error:
            if isinstance(error, NotADump) and not must_be_dump(file.path, empty=not file.size):
                ledger.settle(file)
                return None
            # Only damage may come of a writer who is not done.
            is_damage = not isinstance(error, MachineError)
            if not (file.has_changed() or (is_damage and file.is_recent())):
                raise
        else:
            if not file.has_changed() and (whole or not file.is_recent()):
                return bodies
        self._leave(file)
        return None

    def _send_found(self, file: Found, ledger: Ledger) -> None:
        if is_open_for_writing(file.path):
            self._leave(file)
            return
        ledger.begin(file)
        if self._send_found_archive(file, ledger):
            return
        with contextlib.ExitStack() as stack:
            try:
                if not (bodies := self._prepare(file, ledger, stack)):
                    return
            except (Error, OSError) as error:
                self.complain(_about(file.path, error))
                return
            try:
                self._send_unsent(file.path, bodies, ledger)
                ledger.settle(file)
            except OSError as error:
                self.complain(_about(file.path, error))
            except Refused as error:
                self.complain(Error(f"{file.path}: {error}, then name the file or wait for a day"))
                ledger.put_off(file)

    def send_new(self, files: Iterable[Found], ledger: Ledger) -> None:
        """Oldest first; but one that has failed before goes last, so that it blocks no other."""
        counted = ((ledger.attempts(file), file) for file in set(files))
        waiting = sorted((n, file.modified_ns, file) for n, file in counted if n is not None)
        pause = ledger.pause_left()
        if waiting and pause:
            raise Postponed(
                f"{self._collector.name} has asked for {pause:.0f} s more before a retry"
            )
        try:
            for _, _, file in waiting:
                self._send_found(file, ledger)
        except Postponed as postponed:
            ledger.pause(postponed.seconds)
            raise
        ledger.forget_vanished()
