"""Counters that cost an idle relay nothing, and lose nothing by that."""

import math
import socket

from channelsvc.host import framing
from channelsvc.relay.api import messages, usage_pages
from channelsvc.relay.api.messages import Usage
from channelsvc.relay.supervisor.counter_totals import CounterTotals, Reports
from channelsvc.tests import base
from channelsvc.tests.unit.relay import rig


class QuietTest(rig.RigTestCase):
    def sample(self):
        """Take counters and usage as the supervisor does, a little later."""
        since = self.rig.now
        self.rig.wait(2)
        self.rig.shard.take_usage()
        return self.rig.shard.counters(since)

    def quiet(self):
        self.sample(), self.sample()
        return self.rig.context.pulse.quiet_since < math.inf

    def test_a_worker_is_quiet_only_once_it_has_told_everything(self):
        self.assertTrue(self.quiet())
        began = self.rig.now
        guest, backend = self.connect()
        self.assertEqual(math.inf, self.rig.context.pulse.quiet_since)
        self.assert_passes(guest, backend)
        self.assertFalse(self.quiet())

        guest.close(), backend.close()
        self.rig.until(lambda: not self.rig.usage.open_connections)
        self.assertTrue(self.quiet())
        self.assertEqual({}, self.sample().bindings)
        # Another reader, whose last sample is older, must still be told.
        self.assertGreaterEqual(self.rig.context.pulse.quiet_since, began)
        usage = self.rig.shard.counters(began).bindings["binding"]
        self.assertEqual((1, 0), (usage.connections, usage.open_connections))

    def test_a_use_is_dated_after_the_last_sample_that_passed_it_by(self):
        self.assertTrue(self.quiet())
        # It loses the CPU within an iteration, and a sample finds it quiet.
        self.rig.now = passed_at = self.rig.now + 1
        self.rig.shard._bindings["binding"].count_refused("port_not_allowed")
        self.assertIn("binding", self.rig.shard.counters(passed_at).bindings)

    def test_it_is_not_quiet_while_a_failure_has_yet_to_grow_old(self):
        server = self.rig.server(listen=False)
        self.rig.configure(backends=(rig.backend(server),))
        self.rig.dial(self.port)
        self.rig.until(lambda: self.rig.usage.ended)
        self.assertFalse(self.quiet())
        self.rig.wait(messages.FAILURE_SECONDS)
        self.assertTrue(self.quiet())


class TotalsTest(base.TestCase):
    def test_running_sums_follow_changes_and_removals(self):
        bindings = {x: messages.Binding(x, "c", "n") for x in "ab"}
        worker, totals = Reports(), CounterTotals()
        first = {"a": Usage(2, ended={"idle": 1}), "b": Usage(connections=5)}
        worker.merge(bindings, [], first)
        worker.merge(bindings, [], {"a": Usage(1, ended={"idle": 2})})
        expected = Usage(1, connections=5, ended={"idle": 2})
        self.assertEqual({"c": expected}, totals.total([worker]).channels)

        totals.add_final([("b", Usage(connections=6))], bindings)
        worker.forget("b", bindings)
        expected.connections = 6
        self.assertEqual({"c": expected}, totals.total([worker]).channels)


class PagesTest(base.TestCase):
    def test_pages_of_any_number_of_bindings_add_up(self):
        near, far = (
            framing.FramedSocket(self.enterContext(each), 10)
            for each in socket.socketpair()
        )
        for count in 0, usage_pages.SIZE, 2 * usage_pages.SIZE + 1:
            usage = {str(x): Usage(connections=x) for x in range(count)}
            far.send(messages.Counters(usage_pages.send(far, usage.items())))
            pages = []
            usage_pages.ask(near, None, lambda x, to=pages: to.append(dict(x)))
            self.assertEqual(usage, {k: x[k] for x in pages for k in x})
            self.assertLessEqual(max(map(len, pages)), usage_pages.SIZE)
