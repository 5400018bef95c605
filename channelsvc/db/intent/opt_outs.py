"""Opt-outs: channels that a network's owner keeps rules from binding."""

import collections
from collections.abc import Iterable

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.intent import opt_outs


def of_networks(
    connection: sa.Connection, network_ids: Iterable[str]
) -> collections.defaultdict[str, set[str]]:
    """Return the ids of the channels that each network has opted out of."""
    columns = opt_outs.c.network_id, opt_outs.c.channel_id
    return batched.grouped(connection, *columns, network_ids)


def remove(
    connection: sa.Connection, network_id: str, channel_id: str
) -> None:
    connection.execute(
        opt_outs.delete().filter_by(
            network_id=network_id, channel_id=channel_id
        )
    )


def add(connection: sa.Connection, network_id: str, channel_id: str) -> None:
    remove(connection, network_id, channel_id)
    connection.execute(
        opt_outs.insert().values(network_id=network_id, channel_id=channel_id)
    )
