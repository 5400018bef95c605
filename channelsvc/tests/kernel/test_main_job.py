"""The main job on the kernel's Open vSwitch datapath.

``tools/test kernel`` runs this in a guest whose kernel has that module.
"""

import json
import socket

import fixtures

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.sandbox import backends, seal, waiting
from channelsvc.tests import daemon, end_to_end
from channelsvc.tests.kernel import ovn

#: How many times longer every wait may take, under emulation.
SLOWDOWN = 20


class MainJobTest(end_to_end.EndToEndTestCase):
    TIMEOUT = 3000

    def setUp(self):
        until = waiting.until
        self.useFixture(
            fixtures.MockPatchObject(
                waiting,
                "until",
                lambda condition, what, timeout=30: until(
                    condition, what, timeout * SLOWDOWN
                ),
            )
        )
        seal.seal()
        self.useFixture(ovn.Ovn())
        super().setUp()

    def make_network(self, name, project_id):
        network = ovn.Network(name, project_id)
        self.addCleanup(network.delete)
        network.create()
        return network

    def test_two_tenants_are_served_and_told_apart(self):
        channels = [
            self.web_channel(8082),
            self.line_channel(1688),
            self.channel(
                "udp",
                8125,
                self.backend(backends.udp_backend),
                proxy_protocol=True,
            ),
        ]
        for network in (self.blue, self.red):
            for channel in channels:
                self.bind(channel, network)

        for guest in (self.alice, self.bob):
            for host in (LINK_LOCAL_IPV4, LINK_LOCAL_IPV6):
                self.assert_served(guest, host)

        # Unlike the userspace datapath, this one finishes checksums.
        self.assertIn(
            "tx-checksumming: on",
            daemon.run(*self.blue.site.command("ethtool", "-k", "eth0")),
        )
        self.assertRegex(
            daemon.run("ovs-dpctl", "show"),
            r"system@ovs-system:\s+lookups: hit:[1-9]",
        )

    def assert_served(self, guest, host):
        headers = self.seen_as(guest, 8082, host=host, timeout=120)
        self.assertIn(guest.port_id, headers.values())

        stream = self.connect(guest, 1688, host=host, timeout=120)
        answer = self.say(stream, "x" * 1_000_000)
        self.assertEqual(guest.port_id, answer["port_id"])

        flow = self.connect(
            guest, 8125, host=host, kind=socket.SOCK_DGRAM, timeout=120
        )
        for size in (1, 1200, 8000):
            flow.send(b"x" * size)
            answer = json.loads(flow.recv(65535))
            self.assertEqual(
                ("x" * size, guest.port_id),
                (answer["said"], answer["port_id"]),
            )
