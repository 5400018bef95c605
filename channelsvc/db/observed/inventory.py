"""The copy of the inventory, as conductors write it."""

import collections
from collections.abc import Collection, Iterable, Sequence
import dataclasses
from typing import Any, NamedTuple

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.observed import guest_ports, marks
from channelsvc.db.observed import networks as network_queries
from channelsvc.db.tables import observed
from channelsvc.db.tables.intent import bindings, port_backends
from channelsvc.db.tables.observed import (
    network_anchors,
    network_documents,
    network_hosts,
    network_servers,
    network_tags,
    networks,
)
from channelsvc.model.observed import traits
from channelsvc.model.observed.network import Network
from channelsvc.model.wire.plan import NetworkPlan

#: Hosts serve the network: it has a binding, or a channel's backend.
IS_SERVED = sa.or_(
    sa.exists().where(bindings.c.scope_id == networks.c.id),
    networks.c.id.in_(
        sa.select(observed.guest_ports.c.network_id).join(
            port_backends,
            port_backends.c.port_id == observed.guest_ports.c.port_id,
        )
    ),
)


@dataclasses.dataclass(frozen=True)
class NetworkRecord:
    """A network and its JSON documents, prepared before any lock is taken."""

    network: Network
    digest: str
    inventory: str
    plan: str
    ports: list[guest_ports.GuestPort]


class Summary(NamedTuple):
    digest: str
    read_at: float
    #: It has a binding, or a channel's backend.
    served: bool


#: Changes when one of some networks comes, goes, is revised or is invalidated.
Checksum = tuple[object, ...]

_CHECKSUM = (
    sa.func.count(),
    # A whole revision is so large that SQLite's sum would overflow.
    sa.func.sum(networks.c.revision % 2_147_483_647),
    sa.func.count(sa.func.nullif(networks.c.digest, "")),
)
_GROUP = sa.func.substr(
    networks.c.id, sa.literal_column("1"), sa.literal_column("2")
)


def group_of(network_id: str) -> str:
    return network_id[:2]


def checksum(connection: sa.Connection) -> Checksum:
    query = sa.select(*_CHECKSUM).where(~networks.c.is_server)
    return tuple(connection.execute(query).one())


def checksums(connection: sa.Connection) -> dict[str, Checksum]:
    """Return the checksum of each group of networks."""
    query = sa.select(_GROUP, *_CHECKSUM).where(~networks.c.is_server)
    rows = connection.execute(query.group_by(_GROUP))
    return {row[0]: tuple(row[1:]) for row in rows}


def summaries(
    connection: sa.Connection, groups: Collection[str]
) -> dict[str, Summary]:
    query = sa.select(
        networks.c.id, networks.c.digest, networks.c.read_at, IS_SERVED
    ).where(~networks.c.is_server, _GROUP.in_(sorted(groups)))
    return {
        key: Summary(digest, read_at, bool(served))
        for key, digest, read_at, served in connection.execute(query)
    }


def versions(
    connection: sa.Connection, network_ids: Iterable[str]
) -> dict[str, sa.Row[Any]]:
    """Return the rows, with ``digest`` and ``read_at``, that are in SQL."""
    query = networks.select().where(~networks.c.is_server)
    rows = batched.execute(connection, query, networks.c.id, network_ids)
    return {row.id: row for row in rows}


def network_ids(connection: sa.Connection) -> list[str]:
    """Return the inventory's networks, the least recently read first."""
    query = sa.select(networks.c.id).where(~networks.c.is_server)
    return list(connection.scalars(query.order_by(networks.c.read_at)))


def bound(connection: sa.Connection, network_ids: Iterable[str]) -> set[str]:
    """Return those of the networks that have a binding or a backend."""
    query = sa.select(networks.c.id).where(IS_SERVED)
    rows = batched.execute(connection, query, networks.c.id, network_ids)
    return {row.id for row in rows}


