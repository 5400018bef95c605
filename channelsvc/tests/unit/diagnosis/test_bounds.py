"""A diagnosis can tie up neither the API, a host nor a backend."""

import contextlib
import socket

from channelsvc.agent.backends import addresses
from channelsvc.agent.haproxy.statistics import Statistics
from channelsvc.agent.monitoring import backend_check, limit_hits, prober
from channelsvc.api.context.request_limiter import RequestLimiter
from channelsvc.model import errors
from channelsvc.model.intent.kinds import Backend
from channelsvc.model.wire.plan import ChannelPlan
from channelsvc.relay.api.messages import Counters, Usage
from channelsvc.tests import base
from channelsvc.tests.unit.conductor.base import Clock


class RequestLimiterTest(base.TestCase):
    def test_one_project_cannot_use_the_whole_limit(self):
        limiter = RequestLimiter(4, "diagnoses")
        with contextlib.ExitStack() as held:
            for project, refused in ("aa", "a"), ("bb", "c"):
                for each in project:
                    held.enter_context(limiter.acquire(each))
                self.assertRaises(
                    errors.Unavailable,
                    held.enter_context,
                    limiter.acquire(refused),
                )
        with limiter.acquire("a"), limiter.acquire("c"):
            pass


class ProberTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.server = socket.create_server(("127.0.0.1", 0), backlog=100)
        self.addCleanup(self.server.close)
        self.server.setblocking(False)
        self.clock, self.refused = Clock(), {}
        self.use(backends=1)
        self.prober = prober.Prober(
            lambda: {"c": self.channel},
            lambda channels: {"blue"},
            lambda: Counters({"b": Usage(refused=self.refused)}),
            lambda: Statistics({}, 0, 0),
            self.clock,
        )

    def use(self, **counts):
        backend = Backend(host="127.0.0.1", port=self.server.getsockname()[1])
        plan = ChannelPlan(
            id="c",
            revision=1,
            protocol="tcp",
            ports=[1],
            backends=[backend] * counts["backends"],
        )
        self.channel = addresses.resolve(plan, lambda name: None)

    def connections(self):
        count = 0
        with contextlib.suppress(BlockingIOError):
            while True:
                self.server.accept()[0].close()
                count += 1
        return count

    def hit_after(self, seconds):
        self.clock.now += seconds
        return self.prober.probe("c", "b").limits_hit

    def test_a_backend_is_dialled_once_for_many_questions(self):
        for _ in range(20):
            self.assertIsNone(self.prober.probe("c", "b").attempts[0].failed)
        self.assertEqual(1, self.connections())
        self.hit_after(prober.MIN_INTERVAL)
        self.assertEqual(1, self.connections())

    def test_a_probe_makes_only_so_many_connections(self):
        self.use(backends=backend_check.MAX_TARGETS + 3)
        self.assertEqual(3, self.prober.probe("c", "b").untried)
        self.assertEqual(backend_check.MAX_TARGETS, self.connections())

    def test_a_channel_that_is_not_served_here_is_not_probed(self):
        self.assertIsNone(self.prober.probe("other", "b"))

    def test_a_refusal_counts_for_a_minute(self):
        self.assertEqual([], self.hit_after(0))
        self.refused = {"memory_ceiling": 1, "identity_too_weak": 1}
        self.assertEqual(["memory_ceiling"], self.hit_after(10))
        self.assertEqual(["memory_ceiling"], self.hit_after(10))
        self.assertEqual([], self.hit_after(limit_hits.WINDOW))

    def test_a_wrong_name_is_told_apart_from_a_limit(self):
        self.assertEqual([], self.hit_after(0))
        self.refused = {"name_unknown": 1}
        self.assertEqual([], self.hit_after(10))
        probe = self.prober.probe("c", "b")
        self.assertEqual(["name_unknown"], probe.names_refused)

    def test_refusals_from_before_the_agent_started_have_no_date(self):
        self.refused = {"guest_limit": 7}
        self.assertIsNone(self.hit_after(0))
        self.assertEqual([], self.hit_after(limit_hits.WINDOW + 1))
