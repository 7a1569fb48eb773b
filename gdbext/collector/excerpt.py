"""The source around a crash's own frame, from the symbol store."""

from __future__ import annotations

import itertools
import os
from typing import NamedTuple

from gdbext.collector import bugs, projects
from gdbext.collector.database import Transaction
from gdbext.collector.text import clean
from gdbext.model import Frame, Report
from gdbext.reports.evidence import module_of
from gdbext.store.base import BUILD_ID, key
from gdbext.store.folder import FolderStore
from gdbext.store.sources import plain

LINES_AROUND = 5
LINE_MAX = 300


class Excerpt(NamedTuple):
    frame: Frame
    lines: list[tuple[int, str]]  # empty if the source was not published


def _read(path: str, line: int) -> list[tuple[int, str]]:
    start = max(line - LINES_AROUND, 1)
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        texts = list(itertools.islice(file, start - 1, line + LINES_AROUND))
    cleaned = (clean(text[:LINE_MAX].rstrip().expandtabs(4), LINE_MAX) for text in texts)
    return list(enumerate(cleaned, start)) if start + len(texts) > line else []


def of_report(db: Transaction, store: FolderStore, project: str, report: Report) -> Excerpt | None:
    if not (frame := bugs.own_frame(report)):
        return None
    module = module_of(frame._asdict(), report.modules)
    build = (module and module.build_id) or ""
    if not (frame.file and frame.file.startswith("/") and frame.line and BUILD_ID.fullmatch(build)):
        return Excerpt(frame, [])
    path = store.path(key(build, "source" + plain(frame.file)))
    is_there = project in projects.users_of(db, build) and os.path.isfile(path)
    return Excerpt(frame, _read(path, frame.line) if is_there else [])
