"""The handlers for agents."""

import time

import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import reads, writes
from channelsvc.api.operations import lookup
from channelsvc.api.schema import paging, views
from channelsvc.api.schema.route import Reply
from channelsvc.db.observed import agents
from channelsvc.db.tables import observed
from channelsvc.model.observed.agent import MISSED_REPORTS, Agent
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
    return Reply([_view(agent, now) for agent in page], marker=marker)


@reads
def show(context: RequestContext, host: str) -> Reply:
    """Show an agent."""
    return Reply(_view(_find(context, host), time.time()))


@writes
def delete(context: RequestContext, host: str) -> None:
    """Forget a retired host, so that it stops counting in statuses.

    An agent that still runs comes back with its next report.
    """
    agent = _find(context, host)
    context.access.require(policy.DELETE)
    context.uow.delete_agent(host)
    context.uow.record("agent", "delete", _view(agent, time.time()))


def _find(context: RequestContext, host: str) -> Agent:
    if context.access.may(policy.SHOW) and (
        agent := agents.get(context.connection, host)
    ):
        return agent
    raise lookup.missing("agent", host)


def _view(agent: Agent, now: float) -> views.AgentView:
    fields = dict(agent) | {"alive": agent.alive(now)}
    # Lax validation turns the Unix times into datetimes, in UTC.
    return views.AgentView.model_validate(fields, strict=False, extra="ignore")
