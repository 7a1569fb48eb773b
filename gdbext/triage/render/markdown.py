"""A triage as GitHub's Markdown, small enough for a job summary."""

from __future__ import annotations

import html
import re
from typing import Iterable, Iterator

from gdbext.render.terminal import printable
from gdbext.triage.model import Group, Triage
from gdbext.triage.render.text import (
    UNSEEN_HEADING,
    facts,
    headline,
    new_first,
    top_of_stack,
    unseen_line,
)

# Four parts have this many bytes each; GitHub drops a summary of more than 1 MiB.
PART_SIZE_MAX = 250_000
TEXT_MAX = 400
MATCHES_SHOWN = 100
STACK_LINES_SHOWN = 24
# What starts markup, a link or an emoji. Inside a word, `_` starts nothing.
SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.I)


def _clipped(text: str) -> str:
    text = printable(text)
    return html.escape(text if len(text) <= TEXT_MAX else text[:TEXT_MAX] + "...", quote=False)


def _code(text: str) -> str:
    """Inside <code>, GitHub makes no mention, issue link or emoji."""
    escaped = SPECIAL.sub(lambda special: f"&#{ord(special[0])};", _clipped(text))
    return f"<code>{escaped}</code>" if text else ""


def _row(group: Group) -> str:
    state = "**new site**" if group.new_site else "**new**" if group.state == "new" else group.state
    texts = map(_code, (group.id, group.title, " ".join(group.owners), group.note or ""))
    return f"| {state} | {group.count:,} | {' | '.join(texts)} |\n"


def _details(group: Group) -> str:
    items = "".join(f"- {label}: {_code(text)}\n" for label, text in facts(group))
    stack = "\n".join(map(_clipped, top_of_stack(group, STACK_LINES_SHOWN)))
    return (
        f"\n<details><summary>{_code(group.id)} {_code(group.title)}</summary>\n\n"
        f"{items}\n<pre>\n{stack}\n</pre>\n\n</details>\n"
    )


def _as_many_as_fit(pieces: Iterable[str], count: int) -> Iterator[str]:
    size = 0
    for shown, piece in enumerate(pieces):
        size += len(piece.encode())
        if size > PART_SIZE_MAX:
            yield f"\n{count - shown:,} more are left out here; the JSON and HTML forms have all.\n"
            return
        yield piece


def render(triage: Triage) -> str:
    groups = new_first(triage)
    new = [group for group in groups if group.state == "new"]
    pieces = [f"## Crash triage\n\n{headline(triage)}\n"]
    if groups:
        pieces.append("\n| State | Dumps | Id | Bug | Owners | Note |\n|---|--:|---|---|---|---|\n")
        pieces += _as_many_as_fit(map(_row, groups), len(groups))
    if new:
        pieces.append("\n### New bugs\n")
        pieces += _as_many_as_fit(map(_details, new), len(new))
    if partly := [
        f"- {_code(group.id)} {_code(text)}\n"
        for group in groups
        for label, text in facts(group)
        if group.known and label == "matched"
    ][:MATCHES_SHOWN]:
        pieces += ["\n### Matched with partial evidence\n\n", *partly]
    if triage.unseen:
        pieces.append(f"\n### {UNSEEN_HEADING}\n\n")
        entries = (f"- {_code(unseen_line(entry))}\n" for entry in triage.unseen)
        pieces += _as_many_as_fit(entries, len(triage.unseen))
    if triage.failed:
        pieces.append("\n### Failed\n\n")
        items = (f"- {_code(path)}: {_code(error)}\n" for path, error in triage.failed)
        pieces += _as_many_as_fit(items, len(triage.failed))
    return "".join(pieces)
