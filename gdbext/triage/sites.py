"""Whether two sites of one id are the same bug. docs/fingerprints.md explains the rule."""

from __future__ import annotations

from typing import Iterable, NamedTuple

from gdbext.model import Site

DESCRIPTIONS = ("at", "source", "pointer", "fault", "finding", "message", "callers", "functions")
# These stand in for the line's text, if two builds are compared without it.
HINTS = ("distance", "column")
SLACK_LINES = 5


class Comparison(NamedTuple):
    agreed: tuple[str, ...]
    differed: tuple[str, ...]

    @property
    def matches(self) -> bool:
        return not self.differed


def as_listed(site: Site) -> Site:
    """Without the callers that had no part in the crash."""
    return site._replace(callers=site.callers[: site.passed], passed=0)


def without_frames(site: Site) -> Site:
    """What still holds if other frames make the id."""
    return site._replace(at=None, build=None, source=None, callers=(), distance=0, column=0)


def descriptions_of(site: Site) -> list[str]:
    return [name for name in DESCRIPTIONS if getattr(site, name)]


def richest_first(sites: Iterable[Site]) -> list[Site]:
    return sorted(sites, key=lambda site: (-len(descriptions_of(as_listed(site))), ascii(site)))


def _agree(name: str, listed: Site, site: Site, knows_more: bool) -> bool:
    one, other = getattr(listed, name), getattr(site, name)
    if name == "callers":
        return all(ours == theirs for ours, theirs in zip(one, other))
    if name == "functions":
        return set(one) == set(other)
    if name == "distance":  # edits may add or remove lines above, the more the further down
        return bool(abs(one - other) <= SLACK_LINES + min(one, other) / 3)
    # The 0x10 of "null+0x10" is a last resort: it changes with the member that is read first.
    if name == "fault" and (knows_more or "+" not in one or "+" not in other):
        one, other = one.partition("+")[0], other.partition("+")[0]
    return bool(one == other)


def compare(listed: Site, site: Site) -> Comparison:
    """By the descriptions that both have, except those that a better one makes needless."""
    common = [name for name in descriptions_of(listed) if getattr(site, name)]
    same_build = bool(listed.build) and listed.build == site.build
    knows_line = same_build or "source" in common
    # A sanitizer's log names no build, and may have no evidence but the line's number.
    may_be_same_build = not knows_line and not (listed.build and site.build)
    # A line's number holds for one build, and a message may have data of the run.
    needless = {"source" if same_build or may_be_same_build else "at"}
    if knows_line and not (listed.needs_message or site.needs_message):
        needless.add("message")
    if not knows_line:
        common += [name for name in HINTS if getattr(listed, name) and getattr(site, name)]
    if listed.compiler != site.compiler:
        needless.add("column")
    verdicts = {
        name: _agree(name, listed, site, knows_line or "pointer" in common)
        for name in common
        if name not in needless
    }
    return Comparison(
        tuple(name for name, agrees in verdicts.items() if agrees),
        tuple(name for name, agrees in verdicts.items() if not agrees),
    )


def nearest(listed: Iterable[Site], site: Site) -> tuple[Site, Comparison]:
    """One that matches, if any does."""
    compared = [(each, compare(each, site)) for each in listed]
    return min(compared, key=lambda pair: (len(pair[1].differed), -len(pair[1].agreed)))


def _shown(site: Site, name: str) -> str:
    return " < ".join(site.callers) if name == "callers" else str(getattr(site, name))


def _other_functions(listed: set[str], found: set[str]) -> str:
    parts = (
        ("a thread or task is in", found - listed),
        ("no thread or task is in", listed - found),
    )
    return "; ".join(f"{words} {', '.join(sorted(names))}" for words, names in parts if names)


def differences(listed: Site, site: Site) -> tuple[str, ...]:
    """In words. A hash says nothing to a reader, so the line stands for the source."""
    site = site._replace(callers=site.callers[: len(listed.callers)])
    words = {
        "source": f"the code at {site.at} differs from the listed code at {listed.at}",
        "distance": f"{site.distance} lines into its function, not about {listed.distance}",
        "message": "the message is different",
        "functions": _other_functions(set(listed.functions), set(site.functions)),
    }
    return tuple(
        words.get(name) or f"{name} {_shown(site, name)}, not {_shown(listed, name)}"
        for name in compare(listed, site).differed
    )
