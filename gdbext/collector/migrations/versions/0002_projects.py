"""Projects, each crash's context, sites, releases and the workflow."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import zlib
from collections import Counter

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary

from gdbext.collector.database import Transaction
from gdbext.collector.migrations.columns import (
    extend,
    index,
    key,
    numbers,
    small_table,
    times,
    transaction,
    words,
)
from gdbext.collector.releases import rank
from gdbext.collector.search import functions_text
from gdbext.collector.site import shared
from gdbext.collector.text import clean

revision = "0002"
down_revision = "0001"
# Bugs of older rules are regrouped as their crashes recur, so nothing is to be done at the start.
RULES = 3


def _add_tables() -> None:
    # `noise` and `rules` are the gdbext.ini and the version of the rules that made its bugs' ids.
    op.create_table("projects", key("name"), *words("owners", "noise"), *numbers("rules"))
    extend("tokens", *words("project"))
    extend("dumps", *words("project", default="default"))
    extend("lacks", *words("project", default="default"))

    extend(
        "crashes",
        *words("project", default="default"),
        *times("crashed"),
        # `tags` and `person` are JSON. `build` is that of the innermost own module.
        *words("event_id", "environment", "tags", "person", "machine"),
        *words("program", "build", "site", "path", "place", "message"),
        # The first schema counted call paths, but did not record which crash had which.
        *numbers("path_is_guessed"),
    )
    op.create_table(
        "extras", key("crash"), *times("received"), *numbers("size"), *words("breadcrumbs")
    )
    index("extras", "received")
    op.create_table(
        "attachments",
        key("crash"),
        key("number", BigInteger),
        *words("name"),
        *numbers("size"),
        Column("bytes", LargeBinary),
    )

    extend(
        "bugs",
        *words("project", default="default"),
        # `told` marks the destinations that have had its first notice.
        *words("fingerprint", "place", "fixed_in", "ticket", "merged_into", "told"),
        # An ignored bug is opened again when its count reaches `ignored_until`, unless that is 0.
        *numbers("machines", "users", "ignored_until"),
        *times("created"),
    )
    index("bugs", "merged_into", where="merged_into <> ''")
    op.create_table("searches", key("bug"), *words("words", "functions"))
    small_table("redirects", key("id"), *words("bug"))
    index("redirects", "bug")
    op.create_table(
        "history", key("bug"), key("id"), *times("time"), *words("who", "event", "text")
    )

    # `home` is the bug that a site would be in if no bugs were merged.
    op.create_table(
        "sites",
        key("id"),
        *words(
            "project", "fingerprint", "program", "bug", "home", "descriptions", "newest_version"
        ),
        *numbers("is_split_off"),
        *times("created", "newest_build"),
    )
    index("sites", "fingerprint", "project")
    index("sites", "bug")
    index("sites", "home")
    # Each call path of a site keeps one report, compressed, from which its id can be made again.
    op.create_table(
        "paths",
        key("id"),
        *words("site", "functions", "names", "example", "member"),
        *numbers("quality", "rules"),
        Column("report", LargeBinary),
    )
    index("paths", "site")
    # The newest crash with that value.
    extend("tallies", *words("crash"))

    small_table("releases", key("project"), key("name"), *words("commit_id"), *times("first_seen"))
    # The oldest and the newest release of a program that a bug was seen in.
    small_table("spans", key("bug"), key("program"), *words("project", "oldest", "newest"))
    # A project has a build that it published, or that was on the stack of one of its crashes.
    small_table("project_builds", key("build"), key("project"), *numbers("published"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _fill_projects(db: Transaction) -> None:
    settings = json.loads(shared(db, "settings") or "{}")
    noise = json.dumps(settings["noise"]) if settings else ""
    db.insert("projects", [("default", shared(db, "owners"), noise, RULES)])
    db.run("DELETE FROM shared WHERE name = 'owners'")
    db.insert("shared", [("machine key", secrets.token_hex(16)), ("extra bytes", "0")])
    db.insert("shared", [("noise of 0.2", noise)])
    db.run("UPDATE tallies SET bug = 'project default' WHERE bug = ''")


def _fill_paths(db: Transaction, bug: str, count: int) -> dict[str, int]:
    """Returns the crashes of each path, the most frequent first. They add up to `count`."""
    sql = "SELECT member, report, example, quality FROM examples JOIN bugs ON id = bug"
    member, text, example, quality = db.row(f"{sql} WHERE bug = ?", bug)
    report, shown = json.loads(text), _functions(member)
    sql = "SELECT value, count FROM tallies WHERE bug = ? AND facet = 'path' ORDER BY count DESC"
    counts = {}
    # The old counts left out long paths, and were not lowered when a crash moved to another bug.
    left = count - 1
    for functions, counted in db.rows(sql, bug):
        counts[functions] = min(counted - (functions == shown), left)
        left -= counts[functions]
    counts[shown] = counts.get(shown, 0) + left + 1

    paths, names = {}, []
    for functions, crashes in sorted(counts.items(), key=lambda pair: -pair[1]):
        if crashes:
            id = _digest(f"{bug} {functions}")
            names.append(functions_text(json.loads(functions)))
            packed = zlib.compress(text.encode()) if functions == shown else None
            row = (id, bug, functions, names[-1], example, member, quality)
            db.insert("paths", [(*row, report["fingerprint"]["version"], packed)])
            paths[id] = crashes
    db.run("DELETE FROM tallies WHERE bug = ? AND facet = 'path'", bug)
    rows = [(bug, "path", id, crashes, "") for id, crashes in paths.items()]
    db.run_many("INSERT INTO tallies VALUES (?, ?, ?, ?, ?)", rows)
    words = " ".join(dict.fromkeys(" ".join(names).split()))
    db.run("INSERT INTO searches SELECT id, search, ? FROM bugs WHERE id = ?", words, bug)
    own = [frame for frame in report["threads"][0]["frames"] if frame["role"] == "user"]
    if own and own[0]["file"]:
        place = clean(f"{os.path.basename(own[0]['file'])}:{own[0]['line']}")
        db.run("UPDATE bugs SET place = ? WHERE id = ?", place, bug)
    return paths


def _functions(member: str) -> str:
    return json.dumps([name[:200] for name in json.loads(member)[-1]])


def _file_crashes(db: Transaction, bug: str, program: str, paths: dict[str, int]) -> None:
    """Only a crash whose dump is held, or whose bug has one path, is known to have its path."""
    sql = "UPDATE crashes SET program = ?, site = bug, path = ?, path_is_guessed = ? WHERE bug = ?"
    db.run(sql, program, next(iter(paths)), int(len(paths) > 1), bug)
    if len(paths) == 1:
        return
    left, rows = Counter(paths), {}
    for id, member in db.rows("SELECT id, member FROM dumps WHERE bug = ?", bug):
        path = _digest(f"{bug} {_functions(member)}")
        if left[path] > 0:
            left[path] -= 1
            rows[id] = (path, 0, id)
    others = [id for id in db.column("SELECT id FROM crashes WHERE bug = ?", bug) if id not in rows]
    guessed = [(path, 1, id) for path, id in zip(left.elements(), others)]
    sql = "UPDATE crashes SET path = ?, path_is_guessed = ? WHERE id = ?"
    db.run_many(sql, [*rows.values(), *guessed])


def _fill_bugs(db: Transaction) -> None:
    db.run("UPDATE bugs SET fingerprint = id, created = first_seen, told = '* '")
    unsent = "FROM notices WHERE notices.id = bugs.id || '-0'"
    db.run(f"UPDATE bugs SET told = (SELECT delivered {unsent}) WHERE EXISTS (SELECT 1 {unsent})")
    db.run(
        "INSERT INTO sites (id, project, fingerprint, program, bug, home, newest_version, "
        "newest_build, created) SELECT id, project, id, program, id, id, newest_version, "
        "newest_build, first_seen FROM bugs"
    )
    db.run("INSERT INTO tallies SELECT id, 'site', id, count, example FROM bugs")
    for bug, program, count in db.rows("SELECT id, program, count FROM bugs"):
        _file_crashes(db, bug, program, _fill_paths(db, bug, count))


def _fill_releases(db: Transaction) -> None:
    sql = "SELECT version, MIN(received) FROM crashes WHERE version <> '' AND bug <> '' GROUP BY 1"
    seen = dict(db.rows(sql))
    db.run_many("INSERT INTO releases VALUES ('default', ?, '', ?)", seen.items())
    db.run(
        "INSERT INTO tallies SELECT bug, 'release', program || ? || value, tallies.count, '' "
        "FROM tallies JOIN bugs ON id = bug WHERE facet = 'version' AND value <> ''",
        "\n",
    )
    spans: dict[tuple[str, str], list[str]] = {}
    for bug, value in db.rows("SELECT bug, value FROM tallies WHERE facet = 'release'"):
        program, _, name = value.partition("\n")
        spans.setdefault((bug, program), []).append(name)
    order = rank(seen)
    rows = [(*key, min(names, key=order), max(names, key=order)) for key, names in spans.items()]
    db.run_many("INSERT INTO spans VALUES (?, ?, 'default', ?, ?)", rows)
    db.run(
        "INSERT INTO tallies SELECT 'project default', facet, value, SUM(count), '' FROM tallies "
        "WHERE facet = 'release' GROUP BY facet, value"
    )


def upgrade() -> None:
    _add_tables()
    db = transaction()
    op.drop_index("tallies_by_value")
    db.run("UPDATE crashes SET crashed = received")
    index("crashes", "bug", "crashed", "id")
    _fill_projects(db)
    _fill_bugs(db)
    _fill_releases(db)
    for column in ("search", "newest_version", "newest_build"):
        db.run(f"ALTER TABLE bugs DROP COLUMN {column}")
    index("crashes", "project", "crashed", "id")
    index("crashes", "event_id", where="event_id <> ''")
    index("crashes", "build", where="version = ''")
    index("tallies", "facet", "value", "bug", where="facet <> 'day'", name="value")
    index("tallies", "bug", "facet", "count", where="facet <> 'day'", name="count")
    index("notices", "bug")
