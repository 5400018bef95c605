"""Which hosts a hint concerns.

A host asks for its plan before it reports the anchor that it asked by, so a
change can fall in between. :func:`route` runs after a change's commit and
:func:`missed` after a report's, so at least one of them sees the other's rows.
"""

import collections
from collections.abc import Iterable, Sequence
import time

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.engine import Database
from channelsvc.db.observed import agents as agent_queries
from channelsvc.db.observed import networks as network_queries
from channelsvc.db.tables.observed import (
    agent_anchors,
    agents,
    network_anchors,
    network_hosts,
    networks,
)
from channelsvc.model.intent.rpc import EVERY_SERVER, HOLDS_QUEUES_ANCHOR
from channelsvc.model.observed import metadata_port
from channelsvc.model.observed.agent import MISSED_REPORTS
from channelsvc.model.observed.network import gateway_anchor
from channelsvc.model.wire.hint import NetworkRevision, Routed
from channelsvc.model.wire.report import (
    KEEPS_ANY_ANCHOR,
    KEPT_PREFIX,
    SUMMARY_ANCHOR,
    Report,
)

#: A change is broadcast if it concerns more hosts than this, and most of all.
MANY_HOSTS = 20
#: Seconds. A host that missed an older change has it from its resync.
RECENT = 300
#: Seconds after an agent counts as gone for which it is still sent hints. Its
#: queue never expires, so this is what bounds it.
TOLD_FOR = 1800

_LISTENING = sa.select(agents.c.host).where(
    sa.bindparam("now", callable_=time.time) - agents.c.reported_at
    < MISSED_REPORTS * agents.c.report_interval + TOLD_FOR
)
_NAMED = batched.Lookup(_LISTENING, agents.c.host)
_AT_ANCHORS = batched.Lookup(
    _LISTENING.add_columns(agent_anchors.c.anchor).join(agent_anchors),
    agent_anchors.c.anchor,
)
_ON_NETWORKS = batched.Lookup(
    _LISTENING.add_columns(network_hosts.c.network_id).join(
        network_hosts, network_hosts.c.host == agents.c.host
    ),
    network_hosts.c.network_id,
)
# SQL cannot say which plans these have: a report was lost, or left that out.
_UNSURE = sa.union(
    _LISTENING.where(agents.c.report_sequence.is_(None)),
    _LISTENING.join(agent_anchors).filter_by(anchor=KEEPS_ANY_ANCHOR),
).limit(MANY_HOSTS + 1)


def route(database: Database, changes: list[NetworkRevision]) -> Routed:
    """Sort changes by host, each with the anchors that the host may have."""
    routed: Routed = collections.defaultdict(list)
    with database.reading() as connection:
        anywhere = set(connection.scalars(_UNSURE))
        if len(anywhere) > MANY_HOSTS:
            return {None: changes}
        holders = _holders(connection, changes)
        expected = _expected(connection, (x.network_id for x in changes))
        fleet = 0
        for change in changes:
            hosts = collections.defaultdict(list)
            for anchor in change.anchors:
                for host in holders[anchor]:
                    hosts[host].append(anchor)
            others = expected[change.network_id] | holders[_kept(change)]
            for host in others - hosts.keys() | anywhere:
                hosts[host] = change.anchors
            if len(hosts) > MANY_HOSTS:
                fleet = fleet or agent_queries.count(connection)
                if 2 * len(hosts) > fleet:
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
    if HOLDS_QUEUES_ANCHOR in anchors:
        anchors.add(EVERY_SERVER)
    if not anchors:
        return []
    since = network_queries.least_revision() - RECENT * 10**6
    key = network_anchors.c.anchor
    recent = sa.select(networks.c.id, networks.c.revision).where(
        networks.c.revision > since
    )
    query = recent.add_columns(key).join(network_anchors)
    kept = {x for x in anchors if x.startswith(KEPT_PREFIX)}
    kept_ids = (each.removeprefix(KEPT_PREFIX) for each in kept)
    found = collections.defaultdict(list)
    with database.reading() as connection:
        for row in batched.execute(connection, query, key, anchors - kept):
            found[row.id, row.revision].append(row.anchor)
        for row in batched.execute(
            connection, recent, networks.c.id, kept_ids
        ):
            found.setdefault((row.id, row.revision), [])
    return [
        NetworkRevision(network_id=network_id, revision=revision, anchors=own)
        for (network_id, revision), own in found.items()
    ]


def _kept(change: NetworkRevision) -> str:
    return KEPT_PREFIX + change.network_id


def _expected(
    connection: sa.Connection, network_ids: Iterable[str]
) -> collections.defaultdict[str, set[str]]:
    """Return the hosts that the inventory gives, whose reports may be late."""
    found = collections.defaultdict(set)
    for host, network_id in _ON_NETWORKS(connection, network_ids):
        found[network_id].add(host)
    return found


def _holders(
    connection: sa.Connection, changes: Sequence[NetworkRevision]
) -> collections.defaultdict[str, set[str]]:
    """Return the hosts that have each of the changes' anchors."""
    wanted = {x for each in changes for x in (*each.anchors, _kept(each))}
    found = collections.defaultdict(set)
    for host, anchor in _AT_ANCHORS(connection, wanted):
        found[anchor].add(host)
    if EVERY_SERVER in wanted:
        # Older agents, which take no summaries, do not say if they ask by it.
        asks = _reports(HOLDS_QUEUES_ANCHOR) | ~_reports(SUMMARY_ANCHOR)
        found[EVERY_SERVER].update(connection.scalars(_LISTENING.where(asks)))
    named = {x: host for x in wanted if (host := _host_named_by(x))}
    rows = _NAMED(connection, named.values())
    hosts = {row.host for row in rows}
    for anchor, host in named.items():
        if host in hosts:
            found[anchor].add(host)
    return found


def _reports(anchor: str) -> sa.Exists:
    return sa.exists().where(
        agent_anchors.c.host == agents.c.host, agent_anchors.c.anchor == anchor
    )


def _host_named_by(anchor: str) -> str | None:
    """These anchors are not reported, since they say whose they are."""
    if anchor.startswith(metadata_port.HOST_PREFIX):
        return anchor.split(":", 2)[2]
    host = anchor.removeprefix(gateway_anchor(""))
    return None if host == anchor else host
