"""Isolated tenant networks and their guests, made of namespaces."""

from collections.abc import Iterator
import contextlib
import http.client
import ipaddress
import os
import secrets
import socket
import uuid

from channelsvc.agent import commands
from channelsvc.host import netns
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.observed import identity
from channelsvc.sandbox import seal

#: The one device of a guest, and the bridge of a site.
DEVICE = "eth0"


class Namespace:
    """A named network namespace."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path = os.path.join(netns.DIRECTORY, name)

    def create(self) -> None:
        seal.require()
        commands.run("ip", "netns", "add", self.name)
        self.ip("link set lo up")

    def delete(self) -> None:
        if os.path.exists(self.path):
            commands.run("ip", "netns", "delete", self.name)

    def ip(self, *lines: str) -> str:
        """Run ``ip`` commands inside, and return what they print."""
        options = "-n", self.name, "-batch", "-"
        return commands.run("ip", *options, script="\n".join(lines))

    def command(self, *arguments: str) -> list[str]:
        """Return a command line that runs ``arguments`` inside."""
        return ["ip", "netns", "exec", self.name, *arguments]

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Run the calling thread inside."""
        with open(self.path, "rb") as file, netns.entered(file.fileno()):
            yield


class Guest(Namespace):
    """A stand-in for a VM, with one port on a tenant network."""

    def __init__(self, name: str, address: str, mac: str | None) -> None:
        super().__init__(name)
        self.address = address
        self.mac = mac or "fa:16:3e:" + secrets.token_bytes(3).hex(":")
        self.port_id = str(uuid.uuid4())
        self.instance_id = str(uuid.uuid4())

    def connect(
        self,
        port: int,
        host: str = LINK_LOCAL_IPV4,
        kind: socket.SocketKind = socket.SOCK_STREAM,
        timeout: float = 20,
    ) -> socket.socket:
        """Dial from inside the guest."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with self.entered():
            connection = socket.socket(family, kind)
            scope = (0, socket.if_nametoindex(DEVICE)) if ":" in host else ()
        connection.settimeout(timeout)
        try:
            connection.connect((host, port, *scope))
        except OSError:
            connection.close()
            raise
        return connection

    def http(
        self, port: int, host: str = LINK_LOCAL_IPV4, timeout: float = 20
    ) -> http.client.HTTPConnection:
        """Open one HTTP connection, which never silently reconnects."""
        connection = http.client.HTTPConnection(host, port)
        connection.sock = self.connect(port, host, timeout=timeout)
        connection.auto_open = 0
        return connection

    def inventory(self) -> dict[str, object]:
        """Describe the guest's port as the static inventory file does."""
        return {
            "id": self.port_id,
            "fixed_ips": [self.address],
            "mac_address": self.mac,
            "instance_id": self.instance_id,
        }


class TenantNetwork:
    """One layer 2 network with no way out.

    ``site`` plays the namespace that Neutron keeps for metadata: it holds
    both link-local addresses and the subnet's second address. The switch is
    a namespace of its own, so that guests outlive the site.
    """

    def __init__(
        self, name: str, project_id: str, cidr: str = "10.0.0.0/24"
    ) -> None:
        self.id = str(uuid.uuid4())
        self.name = name
        self.project_id = project_id
        self.subnet = ipaddress.ip_network(cidr)
        self.site = Namespace(f"{name}-gw")
        self.switch = Namespace(f"{name}-switch")
        self.guests: list[Guest] = []
        self._plugs = 0
        self._site_plug = ""
        # Kept when the site is made again, as a Neutron port's would be.
        self._site_mac = "fa:16:3f:" + secrets.token_bytes(3).hex(":")

    def create(self, with_site: bool = True) -> None:
        self.switch.create()
        self.switch.ip(
            "link add br0 type bridge mcast_snooping 0",
            "link set br0 addrgenmode none",
            "link set br0 up",
        )
        if with_site:
            self.create_site()

    def create_site(self) -> None:
        self.site.create()
        self._site_plug = self.plug(self.site, self._site_mac)
        self.site.ip(
            f"address add {self.subnet[2]}/{self.subnet.prefixlen} "
            f"dev {DEVICE}",
            f"address add {LINK_LOCAL_IPV4}/32 dev {DEVICE}",
            f"address add {LINK_LOCAL_IPV6}/64 dev {DEVICE} nodad",
        )

    def delete_site(self) -> None:
        """Unplug the site and delete it, as Neutron does."""
        self.switch.ip(f"link delete {self._site_plug}")
        self.site.delete()

    def add_guest(self, address: str, mac: str | None = None) -> Guest:
        guest = Guest(f"{self.name}-vm{len(self.guests) + 1}", address, mac)
        guest.create()
        self.guests.append(guest)
        self.plug(guest, guest.mac)
        guest.ip(
            f"address add {address}/{self.subnet.prefixlen} dev {DEVICE}",
            f"address add {identity.link_local_address(guest.mac)}/64 "
            f"dev {DEVICE} nodad",
            f"route add {LINK_LOCAL_IPV4}/32 via {self.subnet[2]}",
        )
        return guest

    def plug(
        self, namespace: Namespace, mac: str, device: str = DEVICE
    ) -> str:
        """Give a namespace a device here; return the switch's end of it."""
        self._plugs += 1
        plug = f"plug{self._plugs}"
        self.switch.ip(
            f"link add {plug} type veth peer name {device} address {mac} "
            f"netns {namespace.name}",
            f"link set {plug} addrgenmode none",
            f"link set {plug} master br0 up",
        )
        namespace.ip(
            f"link set {device} addrgenmode none", f"link set {device} up"
        )
        return plug

    def delete(self) -> None:
        for namespace in (*self.guests, self.site, self.switch):
            namespace.delete()

    def inventory(self) -> dict[str, object]:
        """Describe the network as the static inventory file does."""
        return {
            "id": self.id,
            "name": self.name,
            "project_id": self.project_id,
            "namespace": self.site.name,
            "ports": [guest.inventory() for guest in self.guests],
        }
