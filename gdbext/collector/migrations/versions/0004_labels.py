"""An index of crashes by their context, and the files that each release was published with."""

from __future__ import annotations

from sqlalchemy import BigInteger, Double

from gdbext.collector import crashes, labels
from gdbext.collector.migrations.columns import key, small_table, transaction

revision = "0004"
down_revision = "0003"
AT_ONCE = 50_000


def upgrade() -> None:
    small_table("release_files", key("project"), key("name"), key("file"))
    small_table("labels", key("label", BigInteger), key("crashed", Double), key("crash"))
    db, last = transaction(), ""
    while some := crashes.where(db, "id > ? ORDER BY id LIMIT ?", last, AT_ONCE):
        labels.add(db, some)
        last = some[-1].id
