"""Binding and unbinding, for one channel or for a network's whole set."""

from collections.abc import Iterable
import ipaddress

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.operations import lookup
from channelsvc.db.intent import bindings, opt_outs, rules, sharing
from channelsvc.db.observed import networks
from channelsvc.db.tables import intent
from channelsvc.db.unit_of_work import UnitOfWork
from channelsvc.model import errors
from channelsvc.model.intent import history, kinds, rpc
from channelsvc.model.intent.binding import Binding, BindingSpec
from channelsvc.model.intent.binding_resolution import ClaimConflict
from channelsvc.model.intent.channel import Channel
from channelsvc.model.observed.network import NetworkSummary
from channelsvc.policies import binding as policy

_PORT_MODE_FIELDS = ("subnet_id", "ip_address")


def bind(context: RequestContext, uow: UnitOfWork, spec: BindingSpec) -> str:
    """Add a binding, or opt back in to a rule; return the paying project.

    The caller then settles the network, and checks clashes and the quota.
    """
    connection = uow.connection
    channel = lookup.channel(context, connection, spec.channel_id)
    channel.require_readable()
    check_shape(spec, channel)
    owns_channel = context.access.may(policy.APPROVE, channel.project_id)
    network = None
    if spec.network_id:
        network = lookup.network(context, connection, spec.network_id)
        project_id = network.project_id
        if spec.server_id:
            _server_project(context, uow, spec, channel)
    else:
        project_id = _server_project(context, uow, spec, channel)
    if network or not owns_channel:
        context.access.require(policy.CREATE, project_id)
    if spec.alias:
        context.access.require(
            policy.APPROVE,
            channel.project_id,
            "alias: only the channel's owner may set it",
        )
    automatic = channel.approval == "auto" or owns_channel
    decided = {
        "link": None if network else spec.link or rpc.DEFAULT_LINK,
        "project_id": project_id,
        "decision": "approved" if automatic else "pending",
    }
    binding = Binding.model_validate(dict(spec) | decided | history.new())
    _check_unique(uow, binding)

    if network is None:
        networks.add_server(connection, binding.scope_id, project_id)
    else:
        _check_address(uow, spec, network)
        opt_outs.remove(connection, network.id, channel.id)
        plain = BindingSpec(channel_id=channel.id, network_id=network.id)
        if spec == plain and _rule_matches(uow, channel, network):
            return project_id
    uow.add_binding(binding)
    return project_id


def unbind(
    context: RequestContext,
    uow: UnitOfWork,
    binding: Binding,
    channel: Channel,
) -> None:
    """Delete a binding, so that no rule brings it back unless it must."""
    context.access.require(policy.DELETE, binding.project_id)
    # A port would keep its network from being deleted, so that may go. The
    # rule then binds on the link-local address.
    if (
        binding.mandatory
        and binding.mode == "link_local"
        and not binding.unreadable
    ):
        raise errors.Mandatory(
            f"a mandatory rule binds channel {channel.name!r} to this "
            "network; only a change of the rule can remove it"
        )
    uow.delete_bindings([binding])
    network = networks.summary(uow.connection, binding.scope_id)
    if network and (binding.rule_id or _rule_matches(uow, channel, network)):
        opt_outs.add(uow.connection, network.id, channel.id)


def resolve(
    context: RequestContext,
    uow: UnitOfWork,
    scope_id: str,
    channel_ids: Iterable[str],
) -> list[Binding]:
    """Settle a network; return some channels' bindings if they hold ports."""
    conflicts = uow.resolve([scope_id]).conflicts
    found = bindings.where(
        uow.connection,
        intent.bindings.c.scope_id == scope_id,
        intent.bindings.c.channel_id.in_(list(channel_ids)),
    )
    for binding in found:
        if binding.id in conflicts:
            raise conflict_error(context, uow, binding, conflicts[binding.id])
    return found


def conflict_error(
    context: RequestContext,
    uow: UnitOfWork,
    binding: Binding,
    conflict: ClaimConflict,
) -> errors.PortConflict:
    """Explain a clash, naming the other binding to those who may see it."""
    cause = conflict.describe()
    if conflict.holder:
        try:
            _, other = lookup.binding(
                context, uow.connection, conflict.holder.id
            )
            cause = conflict.describe(other.name)
        except errors.NotFound:
            cause = f"{conflict.port} is taken by another channel"
    return errors.PortConflict(
        f"on network {binding.network_id}, {cause}; use another port, or "
        "bind in port mode"
    )


