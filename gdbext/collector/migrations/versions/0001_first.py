"""The first schema."""

from __future__ import annotations

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary

from gdbext.collector.migrations.columns import index, key, numbers, small_table, times, words

revision = "0001"
down_revision = None


def upgrade() -> None:
    # `settings`, `owners`, and `symbols`, which counts the arrivals of symbols.
    op.create_table("shared", key("name"), *words("value"))
    op.execute("INSERT INTO shared VALUES ('symbols', '0'), ('settings', ''), ('owners', '')")

    small_table("tokens", key("hash"), *words("id", "role", "name"), *times("created", "revoked"))
    small_table("logins", key("hash"), *words("token"), *times("expires"))

    # One row for each upload, for ever: that is how a repeat is known.
    small_table(
        "crashes",
        key("id"),
        *times("received"),
        # `stack` is set while symbols are lacking.
        *words("name", "version", "bug", "stack", "error"),
    )
    index("crashes", "stack", where="stack <> ''")
    index("crashes", "error", "received", where="error <> ''")

    # The crashes whose dumps are still held. `queued` is 0 once one is analysed.
    small_table(
        "dumps",
        key("id"),
        *times("received", "queued"),
        *numbers("size", "attempts", "pinned"),
        *words("suffix", "bug", "member"),
    )
    index("dumps", "bug", "received")
    index("dumps", "queued", where="queued > 0")
    op.create_table("chunks", key("dump"), key("number", BigInteger), Column("bytes", LargeBinary))

    op.create_table(
        "bugs",
        key("id"),
        *words("title", "program", "state", "owners", "search", "newest_version", "example"),
        *numbers("count", "assigned", "quality", "returns"),
        *times("first_seen", "last_seen", "resolved", "newest_build"),
    )
    # Apart from `bugs`, so that listing those reads no reports.
    op.create_table("examples", key("bug"), *words("member", "sample", "report", "files"))
    # Counts by `day`, `version` and `path`. The bug "" holds the totals.
    small_table("tallies", key("bug"), key("facet"), key("value"), *numbers("count"))
    index("tallies", "value", "bug", where="facet = 'version'")

    small_table("builds", key("id"), *times("first_seen"))
    small_table(
        "lacks",
        key("stack"),
        key("build"),
        *words("name", "version"),
        *numbers("count"),
        *times("last_seen", "tried"),
    )
    index("lacks", "build")

    small_table(
        "notices",
        key("id"),
        *words("bug", "event", "version", "delivered"),
        *numbers("attempts"),
        *times("due"),
    )
