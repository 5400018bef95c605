"""Works out the outcome of a binding that the relay serves. No I/O."""

import errno

from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.agent.reconcile.legs import Leg
from channelsvc.agent.reconcile.planner import DesiredBinding
from channelsvc.agent.sites.site import (
    USE_PORT_MODE,
    Endpoint,
    Kind,
    Listener,
    Site,
)
from channelsvc.agent.status import SERVING, Outcome, State, overall
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4

#: Why something failed, by a channel's, network's or binding's id, by a
#: listener, or by the endpoint of a route.
Faults = dict[str | Listener | Endpoint, Outcome]


# A namespace or a device went between looking and acting. An event follows.
_GONE = (errno.ENOENT, errno.ENODEV, errno.ENETDOWN)
_SETTING_UP = Outcome("waiting", "the network is being set up on a host")
# Seconds for which a site that is not ready counts as still being set up.
_GRACE: dict[Kind, float] = {
    "static": 3,
    "ovnmeta": 15,
    "metadata": 15,
    "qdhcp": 15,
    "qrouter": 15,
    "port": 30,
}
_LEFT_TO_NEUTRON: dict[Kind, Outcome] = {
    "ovnmeta": Outcome(
        "failed",
        "Neutron's metadata proxy still has this network on a host; an admin "
        "can move that host over with [agent] serve_metadata",
        "metadata_not_moved",
    ),
    "qdhcp": Outcome(
        "failed",
        "only Neutron can serve metadata in a DHCP namespace; give the "
        "network a router, or leave its metadata to Neutron",
        "metadata_in_dhcp",
    ),
    "qrouter": Outcome(
        "failed",
        "Neutron's metadata proxy needs one of the channel's ports; give the "
        "channel port 80 alone",
        "port_in_use",
    ),
}


def of_backends(channel: ResolvedChannel) -> Outcome:
    if channel.pending:
        return Outcome("waiting", "looking up a backend's name", "backends")
    if not channel.errors:
        return SERVING
    causes = " or ".join(sorted(set(channel.errors.values())))
    state: State = "partial" if channel.usable else "failed"
    which = "a backend cannot" if channel.usable else "no backend can"
    return Outcome(
        state,
        f"{which} be used: {causes}; the channel's owner should check its "
        "backends",
        cause="backends",
    )


def of_sites(
    wanted: DesiredBinding, faults: Faults, routed: bool, waited: float
) -> Outcome:
    """Combine a binding's sites. ``routed`` is true if a router serves it."""
    metadata = wanted.channel.is_nova_metadata
    outcomes = [
        _of_site(wanted, site, faults, waited)
        for site in wanted.sites
        # Guests behind a router never dial a DHCP namespace's address.
        if not (
            routed and site.kind == "qdhcp" and (site.not_ready or metadata)
        )
    ]
    return overall(outcomes)


def of_isolated_subnet(
    wanted: DesiredBinding, cidr: str, waited: float
) -> Outcome:
    """Return the outcome for guests on a subnet that has no router."""
    dhcp = [site for site in wanted.sites if site.kind == "qdhcp"]
    if not any(site.not_ready for site in dhcp):
        if not (dhcp and wanted.channel.is_nova_metadata):
            return SERVING
        return Outcome(
            "partial",
            f"only Neutron can serve metadata to guests on subnet {cidr}, "
            "which reach it in a DHCP namespace; make a router its gateway",
            "metadata_in_dhcp",
        )
    if waited < _GRACE["qdhcp"]:
        return _SETTING_UP
    return Outcome(
        "partial",
        f"guests on subnet {cidr} get no route to {LINK_LOCAL_IPV4}, which "
        "needs a router as the subnet's gateway, or enable_isolated_metadata "
        f"in the DHCP agent; add one, or {USE_PORT_MODE}",
        "isolated_subnet",
    )


def addresses(wanted: DesiredBinding) -> tuple[str, ...]:
    """Return the addresses on which guests can reach a binding here."""
    ready = [site for site in wanted.sites if not site.not_ready]
    return tuple(sorted({x.address for site in ready for x in site.endpoints}))


def cannot_listen(listener: Listener, error: OSError | str) -> Outcome:
    address = listener.endpoint.address
    transport = "tcp" if listener.transport == "named" else listener.transport
    where = f"{transport.upper()} port {listener.port} of {address}"
    action = f"listen on {where}"
    if listener.transport == "dial":
        action = f"dial guests from {address}"
    elif not listener.endpoint.namespace:
        action = "open HAProxy's way to a backend"
    if isinstance(error, str):
        return Outcome("failed", f"cannot {action}: {error}")
    if error.errno in _GONE and listener.endpoint.namespace:
        return _SETTING_UP
    if error.errno == errno.EADDRINUSE and listener.port:
        return Outcome(
            "failed",
            f"{where} is already in use on this network; free it, or give "
            "the channel another port",
            "port_in_use",
        )
    return Outcome("failed", f"cannot {action}: {error.strerror}")


def cannot_route(route: Endpoint, error: OSError) -> Outcome:
    if error.errno in _GONE:
        return _SETTING_UP
    detail = f"cannot make the router serve {route.address}: {error.strerror}"
    return Outcome("failed", detail)


def of_leg(leg: Leg, faults: Faults) -> Outcome | None:
    """Return why a leg is not served, if any action for it failed."""
    subjects = leg.binding.id, leg.binding.network_id, *sorted(leg.listeners)
    return next((faults[each] for each in subjects if each in faults), None)


def of_listeners(
    wanted: DesiredBinding, site: Site, faults: Faults
) -> dict[str, Outcome]:
    """Return a fault for each of a site's addresses that has one."""
    return {
        each.endpoint.address: fault
        for each in (wanted.listeners(site) if faults else ())
        if (fault := faults.get(each) or faults.get(each.endpoint))
    }


def _of_site(
    wanted: DesiredBinding, site: Site, faults: Faults, waited: float
) -> Outcome:
    metadata = wanted.channel.is_nova_metadata
    for transport in wanted.channel.kind.transports:
        for port in wanted.channel.ports:
            if service := site.reserved_for(transport, port, metadata):
                if metadata and service == "metadata":
                    return _LEFT_TO_NEUTRON[site.kind]
                return Outcome(
                    "failed",
                    f"{transport.upper()} port {port} is reserved for "
                    f"Neutron's {service} on this network; {USE_PORT_MODE}",
                    "needs_port_mode",
                )
    broken = of_listeners(wanted, site, faults)
    in_grace = waited < _GRACE[site.kind]
    if in_grace and (site.not_ready or _SETTING_UP in broken.values()):
        return _SETTING_UP
    if site.not_ready:
        return site.not_ready
    if not broken:
        return SERVING
    # Nearly every guest dials IPv4, so a fault in IPv6 alone is partial.
    ipv4 = {each.address for each in site.endpoints if ":" not in each.address}
    state: State = "partial" if ipv4 and ipv4.isdisjoint(broken) else "failed"
    return next(iter(broken.values()))._replace(state=state)
