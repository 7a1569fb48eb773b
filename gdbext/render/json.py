"""The model as JSON: one line for each frame, so that it is quick to write and easy to grep."""

from __future__ import annotations

from _json import encode_basestring_ascii as quote
from typing import Any

ABSENT = object()


def to_json(value: object) -> str:
    """Encode NamedTuples, sequences, dicts and plain values."""
    # Threads share their frames, so each distinct record is encoded once.
    encoded: dict[int, str] = {}

    def encode(value: Any, indent: str) -> str:
        if isinstance(value, str):
            return quote(value)
        if value is None or isinstance(value, bool):
            return "null" if value is None else "true" if value else "false"
        if isinstance(value, (int, float)):
            return repr(value)
        inner = indent + "  "
        if hasattr(value, "_fields"):
            defaults = value._field_defaults
            pairs = [
                pair
                for pair in zip(value._fields, value)
                if pair[1] != defaults.get(pair[0], ABSENT)
            ]
        elif isinstance(value, dict):
            pairs = list(value.items())
        else:
            items = [encoded.get(id(item)) or encode(item, inner) for item in value]
            return f"[\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}]" if items else "[]"
        members = [f"{quote(key)}: {encode(member, inner)}" for key, member in pairs]
        if any("\n" in member for member in members):
            return f"{{\n{inner}" + f",\n{inner}".join(members) + f"\n{indent}}}"
        encoded[id(value)] = line = "{" + ", ".join(members) + "}"
        return line

    return encode(value, "") + "\n"
