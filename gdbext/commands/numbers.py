"""Options that take a number."""

from __future__ import annotations

from argparse import ArgumentTypeError
from typing import Callable


def whole_number(least: int, most: int = (1 << 31) - 1) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isascii() and text.isdigit() and least <= int(text) <= most):
            raise ArgumentTypeError(f"write a whole number from {least} to {most}")
        return int(text)

    return number
