"""Bindings."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db import documents
from channelsvc.db.tables.intent import bindings
from channelsvc.model.intent.binding import Binding


def find(connection: sa.Connection, query: sa.Select[Any]) -> list[Binding]:
    """Run ``bindings.select()``, however narrowed."""
    return [
        Binding.model_validate(documents.fields(row, skip=["scope_id"]))
        for row in connection.execute(query)
    ]


def where(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool]
) -> list[Binding]:
    """Return the bindings that meet all the conditions, oldest first."""
    query = bindings.select().where(*conditions)
    return find(
        connection, query.order_by(bindings.c.created_at, bindings.c.id)
    )


def on_networks(
    connection: sa.Connection, scope_ids: Iterable[str]
) -> list[Binding]:
    """Return all bindings of some networks, or of servers with none."""
    return [
        binding
        for batch in batches(scope_ids)
        for binding in where(connection, bindings.c.scope_id.in_(batch))
    ]


def of_channel(connection: sa.Connection, channel_id: str) -> list[Binding]:
    return where(connection, bindings.c.channel_id == channel_id)


def scopes_of(connection: sa.Connection, channel_id: str) -> list[str]:
    """Return the networks and servers that a channel is bound to."""
    return list(
        connection.scalars(
            sa.select(bindings.c.scope_id).where(
                bindings.c.channel_id == channel_id
            )
        )
    )


def insert(connection: sa.Connection, some: Sequence[Binding]) -> None:
    if rows := [documents.to_row(bindings, binding) for binding in some]:
        connection.execute(bindings.insert(), rows)


def update(connection: sa.Connection, some: Sequence[Binding]) -> None:
    rows = [documents.to_row(bindings, binding) for binding in some]
    for row in rows:
        row["key"] = row.pop("id")
    if rows:
        this = bindings.c.id == sa.bindparam("key")
        connection.execute(bindings.update().where(this), rows)


def delete(connection: sa.Connection, binding_ids: Iterable[str]) -> None:
    for batch in batches(binding_ids):
        connection.execute(bindings.delete().where(bindings.c.id.in_(batch)))
