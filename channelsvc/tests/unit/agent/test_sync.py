"""What the agent asks of the conductors, and what it tells them."""

from channelsvc.agent.status import SERVING, Status
from channelsvc.agent.sync import fetcher, reporter, traffic
from channelsvc.agent.sync.plan_store import PlanStore
from channelsvc.model.observed import metadata_port
from channelsvc.model.wire.hint import Hint, NetworkRevision
from channelsvc.model.wire.plan import NetworkPlan
from channelsvc.model.wire.report import (
    SUMMARISED_FROM,
    BackendHealth,
    Receipt,
)
from channelsvc.relay.api.messages import RefreshRequest
from channelsvc.rpc.conductor import Unavailable
from channelsvc.sandbox import waiting
from channelsvc.tests import base
from channelsvc.tests.unit.agent import samples


class SyncTestCase(base.TestCase):
    """Plays the conductor."""

    def setUp(self):
        super().setUp()
        self.conf = self.make_conf()
        self.clock = samples.Clock()
        self.anchors = {"namespace:blue", "namespace:idle"}
        self.received = []
        self.answer = None

    def get_plan(self, message, timeout=None):
        self.received.append(message)
        if self.answer is None:
            raise Unavailable("no broker")
        return self.answer

    report = get_plan

    def after(self, seconds, task=None):
        """Return the messages that the passing of time brings."""
        self.received = []
        self.clock.now += seconds
        (task or self.subject.task).run_if_due()
        return self.received


class FetcherTest(SyncTestCase):
    def setUp(self):
        super().setUp()
        self.store = PlanStore(lambda *_: None, self.clock)
        self.refresh_requests = []
        self.subject = fetcher.Fetcher(
            self.conf,
            self,
            self.store,
            lambda: set(self.anchors),
            self.refresh_requests.extend,
            self.clock,
        )
        self.answer = samples.answer(samples.network())

    def hint(self, name, revision):
        change = NetworkRevision(
            network_id=name, revision=revision, anchors=[f"namespace:{name}"]
        )
        self.subject.on_hint(Hint(changes=[change]))
        return [(each.anchors, each.known) for each in self.after(0)]

    def test_only_hints_about_this_host_cause_a_request(self):
        self.after(0)
        self.assertEqual([], self.hint("elsewhere", 1))
        self.assertEqual([], self.hint("blue", 1))
        self.assertEqual(
            [(["namespace:blue"], {"blue": 1})], self.hint("blue", 2)
        )
        self.assertEqual([(["namespace:idle"], {})], self.hint("idle", 1))
        self.anchors.clear()
        self.assertEqual([([], {"blue": 1})], self.hint("blue", 2))

    def test_a_revocation_overtakes_a_resync_that_is_postponed(self):
        self.after(0)
        before, held = self.answer, []
        revoked = samples.answer(NetworkPlan(id="blue", revision=2))
        change = NetworkRevision(network_id="blue", revision=2, anchors=[])

        def get_plan(request, timeout):
            if not request.anchors:
                return revoked
            self.subject.on_hint(Hint(changes=[change]))
            waiting.until(lambda: not self.store.networks, "the revocation")
            held.append(request.known)
            return before

        self.get_plan = get_plan
        self.addCleanup(lambda: self.subject.stop(60))
        self.after(self.conf.agent.resync_interval)
        self.assertEqual(([{"blue": 1}], {}), (held, self.store.networks))

    def test_a_hosts_shards_share_a_request_only_in_a_routine_resync(self):
        self.anchors = metadata_port.host_anchors("node1")
        self.assertIn(metadata_port.host_anchor("node1", "blue"), self.anchors)
        first = [request.anchors for request in self.after(0)]
        self.assertEqual(
            [[x] for x in sorted(self.anchors)], sorted(filter(None, first))
        )
        later = self.after(self.conf.agent.resync_interval)
        self.assertEqual(self.anchors, set(later[0].anchors))

    def test_a_change_to_many_networks_takes_few_requests(self):
        self.after(0)
        self.subject.fetch_anchors({f"namespace:{x}" for x in range(256)})
        self.assertEqual([128, 128], [len(x.anchors) for x in self.after(0)])

    def test_a_resync_covers_every_anchor_in_small_requests(self):
        self.after(0)
        self.anchors |= {f"namespace:{number}" for number in range(500)}
        self.assertEqual([], self.after(40))
        requests = self.after(20)
        self.assertEqual([128] * 3 + [118], [len(r.anchors) for r in requests])
        self.assertEqual(
            self.anchors, {a for r in requests for a in r.anchors}
        )

    def test_the_plan_is_fresh_only_once_a_conductor_has_answered(self):
        self.anchors.clear()
        answer, self.answer = self.answer, None
        self.after(0)
        self.assertFalse(self.store.fresh)
        self.answer = answer
        self.after(5)
        self.assertTrue(self.store.fresh)

    def test_a_refresh_is_confirmed_only_if_the_inventory_was_read(self):
        self.after(0)
        request = RefreshRequest("blue", 1.0)
        read = self.answer.model_copy(update={"refreshed": ["blue"]})
        for answer in [self.answer, None, read]:
            self.answer = answer
            self.assertEqual([], self.refresh_requests)
            self.subject.request_refresh(request)
            [asked] = self.after(0, self.subject.refresh_task)
            self.assertEqual(["blue"], asked.refresh)
        self.assertEqual([request], self.refresh_requests)


