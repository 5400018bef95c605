"""What a project sees of another's network on which it has servers.

It sees the bindings that are open to those servers, and can change nothing.
"""

import sqlalchemy as sa

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.operations import lookup
from channelsvc.db.intent import bindings, channels
from channelsvc.db.observed import networks
from channelsvc.db.tables import intent, observed
from channelsvc.model import errors
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.channel import Channel
from channelsvc.model.observed.network import Network, NetworkSummary, Port
from channelsvc.policies import network as policy


def network_ids(context: RequestContext) -> list[str]:
    """Return other projects' networks that the caller's has servers on."""
    own = context.access.project_id
    if not (own and context.since("1.1")):
        return []
    if not context.access.may(policy.SHOW_SHARED):
        return []
    servers, table = observed.network_servers, observed.networks
    query = (
        sa.select(table.c.id)
        .join(servers)
        .where(servers.c.project_id == own, table.c.project_id != own)
    )
    return list(context.connection.scalars(query.distinct()))


def open_bindings(
    context: RequestContext, among: list[str] | None = None
) -> dict[str, Binding]:
    """Return, by id, the bindings there that admit one of its servers.

    Each lists only the project's own among the ports that it admits.

    :param among: look only on these networks.
    """
    ids = [x for x in network_ids(context) if among is None or x in among]
    found = [
        each
        for each in bindings.on_networks(context.connection, ids)
        if each.decision == "approved"
        and not (each.withdrawn or each.unreadable)
    ]
    narrowed = {x.scope_id for x in found if x.port_ids or x.server_id}
    copies = networks.get_many(context.connection, narrowed)
    shown = {}
    for binding in found:
        if binding.port_ids or binding.server_id:
            admitted = [
                port.id
                for port in _own_ports(context, copies.get(binding.scope_id))
                if port.id in (binding.port_ids or [port.id])
                and binding.server_id in (None, port.instance_id)
            ]
            if not admitted:
                continue
            own = [each for each in binding.port_ids if each in admitted]
            binding = binding.model_copy(update={"port_ids": own})
        shown[binding.id] = binding
    return shown


def binding(
    context: RequestContext, binding_id: str
) -> tuple[Binding, Channel, bool]:
    """Like ``lookup.binding``; also tell whether the caller may only look."""
    try:
        return *lookup.binding(context, binding_id), False
    except errors.NotFound:
        scope = sa.select(intent.bindings.c.scope_id).filter_by(id=binding_id)
        among = list(context.connection.scalars(scope))
        if (found := open_bindings(context, among).get(binding_id)) is None:
            raise
    bound = channels.get_many(context.connection, [found.channel_id])
    return found, bound[found.channel_id], True


def network(
    context: RequestContext, network_id: str
) -> tuple[NetworkSummary, bool]:
    """Like ``lookup.network``; also tell whether the caller may only look."""
    try:
        return lookup.network(context, network_id), False
    except errors.NotFound:
        found = networks.summary(context.connection, network_id)
        if found is None or network_id not in network_ids(context):
            raise
    return found, True


def own_guest(
    context: RequestContext,
    network_id: str,
    port_id: str | None,
    server_id: str | None,
) -> Port:
    """Return the port of one of the project's own guests on such a network.

    Another project's guest gets the same answer as one that does not exist.
    """
    if not (port_id or server_id):
        raise errors.Forbidden(
            "server_id: the network is another project's, so name one of "
            "your own servers on it"
        )
    for port in _own_ports(
        context, networks.get(context.connection, network_id)
    ):
        if port.id == port_id or (server_id and port.instance_id == server_id):
            return port
    field, noun = ("port_id", "port") if port_id else ("server_id", "server")
    raise errors.NotFound(
        f"{field}: your project has no such {noun} on this network"
    )


def _own_ports(context: RequestContext, copy: Network | None) -> list[Port]:
    own = context.access.project_id
    ports = copy.ports if copy else []
    return sorted(
        (x for x in ports if x.project_id == own), key=lambda x: x.id
    )
