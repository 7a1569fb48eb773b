"""The logs that were counted, and the bug in which an inherited history entry was made."""

from __future__ import annotations

from sqlalchemy import BigInteger

from gdbext.collector.migrations.columns import extend, index, key, numbers, small_table, words

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    small_table("logs", key("upload"), *words("digest", "last_crash"), *numbers("crashes"))
    index("logs", "digest")
    small_table("log_sizes", key("head"), key("size", BigInteger))
    extend("history", *words("origin"))
