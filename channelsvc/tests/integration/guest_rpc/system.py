"""The whole service, with a bus on real RabbitMQ."""

import contextlib

from channelsvc.bridge.client import BridgeClient
from channelsvc.tests import end_to_end
from channelsvc.tests.integration.guest_rpc import harness


class SystemTestCase(end_to_end.EndToEndTestCase, harness.BusTestCase):
    TIMEOUT = 900

    @property
    def CONFIG(self):
        return (
            f"[guests]\nlibvirt_uri = {self.libvirt_uri()}\n"
            f"[bus:main]\ntransport_url = {self.url}\n"
            f"exchanges = {self.exchange}\n"
        )

    def libvirt_uri(self):
        return ""

    def rpc_channel(self, ports=(), **rpc):
        settings = {
            "bus": "main",
            "exchange": self.exchange,
            "topic": self.topic,
            "calls": ["*"],
        }
        channel = {
            "name": "agent",
            "protocol": "rpc",
            "ports": list(ports),
            "visibility": "public",
            "rpc": settings | rpc,
        }
        return self.api("POST", "/channels", {"channel": channel})["channel"]

    def bind_server(self, channel, server_id, status="ACTIVE", **fields):
        binding = {"channel_id": channel["id"], "server_id": server_id}
        made = self.api("POST", "/bindings", {"binding": binding | fields})
        return self.await_status(made["binding"], status)

    def bridge_state(self):
        path = str(self.service.state_path)
        with contextlib.closing(BridgeClient(path)) as client:
            return client.state()
