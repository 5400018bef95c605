"""Describes namespaces, and works out the sites in them. No I/O."""

import dataclasses
import json
from typing import Literal, NamedTuple, Self

from channelsvc.agent.status import Outcome
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.intent.kinds import Transport
from channelsvc.model.observed.network import (
    OVN_ANCHOR_PREFIX,
    device_anchor,
    namespace_anchor,
)
from channelsvc.model.wire.causes import Cause

Kind = Literal["static", "ovnmeta", "metadata", "qdhcp", "qrouter", "port"]

#: What a socket of the relay's is for: guests' TCP or UDP, dialling guests,
#: HAProxy's traffic to a port backend and its probes of one, or guests' TCP
#: on a port that bindings share by name.
Use = Transport | Literal["dial", "unix", "probe", "named"]

#: Begins the names of the namespaces that gateways make.
OWN_PREFIX = "channelsvc-port-"
#: Begins the names of those that hold OVN's metadata ports in Neutron's stead.
METADATA_PREFIX = "channelsvc-meta-"

USE_PORT_MODE = "bind the channel in port mode instead"

# Neutron's services exit if their port is taken, so it must stay free even
# while they are not running.
_RESERVED: dict[Kind, dict[tuple[Transport, int], str]] = {
    "ovnmeta": {("tcp", 80): "metadata"},
    "qdhcp": {
        ("tcp", 80): "metadata",
        ("tcp", 53): "DNS",
        ("udp", 53): "DNS",
        ("tcp", 67): "DHCP",
        ("udp", 67): "DHCP",
        ("tcp", 547): "DHCP",
        ("udp", 547): "DHCP",
    },
    "qrouter": {
        ("tcp", 80): "metadata",
        ("tcp", 9697): "metadata",
        ("udp", 9697): "metadata",
    },
}

_NOT_READY: dict[Kind, str] = {
    "static": f"the network's namespace does not hold {LINK_LOCAL_IPV4} on "
    "a device that is up; add the address there",
    "ovnmeta": f"Neutron has not set up {LINK_LOCAL_IPV4} on this network, "
    f"which needs a subnet with DHCP; enable DHCP, or {USE_PORT_MODE}",
    "metadata": "the agent cannot plug the network's metadata port; its log "
    "has the cause",
    "qdhcp": f"Neutron has not set up {LINK_LOCAL_IPV4} on this network, "
    "which needs a router, or enable_isolated_metadata in the DHCP agent; "
    f"add one, or {USE_PORT_MODE}",
    "qrouter": "the router's port on this network is down or has no "
    f"address; bring it up, or {USE_PORT_MODE}",
}


@dataclasses.dataclass(frozen=True, slots=True)
class Device:
    index: int
    name: str
    up: bool = True
    addresses: tuple[str, ...] = ()
    #: The addresses that routes of ours deliver locally on this device.
    routes: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, slots=True)
class Namespace:
    """A named namespace, as last seen."""

    name: str
    #: Tells it from an earlier namespace of the same name.
    inode: int
    devices: tuple[Device, ...] = ()
    #: Why it cannot be entered.
    fault: str = ""


class Endpoint(NamedTuple):
    """An address in one particular namespace, on one device or on any (0).

    With no namespace, the address is a file in HAProxy's directory.
    """

    namespace: str
    inode: int
    device: int
    address: str

    def exists_in(self, namespace: Namespace | None) -> bool:
        """Tell whether a socket bound here could still receive anything."""
        return not self.namespace or (
            namespace is not None
            and namespace.inode == self.inode
            and self.device in (0, *(each.index for each in namespace.devices))
        )


class Listener(NamedTuple):
    """One socket. The relay keeps it as a tag, for the next agent to read."""

    binding_id: str
    endpoint: Endpoint
    transport: Use
    port: int

    @property
    def tag(self) -> str:
        return json.dumps([1, *self], separators=(",", ":"))

    @classmethod
    def from_tag(cls, tag: str) -> Self | None:
        """Return None for a tag that this release did not write."""
        try:
            version, binding_id, endpoint, transport, port = json.loads(tag)
            listener = cls(binding_id, Endpoint(*endpoint), transport, port)
        except (ValueError, TypeError):
            return None
        return listener if version == 1 else None


