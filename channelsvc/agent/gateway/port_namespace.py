"""Creates the namespace and veth pair of one plugged Neutron port."""

import contextlib
import hashlib
import ipaddress
import json
import os
import pathlib
from typing import NamedTuple

from channelsvc.agent import commands
from channelsvc.agent.sites import checksums, namespaces, site
from channelsvc.model.observed.network import LINK_LOCAL_IPV6
from channelsvc.model.wire.plan import PortPlan

DEVICE = "eth0"

# A new namespace inherits the host's IPv4 settings. Ours forwards nothing,
# takes no routes from guests, and announces itself when its MAC is set.
_INSIDE = {
    "ipv4/conf/{}/forwarding": 0,
    "ipv4/conf/{}/accept_redirects": 0,
    "ipv4/conf/all/accept_redirects": 0,
    "ipv4/conf/{}/arp_notify": 1,
    "ipv6/conf/{}/accept_ra": 0,
    "ipv6/conf/{}/accept_redirects": 0,
    "ipv6/conf/{}/ndisc_notify": 1,
}
# With the userspace datapath the host's own IP stack hears this end too.
_OUTSIDE = {
    "ipv4/conf/{}/forwarding": 0,
    "ipv4/conf/{}/arp_ignore": 8,
    "ipv4/conf/{}/rp_filter": 1,
    "ipv6/conf/{}/disable_ipv6": 1,
}


class PortConfig(NamedTuple):
    """How a port's namespace should be configured."""

    port: PortPlan
    #: All of the network's subnets.
    cidrs: tuple[str, ...]

    @property
    def addresses(self) -> list[str]:
        return [
            str(ipaddress.ip_interface(each).ip)
            for each in self.port.addresses
        ]

    def matches(self, namespace: site.Namespace | None) -> bool:
        """Tell whether a namespace's device is up, with these addresses."""
        device = _device(namespace)
        return bool(
            device and device.up and {*self.addresses} <= {*device.addresses}
        )


class PortNamespace:
    """Its names follow from the owner and the key, so nothing is saved.

    The namespace is made before the pair and deleted after it: whatever is
    interrupted, it is there to be found. Methods raise ``OSError``.
    """

    def __init__(
        self, owner: str, key: str, prefix: str = site.OWN_PREFIX
    ) -> None:
        self.namespace = f"{prefix}{owner}-{key}"
        digest = hashlib.sha256(self.namespace.encode()).hexdigest()
        #: The host's end of the pair.
        self.veth = f"chn{digest[:11]}"

    def read(self) -> site.Namespace | None:
        try:
            with namespaces.opened(self.namespace) as descriptor:
                return namespaces.read(self.namespace, descriptor)
        except OSError:
            if os.path.ismount(namespaces.path(self.namespace)):
                raise
            return None

    def exists(self) -> bool:
        namespace = self.read()
        return bool(
            namespace and _device(namespace) and namespaces.host_has(self.veth)
        )

    def create(self) -> None:
        """Make the namespace and the pair, over any remains of them."""
        if self.read() is None:
            self.delete()
            commands.run("ip", "netns", "add", self.namespace)
        self._delete_veth()
        peer = ("peer", "name", DEVICE, "netns", self.namespace)
        commands.run("ip", "link", "add", self.veth, "type", "veth", *peer)

    def configure(self, config: PortConfig, userspace: bool) -> None:
        """Set everything. Doing so again disturbs no connection."""
        _set_sysctls(_OUTSIDE, self.veth)
        with namespaces.entered(self.namespace):
            _set_sysctls(_INSIDE, DEVICE)
        if userspace:
            checksums.offload(self.namespace, DEVICE, on=False)
        mtu = ("mtu", str(config.port.mtu)) if config.port.mtu else ()
        commands.run("ip", "link", "set", self.veth, *mtu, "up")
        # Setting even the same MAC empties the neighbour cache, and on OVN a
        # metadata port cannot fill it again with guests' link-local addresses.
        if self._mac_address() != config.port.mac_address.lower():
            self._set_link("address", config.port.mac_address)
        self._set_link(*mtu, "up")
        script = "\n".join(_address_commands(config, _device(self.read())))
        commands.run("ip", "-n", self.namespace, "-batch", "-", script=script)

    def announce(self, config: PortConfig) -> None:
        """Teach the network's switches where the port is now."""
        self._set_link("address", config.port.mac_address)

    def delete(self) -> None:
        self._delete_veth()
        if os.path.lexists(namespaces.path(self.namespace)):
            commands.run("ip", "netns", "delete", self.namespace)

    def _mac_address(self) -> str:
        shown = commands.run(
            "ip", "-n", self.namespace, "-json", "link", "show", DEVICE
        )
        return str(json.loads(shown)[0]["address"])

    def _set_link(self, *settings: str) -> None:
        commands.run(
            "ip", "-n", self.namespace, "link", "set", DEVICE, *settings
        )

    def _delete_veth(self) -> None:
        if namespaces.host_has(self.veth):
            commands.run("ip", "link", "delete", self.veth)


def _device(namespace: site.Namespace | None) -> site.Device | None:
    devices = namespace.devices if namespace else ()
    return next((each for each in devices if each.name == DEVICE), None)


def _address_commands(
    config: PortConfig, device: site.Device | None
) -> list[str]:
    """Return ``ip`` commands. Each value is parsed, so none adds another."""
    own = [ipaddress.ip_interface(each) for each in config.port.addresses]
    versions = {each.version for each in own}
    lines = ["link set lo up"]
    for present in device.addresses if device else ():
        # The kernel's own link-local address stays.
        automatic = present.startswith("fe80:") and present != LINK_LOCAL_IPV6
        if present not in config.addresses and not automatic:
            lines.append(f"address flush dev {DEVICE} to {present}")
    for each in own:
        # After a move, the last gateway may answer for it a moment longer.
        flag = " nodad" if each.version == 6 else ""
        lines.append(f"address replace {each} dev {DEVICE}{flag}")
    # The network's other subnets are on the same wire, router or none.
    for cidr in map(ipaddress.ip_network, config.cidrs):
        if cidr.version in versions and all(cidr != x.network for x in own):
            lines.append(f"route replace {cidr} dev {DEVICE}")
    for gateway in map(ipaddress.ip_address, config.port.gateways):
        if gateway.version in versions:
            lines.append(
                f"route replace default via {gateway} dev {DEVICE} onlink"
            )
    return lines


def _set_sysctls(settings: dict[str, int], device: str) -> None:
    for name, value in settings.items():
        # The IPv6 ones are absent from a kernel without it.
        with contextlib.suppress(FileNotFoundError):
            path = pathlib.Path("/proc/sys/net", name.format(device))
            path.write_text(str(value))
