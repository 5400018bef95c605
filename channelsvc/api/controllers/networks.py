"""Networks, and the set of channels on each."""

from typing import Annotated

from pydantic import Field
import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import writes
from channelsvc.api.operations import (
    binder,
    extents,
    lookup,
    quota_check,
    shared_networks,
)
from channelsvc.api.schema import limits, paging, payload, views
from channelsvc.api.schema.route import Reply, etag
from channelsvc.db.intent import bindings, channels, opt_outs
from channelsvc.db.observed import networks
from channelsvc.db.tables import observed
from channelsvc.model import text
from channelsvc.model.base import Model, Since
from channelsvc.model.intent.binding import BindingSpec
from channelsvc.model.observed.network import NetworkSummary
from channelsvc.policies import binding as binding_policy
from channelsvc.policies import network as policy


class ChannelSet(Model):
    channels: text.Distinct[text.Uuid] = Field(
        max_length=limits.CHANNELS_IN_A_SET,
        description="The ids of all the channels on the network.",
    )


class NetworkQuery(paging.OwnedPage):
    SORT_KEYS = ("id", "name", "project_id")

    shared: bool | None = paging.only("shared, or unshared, networks")
    external: bool | None = paging.only("external, or internal, networks")
    read_only: Annotated[bool, Since("1.1")] = Field(
        False,
        description="List instead other projects' networks on which the "
        "caller's project has servers.",
    )


def index(context: RequestContext, query: NetworkQuery) -> Reply:
    """List the networks that the caller may bind."""
    context.access.require(policy.SHOW)
    table = observed.networks
    visible = lookup.visible_networks(context)
    with context.reading() as connection:
        if query.read_only:
            visible = table.c.id.in_(shared_networks.network_ids(context))
        page, marker = query.fetch(
            connection,
            table,
            networks.summaries,
            visible & ~table.c.is_server,
            *query.tag_filters(observed.network_tags.c.network_id),
        )
        if query.read_only:
            return Reply(_read_only_views(context, page), marker=marker)
        return Reply(_views(connection, page), marker=marker)


def show(context: RequestContext, network_id: str) -> Reply:
    """Show a network."""
    return Reply(_read(context, network_id))


def show_channels(context: RequestContext, network_id: str) -> Reply:
    """Show a network's whole set of channels."""
    return _set_reply(_read(context, network_id).channels)


def replace_channels(
    context: RequestContext, network_id: str, body: payload.Document
) -> Reply:
    """Replace a network's whole set of channels.

    Either all of it is done, or none. Bindings that stay are not touched.
    Leaving out a rule's channel opts out of it, and a mandatory one stays.
    """
    wanted = payload.parse(ChannelSet, body).channels
    binder.refresh_network(context, network_id)
    return _replace(context, network_id, wanted)


@writes
def _replace(
    context: RequestContext, network_id: str, wanted: list[str]
) -> Reply:
    connection = context.connection
    network = lookup.network(context, network_id)
    context.access.require(binding_policy.CREATE, network.project_id)
    extents.of_network(context, network_id, network.project_id)
    # Now, since the first write may come before any of them is bound.
    for each in channels.get_many(connection, wanted).values():
        extents.of_use(context, each)
    bound = bindings.on_networks(connection, [network_id])
    before = {binding.channel_id for binding in bound}
    context.check_if_match(etag(sorted(before)))
    unwanted = channels.get_many(connection, before.difference(wanted))
    for binding in bound:
        channel = unwanted.get(binding.channel_id)
        if channel and not (binding.mandatory or binding.by_server_rule):
            binder.unbind(context, binding, channel)
    added = [each for each in wanted if each not in before]
    for channel_id in added:
        spec = BindingSpec(channel_id=channel_id, network_id=network_id)
        binder.bind(context, spec)
    made = binder.resolve(context, network_id, added)
    if not all(binding.rule_id for binding in made):
        quota_check.enforce(context, network.project_id, "bindings")
    return _set_reply(_views(connection, [network])[0].channels)


def _read(context: RequestContext, network_id: str) -> views.NetworkView:
    lookup.fetch_network(context, network_id)
    with context.reading() as connection:
        network, read_only = shared_networks.network(context, network_id)
        if read_only:
            return _read_only_views(context, [network])[0]
        return _views(connection, [network])[0]


def _set_reply(channel_ids: list[str]) -> Reply:
    # Rules can bind more than a request may list.
    shown = ChannelSet.model_construct(channels=channel_ids)
    return Reply(shown, etag(sorted(channel_ids)))


def _views(
    connection: sa.Connection, page: list[NetworkSummary]
) -> list[views.NetworkView]:
    ids = [network.id for network in page]
    bound = bindings.channel_ids_of(connection, ids)
    opted_out = opt_outs.of_networks(connection, ids)
    return [
        views.NetworkView(
            **dict(network),
            channels=sorted(bound[network.id]),
            opted_out=sorted(opted_out[network.id]),
        )
        for network in page
    ]


def _read_only_views(
    context: RequestContext, page: list[NetworkSummary]
) -> list[views.NetworkView]:
    found = shared_networks.open_bindings(context, [x.id for x in page])
    return [
        views.NetworkView(
            **dict(network),
            channels=sorted(
                x.channel_id
                for x in found.values()
                if x.scope_id == network.id
            ),
            opted_out=[],
            read_only=True,
        )
        for network in page
    ]
