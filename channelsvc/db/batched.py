"""Statements on any number of rows, from none to more than SQL can bind."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from channelsvc.batches import batches

Row = dict[str, Any]


def execute(
    connection: sa.Connection,
    statement: Any,
    column: sa.ColumnElement[str],
    values: Iterable[str],
) -> list[Any]:
    """Select, update or delete where ``column`` is in ``values``."""
    rows: list[Any] = []
    for batch in batches(values):
        result = connection.execute(statement.where(column.in_(batch)))
        rows += result if result.returns_rows else ()
    return rows


def select(
    connection: sa.Connection, column: sa.Column[str], values: Iterable[str]
) -> list[Any]:
    """Return the whole rows where ``column`` is in ``values``."""
    return execute(connection, column.table.select(), column, values)


def count(
    connection: sa.Connection,
    column: sa.Column[str],
    values: Iterable[str],
    *conditions: sa.ColumnElement[bool],
) -> collections.Counter[str]:
    """Return how many rows have each of the values."""
    rows = sa.select(column, sa.func.count()).where(*conditions)
    found = execute(connection, rows.group_by(column), column, values)
    return collections.Counter(dict(found))


def delete(
    connection: sa.Connection, column: sa.Column[str], values: Iterable[str]
) -> None:
    execute(connection, column.table.delete(), column, values)


def insert(
    connection: sa.Connection, table: sa.Table, rows: Iterable[Row]
) -> None:
    if listed := list(rows):
        connection.execute(table.insert(), listed)


def update(
    connection: sa.Connection, table: sa.Table, rows: Mapping[str, Row]
) -> None:
    """Give each row, by its ``id``, values of its own."""
    if rows:
        statement = table.update().where(table.c.id == sa.bindparam("key"))
        connection.execute(statement, [rows[x] | {"key": x} for x in rows])
