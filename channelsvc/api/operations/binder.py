"""Binding and unbinding, for one channel or for a network's whole set."""

from collections.abc import Iterable
from typing import Any

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.operations import extents, lookup, port_mode
from channelsvc.db.intent import bindings, opt_outs, rules, sharing, uniqueness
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

_RPC_FIELDS = ("server_id", "alias", "link")
_PORT_MODE_FIELDS = ("subnet_id", "ip_address")


def refresh_network(context: RequestContext, network_id: str) -> None:
    """Have a network read before a bind. Call this outside any transaction."""
    # The conductor takes a lock for it, so it is not for readers.
    fresh = context.rereads and context.access.may(policy.CREATE)
    lookup.fetch_network(context, network_id, fresh)


def bind(context: RequestContext, spec: BindingSpec, refusal: str = "") -> str:
    """Add a binding, or opt back in to a rule; return who is charged.

    The caller must then call :func:`resolve`, and check that project's quota.

    :param refusal: why Neutron would refuse the address that it asks for.
    """
    connection = context.connection
    channel = lookup.channel(context, spec.channel_id)
    channel.require_readable()
    check_fields(spec, channel)
    if channel.direction == "inbound" and not context.since("1.1"):
        raise errors.Conflict(
            "channel_id: this channel lets others connect into your guests, "
            "and this client cannot show who; bind it with microversion 1.1"
        )
    owns_channel = context.access.may(policy.APPROVE, channel.project_id)
    network = charged = None
    if spec.network_id:
        network = lookup.network(context, spec.network_id)
        project_id = network.project_id
        if spec.server_id:
            _server_project(context, spec, channel)
    else:
        project_id = _server_project(context, spec, channel)
        if _is_foreign(context, project_id, channel):
            charged = channel.project_id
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
        "quota_project_id": charged,
        "decision": "approved" if automatic else "pending",
    }
    binding = Binding.model_validate(dict(spec) | decided | history.new())
    extents.of_binding(context, binding)
    extents.of_use(context, channel)
    if ruled := _to_switch(context, spec):
        context.access.require(policy.UPDATE, project_id)
        port_mode.switch(context, ruled, spec, refusal)
        return project_id
    uniqueness.check(connection, binding)

    if network is None:
        networks.add_server(connection, binding.scope_id, project_id)
    else:
        port_mode.check_address(connection, spec, refusal)
        opt_outs.remove(connection, network.id, channel.id)
        plain = BindingSpec(channel_id=channel.id, network_id=network.id)
        if spec == plain and _rule_matches(context.uow, channel, network):
            return project_id
    context.uow.add_binding(binding)
    return charged or project_id


def _to_switch(context: RequestContext, spec: BindingSpec) -> Binding | None:
    """Return the binding of a rule's that a bind in port mode would move."""
    if spec.mode != "port" or spec.port_ids or spec.server_id:
        return None
    found = bindings.where(
        context.connection,
        channel_id=spec.channel_id,
        scope_id=spec.scope_id,
        mode="link_local",
    )
    ruled = (
        x
        for x in found
        if (x.rule_id or x.mandatory) and not (x.unreadable or x.server_id)
    )
    return next(ruled, None) if context.since("1.1") else None


def change(
    context: RequestContext,
    binding: Binding,
    channel: Channel,
    changes: dict[str, Any],
    refusal: str,
) -> None:
    """Change which ports a binding admits, its mode, or both."""
    field = next(iter(changes))
    if binding.mandatory and "port_ids" in changes:
        raise errors.Mandatory(
            "port_ids: a mandatory rule opens this channel to the whole "
            "network"
        )
    if not binding.network_id:
        raise errors.Invalid(f"{field}: applies only with a network")
    # Otherwise a tenant could widen what an admin opened to a few ports.
    try:
        lookup.channel(context, binding.channel_id)
    except errors.NotFound:
        raise errors.Forbidden(
            f"{field}: your project may not use this channel, so ask an "
            "admin to change the binding"
        ) from None
    after = binding.model_copy(update=changes)
    if binding.shares_network and not after.shares_network:
        _require_alone(context, binding, field)
    if "mode" in changes:
        channel.require_readable()
        check_fields(after, channel)
        port_mode.switch(context, after, after, refusal)
        (resolved, *_) = resolve(context, binding.scope_id, [channel.id])
        if resolved.mode != after.mode:
            raise errors.Conflict(
                "mode: guests cannot reach the link-local address on this "
                "network, so a rule keeps the binding in port mode"
            )
        return
    for field in changes.keys() & _PORT_MODE_FIELDS:
        raise errors.Invalid(
            f"{field}: can be set only with a switch to port mode; to move "
            "the port, unbind the channel and bind it again"
        )
    context.uow.edit_bindings("update", [binding], **changes)


def _require_alone(
    context: RequestContext, binding: Binding, field: str
) -> None:
    together = bindings.where(
        context.connection,
        channel_id=binding.channel_id,
        scope_id=binding.scope_id,
    )
    if binding.by_server_rule or len(together) > 1:
        raise errors.Conflict(
            f"{field}: cannot be changed, since other servers' bindings may "
            "share this one's listener"
        )


