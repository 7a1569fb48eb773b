"""The list of known bugs that users keep in their repositories. docs/triage.md shows its form."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
from typing import Any, Iterable, Iterator, Sequence

from gdbext import paths
from gdbext.errors import Error
from gdbext.explain import cause_and_step
from gdbext.noise import Noise
from gdbext.render.terminal import printable
from gdbext.reports.saved import from_json
from gdbext.text_file import lines_of, read_text
from gdbext.triage.model import Group, Sample, SampleFrame
from gdbext.triage.sample import fingerprint_of_sample

FORMAT = 1
HEADING = f"""\
# Known crashes, for `gdbext triage --known`. After an id, write a note or a ticket.
# Once a bug is fixed, delete its entry, so that its return fails the job.
format {FORMAT}
"""
ENTRY = re.compile(r"(?:bug\s+)?([0-9a-f]{16})(?:[\s:,;]+(?:#\s+)?(.*))?", re.I)
FIELD = re.compile(r"(format|title|rules|kind|message|program|thread|frame)(?:\s+(.*))?", re.I)


class _Entry:
    def __init__(self, line: int, id: str, note: str) -> None:
        self.line, self.id, self.note = line, id, note
        self.fields: dict[str, Any] = dict.fromkeys(("kind", "message", "program"))
        self.stacks: list[list[SampleFrame]] = [[]]
        self.is_old = True  # unless it names rules of version 3 or later

    def add(self, key: str, value: str) -> None:
        if key == "frame":
            self.stacks[-1].append(from_json(SampleFrame, json.loads(value)))
        elif key == "thread":
            self.stacks.append([])
        elif key == "rules":
            self.is_old = value.partition("#")[0].strip() in ("1", "2")
        elif key in self.fields:
            if self.fields[key] is not None:
                raise ValueError(f"a second {key} in one entry, so the id above it is missing")
            self.fields[key] = json.loads(value) if value.startswith('"') else value

    def current_id(self, noise: Noise) -> str | None:
        """The id that its frames give now, which differs once the rules have changed."""
        if not self.fields["kind"] or not self.stacks[0]:
            return None
        sample = Sample(stacks=tuple(map(tuple, self.stacks)), **self.fields)
        fingerprint = fingerprint_of_sample(sample, noise)
        return fingerprint.id if fingerprint and not fingerprint.generic else None


def _parse(text: str, path: str) -> list[_Entry]:
    entries: list[_Entry] = []
    for number, raw in enumerate(lines_of(text), 1):
        line = raw.strip()
        if not line or line.startswith("#"):
            continue
        entry, field = ENTRY.fullmatch(line), FIELD.fullmatch(line)
        key, value = (field[1].lower(), field[2] or "") if field else ("", "")
        try:
            if entry:
                entries.append(_Entry(number, entry[1].lower(), entry[2] or ""))
            elif key == "format" and value.partition("#")[0].strip() != str(FORMAT):
                raise Error(f"{path} has format {value[:20]}, not {FORMAT}; update gdbext")
            elif field and entries:
                entries[-1].add(key, value)
            elif key != "format":
                raise ValueError(f"{line[:40]!r} is neither an id of 16 hex digits nor part of one")
        except (ValueError, RecursionError) as error:
            raise Error(f"{path}:{number}: {error}; correct it, or start it with #") from None
    return entries


def _entry_lines(group: Group) -> Iterator[str]:
    sample = group.sample
    yield ""
    yield group.id
    yield f"    title {printable(group.title)}"
    yield f"    rules {group.example.fingerprint.version}"
    yield f"    kind {printable(sample.kind)}"
    for key, text in (("message", sample.message), ("program", sample.program)):
        if text:
            yield f"    {key} {json.dumps(text)}"
    defaults = SampleFrame._field_defaults
    for number, stack in enumerate(sample.stacks):
        if number:
            yield "    thread"
        for frame in stack:
            given = {key: each for key, each in frame._asdict().items() if each != defaults[key]}
            yield f"    frame {json.dumps(given)}"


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
        self._text = ""
        self._notes: dict[str, str] = {}
        self._old_notes: dict[str, str] = {}
        if paths.exists(os.path.realpath(path)):
            self._load()
        elif not may_be_new:
            raise Error(f"{path} does not exist; correct --known, or create it with --update-known")

    def _load(self) -> None:
        self._text = read_text(self.path, "--known")
        entries = _parse(self._text, self.path)
        self._notes = {entry.id: entry.note for entry in reversed(entries)}
        self._old_notes = {entry.id: entry.note for entry in reversed(entries) if entry.is_old}
        for entry in entries:
            try:
                self._notes.setdefault(entry.current_id(self._noise) or entry.id, entry.note)
            except ValueError as error:
                raise Error(f"{self.path}:{entry.line}: {error}; correct this entry") from None

    def note_for(self, group: Group) -> str | None:
        """The note of a known bug, which may be empty; None for a new one."""
        if group.example.fingerprint.generic:
            return None
        if group.id in self._notes or not self._old_notes:
            return self._notes.get(group.id)
        # An old sample may lack what the rules now go by, such as a vendored library's caller.
        former = fingerprint_of_sample(group.sample, self._noise, as_version_2=True)
        return self._old_notes.get(former.id) if former and not former.generic else None

    def _fresh(self, groups: Iterable[Group]) -> list[Group]:
        return [
            group
            for group in sorted(groups, key=lambda group: group.id)
            if group.is_crash
            and not group.example.fingerprint.generic
            and self.note_for(group) is None
        ]

    def add(self, groups: Sequence[Group]) -> int:
        """Appends the bugs that are new, leaving the rest as it is. Returns how many they are."""
        if self._text.strip() and not self._fresh(groups):
            return 0
        try:
            with _locked(self.path):
                self._load()  # another run, or a person, may have changed it meanwhile
                fresh = self._fresh(groups)
                self._append(fresh)
        except OSError as error:
            reason = cause_and_step(error, "correct --known")
            raise Error(f"cannot write {self.path}: {reason}") from None
        return len(fresh)

    def _append(self, fresh: Sequence[Group]) -> None:
        addition = "".join(line + "\n" for group in fresh for line in _entry_lines(group))
        if not self._text.strip():
            addition = HEADING + addition
        elif addition and not self._text.endswith("\n"):
            addition = "\n" + addition
        if addition:
            self._text += addition.replace("\n", "\r\n") if "\r\n" in self._text else addition
            self._save()
        self._notes.update((group.id, "") for group in fresh)

    def _save(self) -> None:
        """A full disk, an interruption or a power cut must not cost the notes that are there."""
        target = os.path.realpath(self.path)
        draft = f"{target}.{os.getpid()}.new"
        try:
            with open(draft, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
                file.write(self._text)
                file.flush()
                os.fsync(file.fileno())
            os.chmod(draft, os.stat(target).st_mode & 0o7777)
            os.replace(draft, target)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