def _rule_matches(
    uow: UnitOfWork, channel: Channel, network: NetworkSummary
) -> bool:
    shares = sharing.of_channel(uow.connection, channel.id)
    return sharing.may_use(channel, shares, network.project_id) and any(
        rule.matches(network)
        for rule in rules.of_channel(uow.connection, channel.id)
    )


def check_shape(spec: BindingSpec, channel: Channel) -> None:
    """Refuse fields that do not go together, or with the channel."""
    try:
        rpc.check_binding(
            channel.kind.rpc if isinstance(channel.kind, kinds.Rpc) else None,
            channel.ports,
            network_id=spec.network_id,
            server_id=spec.server_id,
            alias=spec.alias,
            link=spec.link,
        )
    except ValueError as error:
        raise errors.Invalid(str(error)) from None
    if spec.network_id is None and (spec.mode == "port" or spec.port_ids):
        field = "port_ids" if spec.port_ids else "mode"
        raise errors.Invalid(f"{field}: applies only with a network_id")
    for field in _PORT_MODE_FIELDS:
        if getattr(spec, field) and spec.mode != "port":
            raise errors.Invalid(f"{field}: applies only when mode is port")


def _server_project(
    context: RequestContext,
    uow: UnitOfWork,
    spec: BindingSpec,
    channel: Channel,
) -> str:
    server_id = spec.server_id or ""
    project_id = networks.server_project(uow.connection, server_id)
    if networks.summary(uow.connection, server_id) is None:
        if context.access.may(policy.APPROVE, channel.project_id):
            # A server with no port is in no inventory.
            return project_id or channel.project_id
        if project_id and context.access.may(policy.SHOW, project_id):
            return project_id
    raise lookup.missing("server", server_id)


def _check_unique(uow: UnitOfWork, binding: Binding) -> None:
    columns = intent.bindings.c
    same_channel = columns.channel_id == binding.channel_id
    for other in bindings.where(
        uow.connection, same_channel, columns.scope_id == binding.scope_id
    ):
        place = "network" if other.network_id else "server"
        raise errors.AlreadyBound(
            f"channel {other.channel_id} is already bound to {place} "
            f"{other.scope_id}, by binding {other.id}"
        )
    if binding.alias:
        for other in bindings.where(
            uow.connection, same_channel, columns.alias == binding.alias
        ):
            raise errors.Conflict(
                f"alias: {other.alias!r} is taken by binding {other.id}"
            )
    _check_own_queues(uow, binding)


def _check_own_queues(uow: UnitOfWork, binding: Binding) -> None:
    """Keep aliases and ids apart: both name queues, in the same way."""
    connection, columns = uow.connection, intent.bindings.c
    alias, server_id = binding.alias, binding.server_id
    if server_id is None:
        return
    others = (
        columns.channel_id == binding.channel_id,
        columns.server_id != server_id,
    )
    if (
        alias
        and alias != server_id
        and (
            networks.server_project(connection, alias)
            or bindings.where(connection, *others, columns.server_id == alias)
        )
    ):
        raise errors.Conflict(
            f"alias: {alias!r} is the id of another server, whose messages "
            "this one would take; choose another"
        )
    if bindings.where(connection, *others, columns.alias == server_id):
        raise errors.Conflict(
            f"server_id: {server_id} is another server's alias on this "
            "channel, so that one would take its messages; the channel's "
            "owner must delete that binding first"
        )


def _check_address(
    uow: UnitOfWork, spec: BindingSpec, network: NetworkSummary
) -> None:
    if not (spec.subnet_id or spec.ip_address):
        return
    whole = networks.get(uow.connection, network.id)
    subnets = whole.subnets if whole else []
    if spec.subnet_id:
        subnets = [each for each in subnets if each.id == spec.subnet_id]
        if not subnets:
            raise errors.Invalid(
                f"subnet_id: {spec.subnet_id} is not a subnet of network "
                f"{network.id}"
            )
    if spec.ip_address and not any(
        ipaddress.ip_address(spec.ip_address)
        in ipaddress.ip_network(each.cidr)
        for each in subnets
    ):
        cidrs = ", ".join(each.cidr for each in subnets) or "it has none"
        raise errors.Invalid(
            f"ip_address: {spec.ip_address} is outside the network's "
            f"subnets ({cidrs})"
        )