def store(
    connection: sa.Connection, records: Sequence[NetworkRecord], read_at: float
) -> None:
    """Add or replace networks. The caller must bump their revisions."""
    rows = {record.network.id: _row(record, read_at) for record in records}
    existing = network_queries.lock(connection, rows)
    added = sorted(rows.keys() - existing)
    first_rows = (rows[key] | {"id": key, "revision": 0} for key in added)
    batched.insert(connection, networks, first_rows)
    batched.update(connection, networks, {key: rows[key] for key in existing})
    parts: dict[sa.Table, list[batched.Row]] = collections.defaultdict(list)
    for record in records:
        owner = {"network_id": record.network.id}
        for table, some in _parts(record).items():
            parts[table] += [row | owner for row in some]
    for table, some in parts.items():
        batched.delete(connection, table.c.network_id, existing)
        batched.insert(connection, table, some)


def _row(record: NetworkRecord, read_at: float) -> batched.Row:
    fields = {"name", "project_id", "shared", "external", "obstacle"}
    return record.network.model_dump(include=fields) | {
        "is_server": False,
        "digest": record.digest,
        "read_at": read_at,
    }


def _parts(record: NetworkRecord) -> dict[sa.Table, list[batched.Row]]:
    network = record.network
    servers = {
        port.instance_id: port.project_id
        for port in network.ports
        if port.instance_id
    }
    return {
        network_documents: [
            {"inventory": record.inventory, "plan": record.plan}
        ],
        observed.guest_ports: [each._asdict() for each in record.ports],
        network_tags: [
            {"position": position, "tag": tag}
            for position, tag in enumerate(network.tags)
        ],
        network_anchors: [
            {"anchor": each} for each in traits.stored_anchors(network)
        ],
        network_hosts: [
            {"host": host, "idle": host in network.idle_hosts}
            for host in network.hosts
        ],
        network_servers: [
            {"server_id": server_id, "project_id": project_id}
            for server_id, project_id in servers.items()
        ],
    }


def touch(
    connection: sa.Connection, network_ids: Iterable[str], read_at: float
) -> None:
    """Note that networks were read and had not changed."""
    update = networks.update().values(read_at=read_at)
    batched.execute(connection, update, networks.c.id, network_ids)


def unreadable(
    connection: sa.Connection, network_ids: Sequence[str]
) -> list[str]:
    """Return those of the networks whose copies this release cannot read."""
    found = []
    key = network_documents.c.network_id
    for row in batched.select(connection, key, network_ids):
        try:
            Network.model_validate_json(row.inventory)
            NetworkPlan.model_validate_json(row.plan)
        except ValueError:
            found.append(row.network_id)
    return found


def invalidate(connection: sa.Connection, network_ids: Iterable[str]) -> None:
    """Mark copies as unusable, so that the next sync replaces them."""
    update = networks.update().values(
        digest="", obstacle="this release cannot read its copy of the network"
    )
    batched.execute(connection, update, networks.c.id, network_ids)


def remove(connection: sa.Connection, network_ids: Iterable[str]) -> None:
    """Delete networks, and with them their bindings."""
    batched.delete(connection, networks.c.id, network_ids)


def mark_listed_servers(
    connection: sa.Connection, network_ids: Iterable[str]
) -> None:
    """Remember the bound servers of networks that are about to be replaced."""
    column = network_servers.c.server_id
    query = sa.select(column).where(
        sa.exists().where(bindings.c.server_id == column)
    )
    key = network_servers.c.network_id
    rows = batched.execute(connection, query, key, network_ids)
    marks.LISTED.put(connection, {row.server_id: "" for row in rows})


def unbound_servers(connection: sa.Connection) -> list[str]:
    """Return the rows made for servers that no longer have a binding."""
    query = sa.select(networks.c.id).where(networks.c.is_server, ~IS_SERVED)
    return list(connection.scalars(query))
