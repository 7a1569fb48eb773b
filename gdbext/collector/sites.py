"""A bug is one or more sites, and each site has call paths. Merges and splits move whole sites."""

from __future__ import annotations

import functools
import hashlib
import json
import secrets
import time
import zlib
from typing import NamedTuple, Sequence

from gdbext._native import to_json
from gdbext.collector import search
from gdbext.collector.bugs import Example
from gdbext.collector.database import Transaction
from gdbext.collector.text import LABEL_MAX, clean
from gdbext.model import Report
from gdbext.model import Site as Description
from gdbext.reports.evidence import deciding_threads, program_name
from gdbext.reports.saved import from_json, given_fields, load_report
from gdbext.triage.sites import as_listed, compare, descriptions_of

DESCRIPTIONS_MAX = 8
# A bug of gdbext 0.2.0 has one site with this in place of descriptions. It may stand for any site.
UNKNOWN = ""


class Site(NamedTuple):
    id: str
    project: str
    fingerprint: str
    program: str
    bug: str
    home: str
    descriptions: str  # JSON, one for each recent build, the newest first
    newest_version: str = ""  # as `version_order` gives it
    newest_build: float = 0
    is_split_off: int = 0

    def described(self) -> tuple[Description, ...]:
        return _parse(self.descriptions or "[]")

    def may_be_of(self, program: str) -> bool:
        """A log need not name its program."""
        return self.program == program or not (self.program and program)


SELECT = f"SELECT {', '.join(Site._fields)} FROM sites"


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> tuple[Description, ...]:
    return tuple(from_json(Description, each) for each in json.loads(text))


def _encode(descriptions: Sequence[Description]) -> str:
    return json.dumps([given_fields(each) for each in descriptions])


def program_of(report: Report) -> str:
    return clean(program_name(report) or "", LABEL_MAX)


def where(db: Transaction, test: str, *values: object) -> list[Site]:
    """The oldest first."""
    return [Site(*row) for row in db.rows(f"{SELECT} WHERE {test} ORDER BY created, id", *values)]


def find(db: Transaction, id: str) -> Site | None:
    return next(iter(where(db, "id = ?", id)), None)


def family(db: Transaction, project: str, fingerprint: str) -> list[Site]:
    return where(db, "fingerprint = ? AND project = ?", fingerprint, project)


@functools.lru_cache(maxsize=4096)
def _agreement(described: tuple[Description, ...], seen: Description) -> tuple[bool, int] | None:
    """Whether it is known from that very build, and how much agrees. None if it is another site."""
    same_build = [each for each in described if seen.build and each.build == seen.build]
    comparisons = (compare(as_listed(each), seen) for each in same_build or described)
    agreed = [len(each.agreed) for each in comparisons if each.matches]
    return (bool(same_build), max(agreed)) if agreed else None


def matching(sites: Sequence[Site], report: Report) -> Site | None:
    seen, program = report.fingerprint.site or Description(), program_of(report)
    scored = [
        (score, site.program == program, -number)
        for number, site in enumerate(sites)
        if site.may_be_of(program) and (score := _agreement(site.described(), seen))
    ]
    return sites[-max(scored)[-1]] if scored else None


def learn(db: Transaction, site: Site, report: Report, is_older: bool) -> None:
    """Keeps the fullest description from each recent build, so that a site follows its line."""
    seen, described = report.fingerprint.site or Description(), site.described()
    twin = next((each for each in described if each.build == seen.build), None)
    if twin and len(descriptions_of(twin)) >= len(descriptions_of(seen)):
        return
    if not seen.build and described:  # with its little evidence, it would match other sites too
        return
    kept = [each for each in described if each is not twin][: DESCRIPTIONS_MAX - 1]
    kept.insert(len(kept) if is_older else 0, seen)
    sql = "UPDATE sites SET descriptions = ?, program = ? WHERE id = ?"
    db.run(sql, _encode(kept), site.program or program_of(report), site.id)


