"""Neutron decides routes for each subnet, and its policy may hide subnets."""

from channelsvc.cmd import status
from channelsvc.inventory.guest_ports import GuestPorts
from channelsvc.inventory.source import InventoryError
from channelsvc.model.observed.traits import Traits
from channelsvc.tests.unit.conductor import cloud_base, test_port_scheduler

ROUTER = "network:router_interface"


class RouteTest(cloud_base.CloudTestCase):
    def setUp(self):
        super().setUp()
        self.blue = self.cloud.add_network()
        self.second = self.cloud.add_subnet(self.blue, 2)
        self.add(self.blue, 1, device_owner=ROUTER)
        self.add(self.blue, 10)

    def add(self, subnet_id, number, **fields):
        fixed_ips = self.cloud.address(subnet_id, number)
        return self.cloud.add_port(self.blue, fixed_ips=fixed_ips, **fields)

    def traits(self):
        return Traits.from_anchors(self.read(self.blue).anchors)

    def test_a_subnet_is_isolated_until_a_router_is_its_gateway(self):
        self.assertEqual(Traits(), self.traits())  # It has no guest yet.
        guest = self.add(self.second, 10)
        router = self.add(self.second, 2, device_owner=ROUTER)
        for number, isolated in (2, "10.0.2.0/24"), (1, ""):
            router["fixed_ips"] = self.cloud.address(self.second, number)
            self.assertEqual(Traits(isolated_subnet=isolated), self.traits())
            seen = GuestPorts(self.api).read(self.blue, guest["id"], None)
            self.assertEqual(not isolated, seen.subnets[0].has_router)

    def test_a_guest_needs_a_route_from_only_one_of_its_subnets(self):
        guest = self.add(self.second, 10)
        guest["fixed_ips"] += self.cloud.address(self.blue, 11)
        self.assertEqual(Traits(), self.traits())

    def test_ovn_gives_a_route_to_every_subnet_with_dhcp(self):
        self.add(self.blue, 2, device_owner="network:distributed")
        self.add(self.second, 10)
        self.assertEqual(Traits(), self.traits())
        self.cloud.items["subnets"][self.blue]["enable_dhcp"] = False
        self.assertEqual(Traits(static_subnet="10.0.0.0/24"), self.traits())

    def test_guests_with_no_dhcp_and_no_router_degrade_a_binding(self):
        self.cloud.items["subnets"][self.second]["enable_dhcp"] = False
        binding = self.bind(self.read(self.blue).id)
        self.report(
            anchors=[f"namespace:qdhcp-{self.blue}"],
            bindings=[self.serving(binding)],
        )
        self.assertEqual("ACTIVE", self.status(binding).status)
        self.add(self.second, 10)
        self.read(self.blue)
        seen = self.status(binding)
        self.assertEqual("DEGRADED", seen.status)
        self.assertIn("10.0.2.0/24 has no DHCP", seen.detail)


class HiddenSubnetTest(test_port_scheduler.PortSchedulerTestCase):
    def setUp(self):
        super().setUp()
        self.blue = self.cloud.add_network()

    def hide(self):
        self.cloud.fail("GET /v2.0/subnets", (200, {"subnets": []}))

    def test_guests_are_still_named_and_the_log_has_the_remedy(self):
        self.hide()
        self.cloud.add_port(self.blue)
        for _ in range(2):
            self.assertEqual(1, len(self.read(self.blue).ports))
        self.assertEqual(1, self.log.output.count("get_subnet"))

    def test_port_mode_names_the_cause_and_recovers(self):
        self.hide()
        self.binding = self.bind(self.read(self.blue).id, mode="port")
        self.run_for(0, "gateway1")
        self.assert_error("get_subnet")
        self.cloud.mend()
        self.run_for(10, "gateway1")
        self.assertEqual(["10.0.0.10/24"], self.served()["gateway1"].addresses)

    def test_a_diagnosis_does_not_find_the_guest_without_an_address(self):
        self.hide()
        guest = self.cloud.add_port(self.blue)
        error = self.assertRaises(
            InventoryError,
            GuestPorts(self.api).read,
            *(self.blue, guest["id"], None),
        )
        self.assertIn("get_subnet", str(error))

    def test_the_upgrade_check_can_tell(self):
        self.conf.set_override("driver", "neutron", "inventory")
        status.check_neutron(self.conf)
        self.hide()
        error = self.assertRaises(
            InventoryError, status.check_neutron, self.conf
        )
        self.assertIn("26.0.4", str(error))

    def test_a_subnet_that_is_deleted_meanwhile_is_not_hidden(self):
        def delete_after_listing_networks(request, answer):
            if request.startswith("GET /v2.0/networks"):
                self.cloud.items["subnets"].clear()
            return answer

        self.cloud.tamper = delete_after_listing_networks
        network = self.read(self.blue)
        self.assertEqual([], network.subnets)
        self.assertEqual(Traits(), Traits.from_anchors(network.anchors))
        self.cloud.add_subnet(self.blue, 2)
        self.api.check_subnets_shown()
