"""From one file to what it adds to a triage."""

from __future__ import annotations

import binascii
import codecs
import os
import re
from typing import Any, NamedTuple

from gdbext.errors import Error, NotADump
from gdbext.explain import explain
from gdbext.model import SCHEMA, Files, Report, Site, Thread
from gdbext.noise import NO_NOISE, Noise
from gdbext.python_frames import merged_frames
from gdbext.reports.evidence import deciding_threads, refingerprint
from gdbext.reports.saved import check_schema, from_json, parse_json, report_from
from gdbext.session import Progress, Session
from gdbext.triage.model import CallPath, Failure, Group, Member, Sighting, Triage
from gdbext.triage.promises import check_passed_over, must_be_dump
from gdbext.triage.sample import fingerprint_of_sample, sample_of

CALL_PATH_FRAMES = 8
EXAMPLE_THREADS = 256
EXAMPLE_FRAMES = 1024
RESULT_KEYS = {"crash", "fingerprint", "groups", "failed", "exited"}
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
ID = re.compile(r"[0-9a-f]{16}")


class Wanted(NamedTuple):
    """The process's private data, which examples hold only if asked."""

    env: bool = False
    full: bool = False


def failure(path: str, error: str) -> Triage:
    return Triage(SCHEMA, (), (Failure(path, error),))


def _call_path(thread: Thread) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for frame in merged_frames(thread):
        if frame.role in ("user", "shared") and (frame.module or frame.function):
            names[frame.function or f"{frame.module}+{frame.offset}"] = None
            if len(names) == CALL_PATH_FRAMES:
                break
    return tuple(names)


def _process_key(report: Report) -> str:
    layout = ascii([report.crash.thread, *(module.start for module in report.modules)])
    key = f"{report.process.pid or 0}-{binascii.crc32(layout.encode()):08x}"
    return f"{key}-{report.log.crash}" if report.log and report.log.crash > 1 else key


def _example(report: Report) -> Report:
    """Bounded in size, and without what depends on the machine that read the dump."""
    threads = tuple(
        thread._replace(frames=thread.frames[:EXAMPLE_FRAMES], stop="frame-limit")
        if len(thread.frames) > EXAMPLE_FRAMES
        else thread
        for index, thread in enumerate(report.threads)
        if index < EXAMPLE_THREADS or thread.tid in (*report.crash.deadlock, report.crash.blocker)
    )
    warnings = report.warnings
    if len(threads) < len(report.threads):
        warnings += (
            f"{len(report.threads) - len(threads):,} more threads are in the full report.",
        )
    stacks = (*threads, report.crash.allocated, report.crash.freed)
    on_stacks = {frame.module for stack in stacks if stack for frame in stack.frames}
    modules = tuple(
        module._replace(source=None, files=Files(None, None), tried=())
        for module in report.modules
        if module.name in on_stacks
    )
    return report._replace(threads=threads, modules=modules, warnings=warnings)


def _dropped_repeats(dump: str) -> int:
    """The crash handler counts them in a file beside the first dump of a crash."""
    folder, name = os.path.split(dump)
    counter = os.path.join(folder, f"repeats.{name}")
    if not name.startswith("core.") or not os.path.isfile(counter):
        return 0
    with open(counter, "rb") as file:
        text = file.read(20).strip()
    return int(text) if text.isdigit() else 0


def group_of(report: Report, dump: str, dropped: int = 0) -> Group:
    fingerprint = report.fingerprint
    # Where in its cycle a recursion ran out of stack is chance.
    threads = () if report.crash.kind == "stack-overflow" else deciding_threads(report)
    member = Member(dump, _process_key(report), report.complete, fingerprint.exact, 0, 0, dropped)
    return Group(
        id=fingerprint.id,
        title=fingerprint.title,
        count=1,
        dumps=(dump,),
        owners=(),
        known=False,
        note=None,
        call_paths=(CallPath(min(map(_call_path, threads), default=()), 1),),
        members=(member,),
        sample=sample_of(report),
        example=_example(report),
        sites=(Sighting.unjudged(fingerprint.site or Site()),),
    )


