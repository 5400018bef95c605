"""Fake VMs: network namespaces plugged into br-int as a hypervisor would."""

import base64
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


def boot_server(
    user: accounts.User, name: str, port_id: str = "", user_data: str = ""
) -> str:
    """Have Nova boot a server, which binds the port, and return its id."""
    encoded = base64.b64encode(user_data.encode()).decode()
    identifier: str = user.compute.create(
        "server",
        name=name,
        imageRef=glance.IMAGE["id"],
        flavorRef=nova.FLAVOR,
        networks=[{"port": port_id}] if port_id else [],
        **({"user_data": encoded} if encoded else {}),
    )["id"]

    def active() -> bool:
        server = user.compute.get(f"/servers/{identifier}")
        if server["status"] == "ERROR":
            raise daemon.DaemonError(f"{name} failed: {server['fault']}")
        return bool(server["status"] == "ACTIVE")

    await_openstack(active, f"server {name} to boot")
    return identifier


def bind_port(port_id: str, host: hosts.Host = hosts.CONTROLLER) -> None:
    """Bind a port to a host, as Nova would."""
    accounts.user("admin").network.update(
        "port",
        port_id,
        device_owner="compute:nova",
        **{"binding:host_id": host.name},
    )


class Guest(topology.Guest):
    """A namespace whose eth0 is wired to a bridge on one of the hosts."""

    def __init__(self, name: str, host: hosts.Host = hosts.CONTROLLER) -> None:
        super().__init__(name, address="", mac=None)
        self.host = host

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
            ip netns exec {self.name} ethtool -K eth0 tx off
            ip netns exec {self.name} sh -c \
                'echo 0 > /proc/sys/net/ipv6/conf/eth0/accept_dad'
            ip -n {self.name} link set eth0 up
        """)
        self._attach(hosts.CONTROLLER, bridge, *settings)

    def _attach(self, holder: hosts.Host, bridge: str, *settings: str) -> None:
        """Take the tap from the host that has it, and add it to a bridge."""
        if holder != self.host:
            holder.shell(f"ip link set {self._tap} netns {self.host.netns}")
        self.host.shell(f"""
            {hosts.without_ip(self._tap)}
            ovs-vsctl --timeout=60 add-port {bridge} {self._tap} -- \
                set interface {self._tap} type=system {" ".join(settings)}
        """)

    def plug(self, port_id: str) -> None:
        """Plug into a bound port, and wait for Neutron to wire it."""
        port = accounts.user("admin").network.get(f"/ports/{port_id}")
        self.port_id = port_id
        self.instance_id = port["device_id"]
        self.mac = port["mac_address"]
        self.address = port["fixed_ips"][0]["ip_address"]
        self.wire("br-int", *self._external_ids)
        self._await_active()

    def move(self, host: hosts.Host) -> None:
        """Move to another host while running, as a live migration does."""
        self.leave()
        self.arrive(host)

    def leave(self) -> None:
        """The first half of a move, after which the guest hears nothing."""
        self.host.run("ovs-vsctl", "--timeout=60", "del-port", self._tap)

    def arrive(self, host: hosts.Host) -> None:
        source, self.host = self.host, host
        bind_port(self.port_id, host)
        self._attach(source, "br-int", *self._external_ids)
        self._await_active()

    @property
    def _external_ids(self) -> list[str]:
        return [
            f"external_ids:iface-id={self.port_id}",
            f"external_ids:attached-mac={self.mac}",
            "external_ids:iface-status=active",
        ]

    def _await_active(self) -> None:
        neutron, path = (
            accounts.user("admin").network,
            f"/ports/{self.port_id}",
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
        self.host.shell(
            f"ovs-vsctl --timeout=60 --if-exists del-port {self._tap}"
        )
        hosts.CONTROLLER.shell(f"""
            test -e /run/netns/{self.name} || exit 0
            ip -n {self.name} link delete eth0
            ip netns delete {self.name}
        """)
