"""The inventory: what Neutron, or the static file, says about a network."""

import ipaddress

from pydantic import Field

from channelsvc.model import text
from channelsvc.model.base import Model

LINK_LOCAL_IPV4 = "169.254.169.254"
LINK_LOCAL_IPV6 = "fe80::a9fe:a9fe"


class AddressPair(Model):
    """More addresses that a port may send from."""

    cidr: text.Cidr
    #: The port's own MAC when None.
    mac_address: text.Mac | None = None


class Port(Model):
    """A port that can send: bound, and not one of Neutron's own."""

    id: text.Uuid
    project_id: text.ProjectId | None
    fixed_ips: list[text.Address] = []
    mac_address: text.Mac | None = None
    address_pairs: list[AddressPair] = []
    #: False when it can send from any address: port security is off, or it
    #: is an SR-IOV or bare metal port.
    filtered: bool = True
    #: A server that is confirmed to exist in the port's project.
    instance_id: text.Uuid | None = None
    #: The port names a server, but Nova could not be asked about it yet.
    instance_pending: bool = False
    #: Where it is plugged. Release 0.1.0 would refuse a document that had
    #: this, so it is stored only in the table ``guest_ports``.
    host: str | None = Field(default=None, exclude=True)
    #: From the static file only, which has no Nova to ask. It is not stored.
    instance_metadata: dict[str, str] = Field(default={}, exclude=True)

    @property
    def dialled_address(self) -> str | None:
        """The fixed IP that connections into it go to, IPv4 if it has one.

        It is never an address that would lead back into the site itself.
        """
        usable = [
            each
            for each in map(ipaddress.ip_address, self.fixed_ips)
            if not (each.is_loopback or each.is_unspecified)
            and not (each.is_multicast or getattr(each, "ipv4_mapped", None))
            and str(each) not in (LINK_LOCAL_IPV4, LINK_LOCAL_IPV6)
        ]
        best = min(usable, key=lambda x: (x.version, int(x)), default=None)
        return str(best) if best else None

    def macs_at(self, address: str) -> list[str]:
        """Return the MACs that may send from a fixed IP; none if unknown."""
        if self.mac_address is None:
            return []
        paired = {
            pair.mac_address
            for pair in self.address_pairs
            if pair.mac_address
            and ipaddress.ip_address(address)
            in ipaddress.ip_network(pair.cidr)
        }
        return sorted({self.mac_address, *paired})


class Subnet(Model):
    id: text.Uuid
    cidr: text.Cidr
    gateway_ip: text.Address | None = None
    enable_dhcp: bool = True


class NetworkSummary(Model):
    """What lists show of a network, and what rules match on."""

    id: text.Uuid
    name: str = ""
    project_id: text.ProjectId
    tags: list[str] = []
    shared: bool = False
    external: bool = False


class Network(NetworkSummary):
    """A network with its ports."""

    #: The operator owns it, so other projects' ports on it can be named.
    trusted: bool = False
    mtu: int | None = None
    subnets: list[Subnet] = []
    ports: list[Port] = []
    #: Bare metal ports that Neutron could not bind. They can be dialled, but
    #: identify no caller, and are stored only in the table ``guest_ports``.
    unbound_ports: list[Port] = Field(default=[], exclude=True)
    #: The strings by which a host recognises that it carries the network,
    #: and its ``traits.Traits``.
    anchors: list[str] = []
    #: Hosts that must carry it whether or not they report an anchor.
    hosts: list[str] = []
    #: Those of ``hosts`` whose guests here are all stopped.
    idle_hosts: list[str] = []
    #: Why no guest could reach the link-local address, if that is certain.
    obstacle: str = ""


def namespace_anchor(name: str) -> str:
    """A namespace by name: ``ovnmeta-ID``, ``qdhcp-ID`` or a static one."""
    return f"namespace:{name}"


#: OVN makes this namespace only on hosts where Neutron has a VM's port.
OVN_ANCHOR_PREFIX = namespace_anchor("ovnmeta-")


def device_anchor(name: str) -> str:
    """A router's ``qr-`` device, which Neutron names after its port."""
    return f"device:{name}"


def gateway_anchor(host: str) -> str:
    """The networks with a ``port`` mode binding placed on a host."""
    return f"gateway:{host}"
