"""Calls that come faster than a conductor answers them."""

import functools
import threading
import time

from channelsvc.model.wire.plan import PlanRequest
from channelsvc.model.wire.report import Report
from channelsvc.rpc import backlog, serialization, transport
from channelsvc.rpc import conductor as rpc
from channelsvc.rpc.calls import Calls, Unavailable
from channelsvc.sandbox import waiting
from channelsvc.tests import base
from channelsvc.tests.unit.conductor.base import Clock, new_id


class BacklogTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.clock = Clock()
        self.backlog = backlog.Backlog(self.clock)
        self.served, self.delays = [], {}

    def add(self, name, timeout=5, rank=0):
        work = functools.partial(self.served.append, name)
        self.backlog.add(work, timeout, rank)

    def serve(self, times):
        for _ in range(times):
            self.backlog.serve()
        return self.served

    def serve_in_thread(self):
        thread = threading.Thread(target=self.backlog.serve, daemon=True)
        thread.start()
        return thread

    def fill_every_turn(self):
        """Return what lets one of those calls end, each time it is called."""
        began, end = threading.Semaphore(0), threading.Semaphore(0)
        self.addCleanup(end.release, backlog.MAX_CONCURRENT)
        for _ in range(backlog.MAX_CONCURRENT):
            self.backlog.add(lambda: began.release() or end.acquire(), 5, 0)
            self.serve_in_thread()
            began.acquire()
        return end.release

    def assert_a_call_waits_for(self, event):
        self.add("late", timeout=7200)
        thread = self.serve_in_thread()
        thread.join(0.05)
        self.assertEqual([], self.served)
        event()
        thread.join()
        self.assertEqual(["late"], self.served)

    def test_the_newest_goes_first(self):
        for name in "abc":
            self.add(name)
        self.serve(1)
        self.add("d")
        self.assertEqual(list("cdba"), self.serve(3))
        self.assertEqual("", self.log.output)

    def test_a_lower_rank_goes_before_a_newer_call(self):
        self.add("plan")
        self.add("full", rank=1)
        self.add("given up", timeout=1)
        self.add("newer full", rank=1)
        self.clock.now += 2
        self.assertEqual(["plan", "newer full", "full"], self.serve(4))

    def test_calls_that_were_given_up_are_dropped_with_one_warning(self):
        self.add("plan", timeout=20)
        self.add("report")
        self.add("another")
        self.clock.now += 6
        self.assertEqual(["plan"], self.serve(3))
        self.assertEqual(1, self.log.output.count("add a conductor"))

    def test_old_calls_are_dropped_even_if_none_is_served(self):
        self.add("old")
        self.clock.now += 6
        self.add("new")
        self.assertIn("add a conductor", self.log.output)

    def add_patient(self, name, rank=0):
        def postpone(seconds):
            self.delays[name] = seconds

        work = functools.partial(self.served.append, name)
        self.backlog.add(work, 5, rank, postpone)

    def test_a_burst_is_served_or_given_times_and_none_is_dropped(self):
        for number in range(5000):
            self.add_patient(number)
        self.serve(5000)
        self.assertEqual(backlog.MAX_WAITING, len(self.served))
        self.assertEqual(
            list(range(5000)), sorted([*self.delays, *self.served])
        )
        delays = list(self.delays.values())
        self.assertEqual(sorted(set(delays[:1000])), delays[:1000])
        self.assertLessEqual(max(delays), backlog.LONGEST_DELAY)

    def test_a_plan_that_has_waited_comes_back_before_the_reports(self):
        for number in range(500):
            self.add_patient(number, rank=1)
        self.clock.now += 2
        self.serve(500)
        self.add_patient("plan")
        self.clock.now += 1.1
        self.assertEqual([], self.serve(1))
        self.assertLess(self.delays["plan"], 1.1)
        self.assertGreater(self.delays[499], 4)

    def test_a_call_that_fails_gives_back_its_turn(self):
        for _ in range(backlog.MAX_CONCURRENT + 1):
            self.backlog.add(lambda: 1 / 0, 5, 0)
            self.assertRaises(ZeroDivisionError, self.backlog.serve)

    def test_a_call_waits_until_another_ends(self):
        self.patch(backlog, "STUCK", 3600)
        self.assert_a_call_waits_for(self.fill_every_turn())

    def test_stuck_calls_strand_no_other_though_no_more_arrive(self):
        self.patch(backlog, "STUCK", 0.01)
        self.fill_every_turn()
        self.assert_a_call_waits_for(
            lambda: setattr(self.clock, "now", self.clock.now + 1)
        )


