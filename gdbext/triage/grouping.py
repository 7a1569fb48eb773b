"""Merges partial results. The outcome depends on what is added, never on the order or the parts."""

from __future__ import annotations

import sys
from collections import Counter
from typing import Iterable, NamedTuple, Tuple, TypeVar

from gdbext.model import SCHEMA, Site
from gdbext.triage.model import CallPath, Failure, Group, Member, Sighting, Triage

Key = TypeVar("Key", str, Tuple[str, ...])


class _Seen(NamedTuple):
    """One dump in a group. The least of them is the example."""

    incomplete: bool
    dump: str
    process: str
    exact: str
    functions: tuple[str, ...]
    site: str  # a key of _Bug.sites; a site's fields may be None, which has no order


def _ranked(keys: Iterable[Key]) -> tuple[list[tuple[Key, int]], dict[Key, int]]:
    """Each key with its count, the most frequent first; and each key's index in that list."""
    counted = sorted(Counter(keys).items(), key=lambda pair: (-pair[1], pair[0]))
    return counted, {key: number for number, (key, _) in enumerate(counted)}


class _Bug:
    def __init__(self, group: Group) -> None:
        self.best = group
        self.best_rank: _Seen | None = None
        self.seen: dict[tuple[str, str], _Seen] = {}
        self.paths: dict[tuple[str, ...], tuple[str, ...]] = {}  # one copy of each
        self.sites: dict[str, Site] = {}

    def add(self, group: Group) -> None:
        paths = [self.paths.setdefault(each.functions, each.functions) for each in group.call_paths]
        keys = [sys.intern(ascii(each.site)) for each in group.sites]
        self.sites.update(zip(keys, (each.site for each in group.sites)))
        added = [
            _Seen(
                not each.complete,
                each.dump,
                each.process,
                each.exact,
                paths[each.call_path],
                keys[each.site or 0],
            )
            for each in group.members
        ]
        if self.best_rank is None or added[0] < self.best_rank:
            self.best, self.best_rank = group, added[0]
        for seen in added:
            key = (seen.dump, seen.process)
            self.seen[key] = min(seen, self.seen.get(key, seen))

    def group(self) -> Group:
        everyone = sorted(self.seen.values())
        paths, path_index = _ranked(seen.functions for seen in everyone)
        sites, site_index = _ranked(seen.site for seen in everyone)
        return self.best._replace(
            count=len(everyone),
            dumps=tuple(sorted(seen.dump for seen in everyone)),
            owners=(),
            known=False,
            note=None,
            call_paths=tuple(CallPath(*each) for each in paths),
            sites=tuple(Sighting.unjudged(self.sites[key], count) for key, count in sites),
            new_site=False,
            members=tuple(
                Member(
                    seen.dump,
                    seen.process,
                    not seen.incomplete,
                    seen.exact,
                    path_index[seen.functions],
                    site_index[seen.site],
                )
                for seen in everyone
            ),
        )


class ExampleFilter:
    """Empties the examples that cannot win over one which it has passed, to make them cheap."""

    def __init__(self) -> None:
        self._best: dict[str, tuple[bool, str]] = {}

    def _thinned(self, group: Group) -> Group:
        rank = (not group.members[0].complete, group.members[0].dump)
        if rank <= self._best.setdefault(group.id, rank):
            self._best[group.id] = rank
            return group
        return group._replace(
            example=group.example._replace(threads=(), modules=()),
            sample=group.sample._replace(stacks=()),
        )

    def thin(self, part: Triage) -> Triage:
        return part._replace(groups=tuple(map(self._thinned, part.groups)))


class Grouping:
    """Keeps one report for each bug, and a few words for each dump."""

    def __init__(self) -> None:
        self._bugs: dict[str, _Bug] = {}
        self._failed: set[Failure] = set()

    def add(self, part: Triage) -> None:
        self._failed.update(part.failed)
        for group in part.groups:
            if group.id not in self._bugs:
                self._bugs[group.id] = _Bug(group)
            self._bugs[group.id].add(group)

    def result(self) -> Triage:
        groups = [bug.group() for bug in self._bugs.values()]
        groups.sort(key=lambda group: (-group.count, group.id))
        return Triage(SCHEMA, tuple(groups), tuple(sorted(self._failed)))
