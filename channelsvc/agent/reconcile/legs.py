"""The relay's records for the two far ends of a port backend. No I/O.

Besides the binding that a guest dials, a port backend needs a *leg* on its own
host, from tunnels to the VM. For an http channel it also needs one on each
caller's host, from HAProxy to a tunnel.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from channelsvc.agent.backends import addresses
from channelsvc.agent.sites.site import Endpoint, Listener, Site
from channelsvc.model.wire.plan import (
    BindingPlan,
    ChannelPlan,
    Guest,
    NetworkPlan,
)
from channelsvc.relay.api import catalogue, messages, port_backends


class Leg(NamedTuple):
    """A channel and a binding of the relay's that no user made."""

    channel: messages.Channel
    #: It has the same id as the channel, unless that is the catalogue.
    binding: messages.Binding
    listeners: frozenset[Listener]
    #: For HAProxy's, whose share of the relay its network uses.
    project_id: str | None = None


def targets(
    plan: NetworkPlan, binding: BindingPlan
) -> tuple[messages.Target, ...]:
    """Return the guests that an inbound binding leads to."""
    only = set(binding.port_ids)
    return tuple(
        _target(each)
        for each in plan.guests
        if not only or each.port_id in only
    )


def dialers(
    binding_id: str, site: Site, some: Iterable[messages.Target]
) -> Iterator[Listener]:
    """Yield a site's dialers: for IPv4, and for IPv6 if a target needs it."""
    needs_ipv6 = any(":" in each.address for each in some)
    for source in site.sources:
        if needs_ipv6 or ":" not in source.address:
            yield Listener(binding_id, source, "dial", 0)


def at_guests(plan: NetworkPlan, sites: Sequence[Site]) -> list[Leg]:
    """Return a leg for each channel that has backends on a network."""
    found = []
    for each in plan.published:
        own = tuple(
            _target(guest, tuple(each.ports[guest.port_id]))
            for guest in plan.guests
            if guest.port_id in each.ports
        )
        channel, binding = port_backends.at_guest(
            each.channel_id, plan.id, own
        )
        listeners = (x for y in sites for x in dialers(binding.id, y, own))
        found.append(Leg(channel, binding, frozenset(listeners)))
    return found


def for_haproxy(resolved: addresses.ResolvedChannel) -> dict[str, Leg]:
    """Return an http channel's legs, by their own networks' ids."""
    plan, found = resolved.plan, {}
    for backend in plan.backends if plan.protocol == "http" else ():
        if records := addresses.haproxy_records(plan, backend):
            channel, network, binding = records
            sockets = addresses.unix_sockets(binding.id)
            listeners = [
                Listener(binding.id, _file(sockets.traffic), "unix", 0),
                Listener(binding.id, _file(sockets.probe), "probe", 0),
            ]
            owner = plan.port_routes[backend.port_id or ""].project_id
            found[network.id] = Leg(
                channel, binding, frozenset(listeners), owner
            )
    return found


def for_catalogue(
    network_id: str, channels: Sequence[ChannelPlan], sites: Sequence[Site]
) -> list[Leg]:
    """Return the catalogue's leg, unless a channel needs its port.

    :param channels: those that are bound to the network in link-local mode.
    """
    if not (channels and sites) or any(
        catalogue.PORT in each.ports and "tcp" in each.kind.transports
        for each in channels
    ):
        return []
    binding = catalogue.binding(network_id)
    listeners = frozenset(
        Listener(binding.id, endpoint, "tcp", catalogue.PORT)
        for site in sites
        for endpoint in site.endpoints
    )
    return [Leg(catalogue.CHANNEL, binding, listeners)]


def _file(name: str) -> Endpoint:
    return Endpoint("", 0, 0, name)


def _target(
    guest: Guest, ports: tuple[int, ...] | None = None
) -> messages.Target:
    return messages.Target(
        guest.port_id,
        guest.ip_address,
        guest.project_id,
        guest.instance_id,
        tuple(guest.macs),
        ports,
    )
