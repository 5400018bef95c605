"""The agent's Prometheus endpoint."""

import http.client
import pathlib
import re

from prometheus_client import parser

from channelsvc.agent.haproxy.statistics import ChannelStatistics, Statistics
from channelsvc.agent.monitoring import metrics
from channelsvc.background import TryAgain
from channelsvc.bridge import protocol
from channelsvc.model.wire.report import BackendHealth
from channelsvc.relay.api import messages
from channelsvc.tests import base

USAGE = messages.Usage(
    open_flows=2, connections=5, bytes_to_guests=70, refused={"rate_limit": 3}
)
BRIDGE = protocol.State(1, messages={"trove": {"cast": 7}})


def relay_counters():
    return messages.Counters(
        bindings={f"binding{n}": USAGE for n in range(1000)},
        channels={"dns": USAGE},
        backends=(messages.BackendHealth("dns", "192.0.2.1", 53, False),),
    )


def haproxy_statistics():
    web = ChannelStatistics(
        responses={"2xx": 9},
        refused={"not_allowed": 4},
        backends=[BackendHealth(host="web.example", healthy=True)],
    )
    return Statistics({"web": web}, reloads=6, old_workers=1)


class MetricsTest(base.TestCase):
    def start(self, relay=relay_counters, **options):
        conf = self.make_conf(metrics={"port": 0, **options})
        exporter = metrics.Exporter(
            conf, relay, haproxy_statistics, lambda: BRIDGE
        )
        exporter.start()
        self.addCleanup(exporter.stop)
        return exporter

    def scrape(self, exporter):
        port = exporter.server.server_port
        connection = http.client.HTTPConnection("127.0.0.1", port)
        self.addCleanup(connection.close)
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()

    def samples(self, text):
        return {
            (
                sample.name.removeprefix("channelsvc_"),
                *sample.labels.values(),
            ): (sample.value)
            for family in parser.text_string_to_metric_families(text)
            for sample in family.samples
        }

    def test_figures_are_by_channel_and_reason_only(self):
        text = self.scrape(self.start())
        samples = self.samples(text)
        for key, value in {
            ("open_sessions", "dns", "udp"): 2,
            ("sessions_total", "dns", "tcp"): 5,
            ("bytes_total", "dns", "to_guest"): 70,
            ("refused_total", "dns", "rate_limit"): 3,
            ("backends", "dns", "down"): 1,
            ("http_responses_total", "web", "2xx"): 9,
            ("http_refused_total", "web", "not_allowed"): 4,
            ("http_backends", "web", "up"): 1,
            ("haproxy_reloads_total",): 6,
            ("rpc_messages_total", "trove", "cast"): 7,
            ("up", "relay"): 1,
        }.items():
            self.assertEqual(value, samples[key], key)
        for private in "binding1", "192.0.2.1", "web.example":
            self.assertNotIn(private, text)

    def test_absent_process_hides_only_its_own_figures(self):
        def absent():
            raise ConnectionRefusedError

        samples = self.samples(self.scrape(self.start(absent)))
        self.assertEqual(0, samples["up", "relay"])
        self.assertEqual(1, samples["up", "haproxy"])
        self.assertEqual(9, samples["http_responses_total", "web", "2xx"])

    def test_second_agent_on_a_machine_is_told_to_try_again(self):
        taken = self.start().server.server_port
        error = self.assertRaises(TryAgain, self.start, port=taken)
        self.assertIn("[metrics] port", str(error))

    def test_can_be_turned_off(self):
        self.assertIsNone(self.start(enabled=False).server)

    def test_every_metric_is_documented(self):
        admin = pathlib.Path(base.__file__).parents[2] / "doc/source/admin"
        text = "".join(page.read_text() for page in admin.rglob("*.rst"))
        names = re.findall(r"TYPE channelsvc_(\w+)", self.scrape(self.start()))
        self.assertGreater(len(names), 10)
        for name in names:
            self.assertTrue(re.search(f"``(channelsvc_)?{name}``", text), name)
