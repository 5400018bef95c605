"""Backends that are Neutron ports: which may be served, and who is told."""

from collections.abc import Iterable

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.intent import quotas
from channelsvc.db.observed import guest_ports
from channelsvc.db.observed.guest_ports import GuestPort
from channelsvc.db.tables import intent, observed
from channelsvc.db.tables.intent import port_backends
from channelsvc.model.intent.channel import Channel

_PORTS = observed.guest_ports
_WITH_PORTS = port_backends.join(
    _PORTS, _PORTS.c.port_id == port_backends.c.port_id
)


def index(connection: sa.Connection, channel: Channel) -> None:
    """Record which ports a channel's backends name."""
    batched.delete(connection, port_backends.c.channel_id, [channel.id])
    rows = (
        {"channel_id": channel.id, "port_id": port_id}
        for port_id in sorted(_port_ids(channel))
    )
    batched.insert(connection, port_backends, rows)


def port_ids(connection: sa.Connection) -> list[str]:
    """Return every port that a backend names, whether or not it exists."""
    query = sa.select(port_backends.c.port_id).distinct()
    return list(connection.scalars(query))


def on_networks(
    connection: sa.Connection, network_ids: Iterable[str]
) -> set[tuple[str, GuestPort]]:
    """Return the backends on some networks, each with its channel's id."""
    query = sa.select(port_backends.c.channel_id, _PORTS).select_from(
        _WITH_PORTS
    )
    rows = batched.execute(connection, query, _PORTS.c.network_id, network_ids)
    return {(row[0], GuestPort._make(row[1:])) for row in rows}


def permitted(
    connection: sa.Connection, some: Iterable[Channel]
) -> dict[str, list[GuestPort]]:
    """Return, by channel, the ports of its backends that may be dialled.

    Each must be of the channel's project, and a delegated channel's project
    must still be allowed port backends.
    """
    named = [each for each in some if each.served and _port_ids(each)]
    ports = guest_ports.get_many(
        connection, (key for each in named for key in _port_ids(each))
    )
    quota = quotas.get_many(connection, (x.project_id for x in named))
    return {
        channel.id: [
            ports[key]
            for key in sorted(_port_ids(channel) & ports.keys())
            if ports[key].project_id == channel.project_id
        ]
        for channel in named
        if not channel.delegated or quota[channel.project_id].port_backends
    }


def networks_of(
    connection: sa.Connection, channel_ids: Iterable[str]
) -> set[str]:
    """Return the networks that some channels' backends are on."""
    query = sa.select(_PORTS.c.network_id).select_from(_WITH_PORTS)
    key = port_backends.c.channel_id
    return {x[0] for x in batched.execute(connection, query, key, channel_ids)}


def callers_of(
    connection: sa.Connection, channel_ids: Iterable[str]
) -> set[str]:
    """Return the networks whose plans have routes to channels' backends."""
    query = sa.select(intent.bindings.c.scope_id)
    key = intent.bindings.c.channel_id
    return {x[0] for x in batched.execute(connection, query, key, channel_ids)}


def at_anchors(connection: sa.Connection, anchors: Iterable[str]) -> set[str]:
    """Return the channels with a backend on a network at some anchors."""
    table = observed.network_anchors
    query = sa.select(port_backends.c.channel_id).select_from(
        _WITH_PORTS.join(table, table.c.network_id == _PORTS.c.network_id)
    )
    rows = batched.execute(connection, query, table.c.anchor, anchors)
    return {row.channel_id for row in rows}


def through_host(connection: sa.Connection, host: str) -> set[str]:
    """Return the channels with a backend that a host may be tried for."""
    query = sa.select(observed.agent_anchors.c.anchor).filter_by(host=host)
    plugged = (
        sa.select(port_backends.c.channel_id)
        .select_from(_WITH_PORTS)
        .where(_PORTS.c.host == host)
    )
    sited = at_anchors(connection, list(connection.scalars(query)))
    return sited.union(connection.scalars(plugged))


def _port_ids(channel: Channel) -> set[str]:
    return {each.port_id for each in channel.backends if each.port_id}
