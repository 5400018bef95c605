"""Wires from guests to their metadata namespace that go round the switch.

The test cloud's Open vSwitch forwards every packet in one user-space thread,
which would be all that a fast contender's figure showed. A second route will
not do, since a channel listens on Neutron's own device only. So packets are
taken as they leave one device, and put back as they arrive at the other.
"""

from collections.abc import Sequence
import json

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import topology
from channelsvc.tests import daemon

_WIRE = "shortcut"


def lay(guests: Sequence[topology.Guest], site: topology.Namespace) -> None:
    """Carry each guest's link-local traffic, to any port, over a veth."""
    device, mac = next(
        (link["ifname"], link["address"])
        for link in json.loads(
            daemon.run("ip", "-j", "-n", site.name, "address")
        )
        if any(each["local"] == LINK_LOCAL_IPV4 for each in link["addr_info"])
    )
    _tc(site, f"qdisc add dev {device} clsact")
    for guest in guests:
        # With any other MAC, an end would mark packets as for another host.
        guest.ip(
            f"link add {_WIRE} address {guest.mac} type veth"
            f" peer name {guest.name} address {mac} netns {site.name}"
        )
        _tc(guest, f"qdisc add dev {topology.DEVICE} clsact")
        _divert(guest, topology.DEVICE, _WIRE, LINK_LOCAL_IPV4)
        _divert(site, device, guest.name, guest.address)


def packets(guest: topology.Guest) -> int:
    """Return how many the guest has received over its wire."""
    (link,) = json.loads(
        daemon.run("ip", "-j", "-s", "-n", guest.name, "link", "show", _WIRE)
    )
    return int(link["stats64"]["rx"]["packets"])


def _divert(
    namespace: topology.Namespace, device: str, wire: str, peer: str
) -> None:
    namespace.ip(f"link set {wire} addrgenmode none", f"link set {wire} up")
    _tc(
        namespace,
        f"filter add dev {device} egress prio 1 protocol ip"
        f" u32 match ip dst {peer} action mirred egress redirect dev {wire}",
        f"qdisc add dev {wire} clsact",
        f"filter add dev {wire} ingress protocol ip"
        f" u32 match u32 0 0 action mirred ingress redirect dev {device}",
    )


def _tc(namespace: topology.Namespace, *commands: str) -> None:
    daemon.run(
        "tc", "-n", namespace.name, "-batch", "-", stdin="\n".join(commands)
    )
