"""Statements with an ``IN`` list of any length."""

import collections
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from channelsvc.batches import batches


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


def grouped(
    connection: sa.Connection,
    key: sa.Column[str],
    value: sa.Column[str],
    keys: Iterable[str],
) -> collections.defaultdict[str, set[str]]:
    """Return the set of values that each key has in a table."""
    found = collections.defaultdict(set)
    for row in execute(connection, sa.select(key, value), key, keys):
        found[row[0]].add(row[1])
    return found
