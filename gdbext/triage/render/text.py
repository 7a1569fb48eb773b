"""A triage as text, and the wording that its other formats share."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterable, Iterator, NamedTuple

from gdbext._native import access_text, folded_name, heap_text, report_text
from gdbext.model import Report
from gdbext.render.terminal import Palette, plural, printable
from gdbext.reports.evidence import deciding_threads, program_name
from gdbext.triage.model import Group, Sighting, Triage, Unseen

DUMPS_SHOWN = 3
CALL_PATHS_SHOWN = 5
SITES_SHOWN = 5
STACK_LINES_SHOWN = 12
HUNG_THREADS_SHOWN = 4
PATH_NAME_WIDTH = 48
TASKS = re.compile(r"(Goroutine|Task)\b|[\d,]+ (goroutines|tasks) with ")
COLOUR = re.compile(r"\x1b\[([\d;]+)m(.*?)\x1b\[0m")
OWN_FUNCTION = "1;33"  # the colour that csrc/render/terminal.c gives the program's own frames
UNSEEN_HEADING = "Known, but not seen in this run"
STATES = ("new", "known", "snapshot")


class Section(NamedTuple):
    """A paragraph of a report's text: a thread, the environment or the warnings."""

    heading: str
    lines: list[str]  # in colour


def headline(triage: Triage) -> str:
    groups = triage.groups
    if not groups and not triage.failed:
        return "No dumps."
    states = Counter(group.state for group in groups)
    dumps = sum(group.count for group in groups)
    parts = [
        f"{plural(dumps, 'dump')}, {plural(states['new'] + states['known'], 'bug')}: "
        f"{states['new']:,} new, {states['known']:,} known."
    ]
    snapshots = sum(group.count for group in groups if group.state == "snapshot")
    incomplete = sum(group.incomplete for group in groups)
    if new_sites := sum(group.new_site for group in groups):
        parts.append(f"Of the new, {new_sites:,} at a new site of a known bug.")
    if snapshots:
        parts.append(f"{plural(snapshots, 'snapshot')} without a crash.")
    if incomplete:
        parts.append(f"{plural(incomplete, 'incomplete report')}.")
    if triage.failed:
        parts.append(f"{plural(len(triage.failed), 'file')} could not be read.")
    return " ".join(parts)


def new_first(triage: Triage) -> list[Group]:
    return sorted(triage.groups, key=lambda group: STATES.index(group.state))


def sections(report: Report, width: int = 0, foldable: bool = True) -> list[Section]:
    """As `gdbext report` shows it, without its summary. The threads that decide the id lead.

    `foldable` is for a web page, which has room for more tasks.
    """
    deciding = {thread.tid for thread in deciding_threads(report)}
    threads = tuple(sorted(report.threads, key=lambda thread: thread.tid not in deciding))
    shown = report._replace(warnings=(), complete=True, threads=threads)
    paragraphs = report_text(shown, True, width, foldable=foldable)
    paragraphs = paragraphs.replace(" (--all shows them)", "")
    split = (paragraph.split("\n") for paragraph in paragraphs.rstrip("\n").split("\n\n")[1:])
    found = [Section(COLOUR.sub(r"\2", heading), lines) for heading, *lines in split]
    if any(task.blamed for task in report.tasks):
        found.sort(key=lambda section: not TASKS.match(section.heading))
    return found


def call_path(functions: Iterable[str]) -> str:
    return " < ".join(folded_name(function, PATH_NAME_WIDTH) for function in functions)


def new_site_of(group: Group) -> str:
    return ", ".join(filter(None, (f"new site of known bug {group.id}", group.note)))


def unseen_line(entry: Unseen) -> str:
    return printable("  ".join(filter(None, entry)))


def _site_words(sighting: Sighting) -> str:
    site = sighting.site
    passed = site.passed and f"from {call_path(site.callers[: site.passed])}"
    words = (site.at, site.finding, site.pointer and f"pointer {site.pointer}", passed)
    return ", ".join(word for word in words if word) or "unknown"


def _site_facts(group: Group) -> Iterator[tuple[str, str]]:
    """Sites that read the same are shown as one, and new ones come first."""
    alike: dict[tuple[bool, str, tuple[str, ...]], list[str]] = {}
    for member in group.members if group.sites else ():
        each = group.sites[member.site or 0]
        alike.setdefault((each.known, _site_words(each), each.differs), []).append(member.dump)
    ordered = sorted(alike.items(), key=lambda pair: (pair[0][0], -len(pair[1])))
    for (known, words, differs), dumps in ordered[:SITES_SHOWN]:
        label = "site" if not group.new_site else "known site" if known else "new site"
        if group.new_site or len(alike) > 1:
            yield label, f"{len(dumps):,} x {words}, as in {dumps[0]}"
        yield "differs", "; ".join(differs)
    if len(alike) > SITES_SHOWN:
        yield "site", f"and {len(alike) - SITES_SHOWN:,} more"
    for matched_on, lacks in sorted({(each.matched_on, each.lacks) for each in group.sites}):
        if lacks:
            yield "matched", f"on {', '.join(matched_on)}; a dump lacks {', '.join(lacks)}"


