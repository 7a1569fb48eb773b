"""The result of a triage. JSON mirrors it, and docs/triage.md describes each field."""

from __future__ import annotations

from typing import NamedTuple

from gdbext.model import SCHEMA, Report, Site
from gdbext.reports.evidence import WaitSort


class SampleFrame(NamedTuple):
    function: str | None = None
    file: str | None = None
    module: str | None = None
    module_path: str | None = None
    build_id: str | None = None
    offset: str | None = None
    repeat: int = 1
    trust: str = "cfi"
    never_returns: bool = False
    folder: str | None = None
    language: str | None = None  # only "generated" counts
    code_hash: str | None = None


class Sample(NamedTuple):
    """What it takes to work out a crash's id again, under other rules."""

    kind: str
    message: str | None
    program: str | None
    stacks: tuple[tuple[SampleFrame, ...], ...]
    waits: tuple[WaitSort, ...] = ()


class CallPath(NamedTuple):
    functions: tuple[str, ...]
    dumps: int


class Member(NamedTuple):
    dump: str
    process: str  # tells crashes apart where two machines used one path
    complete: bool
    exact: str
    call_path: int  # an index into the group's
    site: int | None = None  # likewise; older results lack it
    dropped: int = 0  # later dumps of this crash that the handler has deleted


class Sighting(NamedTuple):
    """One of a group's sites, and what the known list says of it."""

    site: Site
    dumps: int
    known: bool
    matched_on: tuple[str, ...]
    lacks: tuple[str, ...]  # descriptions that only the list has
    differs: tuple[str, ...]  # from the most similar site on the list

    @staticmethod
    def unjudged(site: Site, dumps: int = 1) -> Sighting:
        return Sighting(site, dumps, False, (), (), ())


class Group(NamedTuple):
    id: str
    title: str
    count: int  # type: ignore[assignment]
    dumps: tuple[str, ...]
    owners: tuple[str, ...]
    known: bool
    note: str | None
    call_paths: tuple[CallPath, ...]
    members: tuple[Member, ...]  # the example's comes first
    sample: Sample
    example: Report
    sites: tuple[Sighting, ...] = ()
    new_site: bool = False  # the id is on the known list, but one of the sites is not

    @property
    def is_crash(self) -> bool:
        return self.sample.kind != "snapshot"

    @property
    def state(self) -> str:
        return "known" if self.known else "new" if self.is_crash else "snapshot"

    @property
    def dropped(self) -> int:
        return sum(member.dropped for member in self.members)

    @property
    def incomplete(self) -> int:
        return sum(not member.complete for member in self.members)


class Failure(NamedTuple):
    path: str
    error: str


class Unseen(NamedTuple):
    """An entry of the known list that no dump matched."""

    id: str
    title: str | None
    note: str | None


class Triage(NamedTuple):
    schema: int
    groups: tuple[Group, ...]
    failed: tuple[Failure, ...]
    unseen: tuple[Unseen, ...] | None = None  # without a known list
    entries_without_sites: int = 0


class Wanted(NamedTuple):
    """The process's private data, which examples hold only if asked."""

    env: bool = False
    full: bool = False


def failure(path: str, error: str) -> Triage:
    return Triage(SCHEMA, (), (Failure(path, error),))
