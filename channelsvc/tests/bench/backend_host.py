"""A namespace for backends, so that no proxy reaches one over loopback."""

from channelsvc.sandbox import seal
from channelsvc.sandbox.topology import DEVICE, Namespace, TenantNetwork
from channelsvc.tests import daemon

#: From the range that RFC 2544 sets aside for benchmarks.
ADDRESS = "198.18.0.1"


class BackendHost(Namespace):
    """Holds ``ADDRESS``, one veth away from the caller's own namespace."""

    def __init__(self) -> None:
        super().__init__("backends")
        self._links = 0
        self.create()
        self.ip(f"address add {ADDRESS}/32 dev lo")
        self.link(None)

    def link(self, namespace: Namespace | None) -> None:
        """Lay a veth from a proxy's namespace, or from the caller's."""
        seal.require()
        self._links += 1
        device, subnet = f"backends{self._links}", f"198.18.{self._links}"
        daemon.run(
            *("ip", *(("-n", namespace.name) if namespace else ())),
            *("-batch", "-"),
            stdin=f"link add {device} type veth"
            f" peer name {device} netns {self.name}\n"
            f"address add {subnet}.2/24 dev {device}\n"
            f"link set {device} up\n"
            f"route add {ADDRESS} via {subnet}.1",
        )
        self.ip(
            f"address add {subnet}.1/24 dev {device}", f"link set {device} up"
        )

    def join(self, network: TenantNetwork) -> None:
        """Let a network's guests dial ``ADDRESS`` with no proxy."""
        own = network.subnet[-2]
        network.plug(self, "fa:16:3d:00:00:01")
        self.ip(f"address add {own}/{network.subnet.prefixlen} dev {DEVICE}")
        for guest in network.guests:
            guest.ip(f"route add {ADDRESS} via {own}")
