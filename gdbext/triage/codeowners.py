"""A CODEOWNERS file, read by GitHub's rules. It knows paths in a repository, and nothing else."""

from __future__ import annotations

import fnmatch
import re
from typing import NamedTuple, Sequence

from gdbext.text_file import lines_of

WORD = re.compile(r"(?:\\.|[^\s\\])+")
OWNER = re.compile(r"@[\w.-]+(/[\w.-]+)*|[^@\s]+@[^@\s]+")
ANY_DEPTH = "**"


def _fits(name: str, segment: str) -> bool:
    """A large file has too many plain names to compile a pattern for each."""
    is_plain = "*" not in segment and "?" not in segment and "[" not in segment
    return name == segment if is_plain else fnmatch.fnmatchcase(name, segment)


class Rule(NamedTuple):
    segments: tuple[str, ...]  # for fnmatch, or ANY_DEPTH; together they cover a whole path
    owners: tuple[str, ...]
    covers_contents: bool

    def matches(self, parts: Sequence[str]) -> bool:
        reached = {0}
        for segment in self.segments:
            if segment == ANY_DEPTH:
                reached = set(range(min(reached), len(parts) + 1))
            else:
                reached = {
                    at + 1 for at in reached if at < len(parts) and _fits(parts[at], segment)
                }
            if not reached:
                return False
        return self.covers_contents or len(parts) in reached


def _rule(pattern: str, owners: Sequence[str]) -> Rule:
    if pattern.startswith(("!", "\\#")) or re.search(r"(?<!\\)\[", pattern):
        raise ValueError("GitHub takes no `!`, `[ ]` or `\\#` in a pattern")
    for owner in owners:
        if not OWNER.fullmatch(owner):
            raise ValueError(f"{owner[:40]!r} is not @user, @org/team or an email address")
    literal = re.sub(r"\\(.)", lambda c: f"[{c[1]}]" if c[1] in "*?[" else c[1], pattern)
    segments = [segment for segment in literal.split("/") if segment]
    if "/" not in literal.rstrip("/"):
        segments.insert(0, ANY_DEPTH)
    # Unlike in .gitignore, `docs/*` leaves out what is further down.
    covers_contents = not literal.endswith("/*")
    if segments[-1:] == [ANY_DEPTH]:  # at the end, it stands for at least one name
        segments.append("*")
    if literal.endswith("/"):
        segments.append("*")
    return Rule(tuple(segments), tuple(dict.fromkeys(owners)), covers_contents)


class CodeOwners:
    def __init__(self, text: str) -> None:
        self.rules: list[Rule] = []
        self.skipped: list[tuple[int, str]] = []  # lines that GitHub skips too, and why
        for number, line in enumerate(lines_of(text), 1):
            words = WORD.findall(re.split(r"(?:^|(?<!\\)\s)#", line, maxsplit=1)[0])
            try:
                if words:
                    self.rules.append(_rule(words[0], words[1:]))
            except ValueError as error:
                self.skipped.append((number, str(error)))

    def of(self, path: str) -> tuple[str, ...]:
        """The owners of a path that starts at the repository's root. The last match counts."""
        parts = path.strip("/").split("/")
        return next((rule.owners for rule in reversed(self.rules) if rule.matches(parts)), ())
