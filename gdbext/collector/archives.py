"""The dumps in an uploaded tar or zip file. Each is checked and stored as if it had come alone."""

from __future__ import annotations

import contextlib
import stat
import tarfile
import tempfile
import zipfile
from typing import IO, Any, Iterator, NamedTuple

from gdbext.collector import context_fields, intake, packings
from gdbext.collector.crash_context import CrashContext
from gdbext.collector.intake import Dump, Refused
from gdbext.collector.settings import MIB, Settings
from gdbext.triage.promises import must_be_dump

DUMPS_MAX, MEMBERS_MAX, DEPTH_MAX = 1000, 100_000, 3
HEADERS_MAX = 32 * MIB
IN_MEMORY = 128 << 10
DAMAGE = (*packings.DAMAGE, tarfile.TarError, zipfile.BadZipFile, ValueError, OverflowError)


class _Member(NamedTuple):
    name: str
    modified: float
    content: IO[bytes] | None  # None if it cannot be read


class _Metered:
    """tarfile and zipfile read headers into memory, whatever size these claim."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.allowance = file, HEADERS_MAX

    def read(self, size: int = -1) -> bytes:
        block = self._file.read(min(size, self.allowance + 1) if size >= 0 else self.allowance + 1)
        self.allowance -= len(block)
        if self.allowance < 0:
            raise intake.too_large("the archive's list of files", HEADERS_MAX)
        return block

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def _in_tar(file: Any) -> Iterator[_Member]:
    with tarfile.open(fileobj=file, mode="r|") as archive:
        for each in archive:
            file.allowance += each.size + 2 * tarfile.BLOCKSIZE
            if each.isfile():
                yield _Member(each.name, each.mtime, archive.extractfile(each))
            else:
                yield _Member("", 0, None)


def _in_zip(file: Any) -> Iterator[_Member]:
    with zipfile.ZipFile(file) as archive:
        for each in archive.infolist():
            file.allowance += each.compress_size + (1 << 18)
            # zipfile does not bound what one read of bzip2 or LZMA unpacks to.
            is_known = each.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if each.is_dir() or stat.S_ISLNK(each.external_attr >> 16):
                yield _Member("", 0, None)
            elif is_known and not each.flag_bits & 1:
                with archive.open(each) as content:
                    yield _Member(each.filename, 0, content)  # its time lacks a zone
            else:
                yield _Member(each.filename, 0, None)


class _Opener:
    def __init__(self, settings: Settings) -> None:
        self.dumps: list[Dump] = []
        self._settings = settings._replace(max_upload=settings.max_unpacked)
        self._room, self._members = settings.max_unpacked, 0

    def _add(self, dump: Dump, name: str, modified: float = 0) -> None:
        if len(self.dumps) == DUMPS_MAX:
            raise Refused(413, f"the archive holds over {DUMPS_MAX:,} dumps; send it in parts")
        said = context_fields.merged(dump.context, CrashContext(name=name, crashed=modified))
        self.dumps.append(dump._replace(context=said))

    def _add_failure(self, archive: Dump, name: str, reason: str) -> None:
        self._add(intake.unreadable(reason, f"{archive.id} {name}"), name)

    def _copy(self, content: IO[bytes], copy: IO[bytes]) -> None:
        limit = self._settings.max_unpacked
        refusal = intake.too_large("the extracted archive", limit, "--max-unpacked")
        for block in intake.blocks(content, self._room, refusal):
            self._room -= copy.write(block)

    def _take(self, archive: Dump, member: _Member, name: str, depth: int) -> None:
        if not member.content:
            reason = "is encrypted, or its compression is unsupported; use a tar or plain zip file"
            self._add_failure(archive, name, reason)
            return
        copy = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115 (the Dump owns it)
        self._copy(member.content, copy)
        is_empty = not copy.tell()
        dump = intake.recognise(copy, self._settings)
        if dump and intake.is_archive(dump):
            self.open(dump, f"{name}/", depth + 1)
        elif dump:
            self._add(intake.packed(dump) if dump.size > MIB else dump, name, member.modified)
        elif must_be_dump(name, is_empty):
            self._add_failure(archive, name, "is named like a dump but is not one; check the file")

    def open(self, archive: Dump, prefix: str, depth: int) -> None:
        if depth > DEPTH_MAX:
            self._add_failure(
                archive, prefix, f"is nested in {DEPTH_MAX} archives; extract it first"
            )
            return
        with contextlib.ExitStack() as stack:
            file = packings.unpacked(archive.file)
            if archive.suffix.startswith(".zip") and file is not archive.file:
                self._copy(file, file := stack.enter_context(tempfile.TemporaryFile()))
            walk = _in_zip if archive.suffix.startswith(".zip") else _in_tar
            try:
                for member in walk(_Metered(file)):
                    self._members += 1
                    if self._members > MEMBERS_MAX:
                        raise Refused(413, f"the archive has over {MEMBERS_MAX:,} files; split it")
                    if member.name:
                        self._take(archive, member, prefix + member.name.removeprefix("./"), depth)
            except DAMAGE:
                reason = (
                    "is an archive that is damaged or cut short, and may hold more; send it again"
                )
                self._add_failure(archive, prefix, reason)


def dumps_in(upload: Dump, settings: Settings) -> list[Dump]:
    """The upload itself, unless it is an archive."""
    if not intake.is_archive(upload):
        return [upload]
    opener = _Opener(settings)
    opener.open(upload, "", 1)
    if not opener.dumps:
        raise Refused(415, "the archive contains no core, minidump, apport file or crash log")
    return [
        dump._replace(
            context=context_fields.merged(dump.context, upload.context._replace(attachments=()))
        )
        for dump in opener.dumps
    ]
