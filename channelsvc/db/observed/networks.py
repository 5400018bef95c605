"""Networks: their revisions, and the reads that the API needs."""

import collections
from collections.abc import Iterable, Sequence
import contextlib
import time
from typing import Any

import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db import batched
from channelsvc.db.tables.observed import (
    network_anchors,
    network_documents,
    network_servers,
    network_tags,
    networks,
    placements,
)
from channelsvc.model.intent import rpc
from channelsvc.model.observed import metadata_port
from channelsvc.model.observed.network import (
    Network,
    NetworkSummary,
    gateway_anchor,
)
from channelsvc.model.observed.traits import Traits
from channelsvc.model.wire.hint import Hint, NetworkRevision
from channelsvc.model.wire.plan import NetworkPlan

_LOCKED = batched.Lookup(
    sa.select(networks.c.id).order_by(networks.c.id).with_for_update(),
    networks.c.id,
)
_REVISIONS = batched.Lookup(
    sa.select(networks.c.id, networks.c.revision), networks.c.id
)
_GATEWAYS = batched.Lookup(
    sa.select(placements.c.network_id, placements.c.host)
    .where(placements.c.host.is_not(None))
    .distinct(),
    placements.c.network_id,
)
_TAGS = batched.Lookup(
    network_tags.select().order_by(
        network_tags.c.network_id, network_tags.c.position
    ),
    network_tags.c.network_id,
)


def least_revision() -> int:
    """Return the lowest value for a new revision: the time in microseconds.

    A plain counter would repeat itself, with other content, after a network
    is removed and added again or the database is restored from a backup.
    """
    return time.time_ns() // 1000


def lock(connection: sa.Connection, network_ids: Iterable[str]) -> list[str]:
    """Lock networks in order until the commit; return those that exist."""
    return [row.id for row in _LOCKED(connection, network_ids)]


def bump(
    connection: sa.Connection, network_ids: Iterable[str], at_least: int = 0
) -> Hint:
    """Mark networks' plans as changed; return the hint to cast on commit."""
    floor = max(least_revision(), at_least)
    revision = sa.case(
        (networks.c.revision < floor, sa.literal(floor, sa.BigInteger)),
        else_=networks.c.revision + 1,
    )
    changes = []
    for batch in batches(lock(connection, network_ids)):
        chosen = networks.c.id.in_(batch)
        connection.execute(
            networks.update().where(chosen).values(revision=revision)
        )
        found = anchors(connection, batch)
        changes += [
            NetworkRevision(network_id=key, revision=new, anchors=found[key])
            for key, new in _REVISIONS(connection, batch)
        ]
    return Hint(changes=changes)


def anchors(
    connection: sa.Connection,
    network_ids: Sequence[str],
    for_host: str | None = None,
) -> dict[str, list[str]]:
    """Return each network's anchors, those of its gateways included.

    :param for_host: leave out the anchor that each other host has there.
    """
    found = collections.defaultdict(list)
    owner, name = network_anchors.c.network_id, network_anchors.c.anchor
    rows = network_anchors.select()
    if for_host is not None:
        own = name.in_(sorted(metadata_port.host_anchors(for_host)))
        rows = rows.where(own | ~name.startswith(metadata_port.HOST_PREFIX))
    for key, anchor in batched.execute(connection, rows, owner, network_ids):
        found[key].append(anchor)
    for row in _GATEWAYS(connection, network_ids):
        found[row.network_id].append(gateway_anchor(row.host))
    return found


def summaries(
    connection: sa.Connection, query: sa.Select[Any]
) -> list[NetworkSummary]:
    """Run a query for whole rows of ``networks``, and add the tags."""
    rows = connection.execute(query.where(~networks.c.is_server)).all()
    return _with_tags(connection, rows)


def _with_tags(
    connection: sa.Connection, rows: Sequence[sa.Row[Any]]
) -> list[NetworkSummary]:
    tags = collections.defaultdict(list)
    for tag in _TAGS(connection, (row.id for row in rows)):
        tags[tag.network_id].append(tag.tag)
    return [
        NetworkSummary.model_validate(
            row._asdict() | {"tags": tags[row.id]}, extra="ignore"
        )
        for row in rows
    ]


def summaries_of(
    connection: sa.Connection, network_ids: Iterable[str]
) -> list[NetworkSummary]:
    """Return those of the networks that exist, without their ports."""
    rows = batched.select(connection, networks.c.id, network_ids)
    return _with_tags(connection, [row for row in rows if not row.is_server])


def summary(
    connection: sa.Connection, network_id: str
) -> NetworkSummary | None:
    """Return a network without its ports, or None."""
    return next(iter(summaries_of(connection, [network_id])), None)


def get(connection: sa.Connection, network_id: str) -> Network | None:
    """Return a network with its subnets and ports, or None."""
    return get_many(connection, [network_id]).get(network_id)


def get_many(
    connection: sa.Connection, network_ids: Iterable[str]
) -> dict[str, Network]:
    """Return those of the networks that exist and can be read, by id."""
    found = {}
    for key, document in documents(connection, network_ids).items():
        with contextlib.suppress(ValueError):
            found[key] = Network.model_validate_json(document)
    return found


def documents(
    connection: sa.Connection,
    network_ids: Iterable[str],
    column: sa.Column[str] = network_documents.c.inventory,
) -> dict[str, str]:
    """Return one of the JSON documents of each network, unparsed."""
    key = network_documents.c.network_id
    query = sa.select(key, column)
    return dict(batched.execute(connection, query, key, network_ids))


def needing_port_mode(
    connection: sa.Connection, network_ids: Sequence[str]
) -> set[str]:
    """Return those where some guests cannot reach the link-local address."""
    traits = anchors(connection, network_ids)
    return {
        row.id
        for row in batched.select(connection, networks.c.id, network_ids)
        # With no digest, the obstacle is only that the copy is unreadable.
        if (row.obstacle and row.digest)
        or Traits.from_anchors(traits[row.id]).static_subnet
    }


def server_project(connection: sa.Connection, server_id: str) -> str | None:
    """Return the project of a server that has a port in the inventory."""
    rows = batched.select(connection, network_servers.c.server_id, [server_id])
    return next((row.project_id for row in rows), None)


def of_servers(
    connection: sa.Connection, server_ids: Iterable[str]
) -> dict[str, set[str]]:
    """Return the networks on which each server has a port."""
    found = collections.defaultdict(set)
    key = network_servers.c.server_id
    for row in batched.select(connection, key, server_ids):
        found[row.server_id].add(row.network_id)
    return found


def asserted_servers(connection: sa.Connection, network_id: str) -> set[str]:
    """Return the servers that hosts can identify on a network."""
    column = network_documents.c.plan
    document = documents(connection, [network_id], column).get(network_id, "")
    try:
        callers = NetworkPlan.model_validate_json(document).callers
    except ValueError:
        return set()
    return {each.instance_id for each in callers if each.instance_id}


def add_server(
    connection: sa.Connection, server_id: str, project_id: str
) -> None:
    """Create or lock the row in ``networks`` of a server with no network.

    Its bindings are then planned, bumped and hinted like any network's.
    """
    if lock(connection, [server_id]):
        return
    connection.execute(
        networks.insert().values(
            id=server_id,
            name="",
            project_id=project_id,
            shared=False,
            external=False,
            is_server=True,
            obstacle="",
            revision=least_revision(),
            digest="",
            read_at=0,
        )
    )
    both = rpc.server_anchor(server_id), rpc.EVERY_SERVER
    rows = ({"network_id": server_id, "anchor": anchor} for anchor in both)
    batched.insert(connection, network_anchors, rows)
