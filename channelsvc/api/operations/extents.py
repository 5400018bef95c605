"""What each kind of change must lock. A handler says so before it writes.

A project's lock guards its quota's counts, its delegated channels with their
shares, and the bindings, claims and opt-outs on its networks. A channel's
guards the servers and aliases of its bindings. All else that those changes
read is written only under the whole lock.
"""

from channelsvc.api.context.request_context import RequestContext
from channelsvc.db import locks
from channelsvc.db.intent import bindings, port_backends, rules, uniqueness
from channelsvc.db.locks import Extent
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.channel import Channel


def of_network(
    context: RequestContext, network_id: str, project_id: str
) -> None:
    """For a change of a network's bindings that brings in no channel."""
    context.uow.stay_within(Extent.of(project_id, network_ids=[network_id]))


def of_use(context: RequestContext, channel: Channel) -> None:
    """For a new row that refers to a channel, which its owner may change."""
    if channel.delegated:
        context.uow.stay_within(Extent.of(channel.project_id))


def of_binding(context: RequestContext, binding: Binding) -> None:
    """For a binding that is made, changed or deleted."""
    if binding.unreadable:
        context.uow.stay_within(None)
    elif binding.server_id:
        extent = uniqueness.extent_of(context.connection, [binding])
        context.uow.stay_within(extent)
    else:
        of_network(context, binding.scope_id, binding.project_id)


def of_channel(context: RequestContext, channel: Channel) -> None:
    """For a change of a channel, which reaches all that it is bound to."""
    connection = context.connection
    if not channel.delegated or rules.where(connection, channel_id=channel.id):
        return context.uow.stay_within(None)
    reached = port_backends.networks_of(connection, [channel.id])
    reached.update(bindings.scopes_of(connection, channel.id))
    context.uow.stay_within(
        Extent.of(channel.project_id) | locks.of_networks(connection, reached)
    )


def of_backend(context: RequestContext, network_id: str) -> None:
    """For a new port backend, whose network's copy must not miss it."""
    context.uow.stay_within(
        locks.of_networks(context.connection, [network_id])
    )
