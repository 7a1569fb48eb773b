"""Projects, each crash's context, sites, releases and the workflow."""

from __future__ import annotations

import secrets

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary

from gdbext.collector.migrations.columns import (
    extend,
    index,
    key,
    numbers,
    small_table,
    times,
    words,
)

revision = "0002"
down_revision = "0001"


def _add_tables() -> None:
    # `noise` and `rules` are the gdbext.ini and the version of the rules that made its bugs' ids.
    op.create_table("projects", key("name"), *words("owners", "noise"), *numbers("rules"))
    extend("tokens", *words("project"))

    extend(
        "crashes",
        *words("project", default="default"),
        *times("crashed"),
        # `tags` and `person` are JSON. `build` is that of the innermost own module.
        *words("event_id", "environment", "tags", "person", "machine"),
        *words("program", "build", "site", "path"),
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


def upgrade() -> None:
    _add_tables()
    machine_key = secrets.token_hex(16)
    op.execute(f"INSERT INTO shared VALUES ('machine key', '{machine_key}'), ('extra bytes', '0')")
    op.execute("UPDATE crashes SET crashed = received")
    index("crashes", "bug", "crashed")
    index("crashes", "event_id", where="event_id <> ''")
    index("crashes", "build", where="version = ''")
