"""The guests' ports that can be dialled, as the inventory last had them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.observed import guest_ports
from channelsvc.model.observed.network import Network


class GuestPort(NamedTuple):
    """A row of ``guest_ports``. It is never one of Neutron's own, or ours."""

    network_id: str
    port_id: str
    project_id: str
    instance_id: str | None
    #: The one of its fixed IPs that is dialled.
    ip_address: str
    #: Those that may answer there, with spaces between; empty if unknown.
    macs: str
    #: Where it is plugged, if the inventory says.
    host: str | None


def listed_in(network: Network) -> list[GuestPort]:
    """Return those of a network's ports that have an owner and an address."""
    return [
        GuestPort(
            network.id,
            port.id,
            port.project_id,
            port.instance_id,
            address,
            " ".join(port.macs_at(address)),
            port.host,
        )
        for port in (*network.ports, *network.unbound_ports)
        if port.project_id and (address := port.dialled_address)
    ]


def get(connection: sa.Connection, port_id: str) -> GuestPort | None:
    return get_many(connection, [port_id]).get(port_id)


def get_many(
    connection: sa.Connection, port_ids: Iterable[str]
) -> dict[str, GuestPort]:
    found = _where(connection, guest_ports.c.port_id, port_ids)
    return {each.port_id: each for each in found}


def of_server(connection: sa.Connection, server_id: str) -> list[GuestPort]:
    return _where(connection, guest_ports.c.instance_id, [server_id])


def on_networks(
    connection: sa.Connection, network_ids: Iterable[str]
) -> list[GuestPort]:
    return _where(connection, guest_ports.c.network_id, network_ids)


def _where(
    connection: sa.Connection, column: sa.Column[Any], values: Iterable[str]
) -> list[GuestPort]:
    rows = batched.select(connection, column, values)
    return sorted(map(GuestPort._make, rows), key=lambda each: each[:2])
