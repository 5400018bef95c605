"""A guest, its channels and their backends, for tests of a whole host."""

import fixtures

from channelsvc.sandbox import backends, topology, waiting
from channelsvc.tests import daemon

PORTS = {"http": 8082, "tcp": 1688, "udp": 5140}
BACKEND_ADDRESS = "192.0.2.2"


class Backends(fixtures.Fixture):
    """A backend for each protocol, on a machine behind a veth."""

    def _setUp(self):
        machine = topology.Namespace("backends")
        self.addCleanup(machine.delete)
        machine.create()
        daemon.run(
            *("ip", "link", "add", "services", "up", "type", "veth"),
            *("peer", "name", "eth0", "netns", machine.name),
        )
        self.addCleanup(daemon.run, "ip", "link", "delete", "services")
        daemon.run("ip", "address", "add", "192.0.2.1/24", "dev", "services")
        machine.ip(
            f"address add {BACKEND_ADDRESS}/24 dev eth0", "link set eth0 up"
        )
        self.ports = {}
        for protocol in PORTS:
            with machine.entered():
                make = getattr(backends, f"{protocol}_backend")
                backend = make(protocol, BACKEND_ADDRESS)
            self.addCleanup(backend.stop)
            self.ports[protocol] = backend.port

    def offer(self, host, network, protocol, port=None, **fields):
        """Create a channel and bind it; return the binding once ACTIVE."""
        port = port or PORTS[protocol]
        channel = {
            "name": f"{protocol}-{port}",
            "protocol": protocol,
            "ports": [port],
            "backends": [
                {"host": BACKEND_ADDRESS, "port": self.ports[protocol]}
            ],
            "proxy_protocol": protocol != "http",
        } | fields
        return publish(host, network, channel)


def publish(host, network, channel):
    """Create a public channel and bind it; return the binding once ACTIVE."""
    body = {"channel": {"visibility": "public"} | channel}
    made = host.api("POST", "/channels", body)["channel"]
    wanted = {"channel_id": made["id"], "network_id": network.id}
    binding = host.api("POST", "/bindings", {"binding": wanted})["binding"]
    return await_active(host, binding)


def await_active(host, binding):
    seen = {}

    def active():
        seen.update(host.api("GET", f"/bindings/{binding['id']}")["binding"])
        return seen["status"] == "ACTIVE"

    try:
        waiting.until(active, "ACTIVE", daemon.PATIENCE)
    except TimeoutError:
        raise AssertionError(f"It never became ACTIVE: {seen}") from None
    return seen


def accepts(guest, port):
    """Tell whether a guest's connection to a port is accepted."""
    try:
        guest.connect(port).close()
    except ConnectionRefusedError:
        return False
    return True
