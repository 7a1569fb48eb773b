"""A triage as JUnit XML: a new bug fails, a known one is skipped, an unread file is an error."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, tostring

from gdbext.render.terminal import plural, printable
from gdbext.triage.model import Group, Triage
from gdbext.triage.render.text import (
    UNSEEN_HEADING,
    facts,
    new_first,
    new_site_of,
    top_of_stack,
    unseen_line,
)

DUMPS_SHOWN = 20
STACK_LINES_SHOWN = 64


def _case(suite: Element, classname: str, name: str) -> Element:
    # XML has no way to write most control characters, so they are shown as escapes.
    case = SubElement(suite, "testcase", classname=classname, name=printable(name), time="0")
    case.tail = "\n"
    return case


def _add_group(suite: Element, group: Group) -> None:
    # CI servers follow a test by its name, so the count stays out of it.
    case = _case(suite, "gdbext.bugs", f"{group.id} {group.title}")
    lines = [f"{label}: {text}" for label, text in facts(group, DUMPS_SHOWN)]
    details = "\n".join([*lines, "", *top_of_stack(group, STACK_LINES_SHOWN)])
    summary = " ".join([f"{group.state} bug in {plural(group.count, 'dump')}", *group.owners])
    subject = new_site_of(group) if group.new_site else group.note or group.title
    message = printable(f"{summary}: {subject}")
    if group.state == "new":
        kind = printable(group.sample.kind)
        SubElement(case, "failure", message=message, type=kind).text = details
        return
    if group.known:
        SubElement(case, "skipped", message=message)
    SubElement(case, "system-out").text = details


def render(triage: Triage) -> str:
    suite = Element("testsuite", name="gdbext triage")
    suite.text = "\n"
    for group in new_first(triage):
        _add_group(suite, group)
    for path, error in triage.failed:
        case = _case(suite, "gdbext.failed", path)
        SubElement(case, "error", message=printable(error), type="unreadable")
    if not len(suite):  # some servers reject a file without tests
        _case(suite, "gdbext.bugs", "no crashes")
    tests = len(suite)
    if triage.unseen:
        lines = [UNSEEN_HEADING, *map(unseen_line, triage.unseen)]
        SubElement(suite, "system-out").text = "\n".join(lines)
    totals = {
        "tests": str(tests),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": str(len(triage.failed)),
        "time": "0",
    }
    suite.attrib.update(totals, skipped=str(len(suite.findall("*/skipped"))))
    root = Element("testsuites", totals)
    root.append(suite)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
