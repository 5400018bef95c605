"""Turns a channel's backends into permitted literal addresses. No I/O."""

from collections.abc import Callable, Iterable, Sequence
import dataclasses
import ipaddress
from typing import NamedTuple

from channelsvc import forbidden_addresses
from channelsvc.model.intent import kinds
from channelsvc.model.wire.plan import ChannelPlan
from channelsvc.relay.api import messages, port_backends

#: The most addresses of one name that are used.
MAX_ADDRESSES = 16


@dataclasses.dataclass(frozen=True, slots=True)
class ResolvedChannel:
    """A channel's plan, with the addresses of its backends."""

    plan: ChannelPlan
    #: By each backend's ``name``.
    addresses: dict[str, tuple[str, ...]]
    #: Why some backends have none, by ``name``.
    errors: dict[str, str]
    #: A name has yet to be looked up.
    pending: bool = False

    @property
    def usable(self) -> bool:
        proxied = isinstance(self.plan.kind, kinds.Proxied)
        return not proxied or any(self.addresses.values())

    @property
    def settled(self) -> bool:
        """False while it lacks backends only because a look-up is pending."""
        return self.usable or not self.pending


class UnixSockets(NamedTuple):
    """The files in HAProxy's directory that lead to one port backend."""

    traffic: str
    probe: str


def host_names(channel: ChannelPlan) -> set[str]:
    """Return the backends' hosts that need looking up."""
    return {
        each.host
        for each in channel.backends
        if each.host and not is_literal(each.host)
    }


def permitted(
    addresses: Iterable[str], allowed_cidrs: list[str] | None
) -> tuple[str, ...]:
    """Return the addresses to use, of one family.

    IPv4 is preferred: a server often listens on only that half of its name,
    and a datagram sent to the other half would be lost.
    """
    kept = [unmapped(address) for address in addresses]
    if allowed_cidrs is not None:
        allowed = [ipaddress.ip_network(cidr) for cidr in allowed_cidrs]
        kept = [
            address
            for address in kept
            if any(address in cidr for cidr in allowed)
            and not forbidden_addresses.contains(address)
        ]
    kept = [address for address in kept if address.version == 4] or kept
    return tuple(dict.fromkeys(map(str, kept)))[:MAX_ADDRESSES]


def narrowed(
    before: Sequence[str] | None, after: Sequence[str] | None
) -> bool:
    """Tell whether a change of ``allowed_cidrs`` takes any address away."""
    if after is None or after == before:
        return False
    return before is None or _merged(after) != _merged([*before, *after])


def resolve(
    channel: ChannelPlan,
    answer: Callable[[str], tuple[str, ...] | None],
    previous: ResolvedChannel | None = None,
) -> ResolvedChannel:
    """Apply the resolver's answers and the channel's ``allowed_cidrs``.

    While a new name is looked up the previous backends stay in use, under
    the new settings: a slow name server must not delay a revocation.
    """
    found = {
        each.host: (each.host,) if is_literal(each.host) else answer(each.host)
        for each in channel.backends
        if each.host
    }
    pending = None in found.values()
    if pending and previous and previous.usable:
        drained = {(x.name, x.port) for x in channel.backends if x.drain}
        backends = [
            each.model_copy(update={"drain": True})
            if (each.name, each.port) in drained
            else each
            for each in previous.plan.backends
        ]
        channel = ChannelPlan.model_validate(
            dict(channel) | {"backends": backends}
        )
        found = {
            each.host: previous.addresses[each.host]
            for each in channel.backends
            if each.host
        }
    addresses, errors = {}, {}
    for host, candidates in found.items():
        addresses[host] = permitted(candidates or (), channel.allowed_cidrs)
        if candidates == ():
            errors[host] = "its name does not resolve"
        elif candidates and not addresses[host]:
            errors[host] = "its address is not one that the channel may use"
    for port_id in filter(None, (each.port_id for each in channel.backends)):
        route = channel.port_routes.get(port_id)
        addresses[port_id] = (route.ip_address,) if route else ()
        if route is None:
            errors[port_id] = (
                "its port is gone or unplugged, or is not one that the "
                "channel may use"
            )
        elif not route.tunnels:
            addresses[port_id] = ()
            errors[port_id] = "no host that takes tunnels reaches its port"
    # A drained backend may well be switched off, or taken out of DNS.
    needed = {each.name for each in channel.undrained_backends}
    errors = {name: errors[name] for name in errors if name in needed}
    return ResolvedChannel(channel, addresses, errors, pending)


