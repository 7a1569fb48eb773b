"""Finds bugs. Each filter is served by an index, or reads one row for each bug."""

from __future__ import annotations

import re
import time
from typing import Iterator, NamedTuple, Sequence

from gdbext.collector import bugs
from gdbext.collector.context_fields import RELEASE_KEYS, parse_time
from gdbext.collector.database import Transaction, markers
from gdbext.collector.intake import Refused
from gdbext.collector.search import function_words
from gdbext.collector.tallies import INDEXED, TAG

DAY_S = 24 * 3600
UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": DAY_S, "w": 7 * DAY_S}
NOBODY = "nobody"
ORDERS = {
    "count": "count DESC",
    "recent": "last_seen DESC",
    "new": "first_seen DESC",
    "machines": "machines DESC",
}
STATES = {
    "unresolved": "state IN ('open', 'regressed')",
    "open": "state = 'open'",
    "regressed": "state = 'regressed'",
    "ignored": "state = 'ignored'",
    "resolved": "state = 'resolved'",
    "all": "1 = 1",
}
# `upload --tag` fills a crash's own fields with these.
FIELD_TAGS = {
    "environment": "environment",
    "user": "user",
    **dict.fromkeys(RELEASE_KEYS, "version"),
}
WORDS_MAX = 16
LIKE = "LIKE ? ESCAPE '!'"


class Filter(NamedTuple):
    """As it was written. Each field is a parameter of the list of bugs."""

    project: str = ""
    q: str = ""
    function: str = ""
    owner: str = ""
    program: str = ""
    version: str = ""
    first_release: str = ""
    last_release: str = ""
    environment: str = ""
    tag: tuple[str, ...] = ()
    user: str = ""
    machine: str = ""
    since: str = ""
    seen_since: str = ""
    state: str = "all"
    sort: str = "count"


def moment_of(name: str, text: str) -> float:
    """The time that the parameter `name` stands for."""
    now, word = time.time(), text.lower()
    if word in ("today", "yesterday"):
        return now - now % DAY_S - DAY_S * (word == "yesterday")
    if age := re.fullmatch(r"([0-9]{1,6})([smhdw])", word):
        return now - int(age[1]) * UNITS_S[age[2]]
    if re.fullmatch(r"0|[0-9]{9,11}(\.[0-9]+)?", text):
        return float(text)
    try:
        # In a URL, the plus of an offset turns into a space.
        return parse_time(re.sub(r"(?<=:\d\d) (?=\d\d:\d\d$)", "+", text))
    except (ValueError, OverflowError):
        examples = "24h, 7d, yesterday, 2026-03-01, 2026-03-01T08:00Z or seconds since 1970"
        raise Refused(400, f"write `{name}` as {examples}") from None


def _containing(text: str) -> str:
    return "%" + text.lower().replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"


def facets(wanted: Filter) -> Iterator[tuple[str, str]]:
    if len(wanted.tag) > WORDS_MAX:
        raise Refused(400, f"give `tag` at most {WORDS_MAX} times")
    for facet in ("version", "environment", "user", "machine"):
        if value := getattr(wanted, facet):
            yield facet, value
    for tag in wanted.tag:
        key, has_value, value = tag.partition("=" if "=" in tag else ":")
        key = key.strip()
        yield (FIELD_TAGS.get(key, TAG + key), value.strip()) if has_value else ("tag", key)


def _tests(db: Transaction, wanted: Filter) -> Iterator[tuple[object, ...]]:
    """Each is SQL, followed by its values."""
    searched = "EXISTS (SELECT 1 FROM searches WHERE bug = id AND"
    for facet, value in facets(wanted):
        sql = f"id IN (SELECT bug FROM tallies WHERE facet = ? AND value = ? AND {INDEXED})"
        yield sql, facet, value
    for name, column in (("since", "first_seen"), ("seen_since", "last_seen")):
        if text := getattr(wanted, name):
            yield f"{column} >= ?", moment_of(name, text)
    if wanted.owner == NOBODY:
        yield ("owners = ''",)
    elif wanted.owner:
        yield f"' ' || LOWER(owners) || ' ' {LIKE}", _containing(f" {wanted.owner} ")
    of_program = (" AND program = ?", wanted.program) if wanted.program else ("",)
    if wanted.program:
        yield "id IN (SELECT bug FROM sites WHERE program = ?)", wanted.program
    for name, column in ((wanted.first_release, "oldest"), (wanted.last_release, "newest")):
        if name:
            sql = f"id IN (SELECT bug FROM spans WHERE {column} = ?{of_program[0]})"
            yield (sql, name, *of_program[1:])
    for word in function_words(wanted.function)[:WORDS_MAX]:
        yield f"{searched} functions {LIKE})", _containing(word)
    for word in wanted.q.split()[:WORDS_MAX]:
        heir = bugs.follow(db, word.lower())  # the word may be an id that a bug once had
        sql = f"(id = ? OR {searched} (words {LIKE} OR functions {LIKE})))"
        yield sql, heir.id if heir else "", *[_containing(word)] * 2


def matching(db: Transaction, projects: Sequence[str], wanted: Filter) -> list[str]:
    """The ids of these projects' bugs, in order."""
    for name, choices in (("state", STATES), ("sort", ORDERS)):
        if getattr(wanted, name) not in choices:
            raise Refused(400, f"set `{name}` to one of {', '.join(choices)}")
    tests = [STATES[wanted.state], "merged_into = ''", f"project IN {markers(projects)}"]
    values: list[object] = list(projects)
    for sql, *more in _tests(db, wanted):
        tests.append(str(sql))
        values += more
    sql = f"SELECT id FROM bugs WHERE {' AND '.join(tests)} ORDER BY {ORDERS[wanted.sort]}, id"
    return db.column(sql, *values)
