"""Lists crashes, the newest first. One request looks at a bounded number of them."""

from __future__ import annotations

from typing import NamedTuple, Sequence, Tuple

from gdbext.collector import crashes
from gdbext.collector.crashes import Crash
from gdbext.collector.database import Transaction
from gdbext.collector.labels import label_of

# Filters that are each frequent may be rare together. The list then goes on in the next request.
LOOKED_AT_MAX = 8000
HAS_LABEL = (
    "(SELECT 1 FROM labels WHERE label = ? AND crashed = own.crashed AND crash = own.{id}) = 1"
)
IS_OF_BUG = "(SELECT bug FROM crashes WHERE id = own.{id}) = ?"

Position = Tuple[float, str]  # a crash's time and id
NEWEST: Position = (1e18, "")


class Wanted(NamedTuple):
    projects: Sequence[str]
    bug: str = ""  # of the one project
    facets: Sequence[tuple[str, str]] = ()
    since: float = 0
    after: Position = NEWEST


class Listing(NamedTuple):
    crashes: list[Crash]
    last: Position | None  # where the list goes on


class _Index(NamedTuple):
    """The crashes that pass one filter, in the order of their positions."""

    table: str
    column: str
    value: object
    id: str  # the column with the crash's id
    test: str  # of a row of another index

    def walk(
        self, db: Transaction, span: Sequence[Position], tests: Sequence[_Index], limit: str
    ) -> list[Position]:
        position = f"(crashed, {self.id})"
        sql = f"SELECT crashed, {self.id} FROM {self.table} AS own WHERE {self.column} = ?"
        sql += f" AND {position} >= (?, ?) AND {position} < (?, ?)"
        sql += "".join(f" AND {each.test.format(id=self.id)}" for each in tests)
        values = (self.value, *span[0], *span[1], *(each.value for each in tests))
        return db.rows(f"{sql} ORDER BY crashed DESC, {self.id} DESC LIMIT {limit}", *values)


def _indexes(wanted: Wanted, project: str) -> list[_Index]:
    labels = (label_of(project, *facet) for facet in wanted.facets)
    indexes = [_Index("labels", "label", label, "crash", HAS_LABEL) for label in labels]
    if wanted.bug:
        indexes.append(_Index("crashes", "bug", wanted.bug, "id", IS_OF_BUG))
    return indexes or [_Index("crashes", "project", project, "id", "")]


def _of_project(
    db: Transaction, wanted: Wanted, project: str, most: int
) -> tuple[list[Position], list[Position]]:
    """The positions that match, and that of the last crash looked at, if others are left."""
    indexes, span = _indexes(wanted, project), ((wanted.since, ""), wanted.after)
    if len(indexes) == 1:
        return indexes[0].walk(db, span, (), str(most)), []
    # The rarest filter reaches furthest back.
    limit = f"1 OFFSET {LOOKED_AT_MAX // (len(indexes) - 1)}"
    (end, rarest), *others = sorted((each.walk(db, span, (), limit), each) for each in indexes)
    tests = [index for _, index in others]
    return rarest.walk(db, ((*end, span[0])[0], span[1]), tests, str(most)), end


def newest(db: Transaction, wanted: Wanted, most: int) -> Listing:
    results = [_of_project(db, wanted, project, most + 1) for project in wanted.projects]
    end = max((position for _, ends in results for position in ends), default=None)
    found = [each for positions, _ in results for each in positions if not end or each >= end]
    shown = sorted(found, reverse=True)[:most]
    by_id = {crash.id: crash for crash in crashes.with_ids(db, [id for _, id in shown])}
    return Listing([by_id[id] for _, id in shown], shown[-1] if len(found) > most else end)
