"""Text from senders and people, made safe to store and to show."""

from __future__ import annotations

from gdbext.render.terminal import printable

TEXT_MAX = 1000
LABEL_MAX = 200


def clean(text: str, limit: int = TEXT_MAX) -> str:
    """Text that any database, page or header can hold."""
    return printable(text[:limit])[:limit]
