"""What one tenant's connections and listeners leave for another."""

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import end_to_end, remote_backends


class HaproxyCapacityTest(end_to_end.EndToEndTestCase):
    CONFIG = "[haproxy]\nmax_descriptors = 1024\n"

    def test_a_guest_within_its_limits_cannot_fill_haproxy(self):
        remote = self.useFixture(remote_backends.RemoteBackends())
        server = remote.start(backends.http_backend)
        backend = {"host": remote_backends.ADDRESS, "port": server.port}
        channel = self.channel("http", 8082, server, backends=[backend])
        for network in self.networks:
            self.bind(channel, network)

        statuses = []
        while 503 not in statuses and len(statuses) < 600:
            held = self.alice.http(8082, timeout=5)
            self.addCleanup(held.close)
            held.request("GET", "/")
            response = held.getresponse()
            response.read()
            statuses.append(response.status)

        self.assertEqual([200] * (len(statuses) - 1) + [503], statuses)
        self.assertGreater(len(statuses), 100)
        self.assertEqual(200, self.get(self.bob)[0])


class ListenerShareTest(end_to_end.EndToEndTestCase):
    CONFIG = "[relay]\nworkers = 1\nmax_descriptors = 128\n"

    def test_a_wide_channel_fails_alone_and_says_why(self):
        wide = self.line_channel(ports=list(range(3000, 3064)))
        binding = self.bind(wide, self.blue, "ERROR")
        self.assertIn("share of this host's", binding["status_detail"])
        self.bind(self.line_channel(), self.red)
        self.say(self.connect(self.bob, 1688))

    def test_networks_with_no_guests_earn_their_owner_no_more(self):
        empty = [self.make_network("empty", "alice") for _ in range(5)]
        self.service.write_inventory(
            [each.inventory() for each in (*self.networks, *empty)]
        )
        waiting.until(
            lambda: len(self.api("GET", "/networks")["networks"]) == 7,
            "the networks",
        )
        wide = self.line_channel(ports=list(range(3000, 3064)))
        for network in empty:
            self.bind(wide, network, "ERROR")
        self.bind(self.line_channel(), self.red)
        self.say(self.connect(self.bob, 1688))
