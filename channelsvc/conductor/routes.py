"""Keeps the routes to port backends in step with what hosts say."""

import sqlalchemy as sa

from channelsvc.db.engine import Database
from channelsvc.db.intent import port_backends
from channelsvc.db.observed import agents, networks, tunnels
from channelsvc.model.observed.network import OVN_ANCHOR_PREFIX
from channelsvc.model.wire.hint import Hint
from channelsvc.model.wire.report import SUMMARY_ANCHOR, Report
from channelsvc.model.wire.tunnel import TunnelEndpoint


def register(
    database: Database, host: str, endpoint: TunnelEndpoint | None
) -> Hint | None:
    """Store or remove a host's tunnel listener; return the hint to cast.

    Return None for a host that has not reported. It registers again then.
    """
    keys = database.keys
    with database.reading() as connection:
        found = tunnels.endpoints(connection, keys, [host], strict=False)
        if endpoint and found.get(host) == endpoint:
            return Hint()

    def work(connection: sa.Connection) -> Hint | None:
        if not agents.get(connection, host):
            return None
        tunnels.replace(connection, keys, host, endpoint)
        return _renew(connection, port_backends.through_host(connection, host))

    return database.change(work)


def renew_after(database: Database, report: Report) -> Hint:
    """Renew the routes that a stored report's sites may have changed."""
    # Under OVN a route follows the port's host, whatever the sites are.
    anchors = [
        each
        for each in (*report.anchors, *report.lost_anchors)
        if not each.startswith(OVN_ANCHOR_PREFIX) and each != SUMMARY_ANCHOR
    ]
    if not anchors:
        return Hint()
    with database.reading() as connection:
        channel_ids = port_backends.at_anchors(connection, anchors)
    if not channel_ids:
        return Hint()
    return database.change(lambda connection: _renew(connection, channel_ids))


def _renew(connection: sa.Connection, channel_ids: set[str]) -> Hint:
    callers = port_backends.callers_of(connection, channel_ids)
    return networks.bump(connection, callers)
