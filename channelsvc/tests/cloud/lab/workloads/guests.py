"""Fake VMs: network namespaces plugged into br-int as a hypervisor would."""

from collections.abc import Callable
import time
import uuid

from channelsvc.sandbox import topology, waiting
from channelsvc.tests import daemon
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import accounts, glance, nova


def await_openstack(condition: Callable[[], bool], what: str) -> None:
    """Poll slowly: each look takes time from the work that is awaited."""

    def met() -> bool:
        time.sleep(0.5)
        return condition()

    waiting.until(met, what, daemon.PATIENCE)


def boot_server(user: accounts.User, name: str, port_id: str) -> str:
    """Have Nova boot a server, which binds the port, and return its id."""
    identifier: str = user.compute.create(
        "server",
        name=name,
        imageRef=glance.IMAGE["id"],
        flavorRef=nova.FLAVOR,
        networks=[{"port": port_id}],
    )["id"]

    def active() -> bool:
        server = user.compute.get(f"/servers/{identifier}")
        if server["status"] == "ERROR":
            raise daemon.DaemonError(f"{name} failed: {server['fault']}")
        return bool(server["status"] == "ACTIVE")

    await_openstack(active, f"server {name} to boot")
    return identifier


def bind_port(port_id: str) -> None:
    """Bind a port to the compute host with no server behind it."""
    accounts.user("admin").network.update(
        "port",
        port_id,
        device_owner="compute:nova",
        **{"binding:host_id": hosts.CONTROLLER.name},
    )


class Guest(topology.Guest):
    """A namespace whose eth0 is wired to a bridge on the controller."""

    def __init__(self, name: str) -> None:
        super().__init__(name, address="", mac=None)

    @property
    def _tap(self) -> str:
        return f"vm-{self.name}"

    def run(self, *command: str) -> str:
        return daemon.run(*self.command(*command))

    def wire(self, bridge: str, *settings: str) -> None:
        self.create()
        # A real VM's packets reach the switch with checksums complete.
        hosts.CONTROLLER.shell(f"""
            ip link add {self._tap} type veth \
                peer name eth0 address {self.mac} netns {self.name}
            {hosts.without_ip(self._tap)}
            ip netns exec {self.name} ethtool -K eth0 tx off
            ip netns exec {self.name} sh -c \
                'echo 0 > /proc/sys/net/ipv6/conf/eth0/accept_dad'
            ip -n {self.name} link set eth0 up
            ovs-vsctl --timeout=60 add-port {bridge} {self._tap} -- \
                set interface {self._tap} type=system {" ".join(settings)}
        """)

    def plug(self, port_id: str) -> None:
        """Plug into a bound port, and wait for Neutron to wire it."""
        neutron = accounts.user("admin").network
        path = f"/ports/{port_id}"
        port = neutron.get(path)
        self.port_id = port_id
        self.instance_id = port["device_id"]
        self.mac = port["mac_address"]
        self.address = port["fixed_ips"][0]["ip_address"]
        self.wire(
            "br-int",
            f"external_ids:iface-id={port_id}",
            f"external_ids:attached-mac={self.mac}",
            "external_ids:iface-status=active",
        )
        self.await_agents(
            lambda: neutron.get(path)["status"] == "ACTIVE", "become ACTIVE"
        )

    def lease(self) -> None:
        """Take an address and routes from Neutron's DHCP."""
        client = self.command(
            *("busybox", "udhcpc", "-i", "eth0", "-fqn", "-t", "10"),
            *("-T", "1", "-O", "staticroutes", "-O", "mtu"),
            *("-s", str(layout.ETC / "udhcpc-hook")),
        )
        self.await_agents(lambda: daemon.succeeds(*client), "get a lease")

    def await_agents(self, condition: Callable[[], bool], what: str) -> None:
        """Wait for Neutron's agents, and remind them of the port if need be.

        The DHCP agent can miss a port or subnet that is made while it changes
        the network, and reads them all again when the network is updated. The
        OVS agent can miss a port that is slow to get its OpenFlow number.
        """
        reminded_at = time.monotonic()

        def met() -> bool:
            nonlocal reminded_at
            if time.monotonic() > reminded_at + 15:
                reminded_at = time.monotonic()
                neutron, text = (
                    accounts.user("admin").network,
                    uuid.uuid4().hex,
                )
                port = neutron.get(f"/ports/{self.port_id}")
                neutron.update("port", port["id"], description=text)
                neutron.update("network", port["network_id"], description=text)
            return condition()

        await_openstack(met, f"port {self.port_id} to {what}")

    def unplug(self) -> None:
        hosts.CONTROLLER.shell(f"""
            ovs-vsctl --timeout=60 --if-exists del-port {self._tap}
            test -e /run/netns/{self.name} || exit 0
            ip link delete {self._tap}
            ip netns delete {self.name}
        """)
