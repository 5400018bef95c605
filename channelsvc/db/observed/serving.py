"""Which hosts serve which bindings, as far as SQL knows."""

import sqlalchemy as sa

from channelsvc.db.observed import agents as agent_queries
from channelsvc.db.observed import summaries
from channelsvc.db.tables.intent import bindings
from channelsvc.db.tables.observed import (
    agent_anchors,
    agents,
    binding_reports,
    binding_summaries,
    network_anchors,
    placements,
)
from channelsvc.model.observed.agent import Agent


def hosts_of(connection: sa.Connection, channel_id: str) -> list[Agent]:
    """Return the agents of the hosts that may have a channel's connections.

    Those are the hosts that have reported on one of its bindings, and those
    that should serve one and may have begun to.
    """
    ours = bindings.c.channel_id == channel_id
    hosts = sa.union(
        *(
            each.with_only_columns(each.selected_columns.host).where(ours)
            for each in _pairs()
        )
    )
    found = set(connection.scalars(hosts))
    ids = set(connection.scalars(sa.select(bindings.c.id).where(ours)))
    found |= summaries.hosts_with(connection, ids, but=found)
    query = agents.select().where(agents.c.host.in_(found))
    return agent_queries.find(connection, query.order_by(agents.c.host))


def served_by(host: str) -> sa.ColumnElement[bool]:
    """Return the condition that a host serves a binding, or should."""
    return sa.or_(
        sa.exists().where(
            binding_summaries.c.host == host, summaries.holds(bindings.c.id)
        ),
        *(
            bindings.c.id.in_(
                each.with_only_columns(each.selected_columns.id)
                .where(each.selected_columns.host == host)
                .correlate(None)
            )
            for each in _pairs()
        ),
    )


def _pairs() -> list[sa.Select[str, str]]:
    """Return the queries whose rows are a binding's ``id`` and a ``host``."""
    stated = [
        sa.select(bindings.c.id, table.c.host).join_from(
            bindings, table, table.c.binding_id == bindings.c.id
        )
        for table in (binding_reports, placements)
    ]
    sited = (
        sa.select(bindings.c.id, agent_anchors.c.host)
        .join_from(
            bindings,
            network_anchors,
            network_anchors.c.network_id == bindings.c.scope_id,
        )
        .join(
            agent_anchors, agent_anchors.c.anchor == network_anchors.c.anchor
        )
        .where(
            bindings.c.mode == "link_local", bindings.c.decision == "approved"
        )
    )
    return [*stated, sited]