def create(
    db: Transaction, project: str, report: Report, bug: str, home: str, former: Site | None
) -> Site:
    """`former` is the site that its crashes were at before."""
    described = _encode([report.fingerprint.site or Description()])
    fingerprint, program = report.fingerprint.id, program_of(report)
    site = Site(secrets.token_hex(8), project, fingerprint, program, bug, home, described)
    if former:
        site = site._replace(
            newest_version=former.newest_version,
            newest_build=former.newest_build,
            is_split_off=former.is_split_off,
        )
    db.insert(f"sites ({', '.join(Site._fields)}, created)", [(*site, time.time())])
    return site


def note_seen_in(db: Transaction, site: Site, version: str, build: float) -> None:
    """Raises what a crash must be newer than to be a regression."""
    newest = (max(version, site.newest_version), max(build, site.newest_build))
    if newest != (site.newest_version, site.newest_build):
        sql = "UPDATE sites SET newest_version = ?, newest_build = ? WHERE id = ?"
        db.run(sql, *newest, site.id)


def functions_json(functions: Sequence[str]) -> str:
    """A call path as it is stored."""
    return json.dumps([name[:LABEL_MAX] for name in functions])


def path_id(site: str, functions: str) -> str:
    return hashlib.sha256(f"{site} {functions}".encode()).hexdigest()[:16]


def _packed(report: Report) -> bytes:
    """With only the threads that its fingerprint is made from."""
    deciding = {report.threads[0].tid, *(thread.tid for thread in deciding_threads(report))}
    threads = tuple(thread for thread in report.threads if thread.tid in deciding)
    return zlib.compress(to_json(report._replace(threads=threads)).encode())


def note_path(
    db: Transaction, site: str, example: Example, rules: int, is_newer: bool = False
) -> str:
    """Returns its id. `rules` is the version of the fingerprint rules that read the dump.
    Of equally good reports, it keeps the first from the newest release."""
    functions = functions_json(json.loads(example.member)[-1])
    id = path_id(site, functions)
    row = db.row("SELECT quality, rules FROM paths WHERE id = ?", id)
    if not row or (example.quality, rules, is_newer) > (*row, False):
        db.run("DELETE FROM paths WHERE id = ?", id)
        names, report = search.functions_in(example.report), _packed(example.report)
        shown = (example.crash, example.member, example.quality)
        db.insert("paths", [(id, site, functions, names, *shown, rules, report)])
    return id


def path_example(db: Transaction, path: str) -> Example | None:
    """gdbext 0.2.0 kept a report for only one of a bug's paths."""
    sql = "SELECT example, report, member, quality FROM paths WHERE id = ? AND report IS NOT NULL"
    row = db.row(sql, path)
    return row and Example(row[0], load_report(zlib.decompress(row[1]), path), *row[2:])


def deserves_the_example(db: Transaction, site: str, quality: int) -> bool:
    """Whether its open bug shows a site with under half as many crashes, in no better a report."""
    count = "(SELECT count FROM tallies WHERE bug = bugs.id AND facet = 'site' AND value = {})"
    return bool(
        db.value(
            "SELECT 1 FROM sites JOIN bugs ON bugs.id = home JOIN crashes ON crashes.id = example "
            "WHERE sites.id = ? AND state = 'open' AND sites.program = bugs.program "
            f"AND quality <= ? AND {count.format('sites.id')} > 2 * {count.format('crashes.site')}",
            *(site, quality),
        )
    )


def best_example(db: Transaction, bug: str) -> Example | None:
    sql = "SELECT paths.id FROM sites JOIN paths ON site = sites.id WHERE bug = ?"
    order = "ORDER BY home = bug DESC, quality DESC, created LIMIT 1"
    return path_example(db, db.value(f"{sql} AND report IS NOT NULL {order}", bug) or "")
