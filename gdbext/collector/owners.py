"""Owners by the CODEOWNERS that `serve` shares with the workers, or by a person's choice."""

from __future__ import annotations

import functools
import json
import os
from typing import Iterable

from gdbext.collector.database import Transaction
from gdbext.collector.site import share, shared
from gdbext.render.terminal import printable
from gdbext.text_file import read_text
from gdbext.triage.codeowners import CodeOwners
from gdbext.triage.owners import Owners


@functools.lru_cache(maxsize=1)
def _parse(saved: str) -> Owners:
    text, root = json.loads(saved) if saved else ("", None)
    return Owners(CodeOwners(text), root if root and os.path.isdir(root) else None)


def of_files(db: Transaction, files: Iterable[str]) -> str:
    return printable(" ".join(_parse(shared(db, "owners")).of_files(files)))


def _by_rules(db: Transaction, only: str = "", *values: str) -> None:
    rules = _parse(shared(db, "owners"))
    sql = f"SELECT id, files FROM bugs JOIN examples ON bug = id WHERE assigned = 0 {only}"
    found = db.rows(sql, *values)
    owners = ((printable(" ".join(rules.of_files(json.loads(files)))), id) for id, files in found)
    db.run_many("UPDATE bugs SET owners = ? WHERE id = ?", owners)


def adopt(db: Transaction, path: str | None) -> list[tuple[int, str]]:
    """Gives the bugs that nobody has assigned to their owners by this file.

    Returns the numbers of the lines that were skipped, and why.
    """
    saved = json.dumps([read_text(path, "--owners"), Owners.from_file(path).root]) if path else ""
    if saved != shared(db, "owners"):
        share(db, "owners", saved)
        _by_rules(db)
    return _parse(saved).rules.skipped


def assign(db: Transaction, bug: str, owners: Iterable[str]) -> None:
    """With no owners, CODEOWNERS decides again."""
    chosen = " ".join(dict.fromkeys(owners))
    db.run("UPDATE bugs SET owners = ?, assigned = ? WHERE id = ?", chosen, int(bool(chosen)), bug)
    _by_rules(db, "AND id = ?", bug)
