"""OVN on one host, with the kernel datapath, and tenant networks on it."""

import pathlib

import fixtures

from channelsvc.model.observed import identity
from channelsvc.sandbox import topology
from channelsvc.tests import daemon

_DATABASES = {
    "/run/openvswitch/db": "/usr/share/openvswitch/vswitch.ovsschema",
    "/run/ovn/ovnnb_db": "/usr/share/ovn/ovn-nb.ovsschema",
    "/run/ovn/ovnsb_db": "/usr/share/ovn/ovn-sb.ovsschema",
}


def nbctl(*words):
    """Change the northbound database, and wait until the host has it."""
    return daemon.run("ovn-nbctl", "--wait=hv", *words)


class Ovn(fixtures.Fixture):
    """Open vSwitch and OVN. Use it inside a ``SealedTestCase``."""

    def _setUp(self):
        self._logs = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        for path, schema in _DATABASES.items():
            socket = pathlib.Path(f"{path}.sock")
            socket.parent.mkdir(exist_ok=True)
            daemon.run("ovsdb-tool", "create", path, schema)
            self._start(
                socket.stem,
                ["ovsdb-server", path, f"--remote=punix:{socket}"],
                socket.exists,
            )
        daemon.run(
            *("ovs-vsctl", "--no-wait", "init", "--", "set", "open", "."),
            "external_ids:system-id=host",
            "external_ids:ovn-encap-type=geneve",
            "external_ids:ovn-encap-ip=127.0.0.1",
            "external_ids:ovn-remote=unix:/run/ovn/ovnsb_db.sock",
        )
        for program in ("ovs-vswitchd", "ovn-northd", "ovn-controller"):
            self._start(program, [program])
        daemon.run("ovs-vsctl", "wait-until", "bridge", "br-int")

    def _start(self, name, command, ready=lambda: True):
        process = daemon.Daemon(name, command, self._logs, ready=ready)
        self.addCleanup(process.kill)
        process.start()


class Network(topology.TenantNetwork):
    """A logical switch, with the ports that Neutron would give it."""

    def create(self, with_site=True):
        nbctl("ls-add", self.name)
        self.create_site()
        nbctl(
            *("lsp-set-type", self.site.name, "localport", "--"),
            *("lsp-set-addresses", self.site.name),
            f"{self._site_mac} {self.subnet[2]}",
        )

    def add_guest(self, address, mac=None):
        guest = super().add_guest(address, mac)
        link_local = identity.link_local_address(guest.mac)
        addresses = f"{guest.mac} {address} {link_local}"
        nbctl(
            *("lsp-set-addresses", guest.name, addresses, "--"),
            *("lsp-set-port-security", guest.name, addresses),
        )
        return guest

    def plug(self, namespace, mac, device=topology.DEVICE):
        tap = f"tap{mac.replace(':', '')}"
        daemon.run(
            *("ip", "link", "add", tap, "up", "type", "veth"),
            *("peer", device, "address", mac, "netns", namespace.name),
        )
        namespace.ip(
            f"link set {device} addrgenmode none", f"link set {device} up"
        )
        daemon.run(
            *("ovs-vsctl", "add-port", "br-int", tap, "--"),
            *("set", "interface", tap),
            f"external_ids:iface-id={namespace.name}",
        )
        nbctl("lsp-add", self.name, namespace.name)
        return tap
