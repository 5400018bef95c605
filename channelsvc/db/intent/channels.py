"""Channels, with their secrets encrypted."""

from collections.abc import Iterable
import functools
import json
import logging
import operator
from typing import Any

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.documents import DocumentTable, Fields
from channelsvc.db.intent import port_backends, quotas
from channelsvc.db.keys import Keys, KeysError, Undecryptable
from channelsvc.db.observed import marks
from channelsvc.db.tables.intent import channel_tags, channels
from channelsvc.model.intent import history, kinds, quota
from channelsvc.model.intent.channel import Channel

LOG = logging.getLogger(__name__)

_TABLE = DocumentTable(channels, Channel)
#: The fields that are stored encrypted, each with the path of its object.
_SECRETS = {
    "signing_secret": (),
    "headers": ("http",),
    "client_key": ("http", "tls"),
    "private_key": ("http",),
}
#: Those that release 0.1.0 knows. Any other leaves its name in ``settings``,
#: so that a release that lacks it finds an unknown key without decrypting.
_UNNAMED_SECRETS = ("signing_secret", "headers", "client_key")


def find(connection: sa.Connection, query: sa.Select[Any]) -> list[Channel]:
    """Run a query for whole rows of ``channels``, leaving secrets empty."""
    return [_from_row(row, None) for row in connection.execute(query)]


def get_many(
    connection: sa.Connection, ids: Iterable[str], keys: Keys | None = None
) -> dict[str, Channel]:
    """Return those of the channels that exist, by id.

    :param keys: with None, the secret fields are left empty. Otherwise a
        channel is unreadable if the leading conductor cannot decrypt it.
        Controllers' keys may differ, so only the leader's mark says that.
    :raises KeysError: if these keys fail on a channel that is not marked.
    """
    rows = batched.select(connection, channels.c.id, ids)
    closed = _closed(connection, rows) if keys else {}
    return {x.id: closed.get(x.id) or _from_row(x, keys) for x in rows}


def for_statuses(
    connection: sa.Connection, ids: Iterable[str]
) -> dict[str, Channel]:
    """Return channels without secrets, unreadable if hosts cannot get them."""
    rows = batched.select(connection, channels.c.id, ids)
    closed = _closed(connection, rows)
    return {x.id: closed.get(x.id) or _from_row(x, None) for x in rows}


def for_listing(
    connection: sa.Connection, ids: Iterable[str], keys: Keys
) -> dict[str, Channel]:
    """Like :func:`get_many`, but one that the keys fail on is unreadable."""
    rows = batched.select(connection, channels.c.id, ids)
    found = _closed(connection, rows)
    faults = set()
    for row in rows:
        try:
            found[row.id] = found.get(row.id) or _from_row(row, keys)
        except KeysError as error:
            faults.add(str(error))
            found[row.id] = _unreadable(
                row,
                f"this API cannot decrypt the secrets of channel {row.id}; an "
                "admin must check its encryption keys",
            )
    for fault in faults:
        LOG.error("The encryption keys failed: %s", fault)
    return found


def survey(
    connection: sa.Connection, keys: Keys
) -> tuple[list[Channel], dict[str, str]]:
    """Return every channel, and why some cannot be decrypted, by id."""
    every, faults = [], {}
    for row in connection.execute(channels.select()):
        try:
            every.append(_from_row(row, keys))
        except KeysError as error:
            every.append(_undecryptable(row))
            faults[row.id] = str(error)
    return every, faults


def name_of(channel_id: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    """Return the name of the channel that another table's column holds."""
    query = sa.select(channels.c.name).where(channels.c.id == channel_id)
    return query.scalar_subquery()


def of_project(connection: sa.Connection, project_id: str) -> list[Channel]:
    """Return the channels that a project owns, without their secrets."""
    return find(connection, channels.select().filter_by(project_id=project_id))


def allowed_cidrs(
    connection: sa.Connection, some: Iterable[Channel]
) -> dict[str, list[str]]:
    """Return the CIDRs that each delegated channel's backends must be in."""
    delegated = [channel for channel in some if channel.delegated]
    found = quotas.get_many(connection, (x.project_id for x in delegated))
    return {
        channel.id: quota.allowed_cidrs(
            found[channel.project_id].backend_cidrs
        )
        for channel in delegated
    }


def insert(connection: sa.Connection, keys: Keys, channel: Channel) -> None:
    connection.execute(channels.insert().values(_to_row(channel, keys)))
    _index_tags(connection, channel)
    port_backends.index(connection, channel)


def update(connection: sa.Connection, keys: Keys, channel: Channel) -> None:
    batched.update(connection, channels, {channel.id: _to_row(channel, keys)})
    batched.delete(connection, channel_tags.c.channel_id, [channel.id])
    _index_tags(connection, channel)
    port_backends.index(connection, channel)


def touch(connection: sa.Connection, channel: Channel) -> None:
    """Give a channel a new revision, for a change that is stored elsewhere."""
    values = history.next_revision(channel.revision)
    batched.update(connection, channels, {channel.id: values})


def delete(connection: sa.Connection, channel_id: str) -> None:
    """Delete a channel, and with it all that refers to it."""
    connection.execute(channels.delete().where(channels.c.id == channel_id))


def ciphertexts(connection: sa.Connection) -> dict[str, str]:
    """Return the encrypted secrets of the channels that have any, by id."""
    rows = connection.execute(sa.select(channels.c.id, channels.c.secrets))
    return {row.id: row.secrets for row in rows if row.secrets is not None}


def reencrypt(connection: sa.Connection, keys: Keys) -> tuple[int, list[str]]:
    """Move secrets to the current key.

    Return how many channels moved, and those that no key decrypts.
    """
    moved, left = {}, []
    for channel_id, token in ciphertexts(connection).items():
        if keys.is_current(token):
            continue
        try:
            moved[channel_id] = {"secrets": keys.encrypt(keys.decrypt(token))}
        except Undecryptable:
            left.append(channel_id)
    batched.update(connection, channels, moved)
    return len(moved), left


def _index_tags(connection: sa.Connection, channel: Channel) -> None:
    rows = ({"channel_id": channel.id, "tag": tag} for tag in channel.tags)
    batched.insert(connection, channel_tags, rows)


def _to_row(channel: Channel, keys: Keys) -> Fields:
    channel.require_readable()
    secrets = {}

    def take_secrets(settings: Fields) -> None:
        for name, path in _SECRETS.items():
            owner = functools.reduce(lambda x, y: x.get(y, {}), path, settings)
            if name in owner:
                secrets[name] = owner.pop(name)
                if name not in _UNNAMED_SECRETS:
                    owner[name] = None

    row = _TABLE.to_row(channel, take_secrets)
    row["secrets"] = keys.encrypt(json.dumps(secrets)) if secrets else None
    return row


def _closed(
    connection: sa.Connection, rows: Iterable[sa.Row[Any]]
) -> dict[str, Channel]:
    """Return, as unreadable, those that the leading conductor has marked."""
    secret = {row.id: row for row in rows if row.secrets}
    marked = marks.UNDECRYPTABLE.get(connection, secret)
    return {key: _undecryptable(secret[key]) for key in marked}


def _undecryptable(row: sa.Row[Any]) -> Channel:
    return _unreadable(
        row,
        f"the secrets of channel {row.id} cannot be decrypted; an admin "
        "must restore the encryption keys, or delete the channel",
    )


def _unreadable(row: sa.Row[Any], reason: str) -> Channel:
    changes = {"unreadable": reason, "kind": kinds.Kind()}
    return _from_row(row, None).model_copy(update=changes)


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
