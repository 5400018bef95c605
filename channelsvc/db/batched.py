"""Statements on any number of rows, from none to more than SQL can bind."""

import collections
from collections.abc import Iterable, Mapping
import functools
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


class Lookup:
    """A query for rows whose ``column`` is among some values, built once.

    SQLAlchemy spends about as long on building a query as on running it, so
    this is for those that most requests make.
    """

    def __init__(self, query: Any, column: sa.ColumnElement[str]) -> None:
        among = column.in_(sa.bindparam("values", expanding=True))
        self._query = query.where(among)

    def __call__(
        self, connection: sa.Connection, values: Iterable[str]
    ) -> list[Any]:
        return [
            row
            for batch in batches(values)
            for row in connection.execute(self._query, {"values": batch})
        ]


@functools.cache
def _whole_rows(column: sa.Column[str]) -> Lookup:
    return Lookup(column.table.select(), column)


def select(
    connection: sa.Connection, column: sa.Column[str], values: Iterable[str]
) -> list[Any]:
    """Return the whole rows where ``column`` is in ``values``."""
    return _whole_rows(column)(connection, values)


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
