"""Which hosts a hint concerns.

A host asks for its plan before it reports the anchor that it asked by, so a
change can fall in between. :func:`route` runs after a change's commit and
:func:`missed` after a report's, so at least one of them sees the other's rows.
"""

import collections
from collections.abc import Iterable
import time

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.engine import Database
from channelsvc.db.observed import agents as agent_queries
from channelsvc.db.observed import networks as network_queries
from channelsvc.db.observed.reports import RETIRED_AFTER
from channelsvc.db.tables.observed import (
    agent_anchors,
    agents,
    network_anchors,
    networks,
)
from channelsvc.model.intent.rpc import EVERY_SERVER
from channelsvc.model.observed import metadata_port
from channelsvc.model.observed.network import gateway_anchor
from channelsvc.model.wire.hint import NetworkRevision, Routed
from channelsvc.model.wire.report import Report

#: A change is broadcast if it concerns more hosts than this, and most of all.
MANY_HOSTS = 20
#: Seconds. A host that missed an older change has it from its resync.
RECENT = 300


def route(database: Database, changes: list[NetworkRevision]) -> Routed:
    """Sort changes by host, each with only the anchors that the host has."""
    routed: Routed = collections.defaultdict(list)
    with database.reading() as connection:
        holders = _holders(connection, (x for c in changes for x in c.anchors))
        fleet = 0
        for change in changes:
            hosts = collections.defaultdict(list)
            for anchor in change.anchors:
                for host in holders[anchor]:
                    hosts[host].append(anchor)
            most = False
            if len(hosts) > MANY_HOSTS:
                fleet = fleet or agent_queries.count(connection)
                most = 2 * len(hosts) > fleet
            # No host reports that it keeps queues for servers elsewhere.
            if most or EVERY_SERVER in change.anchors:
                routed[None].append(change)
                continue
            for host, own in hosts.items():
                routed[host].append(change.model_copy(update={"anchors": own}))
    return routed


def missed(database: Database, report: Report) -> list[NetworkRevision]:
    """Return the recent changes at the anchors that a stored report adds."""
    anchors = set(report.anchors)
    if metadata_port.SERVING_ANCHOR in anchors:
        anchors |= metadata_port.host_anchors(report.host)
    if not anchors:
        return []
    since = network_queries.least_revision() - RECENT * 10**6
    key = network_anchors.c.anchor
    query = (
        sa.select(networks.c.id, networks.c.revision, key)
        .join(network_anchors)
        .where(networks.c.revision > since)
    )
    found = collections.defaultdict(list)
    with database.reading() as connection:
        for row in batched.execute(connection, query, key, anchors):
            found[row.id, row.revision].append(row.anchor)
    return [
        NetworkRevision(network_id=network_id, revision=revision, anchors=own)
        for (network_id, revision), own in found.items()
    ]


def _holders(
    connection: sa.Connection, anchors: Iterable[str]
) -> collections.defaultdict[str, set[str]]:
    """Return the hosts that ask for plans by each anchor.

    Retired hosts are left out, or their queues would grow without end.
    """
    wanted = set(anchors)
    current = agents.c.reported_at > time.time() - RETIRED_AFTER
    key = agent_anchors.c.anchor
    query = sa.select(key, agents.c.host).join(agents).where(current)
    found = collections.defaultdict(set)
    for anchor, host in batched.execute(connection, query, key, wanted):
        found[anchor].add(host)
    named = {x: host for x in wanted if (host := _host_named_by(x))}
    known = sa.select(agents.c.host).where(current)
    rows = batched.execute(connection, known, agents.c.host, named.values())
    hosts = {row.host for row in rows}
    for anchor, host in named.items():
        if host in hosts:
            found[anchor].add(host)
    return found


def _host_named_by(anchor: str) -> str | None:
    """These anchors are not reported, since they say whose they are."""
    if anchor.startswith(metadata_port.HOST_PREFIX):
        return anchor.split(":", 2)[2]
    host = anchor.removeprefix(gateway_anchor(""))
    return None if host == anchor else host