@dataclasses.dataclass(frozen=True, slots=True)
class Site:
    """A place where this host can listen for one network's guests."""

    kind: Kind
    #: Where to listen, which can begin before the address is there.
    endpoints: tuple[Endpoint, ...] = ()
    #: Why guests cannot reach it, or cannot yet.
    not_ready: Outcome | None = None
    #: The endpoints for which a local route of ours is in place.
    routes: tuple[Endpoint, ...] = ()
    #: Where connections into guests start, at most one for each family.
    sources: tuple[Endpoint, ...] = ()

    def reserved_for(
        self, transport: Transport, port: int, metadata: bool = False
    ) -> str | None:
        """Return the service of Neutron's that needs a port here.

        :param metadata: the port is wanted for Nova's metadata.
        """
        if metadata and (self.kind, port) == ("qrouter", 80):
            # Neutron's proxy listens elsewhere, and while it is enabled a NAT
            # rule takes port 80 to it. So a listener here is never in its way.
            return None
        return _RESERVED.get(self.kind, {}).get((transport, port))


def kind_of(name: str) -> Kind:
    if name.startswith(OWN_PREFIX):
        return "port"
    if name.startswith(METADATA_PREFIX):
        return "metadata"
    for kind in _RESERVED:
        if name.startswith(f"{kind}-"):
            return kind
    return "static"


def is_router_anchor(anchor: str) -> bool:
    return anchor.startswith(device_anchor(""))


def find(namespace: Namespace, only: str | None = None) -> dict[str, Site]:
    """Return a namespace's link-local sites, by anchor.

    :param only: the one anchor that is needed, of a router's many.
    """
    kind = kind_of(namespace.name)
    if kind == "port":
        return {}
    if kind == "qrouter":
        return {
            device_anchor(device.name): _router_site(namespace, device)
            for device in namespace.devices
            if device.name.startswith("qr-")
            and only in (None, device_anchor(device.name))
        }
    if kind == "metadata":
        # It stands in for Neutron's namespace, so it has that one's anchor.
        network_id = namespace.name.removeprefix(METADATA_PREFIX)
        anchor = OVN_ANCHOR_PREFIX + network_id.partition("-")[2]
        return {anchor: _plain_site(namespace, kind)}
    return {namespace_anchor(namespace.name): _plain_site(namespace, kind)}


def _not_ready(kind: Kind) -> Outcome:
    cause: Cause = "" if kind in ("static", "metadata") else "needs_port_mode"
    return Outcome("failed", _NOT_READY[kind], cause)


def _plain_site(namespace: Namespace, kind: Kind) -> Site:
    """Return the site of a namespace that has the address itself."""
    if namespace.fault:
        detail = f"the network's namespace cannot be used: {namespace.fault}"
        return Site(kind, not_ready=Outcome("failed", detail))
    place = namespace.name, namespace.inode
    # Listening ahead of the address serves a new guest's very first packet,
    # and keeps connections through a moment without it. But until its first
    # IPv4 address, a namespace takes every address for a broadcast one, and a
    # UDP socket bound then replies from the wrong source for good.
    endpoints = []
    if any("." in a for each in namespace.devices for a in each.addresses):
        endpoints.append(Endpoint(*place, 0, LINK_LOCAL_IPV4))
    ready = False
    for device in namespace.devices:
        if LINK_LOCAL_IPV6 in device.addresses:
            endpoints.append(Endpoint(*place, device.index, LINK_LOCAL_IPV6))
        ready |= device.up and LINK_LOCAL_IPV4 in device.addresses
    ipv6 = [each for each in endpoints if each.device][:1]
    ipv4 = [
        each._replace(device=_guests_device(namespace))
        for each in endpoints
        if not each.device
    ]
    return Site(
        kind,
        tuple(endpoints),
        None if ready else _not_ready(kind),
        sources=(*ipv4, *ipv6),
    )


def _guests_device(namespace: Namespace) -> int:
    """Return the device on the guests' network, or 0 if routes must tell."""
    numbered = [
        device
        for device in namespace.devices
        if device.name != "lo"
        and any("." in x and x != LINK_LOCAL_IPV4 for x in device.addresses)
    ]
    if len(numbered) > 1:
        numbered = [x for x in numbered if LINK_LOCAL_IPV4 in x.addresses]
    return numbered[0].index if numbered else 0


def _router_site(namespace: Namespace, device: Device) -> Site:
    """Return the site of one network's device in a router."""
    place = namespace.name, namespace.inode, device.index
    # Follow the router's own addresses. A standby of an HA router has none,
    # and must not answer ARP for ours with the MAC that the primary uses.
    addresses = {
        LINK_LOCAL_IPV6 if ":" in address else LINK_LOCAL_IPV4
        for address in device.addresses
        if device.up and not address.startswith("fe80:")
    }
    highly_available = any(
        each.name.startswith("ha-") for each in namespace.devices
    )
    endpoints = tuple(Endpoint(*place, each) for each in sorted(addresses))
    return Site(
        "qrouter",
        endpoints,
        None if addresses or highly_available else _not_ready("qrouter"),
        tuple(Endpoint(*place, address) for address in device.routes),
        sources=endpoints,
    )
