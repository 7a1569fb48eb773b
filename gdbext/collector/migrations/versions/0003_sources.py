"""Dumps that are stored in steps, logs with several crashes, and minidumps to be blanked."""

from __future__ import annotations

from alembic import op

from gdbext.collector.migrations.columns import (
    extend,
    index,
    key,
    numbers,
    small_table,
    times,
    words,
)

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # `source` is the key of a dump's chunks, unless that is its id. The crashes of one log share
    # a source, and `part` counts them from 1.
    extend("dumps", *words("source"), *numbers("part"))
    index("dumps", "source", where="source <> ''")
    # `written` is 0 once the chunks are to be deleted.
    small_table("loose_chunks", key("dump"), *times("written"))
    small_table("unblanked", key("id"))
    op.execute("INSERT INTO unblanked SELECT id FROM dumps WHERE SUBSTR(suffix, 1, 4) = '.dmp'")
