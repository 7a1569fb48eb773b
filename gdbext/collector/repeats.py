"""Records together the crashes that only repeat an earlier one, as nearly all do in a flood.

If an analysis equals that of a crash which `ledger.enter` has recorded, and its bug is open or
ignored for good, there is nothing to decide: the new one goes where the earlier one is now.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import NamedTuple, Sequence

from gdbext.collector import crashes, dumps, filing, ledger, sites
from gdbext.collector.analyser import Analysis
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction, markers
from gdbext.collector.likeness import Likenesses, Repeat

REMEMBERED = 10_000
# Of a crash: no further one can change the state of its bug.
IS_SETTLED = (
    "EXISTS (SELECT 1 FROM bugs WHERE bugs.id = bug AND state <> 'resolved' AND ignored_until = 0)"
)


class _Entry(NamedTuple):
    crash: Crash
    analysis: Analysis | None  # None if the analyser took it for a repeat
    repeat: Repeat | None
    key: tuple[bytes, str] | None  # of its model; None if it needs the ledger in any case


def _entry(crash: Crash, found: Analysis | Repeat) -> _Entry:
    analysis = found if isinstance(found, Analysis) else None
    repeat = found if isinstance(found, Repeat) else found.as_repeat(crash.project)
    key = (repeat.likeness, crash.version) if repeat and not crash.bug else None
    return _Entry(crash, analysis, repeat, key)


class Repeats:
    """One worker's memory of the last crash that the ledger recorded for each likeness."""

    def __init__(self) -> None:
        self._models: dict[tuple[bytes, str] | None, str] = {}
        self.settled = Likenesses()  # only a hint, for the worker's analysers

    def enter(
        self, db: Transaction, analysed: Sequence[tuple[Crash, Analysis | Repeat]], keep: int
    ) -> list[str]:
        """Returns those that must be read again, since the ledger needs their reports after all."""
        if len(self._models) > REMEMBERED:
            self._models.clear()
        left, again = [_entry(*each) for each in analysed], []
        while left:
            # Repeats first: the ledger may move the models.
            others, left, modelled = self._enter_those_with_models(db, left, keep), [], set()
            for each in others:
                if each.key in modelled:
                    left.append(each)
                elif not each.analysis:
                    again.append(each)
                elif self._enter_in_ledger(db, each.crash, each.analysis, keep) and each.key:
                    self._models[each.key] = each.crash.id
                    self.settled.add(each.key[0])
                    modelled.add(each.key)
        for repeat in filter(None, (each.repeat for each in again)):
            self.settled.discard(repeat.likeness)
        return [each.crash.id for each in again]

    def _enter_those_with_models(
        self, db: Transaction, entries: Sequence[_Entry], keep: int
    ) -> list[_Entry]:
        """Returns the others."""
        ids = list({self._models[each.key] for each in entries if each.key in self._models})
        models = {
            each.id: each
            for each in crashes.where(db, f"id IN {markers(ids)} AND {IS_SETTLED}", *ids)
        }
        deserves_the_example = functools.cache(functools.partial(sites.deserves_the_example, db))
        repeats, others = [], []
        for each in entries:
            model, repeat = models.get(self._models.get(each.key, "")), each.repeat
            if model and repeat and not deserves_the_example(model.site, repeat.quality):
                repeats.append((each.crash, repeat, model))
                if each.analysis:
                    self.settled.add(repeat.likeness)
            else:
                others.append(each)
        _enter_repeats(db, repeats, keep)
        return others

    @staticmethod
    def _enter_in_ledger(db: Transaction, crash: Crash, analysis: Analysis, keep: int) -> bool:
        """Returns whether it can be a model."""
        # One that is filed already may have moved with an earlier one of these.
        (current,) = crashes.where(db, "id = ?", crash.id) if crash.bug else [crash]
        ledger.enter(db, current, analysis, keep)
        return bool(db.value(f"SELECT 1 FROM crashes WHERE id = ? AND {IS_SETTLED}", crash.id))


def _enter_repeats(
    db: Transaction, repeats: Sequence[tuple[Crash, Repeat, Crash]], keep: int
) -> None:
    by_project: dict[str, tuple[list[Crash], list[Crash]]] = defaultdict(lambda: ([], []))
    for crash, repeat, model in repeats:
        before, after = by_project[crash.project]
        filed = {name: getattr(model, name) for name in crashes.FILING}
        filed["message"] = repeat.message
        before.append(crash)
        after.append(crash._replace(**filed))
    for before, after in by_project.values():
        filing.refile(db, before, after)
    db.run_many(
        "UPDATE dumps SET queued = 0, member = ? WHERE id = ?",
        [(repeat.member, crash.id) for crash, repeat, _ in repeats],
    )
    grown = list({model.bug for *_, model in repeats})
    for bug, example in db.rows(
        f"SELECT id, example FROM bugs WHERE id IN {markers(grown)}", *grown
    ):
        dumps.trim(db, bug, keep, example)
