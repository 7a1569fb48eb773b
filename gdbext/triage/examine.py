"""From one file to what it adds to a triage."""

from __future__ import annotations

import codecs
import os

from gdbext.errors import Error, NotADump
from gdbext.explain import reason_of
from gdbext.model import SCHEMA, Report
from gdbext.session import Progress, Session
from gdbext.triage.model import Triage, Wanted, failure
from gdbext.triage.promises import check_passed_over, must_be_dump
from gdbext.triage.saved import examine_saved
from gdbext.triage.single import group_of

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class PipedArchive(Exception):
    """Standard input has turned out to be an archive, which is now in the file `descriptor`."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor


def _dropped_repeats(dump: str) -> int:
    """The crash handler counts them in a file beside the first dump of a crash."""
    folder, name = os.path.split(dump)
    counter = os.path.join(folder, f"repeats.{name}")
    if not name.startswith("core.") or not os.path.isfile(counter):
        return 0
    with open(counter, "rb") as file:
        text = file.read(20).strip()
    return int(text) if text.isdigit() else 0


def _is_idle_utf16(session: Session, content: bytes, path: str) -> bool:
    """Whether it is text with no sign of a crash, under a name that promises none."""
    if not os.path.isfile(path) or must_be_dump(path, empty=False):
        return False
    import tempfile

    with tempfile.NamedTemporaryFile(suffix=os.path.splitext(path)[1]) as copy:
        try:
            copy.write(content.decode("utf-16").encode())
            copy.flush()
            return _read(session, copy.name, False, None) is None
        except (UnicodeError, Error):
            return False


def _read(
    session: Session, path: str, env: bool, progress: Progress, name: str | None = None
) -> list[Report] | bytes | None:
    if path == "-":
        content = session.read_standard_input(env=env, progress=progress)
        if isinstance(content, int):
            raise PipedArchive(content)
        return content
    try:
        return session.read_all(path, env=env, progress=progress)
    except NotADump as verdict:
        check_passed_over(path, verdict, name)
        return None


def examine_or_raise(
    session: Session,
    path: str,
    wanted: Wanted,
    progress: Progress,
    ask_gdb: bool = False,
    name: str | None = None,
) -> Triage | None:
    """None for a file that certainly has no crash. `ask_gdb` finds variables, which is slow.

    A log gives a group for each of its crashes, in order, even if some have the same id.
    `name` is that of the archive's member which `path` is a copy of.
    """
    reports = _read(session, path, wanted.env, progress, name)
    if reports is None:
        return None
    if reports == []:  # a debugger's stacks, without a crash
        return None
    if isinstance(reports, bytes):
        if reports.startswith(UTF16_MARKS) and _is_idle_utf16(session, reports, path):
            return None
        return examine_saved(reports, name or path, wanted, session.noise)
    if wanted.full and ask_gdb and not reports[0].log:
        from gdbext.reports.variables import report_with_variables

        reports = [report_with_variables(session, path, wanted.env, progress)]
    dropped = _dropped_repeats(path)
    return Triage(SCHEMA, tuple(group_of(report, name or path, dropped) for report in reports), ())


def examine(
    session: Session,
    path: str,
    wanted: Wanted,
    progress: Progress,
    ask_gdb: bool = False,
    name: str | None = None,
) -> Triage | None:
    try:
        return examine_or_raise(session, path, wanted, progress, ask_gdb, name)
    except (Error, OSError) as error:
        return failure(name or path, reason_of(error, name or path))