def is_example_known(group: Group) -> bool:
    """Whether the example is at a known site, though the group has a new one. That happens when
    a saved result was made without the list."""
    return group.new_site and group.sites[group.members[0].site or 0].known


def facts(group: Group, dumps_shown: int = DUMPS_SHOWN) -> Iterator[tuple[str, str]]:
    """(label, printable text) for what there is to say of a group beyond its title and stack."""
    example = group.example
    exiting = example.crash.exiting
    more = f" and {group.count - dumps_shown:,} more" if group.count > dumps_shown else ""
    listed = [member.dump for member in group.members[:dumps_shown]]
    dropped = f"{group.dropped:,} more, whose dumps the handler did not keep"
    found = [
        ("owners", " ".join(group.owners)),
        ("state", new_site_of(group)) if group.new_site else ("note", group.note or ""),
        *_site_facts(group),
        ("access", access_text(example) if example.crash.access else ""),
        ("message", example.crash.message or ""),
        ("heap", heap_text(example) if example.crash.block or example.crash.requested else ""),
        ("exiting", f"another thread is in {exiting.function}()" if exiting else ""),
        ("program", program_name(example) or ""),
        ("dumps", ", ".join(listed) + more if listed else ""),
        ("repeats", dropped if group.dropped else ""),
    ]
    if is_example_known(group):
        found = [fact for fact in found if fact[0] not in ("access", "message", "heap", "exiting")]
    if len(group.call_paths) > 1:
        found += [
            ("call path", f"{path.dumps:,} x {call_path(path.functions)}")
            for path in group.call_paths[:CALL_PATHS_SHOWN]
        ]
    if len(group.call_paths) > CALL_PATHS_SHOWN:
        found.append(("call path", f"and {len(group.call_paths) - CALL_PATHS_SHOWN:,} more"))
    if example.fingerprint.generic:
        found.append(("weak", "no frame identifies this bug, so it can never count as known"))
    elif example.fingerprint.weak:
        found.append(("weak", "a frame is unnamed or uncertain, so a rebuild may change the id"))
    if group.incomplete:
        first = next(member.dump for member in group.members if not member.complete)
        found.append(("incomplete", f"{group.incomplete:,} of {group.count:,}, such as {first}"))
    if not example.complete or example.fingerprint.weak:
        found += [("warning", warning) for warning in example.warnings]
    return ((label, printable(text)) for label, text in found if text)


def _shortened(lines: list[str], limit: int) -> list[str]:
    """The first lines, and the program's own first frame even if it comes later."""
    own = next((i for i, line in enumerate(lines) if f"\x1b[{OWN_FUNCTION}m" in line), 0)
    gap = ["      ..."]
    shown = lines[:limit] if own < limit else [*lines[: limit - 2], *gap, lines[own]]
    return shown + gap * (len(lines) > max(limit, own + 1))


def top_of_stack(group: Group, limit: int, colour: bool = False, width: int = 0) -> list[str]:
    """Of the crashed thread; or of each that decides a hang's id, under its heading."""
    if is_example_known(group):
        return ["  For a new site's stack, run `gdbext report` on its dump."]
    report = group.example
    deciding = deciding_threads(report)[:HUNG_THREADS_SHOWN]
    stacks = sections(report, width, foldable=False)[: len(deciding)]
    if deciding == [report.threads[0]] and not report.crash.deadlock:
        shown = _shortened(stacks[0].lines, limit)
    else:
        shown = [
            line
            for each in stacks
            for line in (f"  {each.heading}", *_shortened(each.lines, limit))
        ]
    return shown if colour else [COLOUR.sub(r"\2", line) for line in shown]


def _group_lines(group: Group, colour: bool, width: int) -> Iterator[str]:
    paint = Palette(colour)
    state = paint.alarm("NEW") if group.state == "new" else paint.faint(group.state)
    yield f"{state}  {group.id}  {plural(group.count, 'dump')}  {paint.heading(group.title)}"
    for label, text in facts(group):
        if group.state == "new" or label not in ("access", "message", "program"):
            yield f"  {paint.faint(label.ljust(10))} {text}"
    if group.state == "new":
        yield from top_of_stack(group, STACK_LINES_SHOWN, colour, width)


def render_text(triage: Triage, colour: bool = False, width: int = 0) -> str:
    paint = Palette(colour)
    paragraphs = [[paint.heading(headline(triage))]]
    paragraphs += [list(_group_lines(group, colour, width)) for group in new_first(triage)]
    if triage.unseen:
        entries = [f"  {unseen_line(entry)}" for entry in triage.unseen]
        paragraphs.append([paint.heading(UNSEEN_HEADING), *entries])
    if triage.failed:
        failures = [printable(f"  {path}: {error}") for path, error in triage.failed]
        paragraphs.append([paint.alarm("Failed"), *failures])
    return "\n\n".join(map("\n".join, paragraphs)) + "\n"
