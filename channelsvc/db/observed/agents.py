"""Queries on agents. An agent's row is created by its first report."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.observed import agent_anchors, agents
from channelsvc.model.observed.agent import Agent
from channelsvc.model.observed.gateway_pool import RELAY_DOWN_ANCHOR
from channelsvc.model.observed.metadata_port import SERVING_ANCHOR


def from_row(row: sa.Row[Any]) -> Agent:
    fields = row._asdict()
    fields |= {"interval": row.report_interval, "drain": bool(row.drain)}
    return Agent.model_validate(fields, extra="ignore")


def find(
    connection: sa.Connection, query: sa.Select[Any] | None = None
) -> list[Agent]:
    """Run a query for whole rows of ``agents``; by default, list them all."""
    if query is None:
        query = agents.select().order_by(agents.c.host)
    return [from_row(row) for row in connection.execute(query)]


def count(connection: sa.Connection) -> int:
    query = sa.select(sa.func.count()).select_from(agents)
    return connection.execute(query).scalar_one()


def behind(connection: sa.Connection) -> set[str]:
    """Return the hosts that have sent no full report since one was lost."""
    query = sa.select(agents.c.host).where(agents.c.report_sequence.is_(None))
    return set(connection.scalars(query))


def get(connection: sa.Connection, host: str) -> Agent | None:
    query = agents.select().where(agents.c.host == host)
    return next(iter(find(connection, query)), None)


def delete(connection: sa.Connection, host: str) -> None:
    """Forget a host and its reports, until it reports again."""
    connection.execute(agents.delete().where(agents.c.host == host))


def mark_alive(
    connection: sa.Connection, hosts: Iterable[str], at: float
) -> None:
    """Record the heartbeats of those hosts that have reported."""
    earlier = agents.update().where(agents.c.reported_at < at)
    update = earlier.values(reported_at=at)
    batched.execute(connection, update, agents.c.host, hosts)


def set_drain(connection: sa.Connection, host: str, drain: bool) -> None:
    this_host = agents.update().where(agents.c.host == host)
    connection.execute(this_host.values(drain=drain))


def serving_metadata(connection: sa.Connection) -> set[str]:
    """Return the hosts whose agents have ``serve_metadata``."""
    return _reporting(connection, SERVING_ANCHOR)


def relay_down(connection: sa.Connection) -> set[str]:
    """Return the gateways whose agents say that their relays are down."""
    return _reporting(connection, RELAY_DOWN_ANCHOR)


def _reporting(connection: sa.Connection, anchor: str) -> set[str]:
    query = sa.select(agent_anchors.c.host).filter_by(anchor=anchor)
    return set(connection.scalars(query))


def gateways(connection: sa.Connection) -> dict[str, Agent]:
    """Return the agents that offer to be gateways, alive or not, by host."""
    query = agents.select().where(agents.c.gateway)
    return {agent.host: agent for agent in find(connection, query)}
