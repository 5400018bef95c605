"""Channels, with their secrets encrypted."""

from collections.abc import Iterable
import functools
import json
import operator
from typing import Any

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.documents import DocumentTable, Fields
from channelsvc.db.intent import quotas
from channelsvc.db.keys import Keys
from channelsvc.db.tables.intent import channel_tags, channels
from channelsvc.model.intent import history, kinds, quota
from channelsvc.model.intent.channel import Channel

_TABLE = DocumentTable(channels, Channel)
#: The fields that are stored encrypted, each with the path of its object.
_SECRETS = {
    "signing_secret": (),
    "headers": ("http",),
    "client_key": ("http", "tls"),
}


def find(
    connection: sa.Connection, keys: Keys | None, query: sa.Select[Any]
) -> list[Channel]:
    """Run a query for whole rows of ``channels``.

    :param keys: with None, the secret fields are left empty.
    """
    return [_from_row(row, keys) for row in connection.execute(query)]


def get_many(
    connection: sa.Connection, keys: Keys | None, channel_ids: Iterable[str]
) -> dict[str, Channel]:
    """Return those of the channels that exist, by id."""
    rows = batched.execute(
        connection, channels.select(), channels.c.id, channel_ids
    )
    return {row.id: _from_row(row, keys) for row in rows}


def of_project(connection: sa.Connection, project_id: str) -> list[Channel]:
    """Return the channels that a project owns, without their secrets."""
    query = channels.select().where(channels.c.project_id == project_id)
    return find(connection, None, query)


def allowed_cidrs(
    connection: sa.Connection, some: Iterable[Channel]
) -> dict[str, list[str]]:
    """Return the CIDRs that each delegated channel's backends must be in."""
    delegated = [channel for channel in some if channel.delegated]
    found = quotas.get_many(
        connection, (channel.project_id for channel in delegated)
    )
    return {
        channel.id: quota.allowed_cidrs(
            found.get(channel.project_id, quota.QuotaSpec()).backend_cidrs
        )
        for channel in delegated
    }


def insert(connection: sa.Connection, keys: Keys, channel: Channel) -> None:
    connection.execute(channels.insert().values(_to_row(channel, keys)))
    _index_tags(connection, channel)


def update(connection: sa.Connection, keys: Keys, channel: Channel) -> None:
    _set(connection, channel.id, _to_row(channel, keys))
    connection.execute(
        channel_tags.delete().where(channel_tags.c.channel_id == channel.id)
    )
    _index_tags(connection, channel)


def touch(connection: sa.Connection, channel: Channel) -> None:
    """Give a channel a new revision, for a change that is stored elsewhere."""
    _set(connection, channel.id, history.next_revision(channel.revision))


def delete(connection: sa.Connection, channel_id: str) -> None:
    """Delete a channel, and with it all that refers to it."""
    connection.execute(channels.delete().where(channels.c.id == channel_id))


def ciphertexts(connection: sa.Connection) -> dict[str, str]:
    """Return the encrypted secrets of the channels that have any, by id."""
    query = sa.select(channels.c.id, channels.c.secrets).where(
        channels.c.secrets.is_not(None)
    )
    return {row.id: row.secrets for row in connection.execute(query)}


def reencrypt(connection: sa.Connection, keys: Keys) -> int:
    """Move all secrets to the current key; return how many channels moved."""
    moved = 0
    for channel_id, token in ciphertexts(connection).items():
        if not keys.is_current(token):
            token = keys.encrypt(keys.decrypt(token))
            _set(connection, channel_id, {"secrets": token})
            moved += 1
    return moved


def _index_tags(connection: sa.Connection, channel: Channel) -> None:
    if rows := [{"channel_id": channel.id, "tag": t} for t in channel.tags]:
        connection.execute(channel_tags.insert(), rows)


def _set(connection: sa.Connection, channel_id: str, values: Fields) -> None:
    connection.execute(
        channels.update().filter_by(id=channel_id).values(values)
    )


def _to_row(channel: Channel, keys: Keys) -> Fields:
    channel.require_readable()
    secrets = {}

    def take_secrets(settings: Fields) -> None:
        for name, path in _SECRETS.items():
            owner = functools.reduce(lambda x, y: x.get(y, {}), path, settings)
            if name in owner:
                secrets[name] = owner.pop(name)

    row = _TABLE.to_row(channel, take_secrets)
    row["secrets"] = keys.encrypt(json.dumps(secrets)) if secrets else None
    return row


def _from_row(row: sa.Row[Any], keys: Keys | None) -> Channel:
    secrets = keys.decrypt(row.secrets) if keys and row.secrets else "{}"

    def add_secrets(settings: Fields) -> None:
        for name, value in json.loads(secrets).items():
            owner = functools.reduce(
                operator.getitem, _SECRETS[name], settings
            )
            owner[name] = value

    channel = _TABLE.from_row(row, add_secrets)
    if channel.unreadable:
        return channel.model_copy(update={"kind": kinds.Kind()})
    return channel
