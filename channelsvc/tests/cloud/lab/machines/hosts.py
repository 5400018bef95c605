"""The cloud's two hosts, their wiring and their Open vSwitch.

``controller`` is also the compute and network node. ``gateway`` has only a
switch. They share a management link, and a provider link that carries both
the tunnels and the flat network ``provider``.

Each host also has a physical network that Neutron maps on it alone, ``rack1``
or ``rack2``, for the segments of a routed network. Nova boots guests only on
the controller, so a third link gives it a bridge on ``rack2`` too.

The switches use the userspace datapath, which needs no kernel module. Like
DPDK, it does not finish checksums that a veth leaves to the hardware. It is
left that way, so that the service has to cope as it would on such a cloud.
"""

from collections.abc import Callable
import dataclasses
import os
import pathlib

from channelsvc.tests import daemon
from channelsvc.tests.cloud.lab import layout

SWITCH_DATABASE = "unix:/run/openvswitch/db.sock"

_BECOME = """
hostname "$1"
mount -t sysfs sys /sys
for path in /run/{netns,openvswitch,ovn} {/etc,/var/lib}/channelsvc; do
    mount -t tmpfs -o mode=755 host $path
done
mount --make-shared /run/netns
ip link set lo up
"""


@dataclasses.dataclass(frozen=True)
class Host:
    name: str
    number: int

    @property
    def address(self) -> str:
        return f"192.0.2.{self.number}"

    @property
    def tunnel_address(self) -> str:
        return f"198.51.100.{self.number}"

    @property
    def rack(self) -> str:
        """The physical network that only this host maps."""
        return f"rack{self.number}"

    @property
    def bridge_mappings(self) -> str:
        return f"provider:br-provider,{self.rack}:br-{self.rack}"

    @property
    def _process(self) -> pathlib.Path:
        pid = os.getpid() if self == CONTROLLER else _gateway_holder().pid
        return pathlib.Path(f"/proc/{pid}")

    @property
    def root(self) -> pathlib.Path:
        """The host's file system, as seen from the controller."""
        return self._process / "root"

    @property
    def netns(self) -> pathlib.Path:
        """The host's own network namespace."""
        return self._process / "ns/net"

    @property
    def _entry(self) -> list[str]:
        if self == CONTROLLER:
            return []
        holder = _gateway_holder().pid
        return ["nsenter", f"--target={holder}", "--net", "--mount", "--uts"]

    def command(self, *words: str | pathlib.Path) -> list[str | pathlib.Path]:
        """Return a command line that runs ``words`` on this host."""
        return [*self._entry, *words]

    def run(self, *command: str | pathlib.Path) -> str:
        return daemon.run(*self.command(*command))

    def shell(self, script: str, *arguments: str) -> str:
        return self.run("bash", "-ec", script, "shell", *arguments)

    def name_for(self, service: str) -> str:
        return service if self == CONTROLLER else f"{service}@{self.name}"

    def service(
        self,
        name: str,
        *command: str | pathlib.Path,
        ready: Callable[[], bool] = lambda: True,
        **environment: str,
    ) -> daemon.Daemon:
        """Describe a process on this host."""
        return daemon.Daemon(
            self.name_for(name),
            self.command(*command),
            layout.LOG,
            environment,
            ready,
        )

    def namespaces(self) -> list[str]:
        return self.run("ls", "/run/netns").split()

    def start_switch(self) -> None:
        database = layout.STATE / f"switch-{self.name}.db"
        self.run("ovsdb-tool", "create", database)
        self.service(
            "ovsdb",
            *("ovsdb-server", database, "-vsyslog:off", "--pidfile"),
            f"--remote=p{SWITCH_DATABASE}",
        ).launch()
        self.run("ovs-vsctl", "--retry", "--timeout=60", "--no-wait", "init")
        self.service(
            "ovs-vswitchd",
            *("ovs-vswitchd", "-vsyslog:off", "--pidfile", "--disable-system"),
        ).launch()
        # br-int is made here, or an agent might give it the kernel datapath.
        self.shell(f"""
            ovs-vsctl --timeout=60 add-br br-int -- \
                set bridge br-int datapath_type=netdev fail_mode=secure -- \
                add-br br-provider -- \
                set bridge br-provider datapath_type=netdev -- \
                add-port br-provider provider
            for bridge in br-{self.rack} br-{GATEWAY.rack}; do
                ovs-vsctl --timeout=60 --may-exist add-br $bridge -- \
                    set bridge $bridge datapath_type=netdev
            done
            ovs-vsctl --timeout=60 add-port br-{GATEWAY.rack} {GATEWAY.rack}
            # OVN would use it, and it can abort Open vSwitch 3.1's tracker.
            ovs-appctl dpif/set-dp-features br-int ct_zero_snat false
            ip address add {self.tunnel_address}/24 dev br-provider
            ip link set br-provider up
        """)


CONTROLLER = Host("controller", 1)
GATEWAY = Host("gateway", 2)
ALL = (CONTROLLER, GATEWAY)


def _gateway_holder() -> daemon.Daemon:
    made = layout.STATE / "gateway-made"
    script = f"{_BECOME}\ntouch {made}\nexec sleep infinity"
    return daemon.Daemon(
        "gateway",
        [
            *("unshare", "--net", "--mount", "--uts"),
            *("bash", "-ec", script, "holder", "gateway"),
        ],
        layout.LOG,
        ready=made.exists,
    )


def without_ip(device: str) -> str:
    """Return shell that keeps a host's own IP stack off a switch port."""
    return f"""
        echo 1 > /proc/sys/net/ipv6/conf/{device}/disable_ipv6
        echo 8 > /proc/sys/net/ipv4/conf/{device}/arp_ignore
        echo 1 > /proc/sys/net/ipv4/conf/{device}/rp_filter
        ip link set {device} up
    """


def create() -> None:
    """Make both hosts and the links between them."""
    CONTROLLER.shell(_BECOME, CONTROLLER.name)
    holder = _gateway_holder()
    holder.start()
    for link in ("management", "provider", GATEWAY.rack):
        CONTROLLER.shell(
            f"ip link add {link} type veth peer name {link} netns {holder.pid}"
        )
    for host in ALL:
        host.shell(f"""
            ip address add {host.address}/24 dev management
            ip link set management up
            {without_ip("provider")}
            {without_ip(GATEWAY.rack)}
        """)
    CONTROLLER.shell(f"ip address add {layout.BACKEND_ADDRESS}/32 dev lo")
