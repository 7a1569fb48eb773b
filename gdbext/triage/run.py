"""A whole triage: read the files in parallel, group them, and label the groups."""

from __future__ import annotations

import contextlib
import os
from typing import NamedTuple

from gdbext._native import archive_part, expect_busy_cores
from gdbext.archives import is_file_or_member
from gdbext.model import SCHEMA
from gdbext.paths import is_excluded
from gdbext.session import Progress, Session
from gdbext.triage.archived import examine_each
from gdbext.triage.examine import examine
from gdbext.triage.grouping import ExampleFilter, Grouping
from gdbext.triage.inputs import Inputs
from gdbext.triage.known import KnownList
from gdbext.triage.model import Failure, Group, Triage, Wanted, failure
from gdbext.triage.owners import Owners
from gdbext.triage.workers import Heartbeat, Lost, run_each

UNREAD_IN_LOG = "The log holds "


class Limits(NamedTuple):
    jobs: int
    timeout_s: float


def _without_misread(part: Triage) -> Triage:
    """After a failure, such as a download's, a crash may have lost names and so have a wrong id."""
    misread = [group for group in part.groups if group.example.failures]
    failed = [
        Failure(dump, " ".join(group.example.failures)) for group in misread for dump in group.dumps
    ]
    groups = tuple(group for group in part.groups if not group.example.failures)
    return part._replace(groups=groups, failed=(*part.failed, *failed))


def _with_unread(part: Triage, path: str) -> Triage:
    """A crash that could not be read from a log may be a new one."""
    unread = [
        warning
        for group in part.groups
        if group.dumps == (path,)  # a shard has listed its own
        for warning in group.example.warnings
        if warning.startswith(UNREAD_IN_LOG)
    ]
    return part._replace(failed=(Failure(path, " ".join(unread)),)) if unread else part


def group_inputs(
    session: Session,
    inputs: Inputs,
    wanted: Wanted,
    limits: Limits,
    progress: Progress,
    known: KnownList | None,
) -> tuple[Triage, int]:
    """Also returns how many files were no dumps. Each worker goes on with a copy of `session`."""

    def job(path: str, heartbeat: Heartbeat) -> list[Triage]:
        if fills_cores:
            expect_busy_cores()
        found = examine_each(
            session, path, wanted, heartbeat, lambda name: is_excluded(name, path, inputs.exclude)
        )
        return [examples.thin(_without_misread(_with_unread(part, name))) for name, part in found]

    def show(done: int) -> None:
        if progress and total:
            progress(f"Read {done:,} of {total:,} files", done, total)

    grouping, examples = Grouping(), ExampleFilter()
    grouping.add(Triage(SCHEMA, (), tuple(inputs.failed)))
    passed_over, total = inputs.passed_over, len(inputs.files)
    fills_cores = min(limits.jobs, total) >= len(os.sched_getaffinity(0))
    show(0)
    with contextlib.closing(run_each(job, inputs.files, *limits)) as results:
        for done, (path, parts) in enumerate(results, 1):
            passed_over += not parts
            for part in [failure(path, parts.reason)] if isinstance(parts, Lost) else parts:
                grouping.add(part)
            show(done)
    return grouping.result(known.judged if known else None), passed_over


def add_variables(
    triage: Triage, session: Session, inputs: Inputs, wanted: Wanted, limits: Limits
) -> Triage:
    """Reads each example again, with gdb. An example that this fails for stays as it is."""
    from gdbext.reports.variables import GRACE_S, TIME_LIMIT_S

    def job(path: str, heartbeat: Heartbeat) -> Triage | None:
        return examine(session, path, wanted, heartbeat, ask_gdb=True)

    # A path in a saved result may be another machine's.
    examples, named = {group.members[0].dump for group in triage.groups}, set(inputs.files)
    ours = (dump for dump in examples if named & {dump, archive_part(dump)})
    files = sorted(filter(is_file_or_member, ours))
    timeout_s = limits.timeout_s + TIME_LIMIT_S + GRACE_S
    with contextlib.closing(run_each(job, files, limits.jobs, timeout_s)) as results:
        fuller = {
            (group.id, group.members[0]._replace(call_path=0, site=0)): group.example
            for _, part in results
            if isinstance(part, Triage)
            for group in part.groups
        }

    def filled(group: Group) -> Group:
        key = (group.id, group.members[0]._replace(call_path=0, site=0))
        return group._replace(example=fuller.get(key, group.example))

    return triage._replace(groups=tuple(map(filled, triage.groups)))


def label(triage: Triage, known: KnownList | None, owners: Owners | None) -> Triage:
    groups = triage.groups
    if owners:
        groups = tuple(group._replace(owners=owners.of_report(group.example)) for group in groups)
    if not known:
        return triage._replace(groups=groups)
    return triage._replace(
        groups=tuple(map(known.judged, groups)),
        unseen=known.unseen(groups),
        entries_without_sites=known.count_without_sites(),
    )
