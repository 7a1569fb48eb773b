"""A whole triage: read the files in parallel, group them, and label the groups."""

from __future__ import annotations

import contextlib

from gdbext.model import SCHEMA
from gdbext.session import Progress, Session
from gdbext.triage.examine import examine, failure
from gdbext.triage.grouping import Grouping
from gdbext.triage.inputs import Inputs
from gdbext.triage.known import KnownList
from gdbext.triage.model import Group, Triage
from gdbext.triage.owners import Owners
from gdbext.triage.workers import Heartbeat, Lost, run_each


def group_inputs(
    session: Session, inputs: Inputs, jobs: int, timeout_s: float, env: bool, progress: Progress
) -> tuple[Triage, int]:
    """Also returns how many files were no dumps. Each worker goes on with a copy of `session`."""

    def job(path: str, heartbeat: Heartbeat) -> Triage | None:
        return examine(session, path, env, heartbeat)

    def show(done: int) -> None:
        if progress and total:
            progress(f"Read {done:,} of {total:,} files", done, total)

    grouping = Grouping()
    grouping.add(Triage(SCHEMA, (), tuple(inputs.failed)))
    passed_over, total = 0, len(inputs.files)
    show(0)
    with contextlib.closing(run_each(job, inputs.files, jobs, timeout_s)) as results:
        for done, (path, part) in enumerate(results, 1):
            if part is None:
                passed_over += 1
            else:
                grouping.add(failure(path, part.reason) if isinstance(part, Lost) else part)
            show(done)
    return grouping.result(), passed_over


def label(triage: Triage, known: KnownList | None, owners: Owners | None) -> Triage:
    def labelled(group: Group) -> Group:
        note = known.note_for(group.example.fingerprint) if known else None
        return group._replace(
            known=note is not None,
            note=note or None,
            owners=owners.of_report(group.example) if owners else (),
        )

    return triage._replace(groups=tuple(map(labelled, triage.groups)))
