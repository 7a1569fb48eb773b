"""The list of known bugs that users keep in their repositories: what it passes and gains."""

from __future__ import annotations

import contextlib
import fcntl
import io
import os
from typing import Iterable, Iterator, Sequence

from gdbext import paths
from gdbext.errors import Error
from gdbext.explain import cause_and_step
from gdbext.files import replace_text
from gdbext.noise import Noise
from gdbext.text_file import read_text
from gdbext.triage.known_format import HEADING, Entry, entry_lines, parse, site_lines
from gdbext.triage.model import Group, Sighting, Unseen
from gdbext.triage.sample import common_id, fingerprint_of_sample
from gdbext.triage.sites import descriptions_of, differences, nearest, without_frames


def _judged(sighting: Sighting, entries: Sequence[Entry]) -> Sighting:
    site = sighting.site
    if not all(entry.sites for entry in entries):
        return sighting._replace(known=True, matched_on=("id",))
    listed, comparison = nearest((each for entry in entries for each in entry.sites), site)
    if not comparison.matches:
        return sighting._replace(differs=differences(listed, site))
    lacks = tuple(name for name in descriptions_of(listed) if not getattr(site, name))
    return sighting._replace(known=True, matched_on=("id", *comparison.agreed), lacks=lacks)


@contextlib.contextmanager
def _locked(path: str) -> Iterator[None]:
    """Creates the file if need be. Whoever held the lock before may have replaced it."""
    while True:
        with open(path, "ab") as file:  # NFS locks only what is open for writing
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                yield
                return


