"""Text for a terminal: nothing in it may act as a control sequence, except our own colours."""

from __future__ import annotations

from typing import Sequence

from gdbext import _native


def printable(text: str) -> str:
    """Show control characters, line breaks and undecodable bytes as escapes."""
    return text if text.isprintable() else _native.printable(text)


class Palette:
    """Each method makes its text printable and, if colour is on, colours it."""

    def __init__(self, colour: bool) -> None:
        self._colour = colour

    def _paint(self, code: str, text: str) -> str:
        text = printable(text)
        return f"\x1b[{code}m{text}\x1b[0m" if self._colour and text else text

    def alarm(self, text: str) -> str:
        return self._paint("1;31", text)

    def heading(self, text: str) -> str:
        return self._paint("1", text)

    def function(self, text: str) -> str:
        return self._paint("33", text)

    def file(self, text: str) -> str:
        return self._paint("32", text)

    def faint(self, text: str) -> str:
        return self._paint("2", text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Align rows of uncoloured cells in columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)
