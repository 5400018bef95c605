"""Opt-outs: channels that a network's owner keeps rules from binding."""

from typing import Any

import sqlalchemy as sa

from channelsvc.db.pairs import PairTable
from channelsvc.db.tables.intent import channels, opt_outs
from channelsvc.db.tables.observed import networks
from channelsvc.model.intent.opt_out import SEPARATOR, OptOut

_TABLE = PairTable(opt_outs.c.network_id, opt_outs.c.channel_id)
of_networks, add, remove = _TABLE.get_many, _TABLE.add, _TABLE.remove

#: A column for each field of ``OptOut``.
NAMED = (
    sa.select(
        (networks.c.id + SEPARATOR + channels.c.id).label("id"),
        *opt_outs.c,
        channels.c.name.label("channel_name"),
        networks.c.name.label("network_name"),
        networks.c.project_id,
    )
    .select_from(opt_outs.join(networks).join(channels))
    .subquery("named_opt_outs")
)


def find(connection: sa.Connection, query: sa.Select[Any]) -> list[OptOut]:
    """Run a query for whole rows of ``NAMED``."""
    return [OptOut(**row._asdict()) for row in connection.execute(query)]


def get(connection: sa.Connection, opt_out_id: str) -> OptOut | None:
    network_id, _, channel_id = opt_out_id.partition(SEPARATOR)
    query = NAMED.select().filter_by(
        network_id=network_id, channel_id=channel_id
    )
    return next(iter(find(connection, query)), None)
