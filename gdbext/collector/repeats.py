"""Records together the crashes that only repeat an earlier one, as nearly all do in a flood.

If an analysis equals that of a crash which `ledger.enter` has recorded, and its bug is open or
ignored for good, there is nothing to decide: the new one goes where the earlier one is now.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import Hashable, Sequence

from gdbext.collector import bugs, crashes, dumps, filing, ledger, sites
from gdbext.collector.analyser import Analysis
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction, markers
from gdbext.collector.text import LABEL_MAX, clean

REMEMBERED = 10_000
# Of a crash: no further one can change the state of its bug.
IS_SETTLED = (
    "EXISTS (SELECT 1 FROM bugs WHERE bugs.id = bug AND state <> 'resolved' AND ignored_until = 0)"
)


def _likeness(crash: Crash, analysis: Analysis) -> Hashable | None:
    """All that the ledger goes by. None for a crash that needs the ledger in any case."""
    if crash.bug or analysis.lacking:
        return None
    group, report = analysis.group, analysis.group.example
    origin = (crash.project, crash.version, report.process.executable, report.release)
    found = (report.fingerprint, group.call_paths, bugs.place_of(report), report.complete)
    return (origin, analysis.version, analysis.builds, found)


class Repeats:
    """One worker's memory of the last crash that the ledger recorded for each likeness."""

    def __init__(self) -> None:
        self._models: dict[Hashable, str] = {}

    def enter(self, db: Transaction, analysed: Sequence[tuple[Crash, Analysis]], keep: int) -> None:
        if len(self._models) > REMEMBERED:
            self._models.clear()
        likenesses = [_likeness(*each) for each in analysed]
        ids = list(set(filter(None, map(self._models.get, likenesses))))
        models = {
            each.id: each
            for each in crashes.where(db, f"id IN {markers(ids)} AND {IS_SETTLED}", *ids)
        }
        deserves_the_example = functools.cache(functools.partial(sites.deserves_the_example, db))
        repeats, others = [], []
        for likeness, (crash, analysis) in zip(likenesses, analysed):
            model = models.get(self._models.get(likeness, ""))
            if model and not deserves_the_example(model.site, analysis.quality):
                repeats.append((crash, analysis, model))
            else:
                others.append((crash, analysis, likeness))
        # These first: the ledger may move the models.
        _enter_repeats(db, repeats, keep)
        for crash, analysis, likeness in others:
            # One that is filed already may have moved with an earlier one of these.
            (current,) = crashes.where(db, "id = ?", crash.id) if crash.bug else [crash]
            ledger.enter(db, current, analysis, keep)
            if likeness and db.value(
                f"SELECT 1 FROM crashes WHERE id = ? AND {IS_SETTLED}", crash.id
            ):
                self._models[likeness] = crash.id


def _enter_repeats(
    db: Transaction, repeats: Sequence[tuple[Crash, Analysis, Crash]], keep: int
) -> None:
    by_project: dict[str, tuple[list[Crash], list[Crash]]] = defaultdict(lambda: ([], []))
    for crash, analysis, model in repeats:
        before, after = by_project[crash.project]
        filed = {name: getattr(model, name) for name in crashes.FILING}
        filed["message"] = clean(analysis.group.example.crash.message or "", LABEL_MAX)
        before.append(crash)
        after.append(crash._replace(**filed))
    for before, after in by_project.values():
        filing.refile(db, before, after)
    db.run_many(
        "UPDATE dumps SET queued = 0, member = ? WHERE id = ?",
        [
            (bugs.example_of(crash.id, found.group, 0).member, crash.id)
            for crash, found, _ in repeats
        ],
    )
    grown = list({model.bug for *_, model in repeats})
    for bug, example in db.rows(
        f"SELECT id, example FROM bugs WHERE id IN {markers(grown)}", *grown
    ):
        dumps.trim(db, bug, keep, example)