class RankTest(base.TestCase):
    def test_plans_go_first_unless_they_wait_for_the_inventory(self):
        def rank(host="node1", **fields):
            request = serialization.dump(PlanRequest(host=host, **fields))
            return rpc.rank("get_plan", {"request": request})

        self.assertEqual(0, rank())
        self.assertEqual(0, rank("refresh", anchors=['"refresh":']))
        self.assertIsNone(rank(refresh=[new_id()]))
        self.assertIsNone(rpc.rank("read_network", {}))

    def test_full_reports_go_before_heartbeats(self):
        def rank(**fields):
            report = Report(host="full", version="1", interval=10, **fields)
            return rpc.rank("report", {"report": serialization.dump(report)})

        self.assertIsNone(rank(gateway=True))
        self.assertEqual(1, rank(full=True))
        self.assertEqual(2, rank(full=False, anchors=['"full":true']))

    def test_the_rank_follows_the_values_and_not_their_spelling(self):
        for text, expected in [
            ('{"full" : true}', 1),
            ('{"full":false,"gateway":false}', 2),
            ('{"bindings":[{"gateway":true,"full":true}]}', 2),
            ("not JSON", None),
        ]:
            self.assertEqual(expected, rpc.rank("report", {"report": text}))


class _Endpoint:
    def __init__(self):
        self.served = []
        self.may_end = threading.Event()

    def queued(self, context, name):
        self.served.append(name)
        self.may_end.wait()

    def direct(self, context):
        return self.served


class ServerTest(base.TestCase):
    """Fails if oslo.messaging changes the private methods that it uses."""

    def setUp(self):
        super().setUp()
        self.patch(backlog, "MAX_CONCURRENT", 1)
        self.patch(backlog, "STUCK", 3600)
        self.patch(backlog, "LONGEST_WAIT", 3600)
        bus = transport.connect(self.make_conf(), "kombu+memory:///")
        self.addCleanup(bus.cleanup)
        self.endpoint, self.arrived, topic = _Endpoint(), [], new_id()
        self.server = transport.server(
            bus, topic, "host", self.endpoint, self.rank
        )
        self.server.start()
        self.addCleanup(self.finish)
        self.calls = Calls(bus, topic, "server")
        self.begin("first")
        waiting.until(lambda: self.endpoint.served, "the only turn to begin")

    def rank(self, method, arguments):
        self.arrived.append(arguments.get("name"))
        return 0 if method == "queued" else None

    def begin(self, name):
        thread = threading.Thread(
            target=self.calls.call, args=["queued", 60], kwargs={"name": name}
        )
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(self.endpoint.may_end.set)
        waiting.until(lambda: name in self.arrived, name)

    def finish(self):
        self.server.stop()
        self.endpoint.may_end.set()
        self.server.wait()
        return self.endpoint.served

    def test_ranked_calls_take_turns_and_others_pass_them(self):
        self.begin("second")
        self.begin("third")
        self.assertEqual(["first"], self.calls.call("direct", 60))
        self.assertEqual(["first", "third", "second"], self.finish())

    def test_a_postponed_call_is_made_again_until_it_is_served(self):
        self.patch(backlog, "LONGEST_DELAY", 0.01)
        self.patch(backlog, "MAX_WAITING", 0)
        self.begin("second")
        self.endpoint.may_end.set()
        waiting.until(lambda: self.calls.postponed, "the postponement")
        self.patch(backlog, "MAX_WAITING", 1)
        waiting.until(lambda: self.endpoint.served[1:] == ["second"], "it")

    def test_a_call_lasts_no_longer_than_its_caller_waits(self):
        self.assertRaises(
            Unavailable, self.calls.call, "queued", 0.1, name="brief"
        )
        # Calls arrive in order, so it is there once this is answered.
        self.calls.call("direct", 60)
        time.sleep(0.1)
        self.assertEqual(["first"], self.finish())
