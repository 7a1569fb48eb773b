"""Removes old builds from a store's folder.

Jobs may publish meanwhile, even over HTTP, where no lock reaches. So what is to go is first set
aside, and the plan is made again; whatever a job has labelled or come to need by then goes back.
"""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import os
import shutil
import time
from typing import NamedTuple, Sequence

from gdbext.errors import Error
from gdbext.files import remove_if_there
from gdbext.paths import exists
from gdbext.store import inventory, labels
from gdbext.store.base import BUILD_ID, key
from gdbext.store.folder import INCOMING, SET_ASIDE, FolderStore

DELETING = ".deleting"
ABANDONED_AFTER_S = 24 * 3600


class Rule(NamedTuple):
    """A label expires if it is one of `labels`, none of `kept`, and older than `before`."""

    labels: Sequence[str]
    kept: Sequence[str]
    before: float

    def expires(self, label: str, date: float) -> bool:
        def is_among(patterns: Sequence[str]) -> bool:
            return label in patterns or any(fnmatch.fnmatchcase(label, p) for p in patterns)

        # A release may have been published without a label, so no glob such as `*` takes those.
        is_chosen = label in self.labels if label == labels.UNLABELLED else is_among(self.labels)
        return date < self.before and is_chosen and not is_among(self.kept)


class Entry(NamedTuple):
    """One folder of buildid/: a build, or a dwz file or split unit, which has no labels."""

    id: str
    dates: dict[str, float]
    written: float
    needs: list[str]


class Plan(NamedTuple):
    doomed: list[Entry]
    kept: list[Entry]


def read_entries(store: FolderStore) -> list[Entry]:
    entries = []
    for build_id in sorted(filter(BUILD_ID.fullmatch, os.listdir(store.path("buildid")))):
        debug = store.peek(key(build_id, "debuginfo"))
        needs = [debug.dwz_id] if debug and debug.dwz_id else []
        units = store.recorded_units(build_id)
        if units is None and debug and debug.may_be_split and not debug.defect:
            units = inventory.split_ids(inventory.units_of(debug))
        needs += units or ()
        folder = store.path(key(build_id, ""))
        written = store.modified(key(build_id, "debuginfo")) or os.path.getmtime(folder)
        entries.append(Entry(build_id, labels.dates_in(folder), written, needs))
    return entries


def make_plan(entries: list[Entry], rule: Rule) -> Plan:
    parts = {part for entry in entries for part in entry.needs}

    def lives(entry: Entry) -> bool:
        if not entry.dates and entry.id in parts:
            return False
        dates = entry.dates or {labels.UNLABELLED: entry.written}
        return not all(rule.expires(label, date) for label, date in dates.items())

    alive = {name for entry in entries if lives(entry) for name in (entry.id, *entry.needs)}
    return Plan(
        [entry for entry in entries if entry.id not in alive],
        [entry for entry in entries if entry.id in alive],
    )


def name_of(store: FolderStore, entry: Entry) -> str:
    places = [labels.key_of(entry.id, label) for label in entry.dates]
    return str(store.read_record(places[0]).get("name", "")) if places else ""


def size_of(store: FolderStore, entry: Entry) -> int:
    files = [
        os.lstat(os.path.join(folder, name))
        for folder, _, names in os.walk(store.path(key(entry.id, "")))
        for name in names
    ]
    return sum({file.st_ino: file.st_size for file in files}.values())


def merge_into(source: str, target: str) -> None:
    """Move a file or folder back. The older of two files was already known to be as full."""
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        for name in os.listdir(source):
            if not (name.endswith(".json") and os.path.exists(os.path.join(target, name))):
                merge_into(os.path.join(source, name), os.path.join(target, name))
        shutil.rmtree(source)


class Pruner:
    def __init__(self, store: FolderStore, rule: Rule) -> None:
        if not os.path.isdir(store.path("buildid")):
            raise Error(f"{store.name} has no buildid folder; name the top of a symbol store")
        self._store = store
        self._aside = FolderStore(store.path(SET_ASIDE))
        self._rule = rule

    def plan(self) -> Plan:
        return make_plan(read_entries(self._store), self._rule)

    def carry_out(self, plan: Plan) -> list[Entry]:
        """Remove what the plan dooms, unless it has come back into use. Returns what went."""
        os.makedirs(self._aside.path("buildid"), exist_ok=True)
        try:
            for entry in plan.doomed:
                place = key(entry.id, "")
                os.rename(self._store.path(place), self._aside.path(place))
            live, aside = read_entries(self._store), read_entries(self._aside)
            again = make_plan(live + aside, self._rule)
            in_use = {entry.id for entry in again.kept}
            removed = [entry for entry in aside if entry.id not in in_use]
            # A half-deleted build must not be what a later run puts back.
            os.makedirs(self._aside.path(DELETING), exist_ok=True)
            for entry in removed:
                os.rename(
                    self._aside.path(key(entry.id, "")), self._aside.path(f"{DELETING}/{entry.id}")
                )
        finally:
            self.recover()
        for entry in again.kept:
            self._drop_expired_labels(entry)
        self._remove_abandoned_uploads()
        return removed

    def recover(self) -> None:
        """Put back what is set aside, whether by this run or by one that was killed."""
        if exists(self._aside.path("buildid")):
            merge_into(self._aside.path("buildid"), self._store.path("buildid"))
        if exists(self._aside.folder):
            shutil.rmtree(self._aside.folder)

    def _drop_expired_labels(self, entry: Entry) -> None:
        """Else two labels that expire in separate runs would keep the build for each other."""
        expired = [label for label, date in entry.dates.items() if self._rule.expires(label, date)]
        for label in expired if len(expired) < len(entry.dates) else ():
            place = labels.key_of(entry.id, label)
            if self._store.modified(place) == entry.dates[label]:
                remove_if_there(self._store.path(place))

    def _remove_abandoned_uploads(self) -> None:
        with contextlib.suppress(FileNotFoundError), os.scandir(
            self._store.path(INCOMING)
        ) as files:
            for file in files:
                if time.time() - file.stat().st_mtime > ABANDONED_AFTER_S:
                    os.unlink(file.path)