class KnownList:
    def __init__(self, path: str, noise: Noise, may_be_new: bool = False) -> None:
        self.path, self._noise = path, noise
        self._take("")
        if paths.exists(os.path.realpath(path)):
            self._take(read_text(path, "--known"))
        elif not may_be_new:
            raise Error(f"{path} does not exist; correct --known, or create it with --update-known")

    def _take(self, text: str) -> None:
        self._text, self._entries = text, parse(text, self.path)
        self._by_id: dict[str, list[Entry]] = {}
        for entry in self._entries:
            self._by_id.setdefault(entry.id, []).append(entry)
        for id, twins in self._by_id.items():  # a merge may bring an id back without its sites
            self._by_id[id] = [entry for entry in twins if entry.sites] or twins
        moved: dict[str, list[Entry]] = {}
        for entry in self._entries:
            try:
                current = entry.current_id(self._noise)
            except ValueError as error:
                raise Error(f"{self.path}:{entry.line}: {error}; correct this entry") from None
            if current and current not in self._by_id:
                # Its sites describe the frames that made its id then.
                moved.setdefault(current, []).append(entry.with_sites(()))
        self._by_id.update(moved)
        self._by_top: dict[str | None, list[Entry]] = {}
        for entry in self._entries:
            if entry.sites and entry.fields["kind"] and entry.stacks[0]:
                self._by_top.setdefault(entry.stacks[0][0].function, []).append(entry)
        self._has_old = any(entry.is_old for entry in self._entries)

    def _entries_for(self, group: Group) -> list[Entry]:
        if group.example.fingerprint.generic:
            return []
        if group.id in self._by_id:
            return self._by_id[group.id]
        return self._of_other_declarations(group) or self._of_version_2(group)

    def _of_other_declarations(self, group: Group) -> list[Entry]:
        """A macro may declare `stop()` never to return for clang but not for gcc. Then the id is
        `stop < parse` in one build, and `stop` in the other."""
        # The sample's caller stands for all dumps only if it is in the id, or they have one path.
        return [
            entry.with_sites(map(without_frames, entry.sites))
            for stack in group.sample.stacks[:1]
            for top in stack[:1]
            for entry in self._by_top.get(top.function, ())
            if (id := common_id(entry.sample(), group.sample, self._noise))
            and (id == group.id or len(group.call_paths) == 1)
        ]

    def _of_version_2(self, group: Group) -> list[Entry]:
        if not self._has_old:
            return []
        # An old sample may lack what the rules now go by, such as a vendored library's caller.
        former = fingerprint_of_sample(group.sample, self._noise, as_version_2=True)
        entries = self._by_id.get(former.id, []) if former and not former.generic else []
        return [entry for entry in entries if entry.is_old and not entry.sites]

    def judged(self, group: Group) -> Group:
        entries = self._entries_for(group)
        if not entries:
            return group
        sites = tuple(_judged(each, entries) for each in group.sites)
        known = all(each.known for each in sites)
        passing = [entry for entry in entries if any(entry.passes(each.site) for each in sites)]
        note = (passing or entries)[0].note or None
        return group._replace(known=known, new_site=not known, note=note, sites=sites)

    def unseen(self, groups: Iterable[Group]) -> tuple[Unseen, ...]:
        seen = {
            entry.id
            for group in groups
            for entry in self._entries_for(group)
            if any(entry.passes(each.site) for each in group.sites)
        }
        left = {entry.id: entry for entry in reversed(self._entries) if entry.id not in seen}
        return tuple(Unseen(id, each.title, each.note or None) for id, each in sorted(left.items()))

    def count_without_sites(self) -> int:
        in_use = (entry for entries in self._by_id.values() for entry in entries)
        return len({entry.line for entry in in_use if not entry.sites})

    def _additions(
        self, groups: Iterable[Group], new: bool, tighten: bool
    ) -> tuple[list[Group], dict[int, list[str]]]:
        """The new bugs; and the lines of sites, by the number of the line that they follow."""
        fresh: list[Group] = []
        inserted: dict[int, list[str]] = {}
        for group in sorted(groups, key=lambda group: group.id):
            entries = self._entries_for(group)
            if new and not entries and group.is_crash and not group.example.fingerprint.generic:
                fresh.append(group._replace(note=None))
            if entries and entries[0].id != group.id:  # its sites belong under today's id
                is_wanted = tighten if self.judged(group).known else new
                fresh += [group._replace(note=entries[0].note)] * is_wanted
                continue
            loose = [entry for entry in entries if not entry.sites]
            listed = [] if loose else [site for entry in entries for site in entry.sites]
            for entry in loose * tighten if loose else entries[:1] * new:
                if lines := site_lines(group, listed):
                    inserted.setdefault(entry.last_line, []).extend(lines)
        return fresh, inserted

    def add(self, groups: Sequence[Group], new: bool, tighten: bool) -> tuple[int, int]:
        """Adds lines for the `new` bugs and sites, and to `tighten` the entries without sites.
        Returns the number of bugs, and that of sites which went to earlier entries."""
        if self._text.strip() and not any(self._additions(groups, new, tighten)):
            return 0, 0
        try:
            with _locked(self.path):
                # Another run, or a person, may have changed it meanwhile.
                self._take(read_text(self.path, "--known"))
                fresh, inserted = self._additions(groups, new, tighten)
                text = self._extended(fresh, inserted)
                if text != self._text:
                    self._take(text)
                    replace_text(self.path, self._text)
        except OSError as error:
            reason = cause_and_step(error, "correct --known")
            raise Error(f"cannot write {self.path}: {reason}") from None
        return len(fresh), sum(map(len, inserted.values()))

    def _extended(self, fresh: Sequence[Group], inserted: dict[int, list[str]]) -> str:
        feed = "\r\n" if "\r\n" in self._text else "\n"
        text = self._text if self._text.strip() else self._text + HEADING.replace("\n", feed)
        if (fresh or inserted) and not text.endswith(("\n", "\r")):
            text += feed
        lines = io.StringIO(text, newline="").readlines()
        for number, added in inserted.items():
            lines[number - 1] += "".join(line + feed for line in added)
        return "".join([*lines, *(line + feed for group in fresh for line in entry_lines(group))])
