"""The guests that inbound channels lead to, and the routes to them."""

from collections.abc import Iterator, Mapping, Sequence
import dataclasses
import ipaddress
import itertools
from typing import Any

import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db.intent import bindings, channels
from channelsvc.db.keys import Keys
from channelsvc.db.observed import placements, tunnels
from channelsvc.db.tables import intent
from channelsvc.db.tables.observed import guest_ports, networks
from channelsvc.host import ticket
from channelsvc.model.intent.binding import Mode
from channelsvc.model.intent.channel import Channel

_BINDINGS, _PORTS = intent.bindings.c, guest_ports.c
#: Rows that are read at a time, since some turn out not to be targets.
_PAGE = 2000


@dataclasses.dataclass(frozen=True, slots=True)
class Target:
    """A guest's Neutron port, which a binding opens to a channel's callers."""

    channel_id: str
    binding_id: str
    mode: Mode
    network_id: str
    #: The network's, which changes with its bindings and its ports.
    revision: int
    port_id: str
    project_id: str
    instance_id: str | None
    ip_address: str
    host: str | None


@dataclasses.dataclass(frozen=True, slots=True)
class Route:
    """A host's tunnel listener, and all that a ticket for it needs."""

    host: str
    address: str
    port: int
    target: ticket.Target
    key: bytes = dataclasses.field(repr=False)


def inbound_channels(connection: sa.Connection) -> list[Channel]:
    """Return the inbound channels that are served, the oldest first."""
    table = intent.channels
    query = table.select().where(
        table.c.settings.contains('"direction":"inbound"'), table.c.enabled
    )
    found = channels.find(
        connection, query.order_by(table.c.created_at, table.c.id)
    )
    return [x for x in found if x.served and x.direction == "inbound"]


def of_channel(
    connection: sa.Connection,
    channel: Channel,
    project_id: str | None = None,
    marker: str | None = None,
    limit: int | None = None,
) -> list[Target]:
    """Return a channel's targets, in the order of their ports' ids.

    :param project_id: only the ports of this project.
    :param marker: only those after this port id.
    """
    if not (channel.served and channel.direction == "inbound"):
        return []
    page = min(limit or _PAGE, _PAGE)

    def pages() -> Iterator[Target]:
        after = marker or ""
        while True:
            query = _query({channel.id: project_id})
            query = query.where(_PORTS.port_id > after).limit(page)
            rows = connection.execute(query).all()
            yield from _admitted(connection, rows)
            if len(rows) < page:
                return
            after = rows[-1].port_id

    return list(itertools.islice(pages(), limit))


def named(
    connection: sa.Connection, name: str, scopes: Mapping[str, str | None]
) -> list[Target]:
    """Return the targets with an instance id, a port id or an address.

    :param scopes: some of :func:`inbound_channels`, by id. Each has the
        project whose ports count, or None for every project.
    """
    if not (scopes and name.isascii() and name.isprintable()):
        return []
    try:
        chosen = _PORTS.ip_address == str(ipaddress.ip_address(name))
    except ValueError:
        name = name.lower()
        chosen = sa.or_(_PORTS.port_id == name, _PORTS.instance_id == name)
    rows = connection.execute(_query(scopes).where(chosen)).all()
    return list(_admitted(connection, rows))


def routes(
    connection: sa.Connection, keys: Keys, target: Target, port: int
) -> list[Route]:
    """Return the routes to one TCP port of a target, the best first.

    :raises KeysError: if there are hosts to try, and none of their keys can
        be decrypted.
    """
    return [x for _, x in routes_to_all(connection, keys, [target], [port])]


def routes_to_all(
    connection: sa.Connection,
    keys: Keys,
    found: Sequence[Target],
    ports: Sequence[int],
) -> Iterator[tuple[Target, Route]]:
    """Yield what :func:`routes` gives for each, with far fewer queries."""
    placed = {
        binding_id: [each.host]
        for batch in batches({x.binding_id for x in found if x.mode == "port"})
        for binding_id, each in placements.find(connection, batch).items()
        if each.host
    }
    near = tunnels.link_local_hosts(
        connection, [x for x in found if x.mode != "port"]
    )
    hosts = [
        placed.get(x.binding_id, []) if x.mode == "port" else near[x.port_id]
        for x in found
    ]
    listeners = tunnels.endpoints(
        connection, keys, set(itertools.chain.from_iterable(hosts))
    )
    for target, names in zip(found, hosts, strict=True):
        for port, host in itertools.product(ports, names):
            if each := listeners.get(host):
                wanted = ticket.Target(
                    target.binding_id,
                    target.network_id,
                    target.port_id,
                    target.ip_address,
                    port,
                    target.instance_id or "",
                )
                key = each.target_key(wanted)
                yield target, Route(host, each.address, each.port, wanted, key)


def _query(scopes: Mapping[str, str | None]) -> sa.Select[Any]:
    allowed = (
        sa.and_(
            _BINDINGS.channel_id == channel_id,
            sa.true() if project is None else _PORTS.project_id == project,
        )
        for channel_id, project in scopes.items()
    )
    return (
        sa.select(guest_ports, _BINDINGS.id, networks.c.revision)
        .select_from(guest_ports)
        .join(networks, networks.c.id == _PORTS.network_id)
        .join(intent.bindings, _BINDINGS.scope_id == _PORTS.network_id)
        .where(sa.or_(*allowed), _BINDINGS.decision == "approved")
        .order_by(_PORTS.port_id, _BINDINGS.id)
    )


def _admitted(
    connection: sa.Connection, rows: Sequence[sa.Row[Any]]
) -> Iterator[Target]:
    settings = {
        binding_id: example
        for batch in batches({row.id for row in rows})
        for binding_id, _, _, example in bindings.by_example(
            connection, _BINDINGS.id.in_(batch)
        )
    }
    for row in rows:
        binding = settings[row.id]
        if binding.admitted and (
            not binding.port_ids or row.port_id in binding.port_ids
        ):
            yield Target(
                binding.channel_id,
                row.id,
                binding.mode,
                row.network_id,
                row.revision,
                row.port_id,
                row.project_id,
                row.instance_id,
                row.ip_address,
                row.host,
            )
