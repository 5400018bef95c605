"""A guest, its channels and their backends, for tests of a whole host."""

import fixtures

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import daemon, remote_backends

PORTS = {"http": 8082, "tcp": 1688, "udp": 5140}
BACKEND_ADDRESS = remote_backends.ADDRESS


class Backends(fixtures.Fixture):
    """A backend for each protocol, on a machine behind a veth."""

    def _setUp(self):
        remote = self.useFixture(remote_backends.RemoteBackends())
        self.ports = {}
        for protocol in PORTS:
            make = getattr(backends, f"{protocol}_backend")
            self.ports[protocol] = remote.start(make, protocol).port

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


def publish(host, network, channel, version="1.0"):
    """Create a public channel and bind it; return the binding once ACTIVE."""
    body = {"channel": {"visibility": "public"} | channel}
    made = host.api("POST", "/channels", body, version)["channel"]
    wanted = {"channel_id": made["id"], "network_id": network.id}
    bound = host.api("POST", "/bindings", {"binding": wanted}, version)
    return await_active(host, bound["binding"])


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
