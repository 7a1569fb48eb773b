"""Merges partial results. The outcome depends on what is added, never on the order or the parts."""

from __future__ import annotations

import sys
from collections import Counter
from typing import Callable, Iterable, NamedTuple, Tuple, TypeVar

from gdbext.model import SCHEMA, Site
from gdbext.triage.model import CallPath, Failure, Group, Member, Sighting, Triage

Key = TypeVar("Key", str, Tuple[str, ...])
Judge = Callable[[Group], Group]


class _Seen(NamedTuple):
    """One dump in a group. The least at a site is that site's example."""

    incomplete: bool
    dump: str
    process: str
    exact: str
    functions: tuple[str, ...]
    site: str  # a key of _Bug.sites; a site's fields may be None, which has no order
    dropped: int


def _ranked(keys: Iterable[Key]) -> tuple[list[tuple[Key, int]], dict[Key, int]]:
    """Each key with its count, the most frequent first; and each key's index in that list."""
    counted = sorted(Counter(keys).items(), key=lambda pair: (-pair[1], pair[0]))
    return counted, {key: number for number, (key, _) in enumerate(counted)}


class _Bug:
    def __init__(self) -> None:
        self.examples: dict[str, tuple[_Seen, Group]] = {}  # by site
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
                each.dropped,
            )
            for each in group.members
        ]
        if added[0] < self.examples.setdefault(added[0].site, (added[0], group))[0]:
            self.examples[added[0].site] = (added[0], group)
        for seen in added:
            key = (seen.dump, seen.process)
            self.seen[key] = min(seen, self.seen.get(key, seen))

    def group(self, judge: Judge | None) -> Group:
        """Its example is at a new site, if there is one."""
        examples = sorted(self.examples.values(), key=lambda pair: pair[0])
        group = self._with_example(*examples[0])
        if judge and len(examples) > 1:
            new = {each.site for each in judge(group).sites if not each.known}
            for seen, part in examples:
                if self.sites[seen.site] in new:
                    return self._with_example(seen, part)
        return group

    def _with_example(self, first: _Seen, part: Group) -> Group:
        everyone = sorted(self.seen.values(), key=lambda seen: (seen != first, seen))
        paths, path_index = _ranked(seen.functions for seen in everyone)
        sites, site_index = _ranked(seen.site for seen in everyone)
        return part._replace(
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
                    seen.dropped,
                )
                for seen in everyone
            ),
        )


class ExampleFilter:
    """Empties the examples that cannot win over one which it has passed, to make them cheap."""

    def __init__(self) -> None:
        self._best: dict[tuple[str, Site], tuple[bool, str, str]] = {}

    def _thinned(self, group: Group) -> Group:
        first = group.members[0]
        rank = (not first.complete, first.dump, first.process)
        key = (group.id, group.sites[first.site or 0].site)
        if rank <= self._best.setdefault(key, rank):
            self._best[key] = rank
            return group
        return group._replace(
            example=group.example._replace(threads=(), modules=()),
            sample=group.sample._replace(stacks=()),
        )

    def thin(self, part: Triage) -> Triage:
        return part._replace(groups=tuple(map(self._thinned, part.groups)))


class Grouping:
    """Keeps one report for each site of a bug, and a few words for each dump."""

    def __init__(self) -> None:
        self._bugs: dict[str, _Bug] = {}
        self._failed: set[Failure] = set()

    def add(self, part: Triage) -> None:
        self._failed.update(part.failed)
        for group in part.groups:
            if group.id not in self._bugs:
                self._bugs[group.id] = _Bug()
            self._bugs[group.id].add(group)

    def result(self, judge: Judge | None) -> Triage:
        groups = [bug.group(judge) for bug in self._bugs.values()]
        groups.sort(key=lambda group: (-group.count, group.id))
        return Triage(SCHEMA, tuple(groups), tuple(sorted(self._failed)))
