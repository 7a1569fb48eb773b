"""Reads the small text files that users keep in their repositories."""

from __future__ import annotations

import os

from gdbext.errors import Error
from gdbext.explain import cause_and_step

SIZE_MAX = 64 << 20


def read_text(path: str, option: str) -> str:
    """The file's text, with its byte order mark and line ends as they are."""
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            text = file.read(SIZE_MAX + 1)
    except OSError as error:
        raise Error(f"cannot read {path}: {cause_and_step(error, f'correct {option}')}") from None
    if "\0" in text:
        raise Error(f"{path} is not UTF-8 text; save it as UTF-8, or correct {option}")
    if len(text) > SIZE_MAX:
        raise Error(f"{path} is larger than {SIZE_MAX >> 20} MiB; correct {option}")
    return text


def without_bom(text: str) -> str:
    return text.lstrip("\ufeff")


def lines_of(text: str) -> list[str]:
    return without_bom(text).replace("\r\n", "\n").replace("\r", "\n").split("\n")


def as_path(text: str) -> str:
    """Text from DWARF, JSON or gdb is UTF-8, but gdb's Python may take paths to be ASCII."""
    return os.fsdecode(text.encode("utf-8", "surrogateescape"))


def as_text(path: str) -> str:
    """Undoes `as_path`, in a message or a command for gdb that holds paths."""
    try:
        return path.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # half a surrogate pair, which JSON can hold
        return path


def for_engine(text: str | None) -> str | None:
    """The engine is handed text in the locale's encoding, but must get UTF-8 in any locale."""
    return text and as_path(text)
