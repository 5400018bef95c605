"""One network's, server's or port's failure stops no other in its batch."""

import sqlite3

from sqlalchemy import event

from channelsvc.conductor.sync import file_poller, inventory_sync
from channelsvc.conductor.sync.neutron_poller import NeutronPoller
from channelsvc.db.observed import marks
from channelsvc.inventory.source import InventoryError
from channelsvc.inventory.static import StaticInventory
from channelsvc.tests.unit.conductor import (
    base,
    cloud_base,
    static_networks,
    test_port_scheduler,
)
from channelsvc.tests.unit.conductor.base import network, new_id, port


class StoreTest(base.DatabaseTestCase):
    """The database refuses any network with the MTU 666."""

    def setUp(self):
        super().setUp()
        self.refused = '"mtu":666'
        self.refusals = 0
        event.listen(self.database.engine, "before_cursor_execute", self.check)

    def check(self, connection, cursor, statement, parameters, *rest):
        if self.refused in f"{statement} {parameters}":
            self.refusals += 1
            raise sqlite3.DataError("too big")

    def test_a_network_that_cannot_be_stored_is_alone_and_says_so(self):
        some = [network(f"n{index}") for index in range(8)]
        odd = self.put(*some)
        binding = self.bind(odd.id)
        self.report(anchors=odd.anchors, bindings=[self.serving(binding)])
        for mtu in 1400, 1500:
            self.refusals = 0
            self.put(
                *(
                    x.model_copy(update={"mtu": 666 if x is odd else mtu})
                    for x in some
                )
            )
            self.assertEqual(
                [None] + [mtu] * 7, [self.stored(x.id).mtu for x in some]
            )
            status = self.status(binding)
            self.assertEqual("DEGRADED", status.status)
            self.assertIn("cannot be stored", status.detail)
        self.assertEqual(1, self.refusals)
        self.assertEqual(1, self.log.output.count("Cannot copy network"))
        self.put(odd)
        self.assertEqual("ACTIVE", self.status(binding).status)

    def test_an_outage_is_not_blamed_on_the_networks(self):
        self.refused = "UPDATE intent_lock"
        some = [network(f"n{index}") for index in range(8)]
        self.assertRaises(inventory_sync.OUTAGES, self.put, *some)
        self.assertEqual(2, self.refusals)

    def test_a_files_network_is_tried_again(self):
        self.refused = "namespace:blue-gw"
        text = static_networks.BLUE + static_networks.RED
        self.use(StaticInventory(self.write_file(text), self.clock))
        poller = file_poller.FilePoller(
            self.source, self.database, self.sync, self.clock
        )
        poller.step()
        self.assertEqual("red", self.stored(static_networks.RED_ID).name)
        self.refused = "nothing at all"
        poller.step()
        self.assertIsNone(self.stored(static_networks.BLUE_ID))
        self.clock.now += file_poller.RETRY
        poller.step()
        self.assertEqual("blue", self.stored(static_networks.BLUE_ID).name)


class SlowReadTest(base.DatabaseTestCase):
    def read_slowly(self, blue, seconds=1, meanwhile=lambda: None):
        """Read a network that is deleted before the answer is stored."""
        answer = base.Networks({blue.id: blue})

        def overtaken(network_ids, previous):
            del self.source.read
            self.source.pop(blue.id, None)
            self.clock.now += 1
            self.sync.copy([blue.id])
            self.clock.now += seconds
            meanwhile()
            return answer.read(network_ids, previous)

        self.source.read = overtaken
        self.sync.copy([blue.id])
        self.assertIsNone(self.stored(blue.id))

    def test_a_slow_read_does_not_bring_a_deleted_network_back(self):
        blue = self.put(network(ports=[port()]))
        self.read_slowly(blue)
        self.assertEqual(blue, self.stored(self.put(blue).id))

    def test_nor_one_that_was_deleted_before_it_was_ever_stored(self):
        self.read_slowly(network())

    def test_nor_once_the_deletion_is_forgotten(self):
        seconds = 2 * inventory_sync.DELETION_MEMORY
        self.read_slowly(network(), seconds, self.sync.forget_marks)
        with self.database.reading() as connection:
            self.assertEqual({}, marks.DELETED.every(connection))


