"""What each kind of change must lock. A handler says so before it writes.

A project's lock guards its quota's counts, its delegated channels with their
shares, and the bindings, claims and opt-outs on its networks. All else that
those changes read is written only under the whole lock.
"""

from channelsvc.api.context.request_context import RequestContext
from channelsvc.db import batched
from channelsvc.db.intent import port_backends, rules
from channelsvc.db.locks import Extent
from channelsvc.db.tables import intent, observed
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.channel import Channel


def of_network(
    context: RequestContext, network_id: str, project_id: str
) -> None:
    """For a change of a network's bindings that brings in no channel."""
    context.uow.stay_within(
        Extent(frozenset([project_id]), frozenset([network_id]))
    )


def of_use(context: RequestContext, channel: Channel) -> None:
    """For a new row that refers to a channel, which its owner may change."""
    if channel.delegated:
        context.uow.stay_within(Extent(frozenset([channel.project_id])))


def of_binding(context: RequestContext, binding: Binding) -> None:
    """Aliases and servers are unique across all of a channel's projects."""
    if binding.server_id or binding.unreadable:
        return context.uow.stay_within(None)
    owners = _owners(context, {binding.scope_id})
    context.uow.stay_within(
        Extent(owners | {binding.project_id}, frozenset([binding.scope_id]))
    )


def of_channel(context: RequestContext, channel: Channel) -> None:
    """For a change of a channel, which reaches all that it is bound to."""
    connection = context.connection
    if not channel.delegated or rules.where(connection, channel_id=channel.id):
        return context.uow.stay_within(None)
    bound = batched.select(
        connection, intent.bindings.c.channel_id, [channel.id]
    )
    network_ids = {row.scope_id for row in bound}
    network_ids |= port_backends.networks_of(connection, [channel.id])
    project_ids = {channel.project_id, *(row.project_id for row in bound)}
    context.uow.stay_within(
        Extent(
            _owners(context, network_ids) | project_ids, frozenset(network_ids)
        )
    )


def _owners(context: RequestContext, network_ids: set[str]) -> frozenset[str]:
    key = observed.networks.c.id
    rows = batched.select(context.connection, key, network_ids)
    return frozenset(row.project_id for row in rows)