def _with_sites(group: Group, site: Site | None) -> Group:
    """An older result, or the collector's, shows the site of only the dumps like its example."""
    exact = group.members[0].exact
    return group._replace(
        sites=(Sighting.unjudged(site or Site()), Sighting.unjudged(Site())),
        members=tuple(each._replace(site=int(each.exact != exact)) for each in group.members),
    )


def _saved_triage(document: dict[str, Any], path: str, wanted: Wanted) -> Triage:
    triage = from_json(Triage, document)
    groups = []
    for group, saved in zip(triage.groups, document["groups"]):
        indices = range(len(group.call_paths))
        id = saved.get("fingerprint", group.id)  # a collector's bug may have an id of its own
        if not (
            ID.fullmatch(id)
            and group.members
            and id == group.example.fingerprint.id
            and all(member.call_path in indices for member in group.members)
            and all(member.site in (range(len(group.sites)) or [None]) for member in group.members)
        ):
            raise ValueError(f"the group {group.id[:40]!r} is damaged")
        fingerprint_of_sample(group.sample, NO_NOISE)  # raises if the engine cannot take it
        example = report_from(saved["example"], path, *wanted)
        again = refingerprint(example, NO_NOISE)
        site = example.fingerprint.site or again.fingerprint.site
        whole = group if group.sites else _with_sites(group, site)
        groups.append(whole._replace(id=id, example=example))
    return Triage(SCHEMA, tuple(groups), triage.failed)


def _saved_report(document: dict[str, Any], path: str, wanted: Wanted, noise: Noise) -> Report:
    saved = report_from(document, path, *wanted)
    again = refingerprint(saved, noise)
    # With no rules here, those under which it was made are the better ones.
    keeps_id = noise == NO_NOISE and saved.fingerprint.version == again.fingerprint.version
    report = saved if keeps_id and ID.fullmatch(saved.fingerprint.id) else again
    if not ID.fullmatch(report.fingerprint.id):
        raise ValueError("its id is damaged")
    site = report.fingerprint.site or again.fingerprint.site
    return report._replace(fingerprint=report.fingerprint._replace(site=site))


def _is_result(record: dict[str, Any]) -> bool:
    """Of any version, whole or not."""
    schema = record.get("schema")
    if type(schema) is int and (schema > SCHEMA or RESULT_KEYS & record.keys()):
        return True
    is_triage = all(isinstance(record.get(key), list) for key in ("groups", "failed"))
    return is_triage or ("fingerprint" in record and isinstance(record.get("threads"), list))


def _holds_result(document: Any) -> bool:
    """At any depth, as after `jq --slurp`."""
    waiting = [document]
    for each in waiting:
        if isinstance(each, dict) and _is_result(each):
            return True
        waiting += each.values() if isinstance(each, dict) else each if type(each) is list else ()
    return False


def _examine_saved(content: bytes, path: str, wanted: Wanted, noise: Noise) -> Triage | None:
    parsed = parse_json(content, path)
    if not _holds_result(parsed):
        return None
    document = check_schema(parsed, path)
    try:
        if "groups" in document or "failed" in document:
            return _saved_triage(document, path, wanted)
        if "exited" in document:
            signal = document["exited"]["signal"]
            return (
                failure(path, f"reports a {signal}, but has no stack trace; triage its core")
                if signal
                else None
            )
        return Triage(SCHEMA, (group_of(_saved_report(document, path, wanted, noise), path),), ())
    except (ValueError, TypeError, KeyError) as error:
        raise Error(f"is not a result of gdbext ({error}); save it again") from None


def reason_of(error: Exception, path: str) -> str:
    """Its message without the file's name."""
    message = explain(error)
    escaped = os.fsencode(path).decode(errors="backslashreplace")
    for name in (path, escaped, "standard input", "the dump"):
        if message.startswith(f"{name}: "):
            return message[len(name) + 2 :]
    return message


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
    try:
        return session.read_all(path, env=env, progress=progress)
    except NotADump as verdict:
        if path == "-":
            raise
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
        return _examine_saved(reports, name or path, wanted, session.noise)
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
