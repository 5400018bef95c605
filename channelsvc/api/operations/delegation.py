"""The restrictions on channels that a project, not an admin, manages."""

import ipaddress

from oslo_config import cfg

from channelsvc import forbidden_addresses
from channelsvc.api.context.request_context import RequestContext
from channelsvc.db.intent import bindings, quotas, rules
from channelsvc.model import errors
from channelsvc.model.intent import kinds, tls
from channelsvc.model.intent.channel import Channel
from channelsvc.model.intent.quota import QuotaSpec
from channelsvc.policies import channel as policy
from channelsvc.policies.access import Access

#: A handshake with 4,096 bits takes several times as long.
_RSA_BITS = 2048


def require_control(access: Access, rule: str, channel: Channel) -> None:
    """Require the policy ``rule``, and an admin unless it is delegated."""
    access.require(rule, channel.project_id)
    if not channel.delegated:
        access.require(
            policy.UNRESTRICTED,
            channel.project_id,
            "an admin manages this channel, and has not delegated it",
        )


def check(
    context: RequestContext, before: Channel | None, after: Channel
) -> None:
    """Refuse a new or changed channel that goes beyond the caller's rights."""
    connection = context.connection

    def is_changed(field: str) -> bool:
        return not before or getattr(before, field) != getattr(after, field)

    def admins_only(why: str, rule: str = policy.UNRESTRICTED) -> None:
        context.access.require(rule, after.project_id, why)

    if after.visibility == "public" and is_changed("visibility"):
        admins_only(
            "visibility: only an admin may make a channel public",
            policy.PUBLISH,
        )
    if not after.delegated:
        admins_only("delegated: only an admin may lift a delegation's limits")
        return
    if after.protocol == "rpc":
        admins_only("protocol: only an admin may create an rpc channel")
        raise errors.Invalid("delegated: an rpc channel cannot be delegated")
    if after.direction == "inbound":
        admins_only("direction: only an admin may create an inbound channel")
        raise errors.Invalid(
            "delegated: an inbound channel cannot be delegated"
        )
    if after.is_nova_metadata:
        admins_only("http.nova_metadata: only an admin may serve metadata")
        raise errors.Invalid(
            "delegated: a channel for Nova's metadata cannot be delegated"
        )
    # Through a rule, its owner could take any port or name on other networks.
    for field, claims in (
        ("ports", "ports"),
        ("hostnames", "hostnames"),
        ("http", "claimed_names"),
    ):
        if is_changed(claims) and rules.where(connection, channel_id=after.id):
            admins_only(f"{field}: a rule binds this channel, so ask an admin")
    # The catalogue puts its names in the /etc/hosts of whoever has bound it.
    if before and set(after.hostnames) - set(before.hostnames):
        bound = bindings.where(connection, channel_id=after.id)
        if any(
            each.project_id != after.project_id and each.decision != "rejected"
            for each in bound
        ):
            admins_only(
                "hostnames: another project has bound this channel, so ask "
                "an admin to add a name"
            )
    if _rsa_bits(after) > max(_RSA_BITS, _rsa_bits(before)):
        admins_only(
            f"http.private_key: only an admin may set RSA of more than "
            f"{_RSA_BITS} bits, whose handshakes are slow; use an EC key"
        )
    defaults = _default_limits(context.resources.conf, after)
    for name, ceiling in defaults.items():
        granted = before and getattr(before.limits, name)
        ceiling = max(ceiling, granted or 0)
        if (wanted := getattr(after.limits, name) or 0) > ceiling:
            admins_only(
                f"limits.{name}: {wanted} is more than {ceiling}, and only an "
                "admin may raise it that far"
            )
    if is_changed("backends") or is_changed("delegated"):
        quota = quotas.get(connection, after.project_id)
        require_delegation(after.project_id, quota)
        for index, backend in enumerate(after.backends):
            if backend.host is None:
                if not quota.port_backends:
                    raise errors.BackendForbidden(
                        f"backends[{index}].port_id: project "
                        f"{after.project_id} may not use its ports as "
                        "backends; an admin can allow that with "
                        "port_backends in its quota"
                    )
            elif cause := _forbidden(backend.host, quota.backend_cidrs):
                raise errors.BackendForbidden(
                    f"backends[{index}].host: {backend.host} {cause}"
                )


def require_delegation(project_id: str, quota: QuotaSpec) -> None:
    if not (quota.backend_cidrs or quota.port_backends):
        raise errors.Forbidden(
            f"project {project_id} may not have channels of its own; an "
            "admin can allow that by giving its quota some backend_cidrs, or "
            "port_backends"
        )


def _rsa_bits(channel: Channel | None) -> int:
    kind = channel and channel.kind
    return tls.rsa_bits(kind.http) if isinstance(kind, kinds.Http) else 0


def _default_limits(conf: cfg.ConfigOpts, channel: Channel) -> dict[str, int]:
    """Return the limits that keep one tenant from filling a shared host."""
    rates = {
        "http": conf.haproxy.rate_per_guest,
        "udp": conf.relay.datagram_rate_per_guest,
    }
    return {
        "connections_per_guest": conf.relay.connections_per_guest,
        "connections_per_network": conf.relay.connections_per_network,
        "rate_per_guest": rates.get(
            channel.protocol, conf.relay.connection_rate_per_guest
        ),
    }


def _forbidden(host: str, cidrs: list[str]) -> str | None:
    if not cidrs:
        return "is not allowed, since the project has no backend_cidrs"
    local = "is local to each host, which only an admin's channel may reach"
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        # Each agent checks what other names resolve to, every time.
        top = host.lower().rstrip(".").rpartition(".")[2]
        return local if top == "localhost" else None
    if forbidden_addresses.contains(host):
        return local
    if not any(address in ipaddress.ip_network(cidr) for cidr in cidrs):
        return f"is outside the project's backend_cidrs: {', '.join(cidrs)}"
    return None