def unbind(
    context: RequestContext, binding: Binding, channel: Channel
) -> None:
    """Delete a binding, and opt out of any rule that would remake it."""
    charged = binding.quota_project_id
    if not (charged and context.access.may(policy.DELETE, charged)):
        context.access.require(policy.DELETE, binding.project_id)
    extents.of_binding(context, binding)
    # A release that cannot read the rule deletes it without its bindings.
    if (
        binding.by_server_rule
        and not binding.unreadable
        and rules.where(context.connection, id=binding.rule_id)
    ):
        raise errors.Mandatory(
            f"a rule binds channel {channel.name!r} to this server; the "
            "binding goes with the server, or by a change of the rule"
        )
    # One in port mode may always go, since its port would keep the network
    # from being deleted. The rule then binds on the link-local address.
    if (
        binding.mandatory
        and binding.mode == "link_local"
        and not binding.unreadable
    ):
        raise errors.Mandatory(
            f"a mandatory rule binds channel {channel.name!r} to this "
            "network; only a change of the rule can remove it"
        )
    context.uow.delete_bindings([binding])
    network = networks.summary(context.connection, binding.scope_id)
    if network and (
        binding.rule_id or _rule_matches(context.uow, channel, network)
    ):
        opt_outs.add(context.connection, network.id, channel.id)


def resolve(
    context: RequestContext, scope_id: str, channel_ids: Iterable[str]
) -> list[Binding]:
    """Resolve a network; return some channels' bindings unless in conflict."""
    conflicts = context.uow.resolve([scope_id]).conflicts
    found = bindings.where(
        context.connection,
        intent.bindings.c.channel_id.in_(list(channel_ids)),
        scope_id=scope_id,
    )
    for binding in found:
        if binding.id in conflicts:
            raise conflict_error(context, binding, conflicts[binding.id])
    return found


def conflict_error(
    context: RequestContext, binding: Binding, conflict: ClaimConflict
) -> errors.PortConflict:
    """Return an error, naming the port's holder if the caller may see it."""
    cause = conflict.describe()
    if conflict.holder:
        try:
            _, other = lookup.binding(context, conflict.holder.id)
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
        for rule in rules.where(uow.connection, channel_id=channel.id)
    )


def check_fields(spec: BindingSpec, channel: Channel) -> None:
    """Refuse fields that do not go together, or with the channel."""
    if isinstance(channel.kind, kinds.Rpc):
        _check_rpc_fields(spec, channel.kind.rpc, channel.ports)
    else:
        for field in _RPC_FIELDS:
            if getattr(spec, field):
                raise errors.Invalid(
                    f"{field}: applies only to rpc channels; leave it out"
                )
        if spec.network_id is None:
            raise errors.Invalid("network_id: is required")
    if spec.network_id is None and (spec.mode == "port" or spec.port_ids):
        field = "port_ids" if spec.port_ids else "mode"
        raise errors.Invalid(f"{field}: applies only with a network")
    for field in _PORT_MODE_FIELDS:
        if getattr(spec, field) and spec.mode != "port":
            raise errors.Invalid(f"{field}: applies only when mode is port")


def _check_rpc_fields(
    spec: BindingSpec, settings: rpc.RpcSettings, ports: list[int]
) -> None:
    if not spec.scope_id:
        raise errors.Invalid(
            "network_id: is required, unless a server is named"
        )
    if spec.alias and not spec.server_id:
        raise errors.Invalid("alias: names one server, so it needs a server")
    if settings.needs_alias and not spec.alias:
        raise errors.Invalid(
            "alias: is required, with a server, because the channel's "
            "topic holds {alias}, or a pinned argument does"
        )
    if spec.network_id and spec.link:
        raise errors.Invalid(
            "link: does not apply with a network, since the network is "
            "the link; leave one of them out"
        )
    if spec.network_id and not ports:
        raise errors.Invalid(
            "network_id: the channel has no ports for guests to dial; give "
            "it one, or bind a server without a network"
        )


def _server_project(
    context: RequestContext, spec: BindingSpec, channel: Channel
) -> str:
    server_id = spec.server_id or ""
    project_id = networks.server_project(context.connection, server_id)
    if networks.summary(context.connection, server_id) is None:
        if context.access.may(policy.APPROVE, channel.project_id):
            # A server with no port is in no inventory, and may be anyone's.
            if not project_id or _is_foreign(context, project_id, channel):
                context.access.require(
                    policy.CREATE_FOR_ANY_SERVER,
                    channel.project_id,
                    "server_id: you may bind only your project's own servers",
                )
            return project_id or channel.project_id
        if project_id and context.access.may(policy.SHOW, project_id):
            return project_id
    raise lookup.missing("server", server_id)


def _is_foreign(
    context: RequestContext, project_id: str, channel: Channel
) -> bool:
    """Tell whether only owning the channel lets one bind for a project."""
    return project_id != channel.project_id and not context.access.may(
        policy.CREATE, project_id
    )
