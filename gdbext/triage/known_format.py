"""Reads and writes the entries of a known list. docs/triage.md shows their form."""

from __future__ import annotations

import copy
import json
import re
from typing import Any, Iterable, Iterator

from gdbext.errors import Error
from gdbext.model import Site
from gdbext.noise import Noise
from gdbext.render.terminal import printable
from gdbext.reports.evidence import WaitSort
from gdbext.reports.saved import from_json, given_fields
from gdbext.text_file import lines_of
from gdbext.triage.model import Group, Sample, SampleFrame
from gdbext.triage.sample import fingerprint_of_sample
from gdbext.triage.sites import as_listed, compare, richest_first

FORMAT = 1
HEADING = f"""\
# Known crashes, for `gdbext triage --known`. After an id, write a note or a ticket.
# Once a bug is fixed, delete its entry, so that its return fails the job.
format {FORMAT}
"""
ENTRY = re.compile(r"(?:bug\s+)?([0-9a-f]{16})(?:[\s:,;]+(?:#\s+)?(.*))?", re.I)
HASHES = ("build", "source", "message", "compiler")
FIELD = re.compile(
    r"(format|title|rules|kind|message|program|wait|thread|frame|site)(?:[\s:]+(.*))?", re.I
)


def _parse_site(value: str) -> Site:
    """A misspelt key is an error, since a site without it would pass more."""
    parsed, end = json.JSONDecoder().raw_decode(value)
    if not isinstance(parsed, dict) or value[end:].lstrip()[:1] not in ("", "#"):
        raise ValueError("a site is one {...}, and only a comment may follow it")
    fields = {
        key.lower(): each.lower() if key.lower() in HASHES and isinstance(each, str) else each
        for key, each in parsed.items()
    }
    for key in fields.keys() - set(Site._fields):
        raise ValueError(f"{key[:40]!r} is not a site field in this version of gdbext")
    return from_json(Site, fields)


class Entry:
    def __init__(self, line: int, id: str, note: str) -> None:
        self.line, self.id, self.note = line, id, note
        self.last_line = line
        self.title: str | None = None
        self.sites: list[Site] = []
        self.fields: dict[str, Any] = dict.fromkeys(("kind", "message", "program"))
        self.stacks: list[list[SampleFrame]] = [[]]
        self.waits: list[WaitSort] = []
        self.is_old = True  # unless it names rules of version 3 or later

    def add(self, key: str, value: str) -> None:
        if key == "frame":
            self.stacks[-1].append(from_json(SampleFrame, json.loads(value)))
        elif key == "site":
            self.sites.append(_parse_site(value))
        elif key == "title":
            self.title = value
        elif key == "wait":
            self.waits.append(from_json(WaitSort, json.loads(value)))
        elif key == "thread":
            self.stacks.append([])
        elif key == "rules":
            self.is_old = value.partition("#")[0].strip() in ("1", "2")
        elif key in self.fields:
            if self.fields[key] is not None:
                raise ValueError(f"a second {key} in one entry, so the id above it is missing")
            self.fields[key] = json.loads(value) if value.startswith('"') else value

    def passes(self, site: Site) -> bool:
        return not self.sites or any(compare(each, site).matches for each in self.sites)

    def with_sites(self, sites: Iterable[Site]) -> Entry:
        changed = copy.copy(self)
        changed.sites = list(sites)
        return changed

    def sample(self) -> Sample:
        stacks = tuple(map(tuple, self.stacks))
        return Sample(stacks=stacks, waits=tuple(self.waits), **self.fields)

    def current_id(self, noise: Noise) -> str | None:
        """The id that its frames give now, which differs once the rules have changed."""
        if not self.fields["kind"] or not self.stacks[0]:
            return None
        fingerprint = fingerprint_of_sample(self.sample(), noise)
        return fingerprint.id if fingerprint and not fingerprint.generic else None


def parse(text: str, path: str) -> list[Entry]:
    entries: list[Entry] = []
    for number, raw in enumerate(lines_of(text), 1):
        line = raw.strip()
        if not line or line.startswith("#"):
            continue
        entry, field = ENTRY.fullmatch(line), FIELD.fullmatch(line)
        key, value = (field[1].lower(), field[2] or "") if field else ("", "")
        try:
            if entry:
                entries.append(Entry(number, entry[1].lower(), entry[2] or ""))
            elif key == "format" and value.partition("#")[0].strip() != str(FORMAT):
                raise Error(f"{path} has format {value[:20]}, not {FORMAT}; update gdbext")
            elif field and entries:
                entries[-1].add(key, value)
                entries[-1].last_line = number
            elif key != "format":
                raise ValueError(
                    f"{line[:40]!r} is neither an id of 16 hex digits nor a field of an entry"
                )
        except (ValueError, RecursionError) as error:
            # Without its only site, an entry would pass more.
            step = "correct it" if key == "site" else "correct it, or start it with #"
            raise Error(f"{path}:{number}: {error}; {step}") from None
    return entries


def site_lines(group: Group, listed: Iterable[Site]) -> list[str]:
    """For the group's sites that match none of `listed`. A log's site is left out if a core gave a
    fuller one that it matches."""
    sites, lines = list(listed), []
    for site in richest_first(each.site for each in group.sites):
        if not any(compare(each, site).matches for each in sites):
            sites.append(as_listed(site))
            lines.append(f"    site {json.dumps(given_fields(sites[-1]))}")
    return lines


def entry_lines(group: Group) -> Iterator[str]:
    sample = group.sample
    yield ""
    yield f"{group.id}  {group.note}" if group.note else group.id
    yield f"    title {printable(group.title)}"
    yield f"    rules {group.example.fingerprint.version}"
    yield f"    kind {printable(sample.kind)}"
    for key, text in (("message", sample.message), ("program", sample.program)):
        if text:
            yield f"    {key} {json.dumps(text)}"
    for wait in sample.waits:
        yield f"    wait {json.dumps(given_fields(wait))}"
    for number, stack in enumerate(sample.stacks):
        if number:
            yield "    thread"
        for frame in stack:
            yield f"    frame {json.dumps(given_fields(frame))}"
    yield from site_lines(group, ())
