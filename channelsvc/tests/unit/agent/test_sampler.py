"""When the sampler reads HAProxy, and what it gives the reporter."""

from unittest import mock

from channelsvc.agent.haproxy.observations import ServerObservations
from channelsvc.agent.haproxy.statistics import ChannelStatistics, Statistics
from channelsvc.agent.monitoring.limit_hits import LimitHits
from channelsvc.agent.monitoring.operation_sampler import OperationSampler
from channelsvc.relay.api.messages import Counters, Usage
from channelsvc.tests import base
from channelsvc.tests.unit.agent.test_operation import resolved


class SamplerTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.reporter = mock.Mock(interval=0, **{"status.return_value": None})
        self.usage, self.news, self.servers, self.reads = Usage(), {}, 1, 0
        channels = {"channel": resolved("http", 80)}
        self.sampler = OperationSampler(
            self.reporter,
            lambda: channels,
            self.counters,
            self.statistics,
            LimitHits(),
        )

    def counters(self, since, reduce):
        by_channel = {"channel": self.usage}
        return Counters(
            reduce(self.news), by_channel, taken_at=1, partial=bool(since)
        )

    def statistics(self):
        self.reads += 1
        seen = [[ServerObservations()] * self.servers]
        found = {"channel": ChannelStatistics(observations=seen)}
        return Statistics(found, 0, 0)

    def samples(self, count):
        """Return how often HAProxy is read in so many."""
        self.reads = 0
        for _ in range(count):
            self.assertTrue(self.sampler.task.run_if_due())
        return self.reads

    def test_an_idle_haproxy_is_read_once_a_report_and_a_busy_one_at_once(
        self,
    ):
        self.samples(5)
        self.assertEqual(2, self.samples(7))
        self.usage = Usage(connections=1)
        self.assertEqual(1, self.samples(1))
        self.usage = Usage(open_connections=1, connections=2)
        self.assertEqual(5, self.samples(5))

    def test_servers_that_it_probes_are_always_read(self):
        self.servers = 2
        self.assertEqual(10, self.samples(10))

    def test_usage_between_reports_is_kept_for_the_next(self):
        self.samples(2)
        self.news = {"binding": Usage(connections=3)}
        self.samples(1)
        self.news = {}
        self.samples(3)
        (traffic,) = self.reporter.update_traffic.call_args.args
        self.assertEqual(3, traffic.usage["binding"].connections)
