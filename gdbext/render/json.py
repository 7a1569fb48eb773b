"""The model as JSON: one line for each frame, so that it is quick to write and easy to grep."""

from __future__ import annotations

import itertools
from _json import encode_basestring_ascii as quote
from typing import Any

ABSENT = object()


def _members(value: Any) -> list[tuple[str, Any]] | None:
    """A record's or dict's keys and values, without the fields that have their default."""
    if hasattr(value, "_fields"):
        defaults = value._field_defaults
        return [
            pair for pair in zip(value._fields, value) if pair[1] != defaults.get(pair[0], ABSENT)
        ]
    return list(value.items()) if isinstance(value, dict) else None


def to_json(value: object) -> str:
    """Encode NamedTuples, sequences, dicts and plain values."""
    # Threads share their frames, so each distinct record is encoded once.
    encoded: dict[int, str] = {}
    # A report can take 100 MB, so its pieces are joined once and not at every level.
    pieces: list[str] = []

    def one_line(value: Any) -> str | None:
        """None if the value holds a list with something in it."""
        if isinstance(value, str):
            return quote(value)
        if value is None or isinstance(value, bool):
            return "null" if value is None else "true" if value else "false"
        if isinstance(value, (int, float)):
            return repr(value)
        members = _members(value)
        if members is None:
            return None if value else "[]"
        parts = []
        for key, member in members:
            part = one_line(member)
            if part is None:
                return None
            parts.append(f"{quote(key)}: {part}")
        encoded[id(value)] = line = "{" + ", ".join(parts) + "}"
        return line

    def write_lines(value: Any, indent: str) -> None:
        members, inner = _members(value), indent + "  "
        lead, separator = f"{'[' if members is None else '{'}\n{inner}", f",\n{inner}"
        for key, member in members or zip(itertools.repeat(None), value):
            pieces.append(lead if key is None else f"{lead}{quote(key)}: ")
            line = encoded.get(id(member)) or one_line(member)
            if line:
                pieces.append(line)
            else:
                write_lines(member, inner)
            lead = separator
        pieces.append(f"\n{indent}{']' if members is None else '}'}")

    line = one_line(value)
    if line:
        return line + "\n"
    write_lines(value, "")
    pieces.append("\n")
    return "".join(pieces)