class NeutronTest(cloud_base.CloudTestCase):
    def setUp(self):
        super().setUp()
        self.ids = [self.cloud.add_network() for _ in range(4)]
        self.odd = self.ids[0]
        self.guest = self.cloud.add_port(self.odd)
        self.poller = NeutronPoller(
            self.source, self.database, self.sync, 10, 600, self.clock
        )
        self.poll()
        self.bound = [self.bind(each) for each in self.ids]

    def poll(self):
        self.clock.now += 10
        self.cloud.requests.clear()
        while self.poller.step():
            pass

    def assert_alone(self):
        for each in self.ids:
            self.cloud.items["networks"][each]["name"] = "new"
        self.poll()
        self.assertEqual(
            ["blue", "new", "new", "new"],
            [self.stored(each).name for each in self.ids],
        )
        self.assertEqual(
            [True, False, False, False],
            ["older copy" in self.status(x).detail for x in self.bound],
        )

    def test_an_error_for_one_network(self):
        self.cloud.tamper = lambda request, answer: (
            (500, {})
            if "/ports" in request and self.odd in request
            else answer
        )
        self.assert_alone()
        self.cloud.mend()
        self.poll()
        self.assertEqual("new", self.stored(self.odd).name)
        self.assertNotIn("older copy", self.status(self.bound[0]).detail)

    def test_one_error_is_not_blamed_on_the_network(self):
        errors = [(500, {})]
        self.cloud.tamper = lambda _, answer: (
            errors.pop() if errors else answer
        )
        self.read(self.odd)
        self.assertEqual([], errors)
        self.assertNotIn("older copy", self.status(self.bound[0]).detail)

    def test_a_listing_that_lacks_one_networks_port(self):
        self.cloud.fail("GET /v2.0/ports?", (200, {"ports": []}))
        self.assert_alone()

    def test_a_network_that_cannot_be_understood(self):
        self.cloud.items["subnets"][self.odd]["cidr"] = "nonsense"
        self.assert_alone()

    def test_an_outage_is_not_blamed_on_the_networks(self):
        self.cloud.fail("GET /v2.0/ports")
        self.assertRaises(InventoryError, self.poll)
        self.assertEqual(2, str(self.cloud.requests).count("/ports"))
        self.assertNotIn("older copy", self.status(self.bound[0]).detail)

    def fail_ports(self, ids):
        self.cloud.tamper = lambda request, answer: (
            (500, {})
            if "/ports" in request and any(x in request for x in ids)
            else answer
        )

    def add_bound(self, count):
        ids = [self.cloud.add_network() for _ in range(count)]
        self.poll()
        for each in ids:
            self.bind(each)
        return ids

    def port_listings(self):
        return sum("/ports" in each for each in self.cloud.requests)

    def test_a_fault_in_every_real_listing_is_an_outage(self):
        self.fail_ports(self.ids + self.add_bound(12))
        for _ in range(2):
            self.assertRaises(InventoryError, self.poll)
            # The batch, the outage check, and three networks alone.
            self.assertEqual(5, self.port_listings())
        self.assertNotIn("older copy", self.status(self.bound[0]).detail)

    def test_failing_networks_are_tried_a_few_at_a_time_and_ever_less(self):
        broken = self.add_bound(8)
        for count in 2, 4, 6, 8:
            self.fail_ports(broken[:count])
            self.poll()
            checks = [x for x in self.cloud.requests if "=00000000-" in x]
            self.assertEqual(3, len(checks))
        retries = []
        for _ in range(12):
            self.poll()
            retries.append(self.port_listings() - 1)
        self.assertEqual(3, max(retries))
        self.assertLessEqual(sum(retries[6:]), 2 * len(broken))
        self.cloud.mend()
        self.clock.now += 60
        self.poll()
        with self.database.reading() as connection:
            self.assertEqual({}, marks.STALE.every(connection))

    def test_a_failing_network_is_left_alone_for_longer_each_time(self):
        self.fail_ports([self.odd])
        tried = []
        for index in range(15):
            self.poll()
            if any(self.odd in each for each in self.cloud.requests):
                tried.append(index)
        self.assertEqual([0, 1, 2, 4, 8, 14], tried)

    def test_asking_for_a_network_that_never_existed_writes_nothing(self):
        statements = []
        event.listen(
            self.database.engine,
            "before_cursor_execute",
            lambda _, __, statement, *___: statements.append(statement),
        )
        unknown = new_id()
        self.assertEqual([unknown], self.sync.copy([unknown]).gone)
        self.assertEqual(
            [], [x for x in statements if x != "BEGIN" and x[:6] != "SELECT"]
        )

    def test_a_server_that_nova_fails_on_delays_no_other(self):
        odd, sound = new_id(), new_id()
        self.cloud.servers[sound] = "alice"
        self.cloud.tamper = lambda request, answer: (
            (500, {}) if odd in request else answer
        )
        for server_id in odd, sound:
            self.cloud.add_port(self.odd, device_id=server_id)
            ports = self.read(self.odd).ports
        self.assertIn(sound, [each.instance_id for each in ports])


class PortTest(test_port_scheduler.PortSchedulerTestCase):
    def test_a_port_that_keeps_failing_is_alone_and_says_so(self):
        blue = self.read(self.cloud.add_network()).id
        self.binding = self.bind(blue, mode="port")
        self.cloud.tamper = lambda request, answer: (
            (500, {}) if self.binding.id in request else answer
        )
        self.assertRaises(InventoryError, self.run_for, 0, "gateway1")
        self.clock.now += 10
        sound = self.bind(blue, mode="port")
        self.run_for(0, "gateway1")
        self.assert_error("keeps failing")
        self.assertEqual(["10.0.0.10"], self.status(sound).addresses)
        self.cloud.mend()
        self.run_for(10, "gateway1")
        self.assertEqual({"gateway1"}, set(self.served()))

    def test_an_error_in_deleting_a_spare_holds_nothing_up(self):
        blue = self.read(self.cloud.add_network()).id
        self.binding = self.bind(blue, mode="port")
        self.cloud.add_port(
            blue, project_id="service", device_owner="network:channel"
        )
        self.cloud.fail("DELETE")
        self.run_for(0, "gateway1")
        self.assertEqual({"gateway1"}, set(self.served()))
