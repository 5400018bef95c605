"""Channels, with their secrets encrypted."""

from collections.abc import Iterable
import json
from typing import Any

import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db import documents
from channelsvc.db.intent import quotas
from channelsvc.db.keys import Keys
from channelsvc.db.tables.intent import channel_tags, channels
from channelsvc.model.intent import history, quota
from channelsvc.model.intent.channel import Channel

_SECRET: Any = {
    "kind": {
        "signing_secret": True,
        "http": {"headers": True, "tls": {"client_key": True}},
    }
}


def find(
    connection: sa.Connection, keys: Keys | None, query: sa.Select[Any]
) -> list[Channel]:
    """Run ``channels.select()``, however narrowed.

    :param keys: with None, the secret fields are left empty.
    """
    return [_from_row(row, keys) for row in connection.execute(query)]


def get_many(
    connection: sa.Connection, keys: Keys | None, channel_ids: Iterable[str]
) -> dict[str, Channel]:
    """Return those of the channels that exist, by id."""
    return {
        channel.id: channel
        for batch in batches(channel_ids)
        for channel in find(
            connection, keys, channels.select().where(channels.c.id.in_(batch))
        )
    }


def of_project(connection: sa.Connection, project_id: str) -> list[Channel]:
    """Return the channels that a project owns, less their secrets."""
    query = channels.select().where(channels.c.project_id == project_id)
    return find(connection, None, query)


def allowed_cidrs(
    connection: sa.Connection, some: Iterable[Channel]
) -> dict[str, list[str]]:
    """Return where each delegated channel may lead; others are left out."""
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
    connection.execute(
        channels.update()
        .where(channels.c.id == channel.id)
        .values(_to_row(channel, keys))
    )
    connection.execute(
        channel_tags.delete().where(channel_tags.c.channel_id == channel.id)
    )
    _index_tags(connection, channel)


def touch(connection: sa.Connection, channel: Channel) -> None:
    """Give a channel a new revision, for a change that is stored elsewhere."""
    connection.execute(
        channels.update()
        .where(channels.c.id == channel.id)
        .values(history.next_revision(channel.revision))
    )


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
            connection.execute(
                channels.update()
                .where(channels.c.id == channel_id)
                .values(secrets=keys.encrypt(keys.decrypt(token)))
            )
            moved += 1
    return moved


def _index_tags(connection: sa.Connection, channel: Channel) -> None:
    if rows := [{"channel_id": channel.id, "tag": t} for t in channel.tags]:
        connection.execute(channel_tags.insert(), rows)


def _to_row(channel: Channel, keys: Keys) -> dict[str, Any]:
    row = documents.to_row(channels, channel, exclude=_SECRET)
    fields = dict(channel)
    http = fields.get("http")
    secrets = {
        "signing_secret": fields.get("signing_secret"),
        "headers": http and http.headers,
        "client_key": http and http.tls and http.tls.client_key,
    }
    secrets = {name: value for name, value in secrets.items() if value}
    row["secrets"] = keys.encrypt(json.dumps(secrets)) if secrets else None
    return row


def _from_row(row: sa.Row[Any], keys: Keys | None) -> Channel:
    fields = documents.fields(row, skip=["secrets"])
    if keys and row.secrets:
        secrets = json.loads(keys.decrypt(row.secrets))
        fields["signing_secret"] = secrets.get("signing_secret")
        if "headers" in secrets:
            fields["http"]["headers"] = secrets["headers"]
        if "client_key" in secrets:
            fields["http"]["tls"]["client_key"] = secrets["client_key"]
    return Channel.model_validate(fields)
