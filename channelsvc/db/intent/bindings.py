"""Queries on bindings."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from channelsvc.db.documents import DocumentTable
from channelsvc.db.intent import rules
from channelsvc.db.pairs import PairTable
from channelsvc.db.tables.intent import bindings, channels
from channelsvc.model.intent.binding import Binding

# Bindings that are equal in these columns are admitted and served alike.
_SETTINGS_COLUMNS = [
    column
    for column in bindings.c
    if column.name not in {"id", "scope_id", "network_id", "project_id"}
    and column.name not in {"revision", "created_at", "updated_at"}
]
_GROUPED_LENGTH = 200


class _BindingTable(DocumentTable[Binding]):
    def find(
        self, connection: sa.Connection, query: sa.Select[Any]
    ) -> list[Binding]:
        """Also mark as unreadable those that an unreadable rule made."""
        found = super().find(connection, query)
        rule_ids = (each.rule_id for each in found if each.rule_id)
        marks: dict[str | None, dict[str, str]] = {
            rule.id: {"unreadable": rule.unreadable}
            for rule in rules.where_in(connection, "id", rule_ids)
            if rule.unreadable
        }
        return [
            x.model_copy(update=marks[x.rule_id]) if x.rule_id in marks else x
            for x in found
        ]


_TABLE = _BindingTable(bindings, Binding)
find, where = _TABLE.find, _TABLE.where
insert, update, delete = _TABLE.insert, _TABLE.update, _TABLE.delete
channel_ids_of = PairTable(bindings.c.scope_id, bindings.c.channel_id).get_many


def get(connection: sa.Connection, binding_id: str) -> Binding | None:
    return next(iter(where(connection, id=binding_id)), None)


def on_networks(
    connection: sa.Connection, scope_ids: Iterable[str]
) -> list[Binding]:
    """Return the bindings of some networks, or of servers with no network."""
    return _TABLE.where_in(connection, "scope_id", scope_ids)


def scopes_of(connection: sa.Connection, channel_id: str) -> list[str]:
    """Return the networks and servers that a channel is bound to."""
    query = sa.select(bindings.c.scope_id).filter_by(channel_id=channel_id)
    return list(connection.scalars(query))


def scopes_made_by(connection: sa.Connection, rule_id: str) -> list[str]:
    """Return the networks that have a binding of a rule's."""
    query = sa.select(bindings.c.scope_id).filter_by(rule_id=rule_id)
    return list(connection.scalars(query))


def channel_names(connection: sa.Connection, **equal: str) -> dict[str, str]:
    """Return the name of each matching binding's channel, by binding."""
    query = sa.select(bindings.c.id, channels.c.name).join(channels)
    matching = (bindings.c[name] == value for name, value in equal.items())
    return dict(connection.execute(query.where(*matching)).tuples().all())


def of_servers(
    connection: sa.Connection, server_ids: Iterable[str]
) -> list[Binding]:
    return _TABLE.where_in(connection, "server_id", server_ids)


def server_ids(connection: sa.Connection) -> list[str]:
    """Return the servers that bindings name."""
    column = bindings.c.server_id
    query = sa.select(column).where(column.is_not(None)).distinct()
    return list(connection.scalars(query))


def any_unreadable(connection: sa.Connection) -> bool:
    """Tell whether any is unreadable, parsing one of those that are alike."""
    settings = bindings.c.settings
    # MySQL groups long texts by their beginnings, so those stay apart.
    long = sa.func.length(settings) > _GROUPED_LENGTH
    query = sa.select(sa.func.min(bindings.c.id)).group_by(
        *(column for column in _SETTINGS_COLUMNS if column is not settings),
        sa.func.substr(settings, 1, _GROUPED_LENGTH),
        sa.case((long, bindings.c.id), else_=""),
    )
    examples = _TABLE.where_in(connection, "id", connection.scalars(query))
    return any(each.unreadable for each in examples)


def by_example(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool]
) -> list[tuple[str, int, str, Binding]]:
    """Return each binding's id, revision, scope, and one with its settings.

    A channel's bindings mostly have the same settings, so this parses far
    fewer than :func:`where` does. The oldest come first.
    """
    own = bindings.c.id, bindings.c.revision, bindings.c.scope_id
    query = sa.select(*own, *_SETTINGS_COLUMNS).where(*conditions)
    rows = connection.execute(
        query.order_by(bindings.c.created_at, bindings.c.id)
    ).all()
    example_ids = {row[3:]: row[0] for row in rows}
    found = _TABLE.where_in(connection, "id", example_ids.values())
    examples = {binding.id: binding for binding in found}
    return [(x[0], x[1], x[2], examples[example_ids[x[3:]]]) for x in rows]
