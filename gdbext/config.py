"""Reads gdbext.ini. docs/fingerprints.md describes it."""

from __future__ import annotations

import configparser
import re

from gdbext.errors import Error
from gdbext.text_file import for_engine, lines_of, read_text

SECTIONS = ("noise", "shared")
KEYS = ("functions", "files", "modules")
# Spaces part names, except in `operator new`; paths may hold spaces.
NAME = re.compile(r"[^\s,]*\boperator \w+[^\s,]*|[^\s,]+")
PATH = re.compile(r"[^\s,][^,\n]*")


def _function(pattern: str) -> str:
    if pattern.endswith("()") and not pattern.endswith("operator()"):
        pattern = pattern[:-2]
    if re.search(r"[(<=]", pattern.partition("operator")[0]):
        raise ValueError(
            f"{pattern!r} cannot match; name functions without parameters or template arguments"
        )
    return pattern


def _file(pattern: str) -> str:
    pattern = re.sub(r"^(!?)\./", r"\1", pattern)
    return pattern + "*" if pattern.endswith("/") else pattern


def _patterns(section: configparser.SectionProxy) -> tuple[tuple[str, ...], ...]:
    for key in section:
        if key not in KEYS:
            raise ValueError(
                f"[{section.name}] has the unknown key {key!r}; use functions, files or modules, "
                "and indent the further lines of a list"
            )

    def entries(key: str, shape: re.Pattern[str]) -> list[str]:
        return [
            entry.strip().strip("\"'")
            for entry in shape.findall(for_engine(section.get(key)) or "")
        ]

    return (
        tuple(map(_function, entries("functions", NAME))),
        tuple(map(_file, entries("files", PATH))),
        tuple(entries("modules", NAME)),
    )


def _aligned(line: str) -> str:
    """configparser would take an indented key for part of the list above it."""
    is_key = re.match(r"\s*(\[.*\]\s*$|(functions|files|modules)\s*(=|:(?!:)))", line, re.I)
    return line.lstrip() if is_key else line


def read_config(path: str) -> list[tuple[tuple[str, ...], ...]]:
    """For each of SECTIONS, the patterns of each of KEYS."""
    parser = configparser.ConfigParser(
        interpolation=None, inline_comment_prefixes=("#", ";"), default_section=""
    )
    found = {}
    try:
        parser.read_file(map(_aligned, lines_of(read_text(path, "--config"))), path)
        for title in parser.sections():
            name = title.strip().lower()
            if name not in SECTIONS or name in found:
                raise ValueError(
                    f"[{title}] is not understood; use [noise] and [shared], once each"
                )
            found[name] = _patterns(parser[title])
    except configparser.Error as error:
        reason = " ".join(str(error).split())
        raise Error(f"{reason}; write [noise] or [shared], then lines of `key = list`") from None
    except ValueError as error:
        raise Error(f"{path}: {error}") from None
    return [found.get(name, ((),) * len(KEYS)) for name in SECTIONS]
