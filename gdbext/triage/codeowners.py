"""A CODEOWNERS file of GitHub or GitLab. It knows paths in a repository, and nothing else."""

from __future__ import annotations

import fnmatch
import re
from typing import Iterator, NamedTuple, Sequence

from gdbext.text_file import lines_of

WORD = re.compile(r"(?:\\.|[^\s\\])+")
COMMENT = re.compile(r"(?<!\\)\s#")
OWNER = re.compile(r"@[\w.-]+(/[\w.-]+)*|[^@\s]+@[^@\s]+")
GITLAB_OWNER = re.compile(rf"@@\w+|{OWNER.pattern}")
# As in `^[Docs][2] @writers`: optional, with two approvals and a default owner.
SECTION = re.compile(r"\^?\[([^\]]+)\](?:\[[\d\s]*\])?(\s.*)?")
WILDCARD = re.compile(r"[*?]|\[.*\]|\\.")
ANY_DEPTH = "**"


def _fits(name: str, segment: str) -> bool:
    """A large file has too many plain names to compile a pattern for each."""
    is_plain = "*" not in segment and "?" not in segment and "[" not in segment
    return name == segment if is_plain else fnmatch.fnmatchcase(name, segment)


class Rule(NamedTuple):
    segments: tuple[str, ...]  # for fnmatch, or ANY_DEPTH; together they cover a whole path
    owners: tuple[str, ...]
    covers_contents: bool
    section: int
    excludes: bool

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


def _rule(pattern: str, owners: tuple[str, ...], section: int, is_gitlab: bool) -> Rule:
    excludes = pattern.startswith("!")
    literal = re.sub(r"\\(.)", lambda c: f"[{c[1]}]" if c[1] in "*?[" else c[1], pattern[excludes:])
    segments = [segment for segment in literal.split("/") if segment]
    if "/" not in literal.rstrip("/") or (is_gitlab and not literal.startswith("/")):
        segments.insert(0, ANY_DEPTH)
    # Unlike in .gitignore, `docs/*` leaves out what is further down.
    covers_contents = not literal.endswith("/*")
    if segments[-1:] == [ANY_DEPTH]:  # at the end, it stands for at least one name
        segments.append("*")
    if literal.endswith("/"):
        segments.append("*")
    return Rule(tuple(segments), owners, covers_contents, section, excludes)


def _github_owners(pattern: str, words: list[str]) -> tuple[str, ...]:
    if pattern.startswith(("!", "\\#")) or ("[" in pattern and re.search(r"(?<!\\)\[", pattern)):
        raise ValueError("GitHub takes no `!`, `[ ]` or `\\#` in a pattern")
    for owner in words:
        if not OWNER.fullmatch(owner):
            raise ValueError(f"{owner[:40]!r} is not @user, @org/team or an email address")
    return tuple(words)


def _gitlab_owners(text: str) -> tuple[str, ...]:
    """GitLab passes over other words, and has no comments at a line's end."""
    return tuple(filter(GITLAB_OWNER.fullmatch, text.replace(",", " ").split()))


def _literal_parts(pattern: str) -> list[str]:
    """Texts that every matching path has: `src/net` and `.c` for `/src/net/*.c`."""
    pieces = WILDCARD.split(pattern.lstrip("!").replace("//", "/*/"))
    return [piece.strip("/") for piece in pieces]


class CodeOwners:
    """A file with a section heading is GitLab's, whatever `is_gitlab` says."""

    def __init__(self, text: str, is_gitlab: bool = False) -> None:
        lines = [line.strip() for line in lines_of(text)]
        self._is_gitlab = is_gitlab or any(map(SECTION.fullmatch, lines))
        self.skipped: list[tuple[int, str]] = []  # lines that GitHub skips too, and why
        # Each line's number, pattern, owners and section, by the pattern's longest literal part.
        self._entries: dict[str, list[tuple[int, str, tuple[str, ...], int]]] = {}
        sections = {"": 0}
        section = 0
        defaults: tuple[str, ...] = ()
        for number, line in enumerate(lines, 1):
            if self._is_gitlab and (heading := SECTION.fullmatch(line)):
                section = sections.setdefault(heading[1].strip().casefold(), len(sections))
                defaults = _gitlab_owners(heading[2] or "")
            elif not line.startswith("#"):
                try:
                    self._add(number, line, section, defaults)
                except ValueError as error:
                    self.skipped.append((number, str(error)))
        self._key_lengths = set(map(len, self._entries))

    def _add(self, number: int, line: str, section: int, defaults: tuple[str, ...]) -> None:
        if "#" in line and not self._is_gitlab:
            line = COMMENT.split(line, maxsplit=1)[0]
        words = WORD.findall(line) if "\\" in line else line.split()
        if not words:
            return
        pattern = words.pop(0)
        if self._is_gitlab:
            owners = _gitlab_owners(" ".join(words)) or defaults
        else:
            owners = _github_owners(pattern, words)
        key = max(_literal_parts(pattern), key=len)
        self._entries.setdefault(key, []).append((number, pattern, owners, section))

    def rules_near(self, path: str) -> Iterator[Rule]:
        """In the file's order, the rules that may match this path or an end of it."""
        keys = {
            path[start : start + length]
            for length in self._key_lengths
            for start in range(len(path) - length + 1)
        }
        entries = [each for key in keys for each in self._entries.get(key, ())]
        for _, pattern, owners, section in sorted(entries):
            if all(part in path for part in _literal_parts(pattern)):
                yield _rule(pattern, owners, section, self._is_gitlab)

    def of(self, path: str) -> tuple[str, ...]:
        """The owners of a path from the repository's root: each section's last match."""
        parts = path.strip("/").split("/")
        matching = [rule for rule in self.rules_near(path) if rule.matches(parts)]
        last = {rule.section: rule.owners for rule in matching}
        last.update((rule.section, ()) for rule in matching if rule.excludes)
        return tuple(dict.fromkeys(owner for _, owners in sorted(last.items()) for owner in owners))
