"""A trunk's subport is its parent's server's, and no tenant's word decides."""

from channelsvc.inventory.guest_ports import GuestPorts
from channelsvc.inventory.source import InventoryError
from channelsvc.model.observed.metadata_port import HOST_PREFIX
from channelsvc.tests.unit.conductor import cloud_base
from channelsvc.tests.unit.conductor.base import new_id


class TrunkTest(cloud_base.CloudTestCase):
    def setUp(self):
        super().setUp()
        self.blue, self.red = (self.cloud.add_network() for _ in range(2))
        self.server = self.boot("alice")
        self.parent = self.cloud.add_port(self.red, device_id=self.server)
        self.subport = self.cloud.add_port(
            self.blue, device_owner="trunk:subport"
        )
        self.trunk = self.cloud.add(
            "trunks",
            port_id=self.parent["id"],
            sub_ports=[{"port_id": self.subport["id"]}],
        )
        self.parent["trunk_details"] = {"sub_ports": self.trunk["sub_ports"]}
        self.seen = {}

    def boot(self, owner):
        server_id = new_id()
        self.cloud.servers[server_id] = owner
        return server_id

    def instance(self):
        self.clock.now += 10
        self.sync.copy([self.blue], self.seen)
        [port] = self.stored(self.blue).ports
        return port.instance_id

    def test_it_follows_its_parent_on_another_network(self):
        self.assertEqual(self.server, self.instance())
        self.parent["device_id"] = self.boot("alice")
        self.assertEqual(self.parent["device_id"], self.instance())
        self.parent["binding:vif_type"] = "unbound"
        self.assertIsNone(self.instance())

    def test_its_parents_hosts_plug_its_networks_metadata_port(self):
        unbound = {"binding:host_id": "", "binding:vif_type": "unbound"}
        self.subport |= unbound
        self.cloud.add_port(
            self.blue,
            device_owner="network:distributed",
            device_id=f"ovnmeta-{self.blue}",
            **unbound,
        )

        def hosts():
            self.instance()
            return sorted(
                each.rpartition(":")[2]
                for each in self.stored(self.blue).anchors
                if each.startswith(HOST_PREFIX)
            )

        self.assertEqual(["node1"], hosts())
        self.parent["binding:profile"] = {"migrating_to": "node2"}
        self.assertEqual(["node1", "node2"], hosts())

    def test_posing_as_a_subport_names_no_server(self):
        self.trunk["sub_ports"] = []
        for forged in self.server, self.trunk["id"]:
            self.subport["device_id"] = forged
            self.assertIsNone(self.instance())

    def test_a_parent_cannot_lend_another_projects_server(self):
        self.parent["device_id"] = self.boot("bob")
        self.assertIsNone(self.instance())
        # A network's owner can make a trunk of a visitor's port.
        self.parent["project_id"] = "bob"
        self.assertIsNone(self.instance())
        # Nor is Bob's word taken about one of Alice's servers.
        self.parent["device_id"] = self.server
        self.assertIsNone(self.instance())

    def test_only_neutrons_own_word_means_that_it_has_no_trunks(self):
        self.instance()
        self.cloud.fail("GET /v2.0/trunks", (404, b"Not Found"))
        extension = self.cloud.add("extensions", alias="trunk")
        self.assertRaises(InventoryError, self.instance)
        extension["alias"] = "router"
        self.assertIsNone(self.instance())

    def test_hidden_trunks_are_logged_with_the_remedy(self):
        self.instance()
        self.assertNotIn("get_trunk", self.log.output)
        self.cloud.fail("GET /v2.0/trunks", (200, {"trunks": []}))
        self.assertIsNone(self.instance())
        self.assertIn("get_trunk", self.log.output)

    def test_a_diagnosis_finds_a_server_by_its_subport(self):
        read = GuestPorts(self.api).read
        for guest in (self.subport["id"], None), (None, self.server):
            found = read(self.blue, *guest)
            self.assertEqual(
                (self.subport["id"], self.server), (found.id, found.server_id)
            )
        self.assertIsNone(read(self.blue, None, self.boot("alice")))

    def test_a_diagnosis_passes_over_a_port_that_only_names_the_server(self):
        for network, real in (
            (self.blue, self.subport),
            (self.red, self.parent),
        ):
            self.cloud.add_port(
                network,
                id="00000000-0000-4000-8000-000000000000",
                device_owner="trunk:subport",
                device_id=self.server,
            )
            found = GuestPorts(self.api).read(network, None, self.server)
            self.assertEqual(real["id"], found.id)