class ReporterTest(SyncTestCase):
    def setUp(self):
        super().setUp()
        self.recoveries = []
        self.subject = reporter.Reporter(
            self.conf,
            self,
            lambda: set(self.anchors),
            lambda: self.recoveries.append(True),
            self.clock,
        )
        self.answer = Receipt()
        self.serve("b1", "b2")
        self.assertEqual([], self.after(0))
        self.subject.begin()
        [self.first] = self.after(1)

    def serve(self, *names):
        self.subject.update(
            "blue",
            [Status(n, "c", 1, 1, SERVING) for n in names],
        )

    def test_the_first_report_is_full_and_later_ones_are_differences(self):
        self.assertEqual(
            (True, 2), (self.first.full, len(self.first.bindings))
        )
        self.serve("b1", "b2")
        self.assertEqual([], self.after(1))
        self.serve("b2", "b3")
        self.anchors.discard("namespace:idle")
        [report] = self.after(1)
        self.assertEqual(["b3"], [each.id for each in report.bindings])
        self.assertEqual(["b1"], report.dropped_bindings)
        self.assertEqual(
            ([], ["namespace:idle"]), (report.anchors, report.lost_anchors)
        )

    def test_an_idle_heartbeat_is_empty(self):
        [report] = self.after(10)
        self.assertEqual(
            ([], [], False), (report.anchors, report.bindings, report.full)
        )

    def test_a_lost_report_brings_a_heartbeat_and_a_resync(self):
        self.answer = Receipt(send_full=True)
        self.after(10)
        self.answer = None
        self.assertTrue(self.after(1)[0].full)
        self.answer = Receipt()
        [report] = self.after(1)
        self.assertEqual(
            ([], [], False), (report.anchors, report.bindings, report.full)
        )
        self.assertEqual([True], self.recoveries)

    def test_a_longer_interval_is_announced_before_it_is_used(self):
        self.answer = Receipt(least_interval=40)
        self.assertEqual(
            [[10], [40], [], [40]],
            [[x.interval for x in self.after(n)] for n in (10, 10, 39, 1)],
        )
        self.answer = Receipt(least_interval=2)
        self.after(40)
        self.assertEqual(10, self.after(40)[0].interval)

    def test_in_a_large_fleet_a_lost_report_brings_no_rush(self):
        self.patch(reporter.random, "uniform", max)
        self.answer = Receipt(least_interval=40)
        self.after(10)
        self.answer = None
        self.after(10)
        self.answer = Receipt(least_interval=40)
        # Conductors still expect a report every 10 s, so this is no time
        # to wait.
        self.assertEqual([40], [each.interval for each in self.after(1)])
        self.answer = None
        self.after(40)
        self.answer = Receipt(least_interval=40)
        self.serve("added")
        self.assertEqual([0, 1], [len(self.after(n)) for n in (29, 1)])
        self.assertEqual([], self.recoveries)

    def alive(self, host):
        self.received.append("cast")

    def heard_in(self, seconds):
        """Return by the second what is sent: a cast, or an interval."""
        heard = {}
        for second in range(1, seconds + 1):
            sent = self.after(1)
            self.subject.heartbeat.task.run_if_due()
            for each in sent:
                heard[second] = getattr(each, "interval", each)
        return heard

    def join_a_large_fleet(self):
        self.answer = Receipt(least_interval=40, takes_heartbeats=True)
        self.assertEqual({10: 10, 20: 10}, self.heard_in(20))

    def test_casts_keep_the_interval_while_reports_are_far_apart(self):
        self.join_a_large_fleet()
        self.assertEqual(
            {10: "cast", 20: "cast", 30: "cast", 40: 10}, self.heard_in(40)
        )

    def test_a_released_conductor_and_a_short_interval_get_no_casts(self):
        self.answer = Receipt(least_interval=40)
        self.assertNotIn("cast", self.heard_in(100).values())
        self.conf.set_override("report_interval", 2, "agent")
        self.answer = Receipt(least_interval=40, takes_heartbeats=True)
        self.assertNotIn("cast", self.heard_in(100).values())

    def test_the_pause_after_a_lost_report_does_not_grow_with_the_fleet(self):
        self.patch(reporter.random, "uniform", max)
        self.answer = Receipt(least_interval=400, takes_heartbeats=True)
        self.heard_in(20)
        self.answer = None
        self.serve("added")
        self.assertEqual([1, 0, 1], [len(self.after(n)) for n in (1, 29, 1)])

    def test_a_host_that_grows_large_sends_one_full_report(self):
        fulls = []
        for count in range(SUMMARISED_FROM - 1, SUMMARISED_FROM + 2):
            self.serve(*map(str, range(count)))
            fulls += [each.full for each in self.after(1)]
        self.assertEqual([False, True, False], fulls)

    def test_a_released_conductor_is_soon_told_the_longer_interval(self):
        self.join_a_large_fleet()
        self.heard_in(39)
        self.answer = Receipt(least_interval=40)
        self.assertEqual({1: 10, 11: 40, 51: 40}, self.heard_in(60))

    def test_a_failed_cast_brings_a_resync_unless_reports_are_spaced(self):
        def fail(host):
            raise Unavailable("no broker")

        for least_interval, recoveries in (40, []), (2, [True]):
            self.answer = Receipt(
                least_interval=least_interval, takes_heartbeats=True
            )
            self.serve(str(least_interval))
            self.after(1)
            self.alive = fail
            self.after(10, self.subject.heartbeat.task)
            self.after(0)
            self.assertEqual(recoveries, self.recoveries)

    def test_a_hung_agent_casts_nothing(self):
        self.join_a_large_fleet()
        self.subject.working = lambda: False
        self.assertEqual({}, self.heard_in(60))

    def test_casts_outlast_a_lost_report_but_not_three(self):
        self.join_a_large_fleet()
        self.answer = None
        casts = [x for x, sent in self.heard_in(300).items() if sent == "cast"]
        self.assertEqual(list(range(10, 120, 10)), casts)

    def test_a_conductor_can_ask_for_a_full_report(self):
        self.answer = Receipt(send_full=True)
        self.after(10)
        self.assertTrue(self.after(1)[0].full)

    def test_a_partial_sample_keeps_the_usage_that_it_leaves_out(self):
        self.serve("busy", "quiet")
        once, twice = (traffic.Counts(0, n, 0, 0, 0) for n in (1, 2))
        self.subject.update_traffic(
            traffic.Traffic({"busy": once, "quiet": once}, {})
        )
        self.after(1)
        self.subject.update_traffic(
            traffic.Traffic({"busy": twice}, {}, partial=True)
        )
        self.answer = Receipt(send_full=True)
        self.assertEqual(["busy"], [x.id for x in self.after(1)[0].bindings])
        self.assertEqual(
            {"busy": 2, "quiet": 1},
            {x.id: x.usage.connections for x in self.after(1)[0].bindings},
        )

    def test_usage_is_spread_over_heartbeats_and_none_starves(self):
        names = [f"b{n}" for n in range(3 * reporter.USAGE_PER_INTERVAL)]
        self.serve(*names)
        self.after(1)
        told = []
        for count in (1, 2, 3):
            usage = dict.fromkeys(names, traffic.Counts(0, count, 0, 0, 0))
            self.subject.update_traffic(traffic.Traffic(usage, {}))
            told += [each.id for each in self.after(10)[0].bindings]
        self.assertEqual(sorted(names), sorted(told))

    def test_a_flapping_binding_is_slowed_and_its_neighbour_is_not(self):
        def flap(**reaches):
            operations = traffic.Operations({}, reaches)
            self.subject.update_operations(operations, {})
            reports = self.after(0.1)
            return [(x.id, x.cause) for r in reports for x in r.bindings]

        told = [flap(b1=reach) for reach in ["all", "none"] * 20]
        self.assertEqual(reporter.OPERATION_BURST, sum(map(len, told)))
        self.assertEqual([("b2", "reach=all")], flap(b1="some", b2="all"))
        self.subject.update_traffic(traffic.Traffic({}, {}))
        self.assertEqual([("b1", "reach=some")], flap(b1="some", b2="all"))

    def test_a_change_of_health_alone_is_spread_over_heartbeats(self):
        self.serve(*(f"b{n}" for n in range(3 * reporter.USAGE_PER_INTERVAL)))
        self.after(1)
        down = BackendHealth(host="backend", healthy=False)
        self.subject.update_traffic(traffic.Traffic({}, {"c": [down]}))
        [report] = self.after(1)
        self.assertEqual(reporter.USAGE_PER_INTERVAL, len(report.bindings))
