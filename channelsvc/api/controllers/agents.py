"""The handlers for agents."""

import time

import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import reads, writes
from channelsvc.api.operations import lookup
from channelsvc.api.schema import paging, payload, views
from channelsvc.api.schema.route import Reply
from channelsvc.db.observed import agents, placements
from channelsvc.db.tables import observed
from channelsvc.model import errors
from channelsvc.model.base import quote
from channelsvc.model.observed.agent import MISSED_REPORTS, Agent
from channelsvc.model.observed.gateway_pool import GatewayPool
from channelsvc.policies import agent as policy


class AgentQuery(paging.Page):
    SORT_KEYS = ("host", "version", "created_at")
    NAMES, IDS = ("host", "version"), ()

    host: paging.Text | None = paging.only("this host")
    gateway: bool | None = paging.only("gateways, or only the others")
    alive: bool | None = paging.only("those that report, or only the silent")


def index(context: RequestContext, query: AgentQuery) -> Reply:
    """List agents."""
    context.access.require(policy.SHOW)
    table, now = observed.agents, time.time()
    deadline = table.c.reported_at + MISSED_REPORTS * table.c.report_interval
    alive = {True: deadline >= now, False: deadline < now, None: sa.true()}
    with context.reading() as connection:
        page, marker = query.fetch(
            connection, table, agents.find, sa.true(), alive[query.alive]
        )
        return Reply(_views(connection, page, now), marker=marker)


@reads
def show(context: RequestContext, host: str) -> Reply:
    """Show an agent."""
    return Reply(_view(context, _find(context, host)))


@writes
def update(
    context: RequestContext, host: str, body: payload.Document
) -> Reply:
    """Drain a gateway, or stop draining it.

    Each of its ports moves to another gateway, which cuts that port's
    connections. One with nowhere to go stays, and is served as before. Watch
    ``port_count``. No port moves back when the drain ends.
    """
    agent = _find(context, host)
    context.access.require(policy.UPDATE)
    wanted = payload.patched(views.AgentUpdate, agent, body, context.version)
    if wanted.drain and not (agent.gateway or agent.drain):
        raise errors.Conflict(
            f"drain: {quote(host)} is not a gateway, so it has no ports to "
            "move; link-local bindings are served wherever their guests are"
        )
    agents.set_drain(context.connection, host, wanted.drain)
    view = _view(context, _find(context, host))
    if wanted.drain != agent.drain:
        context.uow.record("agent", "update", view)
    return Reply(view)


@writes
def delete(context: RequestContext, host: str) -> None:
    """Forget a retired host, so that it stops counting in statuses.

    An agent that still runs comes back with its next report.
    """
    agent = _find(context, host)
    context.access.require(policy.DELETE)
    view = _view(context, agent)
    context.uow.delete_agent(host)
    context.uow.record("agent", "delete", view)


def _find(context: RequestContext, host: str) -> Agent:
    if context.access.may(policy.SHOW) and (
        agent := agents.get(context.connection, host)
    ):
        return agent
    raise lookup.missing("agent", host)


def _drain_detail(agent: Agent, pool: GatewayPool) -> str:
    if not (agent.drain and pool.load.get(agent.host)):
        return ""
    if not pool.live():
        return (
            "no other gateway is running undrained, so its ports stay until "
            "one is"
        )
    if not pool.serving():
        return (
            "each other gateway's relay is down, so its ports stay until one "
            "is up"
        )
    return (
        "its ports are moving, which cuts their connections; one that Neutron "
        "can bind to no other gateway stays"
    )


def _view(context: RequestContext, agent: Agent) -> views.AgentView:
    return _views(context.connection, [agent], time.time())[0]


def _views(
    connection: sa.Connection, found: list[Agent], now: float
) -> list[views.AgentView]:
    pool = GatewayPool(
        agents.gateways(connection),
        placements.load(connection),
        now,
        agents.relay_down(connection),
    )
    serving = agents.serving_metadata(connection)

    def view(agent: Agent) -> views.AgentView:
        fields = dict(agent) | {
            "alive": agent.alive(now),
            "drain_detail": _drain_detail(agent, pool),
            "port_count": pool.load.get(agent.host, 0),
            "serve_metadata": agent.host in serving,
        }
        # Lax validation turns the Unix times into datetimes, in UTC.
        return views.AgentView.model_validate(
            fields, strict=False, extra="ignore"
        )

    return list(map(view, found))
