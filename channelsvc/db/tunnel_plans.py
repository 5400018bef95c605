"""The parts of a plan that let hosts dial guests, and other hosts' guests."""

import collections
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from channelsvc.db.intent import channels, port_backends
from channelsvc.db.keys import Keys
from channelsvc.db.observed import guest_ports, tunnels
from channelsvc.db.observed.guest_ports import GuestPort
from channelsvc.host import ticket
from channelsvc.model.intent.channel import Channel
from channelsvc.model.wire.plan import PortRoute, Tunnel
from channelsvc.model.wire.tunnel import TunnelEndpoint

Fields = dict[str, Any]


def of_networks(
    connection: sa.Connection,
    network_ids: Sequence[str],
    inbound: Mapping[str, list[Fields]],
) -> dict[str, Fields]:
    """Return ``guests`` and ``published``, for the networks that have any.

    :param inbound: the inbound bindings that the host serves, by network.
    """
    named = {x for x, _ in port_backends.on_networks(connection, network_ids)}
    found = channels.for_statuses(connection, named)
    published: dict[str, dict[str, dict[str, list[int]]]]
    published = collections.defaultdict(dict)
    wanted = set()
    permitted = port_backends.permitted(connection, found.values())
    for channel_id in sorted(permitted):
        for port in permitted[channel_id]:
            if port.network_id in network_ids:
                wanted.add(port)
                ports = published[port.network_id].setdefault(channel_id, {})
                ports[port.port_id] = _tcp_ports(found[channel_id], port)
    for port in guest_ports.on_networks(connection, inbound):
        if any(
            port.port_id in each.get("port_ids", [port.port_id])
            for each in inbound[port.network_id]
        ):
            wanted.add(port)
    parts: dict[str, Fields] = collections.defaultdict(dict)
    for port in sorted(wanted, key=lambda each: each.port_id):
        parts[port.network_id].setdefault("guests", []).append(_guest(port))
    for network_id, some in published.items():
        parts[network_id]["published"] = [
            {"channel_id": key, "ports": ports} for key, ports in some.items()
        ]
    return parts


def port_routes(
    connection: sa.Connection, keys: Keys, some: Mapping[str, Channel]
) -> dict[str, dict[str, PortRoute]]:
    """Return the routes to channels' port backends, by channel and port."""
    permitted = port_backends.permitted(connection, some.values())
    ports = {port for each in permitted.values() for port in each}
    hosts = tunnels.link_local_hosts(connection, ports)
    names = {host for each in hosts.values() for host in each}
    endpoints = tunnels.endpoints(connection, keys, names, strict=False)
    return {
        channel_id: {
            port.port_id: _route(
                some[channel_id],
                port,
                [endpoints[x] for x in hosts[port.port_id] if x in endpoints],
            )
            for port in own
        }
        for channel_id, own in permitted.items()
    }


def _route(
    channel: Channel, port: GuestPort, endpoints: Collection[TunnelEndpoint]
) -> PortRoute:
    targets = [
        ticket.Target(
            channel.id, port.network_id, port.port_id, port.ip_address, each
        )
        for each in _tcp_ports(channel, port)
    ]
    return PortRoute(
        network_id=port.network_id,
        ip_address=port.ip_address,
        project_id=port.project_id,
        tunnels=[
            Tunnel(
                address=each.address,
                port=each.port,
                keys={str(x.port): each.target_key(x).hex() for x in targets},
            )
            for each in endpoints
        ],
    )


def _tcp_ports(channel: Channel, port: GuestPort) -> list[int]:
    return sorted(
        {
            number
            for backend in channel.backends
            if backend.port_id == port.port_id
            for number in ([backend.port] if backend.port else channel.ports)
        }
    )


def _guest(port: GuestPort) -> Fields:
    fields = {
        "port_id": port.port_id,
        "ip_address": port.ip_address,
        "project_id": port.project_id,
        "instance_id": port.instance_id,
        "macs": port.macs.split(),
    }
    return {name: value for name, value in fields.items() if value}
