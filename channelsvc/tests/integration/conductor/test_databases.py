"""The conductor's SQL on the servers that production uses."""

from concurrent import futures
import random
import threading
import unittest

from testtools import matchers

from channelsvc.conductor import lease
from channelsvc.conductor.sync.inventory_sync import InventorySync, retried
from channelsvc.model.observed.network import AddressPair
from channelsvc.tests import base as plain
from channelsvc.tests import servers
from channelsvc.tests.unit.conductor import (
    base,
    test_following,
    test_heartbeats,
    test_isolation,
    test_plans,
    test_status,
    test_summaries,
    test_usage,
)

CONDUCTORS = 6


class RaceTest(test_usage.UsageTestCase):
    """Several conductors at once."""

    def race(self, work):
        start = threading.Barrier(CONDUCTORS)

        def run(index):
            start.wait()
            return work(index)

        with futures.ThreadPoolExecutor(CONDUCTORS) as pool:
            return list(pool.map(run, range(CONDUCTORS)))

    def test_one_of_many_gets_the_lease(self):
        def claim(index):
            own = lease.Lease(
                self.database, f"host{index}", self.conf.state_path, self.clock
            )
            self.addCleanup(own.release)
            retried(own.renew)()
            return own.held()

        self.assertEqual(1, sum(self.race(claim)))

    def test_usage_that_all_of_them_hear_is_counted_once(self):
        def store(index):
            choice = random.Random(index)
            for size in range(1, 6):
                for file in choice.sample(range(4), 4):
                    projects = choice.sample("abcde", 5)
                    self.store.add(
                        test_usage.report(size, file, projects=projects)
                    )

        self.race(store)
        self.assertEqual([4 * 5] * 5, list(self.totals().values()))

    def test_the_latest_of_many_readings_stays(self):
        some = [base.network(f"n{index}") for index in range(5)]
        channel = self.add_channel()

        def copy(index):
            source = base.Networks(
                (each.id, each.model_copy(update={"mtu": 1000 + index}))
                for each in some
            )
            began = self.clock() + index / 100
            InventorySync(
                source, self.database, self.hints, self.hints, lambda: began
            ).copy(list(source))
            if index == 0:
                self.bind(some[0].id, channel)

        self.race(copy)
        self.assertEqual(
            {1000 + CONDUCTORS - 1},
            {self.stored(each.id).mtu for each in some},
        )


class ServerTest(plain.SealedTestCase):
    """Runs the cases above and the unit tests' on one start of a server."""

    TIMEOUT = 600

    class SizeTest(base.DatabaseTestCase):
        """Nested, so that it never runs on SQLite, which has no limits."""

        def test_a_thousand_ports_with_the_widest_pair_are_stored(self):
            ports = [
                base.port(
                    f"10.0.{n // 250}.{n % 250}",
                    mac_address=f"fa:16:3e:00:{n // 250:02x}:{n % 250:02x}",
                    address_pairs=[AddressPair(cidr="0.0.0.0/0")],
                )
                for n in range(1000)
            ]
            blue = self.put(base.network(ports=ports))
            self.assertEqual(blue, self.stored(blue.id))

        def test_a_network_that_the_server_refuses_is_alone(self):
            # The name exceeds both its column and MariaDB's packet limit.
            odd, sound = base.network(), base.network("red")
            binding = self.bind(self.put(odd).id)
            self.put(sound, odd.model_copy(update={"name": "x" * 2**24}))
            self.assertEqual(sound, self.stored(sound.id))
            self.assertIn("cannot be stored", self.status(binding).detail)

    def check(self, server):
        result = unittest.TestResult()
        for case_type in (
            RaceTest,
            self.SizeTest,
            test_heartbeats.HeartbeatsTest,
            test_heartbeats.IdleHostTest,
            test_following.StoredNetworksTest,
            test_isolation.SlowReadTest,
            test_plans.PlanTest,
            test_plans.InventorySyncTest,
            test_status.StatusTest,
            test_status.LeaseTest,
            test_summaries.SummaryTest,
            test_usage.StoreTest,
        ):
            for case in unittest.TestLoader().loadTestsFromTestCase(case_type):
                url = server.create_database(f"case{result.testsRun}")
                case.database_url = lambda url=url: url
                case.run(result)
        self.assertGreater(result.testsRun, 0)
        for case, trace in result.errors + result.failures:
            self.expectThat(trace, matchers.Equals(""), case.id())

    def test_mariadb(self):
        self.check(self.useFixture(servers.MariaDB()))

    def test_postgresql(self):
        self.check(self.useFixture(servers.PostgreSQL()))
