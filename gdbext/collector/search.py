"""The text that a bug is found by."""

from __future__ import annotations

import re
from typing import Iterable

from gdbext.collector.database import Transaction
from gdbext.collector.text import clean
from gdbext.model import Report
from gdbext.python_frames import merged_frames
from gdbext.reports.evidence import deciding_threads, program_name

ARGUMENTS = re.compile(r"(?<=[\w}>])(<[^<>]*>|\([^()]*\))")
NESTING_MAX = 16
FRAMES_WITH_FILES = 12
FUNCTIONS_MAX = 64
# Of one bug. Every search reads this text, so it must not grow with the number of crashes.
FUNCTIONS_TEXT_MAX = 256 << 10


def function_words(name: str) -> list[str]:
    """`void shop::Cart<int>::add(Item)` gives `::void::` and `::shop::cart::add::`, so that a
    search for `::add::` finds whole parts of a name."""
    for _ in range(NESTING_MAX):
        name, found = ARGUMENTS.subn("", name)
        if not found:
            break
    return [f"::{word}::" for word in clean(name).lower().replace(".", "::").split()]


def functions_text(names: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(word for name in names for word in function_words(name)))


def functions_in(report: Report) -> str:
    frames = (frame for thread in deciding_threads(report) for frame in merged_frames(thread))
    names = list(dict.fromkeys(frame.function for frame in frames if frame.function))
    return functions_text(names[:FUNCTIONS_MAX])


def set_words(db: Transaction, bug: str, report: Report) -> None:
    crash, fingerprint = report.crash, report.fingerprint
    words = [bug, fingerprint.id, fingerprint.title, program_name(report), crash.kind, crash.signal]
    words += (crash.message, crash.pointer and crash.pointer.expression)
    frames = [each for each in merged_frames(report.threads[0]) if each.role in ("user", "shared")]
    for frame in frames[:FRAMES_WITH_FILES]:
        words += (frame.function, frame.file, frame.module)
    text = " ".join(clean(word, 200) for word in dict.fromkeys(words) if word).lower()
    db.run("UPDATE searches SET words = ? WHERE bug = ?", text, bug)


def _set_functions(db: Transaction, bug: str, texts: Iterable[str]) -> None:
    text = " ".join(dict.fromkeys(word for each in texts for word in each.split()))
    db.run("UPDATE searches SET functions = ? WHERE bug = ?", text[:FUNCTIONS_TEXT_MAX], bug)


def add_functions(db: Transaction, bug: str, paths: Iterable[str]) -> None:
    present = db.value("SELECT functions FROM searches WHERE bug = ?", bug)
    added = (db.value("SELECT names FROM paths WHERE id = ?", path) or "" for path in paths)
    _set_functions(db, bug, [present, *added])


def rebuild_functions(db: Transaction, bug: str) -> None:
    sql = "SELECT names FROM sites JOIN paths ON site = sites.id WHERE bug = ?"
    _set_functions(db, bug, db.column(sql, bug))
