"""Sharing and rate limiting the reads that callers wait for."""

import queue
import threading

from channelsvc.conductor.sync import refresh
from channelsvc.inventory.source import InventoryError
from channelsvc.tests import base as plain
from channelsvc.tests.unit.conductor import base

LONG = 60


class RefreshTest(plain.TestCase):
    def start(self, copy):
        self.clock = base.Clock()
        refresher = refresh.Refresher(copy, self.clock)
        refresher.start()
        self.addCleanup(refresher.stop)
        return refresher

    def test_all_who_ask_during_a_read_share_the_next_one(self):
        began, may_end = queue.Queue(), threading.Semaphore(0)

        def copy(network_ids):
            began.put(network_ids)
            may_end.acquire()
            return network_ids

        refresher = self.start(copy)
        refresher.refresh(["blue"], 0)
        self.assertEqual(["blue"], began.get(timeout=LONG))
        for _ in range(100):
            self.assertEqual([], refresher.refresh(["blue"], 0))
        may_end.release(100)
        self.assertEqual(["blue"], began.get(timeout=LONG))
        self.assertEqual(["red"], refresher.refresh(["red"], LONG))
        self.assertEqual([["red"]], list(began.queue))

    def test_a_network_has_a_rate_limit_of_its_own(self):
        refresher = self.start(lambda network_ids: network_ids)
        for _ in range(refresh.BURST):
            self.assertEqual(["blue"], refresher.refresh(["blue"], LONG))
        self.assertEqual([], refresher.refresh(["blue"], 0.05))
        self.assertEqual(["red"], refresher.refresh(["red"], LONG))
        self.clock.now += refresh.INTERVAL
        self.assertEqual(["blue"], refresher.refresh(["blue"], LONG))
        self.assertEqual(["blue"], refresher.refresh(["blue"], LONG, False))

    def test_a_failed_read_is_not_an_answer(self):
        def copy(network_ids):
            raise InventoryError("Neutron is down")

        self.assertEqual([], self.start(copy).refresh(["blue"], LONG))
        self.assertIn("Neutron is down", self.log.output)