def through_tunnels(
    channel: ChannelPlan, backend: kinds.Backend
) -> messages.Backend | None:
    """Return a port backend with its routes, if it has any."""
    route = channel.port_routes.get(backend.port_id or "")
    if not (route and route.tunnels):
        return None
    routes = tuple(
        messages.Route(each.address, each.port, int(port), bytes.fromhex(key))
        for each in route.tunnels
        for port, key in each.keys.items()
        if backend.port in (None, int(port))
    )
    return messages.Backend(
        route.ip_address,
        backend.port,
        backend.weight,
        backend.backup,
        backend.port_id,
        route.network_id,
        routes,
        backend.drain or None,
    )


def haproxy_records(
    channel: ChannelPlan, backend: kinds.Backend
) -> tuple[messages.Channel, messages.Network, messages.Binding] | None:
    """Return what leads HAProxy to a port backend, if it has routes."""
    if (found := through_tunnels(channel, backend)) is None:
        return None
    # HAProxy balances. A channel with several ports names each backend's.
    port = backend.port or channel.ports[0]
    alone = dataclasses.replace(
        found, port=port, weight=1, backup=False, drain=None
    )
    return port_backends.for_haproxy(channel.id, alone)


def unix_sockets(binding_id: str) -> UnixSockets:
    """Name the sockets of a binding from :func:`haproxy_records`."""
    return UnixSockets(f"{binding_id}.sock", f"{binding_id}-probe.sock")


def for_relay(channel: ResolvedChannel) -> messages.Channel:
    """Return what the relay needs to know of a channel."""
    plan = channel.plan
    common = messages.Channel(
        id=plan.id,
        protocol="tcp" if plan.protocol == "tls" else plan.protocol,
        ports=tuple(plan.ports),
        balance=plan.balance,
        require="instance" if plan.protocol == "rpc" else plan.require,
        source_address=plan.source_address,
        idle_timeout=plan.idle_timeout,
        limits=messages.Limits(**plan.limits.model_dump()),
        direction="inbound" if plan.direction == "inbound" else None,
        identity="holder" if plan.identity == "holder" else None,
        hostnames=tuple(plan.hostnames) or None,
        tls=True if plan.protocol == "tls" else None,
        listing=_listing(plan),
    )
    if isinstance(plan.kind, kinds.Http):
        # The extra second lets HAProxy's 504 out before the relay closes.
        idle = plan.idle_seconds("tcp")
        return dataclasses.replace(
            common,
            idle_timeout=idle and idle + 1,
            tls=plan.kind.ends_tls or None,
            http2=plan.kind.http2 or None,
        )
    if not isinstance(kind := plan.kind, kinds.Proxied):
        return common
    if isinstance(kind, kinds.Passthrough) and kind.proxy_protocol:
        common = dataclasses.replace(
            common,
            proxy_protocol=True,
            proxy_tlvs=None if kind.proxy_tlvs else False,
        )
    found = [
        (each, address)
        for each in plan.backends
        for address in channel.addresses[each.name]
    ]
    check = None
    if kind.health_check:
        hosts = tuple(each.host or address for each, address in found)
        named = not all(map(is_literal, hosts))
        check = messages.HealthCheck(
            **kind.health_check.model_dump(),
            hosts=hosts
            if named and kind.health_check.type == "http"
            else None,
        )
    return dataclasses.replace(
        common,
        backends=tuple(
            through_tunnels(plan, each)
            or messages.Backend(
                address,
                each.port,
                each.weight,
                each.backup,
                drain=each.drain or None,
            )
            for each, address in found
        ),
        health_check=check,
    )


def _listing(plan: ChannelPlan) -> messages.Listing | None:
    if plan.listing is None:
        return None
    return messages.Listing(
        plan.listing.name,
        plan.listing.description,
        plan.protocol,
        tuple(plan.hostnames),
        plan.scheme,
    )


def _merged(cidrs: Sequence[str]) -> list[object]:
    """Collapse CIDRs, so that equal sets of addresses compare equal."""
    ipv4 = [ipaddress.IPv4Network(each) for each in cidrs if ":" not in each]
    ipv6 = [ipaddress.IPv6Network(each) for each in cidrs if ":" in each]
    return [
        *ipaddress.collapse_addresses(ipv4),
        *ipaddress.collapse_addresses(ipv6),
    ]


def is_literal(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def unmapped(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Parse an address, and take an IPv4-mapped one as IPv4."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        return address.ipv4_mapped or address
    return address
