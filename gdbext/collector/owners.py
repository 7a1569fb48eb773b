"""Owners by a project's CODEOWNERS, which `serve` shares with the workers, or by choice."""

from __future__ import annotations

import functools
import json
import os
from typing import Iterable

from gdbext.collector.database import Transaction
from gdbext.render.terminal import printable
from gdbext.text_file import read_text
from gdbext.triage.codeowners import CodeOwners
from gdbext.triage.owners import Owners


@functools.lru_cache(maxsize=32)
def _parse(saved: str) -> Owners:
    text, root = json.loads(saved) if saved else ("", None)
    return Owners(CodeOwners(text), root if root and os.path.isdir(root) else None)


def _saved(db: Transaction, project: str) -> str:
    return db.value("SELECT owners FROM projects WHERE name = ?", project) or ""


def _named(rules: Owners, files: Iterable[str]) -> str:
    return printable(" ".join(rules.of_files(files)))


def of_files(db: Transaction, project: str, files: Iterable[str]) -> str:
    return _named(_parse(_saved(db, project)), files)


def _by_rules(db: Transaction, project: str, only: str = "", *values: str) -> None:
    rules = _parse(_saved(db, project))
    sql = "SELECT id, files FROM bugs JOIN examples ON bug = id WHERE assigned = 0 AND project = ?"
    found = db.rows(f"{sql} {only}", project, *values)
    owners = ((_named(rules, json.loads(files)), id) for id, files in found)
    db.run_many("UPDATE bugs SET owners = ? WHERE id = ?", owners)


def adopt(db: Transaction, project: str, path: str | None) -> list[tuple[int, str]]:
    """Gives the bugs that nobody has assigned to their owners by this file.

    Returns the numbers of the lines that were skipped, and why.
    """
    saved = json.dumps([read_text(path, "--owners"), Owners.from_file(path).root]) if path else ""
    if saved != _saved(db, project):
        db.run("UPDATE projects SET owners = ? WHERE name = ?", saved, project)
        _by_rules(db, project)
    return _parse(saved).rules.skipped


def assign(db: Transaction, project: str, bug: str, owners: Iterable[str]) -> None:
    """With no owners, CODEOWNERS decides again."""
    chosen = " ".join(dict.fromkeys(owners))
    db.run("UPDATE bugs SET owners = ?, assigned = ? WHERE id = ?", chosen, int(bool(chosen)), bug)
    _by_rules(db, project, "AND id = ?", bug)
