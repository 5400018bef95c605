"""Finds objects by id. One that the caller may not see gives 404."""

import logging

import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.db.intent import bindings, channels, sharing
from channelsvc.db.observed import networks
from channelsvc.db.tables import intent, observed
from channelsvc.model import errors
from channelsvc.model.base import quote
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.channel import Channel
from channelsvc.model.observed.network import NetworkSummary
from channelsvc.policies import binding as binding_policy
from channelsvc.policies import channel as channel_policy
from channelsvc.policies import network as network_policy
from channelsvc.rpc import conductor

LOG = logging.getLogger(__name__)

# Seconds to wait for a conductor, with and without a copy to fall back on.
_REFRESH_TIMEOUT = 2.0
_FIRST_READ_TIMEOUT = 5.0


def missing(noun: str, identity: str) -> errors.NotFound:
    return errors.NotFound(
        f"{noun} {quote(identity)} does not exist, or is not your project's "
        "to see"
    )


def visible_channels(context: RequestContext) -> sa.ColumnElement[bool]:
    if context.access.may(channel_policy.LIST_ALL_PROJECTS):
        return sa.true()
    if context.access.may(channel_policy.USE):
        return sharing.usable_by(context.access.project_id)
    return sa.false()


def channel(context: RequestContext, channel_id: str) -> Channel:
    """Return a channel, without its secrets."""
    query = intent.channels.select().where(
        intent.channels.c.id == channel_id, visible_channels(context)
    )
    for found in channels.find(context.connection, query):
        return found
    raise missing("channel", channel_id)


def binding(
    context: RequestContext, binding_id: str
) -> tuple[Binding, Channel]:
    """Return a binding and its channel, without the channel's secrets."""
    if found := bindings.get(context.connection, binding_id):
        (bound,) = channels.get_many(
            context.connection, [found.channel_id]
        ).values()
        for project_id in found.project_id, bound.project_id:
            if context.access.may(binding_policy.SHOW, project_id):
                return found, bound
    raise missing("binding", binding_id)


def visible_networks(context: RequestContext) -> sa.ColumnElement[bool]:
    """Return a condition on ``networks``: the caller's own, or all."""
    if context.access.may(network_policy.LIST_ALL_PROJECTS):
        return sa.true()
    if context.access.may(network_policy.SHOW):
        return observed.networks.c.project_id == context.access.project_id
    return sa.false()


def network(context: RequestContext, network_id: str) -> NetworkSummary:
    found = networks.summary(context.connection, network_id)
    if found and context.access.may(network_policy.SHOW, found.project_id):
        return found
    raise errors.NotFound(
        f"network {quote(network_id)} does not exist, or your project does "
        "not own it"
    )


def fetch_network(
    context: RequestContext, network_id: str, fresh: bool = False
) -> None:
    """Have a conductor copy a network into SQL, in case it is new.

    Call this outside any transaction.

    :param fresh: read it again even if SQL has it. The ports of a Neutron
        network with no bindings are polled only rarely.
    """
    if not context.access.may(network_policy.SHOW):
        return
    with context.reading() as connection:
        known = networks.summary(connection, network_id)
    if known and not (
        fresh
        and context.resources.conf.inventory.driver == "neutron"
        and context.access.may(network_policy.SHOW, known.project_id)
    ):
        return
    try:
        context.resources.conductor.read_network(
            network_id, _REFRESH_TIMEOUT if known else _FIRST_READ_TIMEOUT
        )
    except conductor.Unavailable as error:
        LOG.warning("Could not read network %s: %s", network_id, error)
        if not known:
            raise errors.Unavailable(
                f"network {network_id} is not known yet, and the inventory "
                "cannot be asked about it now; try again later"
            ) from None


def fetch_server(context: RequestContext, server_id: str) -> None:
    """Have a conductor copy a server's ports into SQL, in case it is new.

    Call this outside any transaction.
    """
    if not context.access.may(binding_policy.CREATE):
        return
    with context.reading() as connection:
        if networks.server_project(connection, server_id):
            return
    try:
        context.resources.conductor.read_server(server_id)
    except conductor.Unavailable as error:
        LOG.warning("Could not read server %s: %s", server_id, error)
        raise errors.Unavailable(
            f"server {server_id} is not known yet, and the inventory cannot "
            "be asked about it now; try again later"
        ) from None
