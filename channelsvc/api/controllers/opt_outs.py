"""The handlers for opt-outs."""

from pydantic import Field
import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import reads, writes
from channelsvc.api.operations import lookup
from channelsvc.api.schema import paging
from channelsvc.api.schema.route import Reply
from channelsvc.db.intent import opt_outs
from channelsvc.model import text
from channelsvc.model.intent.opt_out import OptOut
from channelsvc.policies import opt_out as policy


class OptOutQuery(paging.Page):
    SORT_KEYS = NAMES = "network_name", "channel_name"
    IDS = "channel_id", "network_id", "project_id"

    channel_id: text.Uuid | None = Field(None, description="Of this channel.")
    network_id: text.Uuid | None = Field(None, description="Of this network.")
    project_id: text.ProjectId | None = Field(
        None, description="Of this project's networks."
    )


def index(context: RequestContext, query: OptOutQuery) -> Reply:
    """List opt-outs.

    Unbinding a channel that a rule wants makes one. Lists those of the
    project's networks. An admin sees all.
    """
    context.access.require(policy.SHOW)
    table = opt_outs.NAMED
    visible = table.c.project_id == context.access.project_id
    if context.access.may(policy.LIST_ALL_PROJECTS):
        visible = sa.true()
    with context.reading() as connection:
        page, marker = query.fetch(connection, table, opt_outs.find, visible)
    return Reply(page, marker=marker)


@reads
def show(context: RequestContext, opt_out_id: str) -> Reply:
    """Show an opt-out."""
    return Reply(_find(context, opt_out_id))


@writes
def delete(context: RequestContext, opt_out_id: str) -> None:
    """Undo an opt-out.

    If a rule wants the channel on the network, it binds it before this
    answers.
    """
    found = _find(context, opt_out_id)
    context.access.require(policy.DELETE, found.project_id)
    opt_outs.remove(context.connection, found.network_id, found.channel_id)
    context.uow.record("opt_out", "delete", found)
    context.uow.resolve([found.network_id])


def _find(context: RequestContext, opt_out_id: str) -> OptOut:
    found = opt_outs.get(context.connection, opt_out_id)
    if found and context.access.may(policy.SHOW, found.project_id):
        return found
    raise lookup.missing("opt-out", opt_out_id)
