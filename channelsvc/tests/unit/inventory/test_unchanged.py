"""Polls that skip the networks of which Neutron says the same again."""

from channelsvc.db.observed import inventory
from channelsvc.inventory import nova
from channelsvc.inventory.source import InventoryError
from channelsvc.tests.unit.conductor import cloud_base
from channelsvc.tests.unit.conductor.base import new_id


class UnchangedTest(cloud_base.CloudTestCase):
    def setUp(self):
        super().setUp()
        self.blue = self.cloud.add_network(tags=[], shared=True)
        self.entry = self.cloud.items["networks"][self.blue]
        self.guest = self.cloud.add_port(self.blue)
        self.seen = {}
        self.poll()
        self.bind(self.blue)

    def poll(self, after=10):
        """Tell whether the network was skipped."""
        self.clock.now += after
        reading = self.sync.copy([self.blue], self.seen)
        self.assertEqual({self.blue}, reading.answered())
        return self.blue in reading.unchanged

    def name(self):
        return self.stored(self.blue).name

    def rename(self, name, began):
        """Have another conductor store a name that Neutron has for a while."""
        now, usual = self.clock.now, self.entry["name"]
        self.clock.now, self.entry["name"] = began, name
        self.read(self.blue)
        self.clock.now, self.entry["name"] = now, usual

    def before_the_next_write(self, work):
        def read(network_ids, previous):
            del self.source.read
            reading = self.source.read(network_ids, previous)
            work()
            return reading

        self.source.read = read

    def test_a_skipped_network_counts_as_read(self):
        self.assertTrue(self.poll())
        with self.database.reading() as connection:
            version = inventory.versions(connection, [self.blue])[self.blue]
        self.assertEqual(self.clock.now, version.read_at)
        self.assertEqual([], self.hints.changes)
        self.rename("earlier", self.clock.now - 1)
        self.assertEqual("blue", self.name())

    def test_every_input_is_noticed(self):
        subnet = self.cloud.items["subnets"][self.blue]
        for change in [
            lambda: self.entry.update(tags=["watched"]),
            lambda: subnet.update(cidr="10.0.0.0/16"),
            lambda: self.guest.update(port_security_enabled=False),
            lambda: self.cloud.add_port(self.blue),
            lambda: self.cloud.items["ports"].pop(self.guest["id"]),
            lambda: self.cloud.add(
                "rbac_policies",
                object_type="network",
                object_id=self.blue,
                action="access_as_shared",
                target_tenant="*",
            ),
            lambda: self.cloud.add(
                "agents",
                agent_type="Open vSwitch agent",
                host="node1",
                configurations={"extensions": ["metadata_path"]},
            ),
        ]:
            before = self.stored(self.blue)
            change()
            self.assertFalse(self.poll(after=61))
            self.assertNotEqual(before, self.stored(self.blue))
            self.assertTrue(self.poll())

    def test_nova_is_asked_until_it_confirms_a_server(self):
        server_id = self.guest["device_id"] = new_id()
        self.cloud.fail("GET /servers/")
        self.poll()
        self.cloud.mend()
        self.assertFalse(self.poll())
        self.cloud.servers[server_id] = "alice"
        self.assertFalse(self.poll(after=nova.KEEP_MISSING))
        [port] = self.stored(self.blue).ports
        self.assertEqual(server_id, port.instance_id)
        self.assertTrue(self.poll())

    def test_a_short_listing_is_still_refused(self):
        self.cloud.fail("GET /v2.0/ports?", (200, {"ports": []}))
        for _ in range(2):
            self.assertRaises(InventoryError, self.poll)
        self.cloud.mend()
        self.assertTrue(self.poll())

    def test_a_change_that_could_not_be_stored_is_not_skipped(self):
        self.entry["name"] = "red"
        self.before_the_next_write(lambda: 1 / 0)
        self.assertRaises(ZeroDivisionError, self.poll)
        self.assertFalse(self.poll())
        self.assertEqual("red", self.name())

    def test_a_change_that_was_undone_between_polls_is_undone_in_sql(self):
        self.rename("brief", self.clock.now + 1)
        self.assertFalse(self.poll())
        self.assertEqual("blue", self.name())

    def test_it_wins_over_an_earlier_read_that_is_stored_meanwhile(self):
        before = self.stored(self.blue)
        self.before_the_next_write(
            lambda: self.rename("earlier", self.clock.now - 1)
        )
        self.assertTrue(self.poll())
        self.assertEqual(before, self.stored(self.blue))
        self.assertEqual(2, len(self.hints.changes))
        [served] = self.plan(*before.anchors).networks
        self.assertEqual(self.hints.changes[-1].revision, served.revision)
        self.assertEqual(
            {self.guest["id"]}, {x.port_id for x in served.callers}
        )

    def test_it_loses_to_a_later_read_that_is_stored_meanwhile(self):
        self.before_the_next_write(
            lambda: self.rename("later", self.clock.now + 1)
        )
        self.assertTrue(self.poll())
        self.assertEqual("later", self.name())
