"""The handlers for opt-outs."""

from pydantic import Field
import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import reads, writes
from channelsvc.api.operations import extents, lookup
from channelsvc.api.schema import paging, payload
from channelsvc.api.schema.route import Reply
from channelsvc.db.intent import opt_outs
from channelsvc.model import errors, text
from channelsvc.model.base import Model
from channelsvc.model.intent.opt_out import SEPARATOR, OptOut
from channelsvc.policies import binding as binding_policy
from channelsvc.policies import opt_out as policy


class OptOutQuery(paging.Page):
    SORT_KEYS = NAMES = "network_name", "channel_name"
    IDS = "channel_id", "network_id", "project_id"

    channel_id: text.Uuid | None = Field(None, description="Of this channel.")
    network_id: text.Uuid | None = Field(None, description="Of this network.")
    project_id: text.ProjectId | None = Field(
        None, description="Of this project's networks."
    )


class NewOptOut(Model):
    """A channel to keep rules from binding to a network."""

    channel_id: text.Uuid = Field(description="The channel.")
    network_id: text.Uuid = Field(description="The network.")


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
def create(context: RequestContext, body: payload.Document) -> Reply:
    """Opt a network out of a channel, even before a rule wants it there.

    A binding that an optional rule made is deleted. It takes the same right
    as unbinding.
    """
    spec = payload.parse(NewOptOut, body)
    channel = lookup.channel(context, spec.channel_id)
    network = lookup.network(context, spec.network_id)
    context.access.require(binding_policy.DELETE, network.project_id)
    extents.of_network(context, network.id, network.project_id)
    extents.of_use(context, channel)
    opt_out_id = network.id + SEPARATOR + channel.id
    if opt_outs.get(context.connection, opt_out_id):
        raise errors.Conflict(
            f"network {network.id} has opted out of channel "
            f"{channel.name!r} already"
        )
    opt_outs.add(context.connection, network.id, channel.id)
    made = _find(context, opt_out_id)
    context.uow.record("opt_out", "create", made)
    context.uow.resolve([network.id])
    return Reply(made)


@writes
def delete(context: RequestContext, opt_out_id: str) -> None:
    """Undo an opt-out.

    If a rule wants the channel on the network, it binds it before this
    answers.
    """
    found = _find(context, opt_out_id)
    context.access.require(policy.DELETE, found.project_id)
    extents.of_network(context, found.network_id, found.project_id)
    opt_outs.remove(context.connection, found.network_id, found.channel_id)
    context.uow.record("opt_out", "delete", found)
    context.uow.resolve([found.network_id])


def _find(context: RequestContext, opt_out_id: str) -> OptOut:
    found = opt_outs.get(context.connection, opt_out_id)
    if found and context.access.may(policy.SHOW, found.project_id):
        return found
    raise lookup.missing("opt-out", opt_out_id)
