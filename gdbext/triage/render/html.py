"""A triage as one HTML file that loads nothing. Without scripts, only the search is missing."""

from __future__ import annotations

import base64
import hashlib
import html
import os
import re
from typing import Iterable

from gdbext.render.terminal import plural, printable
from gdbext.triage.model import Group, Triage
from gdbext.triage.render.text import (
    COLOUR,
    OWN_FUNCTION,
    UNSEEN_HEADING,
    facts,
    headline,
    is_example_known,
    sections,
    unseen_line,
)


def _asset(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return file.read()


def _allowed(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def _text(text: str) -> str:
    return html.escape(printable(text))


def stack_html(lines: Iterable[str]) -> str:
    """A section's lines, which are printable already, with elements in place of their colours."""

    def element(match: re.Match[str]) -> str:
        name = {OWN_FUNCTION: "strong", "2": "small"}.get(match[1])
        return f"<{name}>{match[2]}</{name}>" if name else match[2]

    return COLOUR.sub(element, html.escape("\n".join(lines)))


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(map(_text, lines))


def _fold(heading: str, content: str, is_open: bool = False) -> str:
    return (
        f'<details class="fold"{" open" * is_open}><summary>{_text(heading)}</summary>'
        f"<pre>{content}</pre></details>\n"
    )


def _group(group: Group, most: int, is_open: bool) -> str:
    rows = "".join(f"<dt>{label}</dt><dd>{_text(text)}</dd>" for label, text in facts(group, 0))
    whose = ", at a known site" * is_example_known(group)
    threads = "".join(
        _fold(heading + whose, stack_html(lines), is_open=not number)
        for number, (heading, lines) in enumerate(sections(group.example))
    )
    inputs = group.example.fingerprint.inputs
    dumps = (each.dump + ("" if each.complete else "  (incomplete)") for each in group.members)
    return (
        f'<details class="bug {group.state}" id="{_text(group.id)}"{" open" * is_open}><summary>'
        f'<span class="state">{group.state}{" site" * group.new_site}</span>'
        f'<span class="count">{group.count:,}'
        f'<progress max="{most}" value="{group.count}" aria-hidden="true"></progress></span>'
        f'<span class="title">{_text(group.title)}</span>'
        f'<span class="owners">{_text(" ".join(group.owners))}</span>'
        f"<code>{_text(group.id)}</code></summary>\n"
        f'<div class="body"><dl>{rows}</dl>\n{threads}'
        f"{_fold(plural(group.count, 'dump'), _lines(dumps))}"
        f"{_fold('What the id is made from', _lines(inputs))}</div></details>\n"
    )


def render(triage: Triage) -> str:
    style, script = _asset("triage.css"), _asset("triage.js")
    policy = f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}"
    most = max((group.count for group in triage.groups), default=1)
    first_new = next((group for group in triage.groups if group.state == "new"), None)
    groups = "".join(_group(group, most, group is first_new) for group in triage.groups)
    failures = "".join(
        f"<li><code>{_text(path)}</code> {_text(error)}</li>\n" for path, error in triage.failed
    )
    failed = f'<section id="failed"><h2>Failed</h2><ul>\n{failures}</ul></section>' * bool(failures)
    entries = "".join(f"<li>{_text(unseen_line(entry))}</li>\n" for entry in triage.unseen or ())
    unseen = f'<section id="unseen"><h2>{UNSEEN_HEADING}</h2><ul>\n{entries}</ul></section>'
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Crash triage: {headline(triage)}</title>
<style>{style}</style>
</head>
<body>
<header><h1>Crash triage</h1><p>{headline(triage)}</p></header>
<div id="controls" hidden>
<input id="search" type="search" aria-label="Search"
  placeholder="Search functions, files, owners, messages and dumps">
<label><input id="only-new" type="checkbox"> Only new</label>
<button id="theme" type="button">Light or dark</button>
</div>
<main>
{groups}<p id="shown" role="status"></p>
{unseen * bool(entries)}{failed}
</main>
<script>{script}</script>
</body>
</html>
"""
