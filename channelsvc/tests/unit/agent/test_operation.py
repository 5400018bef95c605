"""From a relay's experience and HAProxy's counters to a binding's reach."""

import dataclasses
import socket

from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.agent.haproxy.observations import ServerObservations
from channelsvc.agent.haproxy.statistics import ChannelStatistics
from channelsvc.agent.monitoring import operation
from channelsvc.model.intent.kinds import Backend
from channelsvc.model.wire.plan import ChannelPlan
from channelsvc.relay.api import messages
from channelsvc.relay.supervisor.counter_totals import CounterTotals, Reports
from channelsvc.relay.worker.upstream import observations
from channelsvc.tests import base
from channelsvc.tests.unit.relay import rig

UDP = socket.SOCK_DGRAM
BINDINGS = {"binding": "channel", "other": "channel"}


def resolved(protocol, port):
    plan = ChannelPlan(
        id="channel",
        revision=1,
        protocol=protocol,
        ports=[80],
        backends=[Backend(host="127.0.0.1", port=port)],
    )
    return ResolvedChannel(plan, {"127.0.0.1": ("127.0.0.1",)}, {})


class RelayTest(rig.RigTestCase):
    def use(self, protocol, server, port):
        self.rig.configure(
            protocol=protocol, ports=(port,), backends=(rig.backend(server),)
        )
        self.channel = resolved(protocol, server.getsockname()[1])

    def reaches(self, counters=None):
        """Return the reach of the rig's binding, and of an idle one."""
        counters = counters or self.total(self.rig.shard.counters())
        found = operation.OperationTracker().observe(
            [self.channel], BINDINGS.get, counters, {}
        )
        return [found.of(each, "channel").reach for each in BINDINGS]

    def total(self, *reports):
        bindings, totals = {"binding": self.rig.binding}, CounterTotals()
        workers = [Reports() for _ in reports]
        for worker, report in zip(workers, reports, strict=True):
            worker.latest = report
            worker.merge(bindings, [], report.bindings)
        return dataclasses.replace(
            totals.total(workers),
            bindings=dict(totals.usage(workers, bindings, bindings)),
            taken_at=self.rig.now,
        )

    def datagrams(self):
        server, port = self.rig.server(UDP), self.rig.listen(UDP)
        self.use("udp", server, port)
        return server, self.rig.dial(port, kind=UDP)

    def test_an_old_failure_or_answer_shows_nothing(self):
        server = self.rig.server(listen=False)
        self.use("tcp", server, self.port)
        self.assert_reset(self.rig.dial(self.port))
        self.assertEqual(["none", "none"], self.reaches())
        self.rig.wait(messages.FAILURE_SECONDS + 1)
        self.assertEqual(["untried", "untried"], self.reaches())
        server.listen()
        self.server = server
        guest, backend = self.connect()
        self.rig.wait(operation.ANSWER_SECONDS + 1)
        self.assertEqual(["all", "all"], self.reaches())  # It is still open.
        rig.reset(guest)
        self.assert_reset(backend)
        self.assertEqual(["untried", "untried"], self.reaches())

    def test_the_latest_of_two_workers_counts(self):
        self.server = self.rig.server(listen=False)
        self.use("tcp", self.server, self.port)
        self.assert_reset(self.rig.dial(self.port))
        failed = self.rig.shard.counters()
        self.server.listen()
        self.rig.wait(1)
        self.assert_passes(*self.connect())
        answered = self.rig.shard.counters()
        for reports in [failed, answered], [answered, failed]:
            total = self.total(*reports)
            self.assertEqual(["all", "all"], self.reaches(total))

    def test_ignored_datagrams_count_only_for_their_binding(self):
        server, guest = self.datagrams()
        guest.send(b"question")
        self.rig.until(lambda: rig.readable(server))
        server.sendto(b"answer", server.recvfrom(100)[1])
        self.rig.receive(guest)
        for _ in range(observations.SILENT_DATAGRAMS):
            guest.send(b"nonsense")
        self.rig.wait(observations.SILENT_SECONDS + 1)
        self.assertEqual(["none", "all"], self.reaches())

    def test_a_backend_that_never_replies_is_down_only_while_it_refuses(self):
        server, guest = self.datagrams()
        address = server.getsockname()
        server.close()
        guest.send(b"lost")
        self.rig.wait(observations.ICMP_SECONDS + 1)
        self.assertEqual(["none", "none"], self.reaches())
        self.rig.server(UDP, address)
        for _ in range(observations.SILENT_DATAGRAMS):
            guest.send(b"taken")
        self.rig.wait(observations.ICMP_SECONDS + 1)
        self.assertEqual(["untried", "untried"], self.reaches())

    def test_a_released_relay_leaves_it_to_backend_health(self):
        self.use("tcp", self.server, self.port)
        self.assertEqual([None, None], self.reaches(messages.Counters()))

    def refusing_after_a_call(self, source):
        guest = self.rig.dial(self.port, source)
        self.rig.wait(10)
        self.assert_reset(guest)
        return self.rig.shard.counters().refusing

    def test_refusals_for_identity_show_until_they_are_old(self):
        self.rig.configure(port_ids=("bob-port",))
        self.assertEqual((), self.refusing_after_a_call(rig.ALICE))
        self.rig.configure(callers=(messages.Caller(rig.BOB),))
        self.assertEqual(("binding",), self.refusing_after_a_call(rig.BOB))
        self.rig.wait(messages.FAILURE_SECONDS)
        self.assertEqual((), self.rig.shard.counters().refusing)


class HAProxyTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.tracker = operation.OperationTracker()
        self.server = ServerObservations()
        self.usage = {each: messages.Usage() for each in BINDINGS}
        self.now = 1000

    def sample(self, answers=0, unreachable=0, unanswered=0, seconds=2):
        self.now += seconds
        self.server = self.server.counted(
            answers, unreachable, unanswered, self.now
        )
        found = self.tracker.observe(
            [resolved("http", 80)],
            BINDINGS.get,
            messages.Counters(self.usage, taken_at=self.now + 0.1),
            {"channel": ChannelStatistics(observations=[[self.server]])},
        )
        return [found.of(each, "channel").reach for each in BINDINGS]

    def test_an_old_failure_or_answer_shows_nothing(self):
        self.assertEqual(["all"] * 2, self.sample(answers=1))
        self.assertEqual(["none"] * 2, self.sample(unreachable=1))
        self.assertEqual(["untried"] * 2, self.sample(seconds=61))
        self.assertEqual(["all"] * 2, self.sample(answers=1, unreachable=1))
        self.assertEqual(["untried"] * 2, self.sample(seconds=301))

    def test_a_request_that_times_out_counts_only_for_its_binding(self):
        self.usage["other"] = messages.Usage(1, connections=2)
        self.sample(answers=2)
        self.usage["binding"].connections += 1
        self.sample(unanswered=1)
        self.assertEqual(["none", "all"], self.sample())
        self.assertEqual(["all", "all"], self.sample(answers=1))
