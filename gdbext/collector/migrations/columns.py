"""Short ways to declare columns, tables and indexes. Times are seconds since 1970."""

from __future__ import annotations

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Text, text

from gdbext.collector.database import Transaction, marker_of


def key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def words(*names: str, default: str = "") -> list[Column[Any]]:
    return [Column(name, Text, nullable=False, server_default=default) for name in names]


def numbers(*names: str, kind: Any = BigInteger) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False, server_default=text("0")) for name in names]


def times(*names: str) -> list[Column[Any]]:
    return numbers(*names, kind=Double)


def small_table(name: str, *columns: Column[Any]) -> None:
    op.create_table(name, *columns, sqlite_with_rowid=False)


def index(table: str, *columns: str, where: str = "", name: str = "") -> None:
    only = text(where) if where else None
    name = f"{table}_by_{name or columns[0]}"
    op.create_index(name, table, list(columns), sqlite_where=only, postgresql_where=only)


def extend(table: str, *columns: Column[Any]) -> None:
    for column in columns:
        op.add_column(table, column)


def transaction() -> Transaction:
    """The migration's own, for filling tables."""
    connection = op.get_bind()
    return Transaction(connection.connection.cursor(), marker_of(connection))
