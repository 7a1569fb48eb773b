"""From one file to what it adds to a triage, if that file may be an archive of many."""

from __future__ import annotations

import os
from typing import Callable, Iterator

from gdbext.archives import Archive, Member
from gdbext.errors import Error
from gdbext.explain import reason_of
from gdbext.session import Progress, Session
from gdbext.triage.examine import PipedArchive, examine
from gdbext.triage.model import Triage, Wanted, failure
from gdbext.triage.promises import must_be_dump


def _examine_member(
    archive: Archive, member: Member, session: Session, wanted: Wanted, progress: Progress
) -> Triage | None:
    # The archive's symbols are unpacked only for a crash, and most other files have none.
    if not member.is_dump:
        part = examine(session, member.path, wanted, progress, name=member.name)
        if not (part and part.groups) or archive.session(session) is session:
            return part
    return examine(archive.session(session), member.path, wanted, progress, name=member.name)


def examine_each(
    session: Session,
    path: str,
    wanted: Wanted,
    progress: Progress,
    is_excluded: Callable[[str], bool],
    name: str | None = None,
) -> Iterator[tuple[str, Triage]]:
    """The name and result of the file, or of each of its members, unless it has no crash.

    `name` is that of the input which `path` is a copy of.
    """
    try:
        archive = Archive.at(path, progress, name)
        if not archive:
            if part := examine(session, path, wanted, progress):
                yield path, part
            return
        is_idle = True
        with archive:
            for member in archive:
                if is_excluded(member.name):
                    is_idle = False
                elif part := _examine_member(archive, member, session, wanted, progress):
                    is_idle = False
                    yield member.name, part
        if is_idle and (name or must_be_dump(path, empty=False)):
            raise Error(
                "is an archive without a dump or a crash log; create it again, or rename it"
            )
    except PipedArchive as piped:
        try:
            copy = f"/proc/self/fd/{piped.descriptor}"
            yield from examine_each(session, copy, wanted, progress, is_excluded, path)
        finally:
            os.close(piped.descriptor)
    except (Error, OSError) as error:
        shown = name or path
        yield shown, failure(shown, reason_of(error, shown))
