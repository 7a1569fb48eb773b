"""What a bug's page and its API show beyond the bug's own row."""

from __future__ import annotations

import json
from collections import Counter
from typing import NamedTuple

from gdbext.collector import bugs, history, releases, sites, tallies
from gdbext.collector.bugs import Bug
from gdbext.collector.database import Transaction, markers
from gdbext.collector.queries import LISTED
from gdbext.collector.tallies import INDEXED, TAG, Tally
from gdbext.model import Report
from gdbext.model import Site as Description
from gdbext.reports.saved import load_report

PATHS_SHOWN, SITES_SHOWN, TAGS_SHOWN, VALUES_SHOWN = 20, 50, 50, 5


class SiteCount(NamedTuple):
    id: str
    crashes: int
    crash: str | None
    program: str
    home: str
    description: Description | None  # in its newest build


class PathCount(NamedTuple):
    functions: tuple[str, ...]
    crashes: int


class TagCount(NamedTuple):
    key: str
    crashes: int
    values: list[Tally]


class Details(NamedTuple):
    sites: list[SiteCount]
    call_paths: list[PathCount]
    releases: list[Tally]  # the newest first
    environments: list[Tally]
    users: list[Tally]
    tags: list[TagCount]
    merged: list[Bug]
    history: list[history.Entry]


def example_report(db: Transaction, bug: str) -> Report:
    return load_report(db.value("SELECT report FROM examples WHERE bug = ?", bug).encode(), bug)


def path_counts(db: Transaction, bug: str) -> list[tuple[str, int]]:
    """Each path's functions, as JSON, the most frequent first. Several sites may share a path."""
    counts: Counter[str] = Counter()
    for functions, count in db.rows(
        "SELECT (SELECT functions FROM paths WHERE id = value), count FROM tallies "
        f"WHERE bug = ? AND facet = 'path' AND {INDEXED} ORDER BY count DESC LIMIT ?",
        *(bug, LISTED),
    ):
        counts[functions] += count
    return counts.most_common()


def _sites(db: Transaction, bug: str) -> list[SiteCount]:
    counted = tallies.top(db, bug, "site", SITES_SHOWN)
    ids = [each.value for each in counted]
    by_id = {site.id: site for site in sites.where(db, f"id IN {markers(ids)}", *ids)}
    return [
        SiteCount(*each, site.program, site.home, next(iter(site.described()), None))
        for each, site in zip(counted, map(by_id.__getitem__, ids))
    ]


def _releases(db: Transaction, bug: Bug) -> list[Tally]:
    counted = tallies.top(db, bug.id, "version", LISTED)
    order = releases.rank(releases.first_seen(db, bug.project, [each.value for each in counted]))
    return sorted(counted, key=lambda each: order(each.value), reverse=True)


def of_bug(db: Transaction, bug: Bug) -> Details:
    tags = [
        TagCount(key.value, key.crashes, tallies.top(db, bug.id, TAG + key.value, VALUES_SHOWN))
        for key in tallies.top(db, bug.id, "tag", TAGS_SHOWN)
    ]
    paths = path_counts(db, bug.id)[:PATHS_SHOWN]
    sql = f"{bugs.SELECT} WHERE merged_into = ? AND merged_into <> '' ORDER BY id LIMIT ?"
    return Details(
        _sites(db, bug.id),
        [PathCount(tuple(json.loads(functions)), count) for functions, count in paths],
        _releases(db, bug),
        tallies.top(db, bug.id, "environment", VALUES_SHOWN),
        tallies.top(db, bug.id, "user", VALUES_SHOWN),
        tags,
        [Bug(*row) for row in db.rows(sql, bug.id, LISTED)],
        history.of_bug(db, bug.id),
    )
