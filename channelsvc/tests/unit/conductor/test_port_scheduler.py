"""Ports of ``port`` mode bindings, through outages and interruptions."""

from channelsvc.conductor.ports import port_reconciler
from channelsvc.conductor.ports.port_reconciler import PortReconciler
from channelsvc.conductor.ports.port_scheduler import PortScheduler
from channelsvc.db.observed import agents
from channelsvc.db.tables import intent
from channelsvc.inventory.own_ports import OwnPorts
from channelsvc.inventory.source import InventoryError
from channelsvc.model.observed.gateway_pool import RELAY_DOWN_ANCHOR
from channelsvc.tests import stand_in
from channelsvc.tests.unit.conductor import cloud_base

BOTH = ("gateway1", "gateway2")


class PortSchedulerTestCase(cloud_base.CloudTestCase):
    def restart(self):
        super().restart()
        reconciler = PortReconciler(
            OwnPorts(self.api), self.database, self.sync
        )
        self.scheduler = PortScheduler(
            reconciler, self.database, self.hints, 10, self.clock
        )

    def run_for(self, seconds, *reporting):
        """Let time pass, while some gateways report every 10 s."""
        for index in range(seconds // 10 + 1):
            self.clock.now += 10 if index else 0
            for host in reporting:
                self.report(host, gateway=True)
            while self.scheduler.step():
                pass

    def served(self):
        """Return each host whose plan has the binding, with its port."""
        return {
            host: binding.port
            for host in BOTH
            for network in self.plan(f"gateway:{host}", host=host).networks
            for binding in network.bindings
            if binding.id == self.binding.id
        }

    def assert_on(self, host):
        [port] = self.ports.values()
        self.assertEqual(host, port["binding:host_id"])
        self.assertEqual(
            {host: port["id"]},
            {name: each.id for name, each in self.served().items()},
        )

    def assert_error(self, cause):
        status = self.status(self.binding)
        self.assertEqual("ERROR", status.status)
        self.assertIn(cause, status.detail)


class PortSchedulerTest(PortSchedulerTestCase):
    def setUp(self):
        super().setUp()
        self.blue = self.read(self.cloud.add_network()).id
        self.ports = self.cloud.items["ports"]
        self.binding = self.bind(self.blue, mode="port")

    def test_a_port_is_made_as_asked_and_goes_with_its_binding(self):
        self.unbind(self.binding)
        self.binding = self.bind(self.blue, mode="port", ip_address="10.0.0.7")
        self.assertEqual("BUILD", self.status(self.binding).status)
        self.run_for(0, *BOTH)
        port = self.served()["gateway1"]
        self.assertEqual(
            (["10.0.0.7/24"], ["10.0.0.1"], 1442),
            (port.addresses, port.gateways, port.mtu),
        )
        self.assertIn("gateway:gateway1", self.hints.changes[-1].anchors)
        self.report("gateway1", bindings=[self.serving(self.binding)])
        status = self.status(self.binding)
        self.assertEqual(
            ("ACTIVE", ["10.0.0.7"]), (status.status, status.addresses)
        )
        self.unbind(self.binding)
        self.run_for(0)
        # A gateway hears of a port that leaves it, too.
        self.assertIn("gateway:gateway1", self.hints.changes[-1].anchors)
        self.assertEqual({}, self.ports)

    def test_ports_are_spread_and_unapproved_bindings_get_none(self):
        self.run_for(0, *BOTH)
        self.bind(self.blue, mode="port")
        self.bind(self.blue, mode="port", decision="pending")
        self.run_for(0, *BOTH)
        self.assertEqual(
            BOTH,
            tuple(each["binding:host_id"] for each in self.ports.values()),
        )

    def test_it_waits_for_a_gateway_that_can_reach_the_network(self):
        self.cloud.reachable = {"gateway2"}
        self.run_for(0)
        self.assert_error("no gateway agent")
        self.run_for(0, "gateway1")
        self.assert_error("cannot bind")
        self.run_for(10, *BOTH)
        self.assert_on("gateway2")

    def drain(self, host, drain=True):
        with self.database.writing() as connection:
            agents.set_drain(connection, host, drain)

    def test_a_drained_gateway_keeps_its_port_until_another_can_take_it(self):
        self.run_for(0, "gateway1")
        before = self.served()["gateway1"]
        self.drain("gateway1")
        self.run_for(20, "gateway1")
        self.assert_on("gateway1")
        self.run_for(0, *BOTH)
        self.assertEqual({"gateway2": before}, self.served())
        self.drain("gateway1", False)
        self.run_for(20, *BOTH)
        self.assert_on("gateway2")

    def test_a_drain_waits_for_a_gateway_whose_relay_is_up(self):
        self.run_for(0, "gateway1")
        self.report("gateway2", gateway=True, anchors=[RELAY_DOWN_ANCHOR])
        self.drain("gateway1")
        self.run_for(20, *BOTH)
        self.assert_on("gateway1")
        self.report("gateway2", gateway=True, lost_anchors=[RELAY_DOWN_ANCHOR])
        self.run_for(0, *BOTH)
        self.assert_on("gateway2")

    def test_a_new_port_prefers_a_gateway_whose_relay_is_up(self):
        self.report("gateway1", gateway=True, anchors=[RELAY_DOWN_ANCHOR])
        self.run_for(0, *BOTH)
        self.assert_on("gateway2")

    def test_a_new_port_waits_while_every_gateway_is_drained(self):
        self.report("gateway1", gateway=True)
        self.drain("gateway1")
        self.run_for(0, "gateway1")
        self.assert_error("every gateway agent is drained")
        self.drain("gateway1", False)
        self.run_for(0, "gateway1")
        self.assert_on("gateway1")

    def test_a_drain_tries_a_gateway_that_cannot_reach_only_once(self):
        self.cloud.reachable = {"gateway1"}
        self.run_for(0, *BOTH)
        self.drain("gateway1")
        self.run_for(0, *BOTH)
        self.assert_on("gateway1")
        self.cloud.reachable = set(BOTH)
        self.clock.now += port_reconciler.REFUSAL_MEMORY
        self.run_for(10, *BOTH)
        self.assert_on("gateway1")
        for drain in False, True:
            self.drain("gateway1", drain)
            self.run_for(0, *BOTH)
        self.assert_on("gateway2")

    def test_a_port_moves_with_its_address_and_does_not_move_back(self):
        self.run_for(0, *BOTH)
        before = self.served()["gateway1"]
        self.run_for(30, "gateway2")
        self.assert_on("gateway1")
        self.clock.now += 1
        self.run_for(0)
        self.assertEqual({"gateway2": before}, self.served())
        self.run_for(60, *BOTH)
        self.assert_on("gateway2")

    def test_an_outage_of_any_length_moves_nothing(self):
        self.run_for(0, *BOTH)
        for outage in 20, 30, 120:
            self.run_for(outage)
            # The holder is the last to find the broker again.
            self.run_for(20, "gateway2")
            self.assert_on("gateway1")
            self.run_for(10, *BOTH)

    def test_a_gateway_that_resigns_is_emptied_at_once(self):
        self.run_for(0, *BOTH)
        self.report("gateway1", gateway=False)
        self.run_for(0)
        self.assert_on("gateway2")

    def test_a_silent_holder_keeps_a_port_that_no_other_can_take(self):
        self.cloud.reachable = {"gateway1"}
        self.run_for(0, *BOTH)
        self.run_for(40, "gateway2")
        self.assert_on("gateway1")
        self.cloud.requests.clear()
        self.run_for(60, "gateway2")
        self.assertNotIn("PUT", str(self.cloud.requests))

    def test_no_lost_reply_leaks_a_port(self):
        for request in "POST /v2.0/ports", "PUT":
            self.cloud.fail(request)
            self.assertRaises(InventoryError, self.run_for, 0, *BOTH)
            self.restart()
        self.cloud.mend()
        self.run_for(0, *BOTH)
        self.assert_on("gateway1")

    def test_a_move_that_was_cut_short_is_put_right(self):
        self.run_for(0, *BOTH)
        self.cloud.fail("PUT")
        self.assertRaises(InventoryError, self.run_for, 40, "gateway2")
        self.cloud.mend()
        self.restart()
        self.run_for(0, *BOTH)
        self.assert_on("gateway1")

    def test_a_leader_that_stalled_does_not_undo_its_successors_work(self):
        create = self.api.create_port

        def stalled(fields):
            self.restart()
            self.run_for(0, *BOTH)
            return create(fields)

        self.api.create_port = stalled
        for host in BOTH:
            self.report(host, gateway=True)
        self.scheduler.step()
        first, spare = self.ports
        self.assertEqual([first], [each.id for each in self.served().values()])
        self.run_for(10, *BOTH)
        self.assertNotIn(spare, self.ports)
        self.assert_on("gateway1")

    def test_spare_ports_are_swept_but_not_a_tenants_imitation(self):
        self.run_for(0, *BOTH)
        kept = set(self.ports)
        for project_id in "service", "alice":
            for device_id in self.binding.id, "of a binding long gone":
                port = self.cloud.add_port(
                    self.blue,
                    project_id=project_id,
                    device_owner="network:channel",
                    device_id=device_id,
                )
                if project_id == "alice":
                    kept.add(port["id"])
        self.run_for(10, *BOTH)
        self.assertEqual(kept, set(self.ports))

    def test_the_port_is_the_networks_owners_and_follows_the_name(self):
        self.run_for(0, *BOTH)
        [port] = self.ports.values()
        self.assertEqual(self.binding.project_id, port["project_id"])
        with self.database.writing() as connection:
            connection.execute(intent.channels.update().values(name="é 🚀"))
        self.run_for(10, *BOTH)
        self.assertEqual("channel-é", port["name"])

    def test_a_full_port_quota_puts_it_in_the_services_project(self):
        def refuse_once(request, answer):
            if request != "POST /v2.0/ports":
                return answer
            self.cloud.mend()
            self.ports.clear()
            return 409, stand_in.error("OverQuota", "Quota exceeded for port")

        self.cloud.tamper = refuse_once
        self.run_for(0, *BOTH)
        self.assert_on("gateway1")
        [port] = self.ports.values()
        self.assertEqual("service", port["project_id"])

    def test_a_port_cannot_be_handed_to_anothers_binding(self):
        self.run_for(0, *BOTH)
        [port] = self.ports.values()
        red = self.read(self.cloud.add_network(project_id="bob")).id
        his = self.bind(red, mode="port")
        port["device_id"] = his.id
        self.run_for(10, *BOTH)
        self.assert_error("deleted")
        [left] = self.ports.values()
        self.assertEqual(
            (red, his.id), (left["network_id"], left["device_id"])
        )

    def test_a_port_that_is_put_to_another_use_is_given_up(self):
        self.run_for(0, *BOTH)
        [port] = self.ports.values()
        port["device_owner"] = "network:router_interface"
        self.cloud.fail("DELETE", (409, stand_in.error("PortInUse", "no")))
        self.run_for(10, *BOTH)
        self.assert_error("deleted")
        self.assertEqual({}, self.served())

    def test_a_spare_that_cannot_be_deleted_holds_nothing_up(self):
        self.cloud.add_port(
            self.blue, project_id="service", device_owner="network:channel"
        )
        self.cloud.fail("DELETE", (409, stand_in.error("PortInUse", "no")))
        self.run_for(0, *BOTH)
        self.assert_on("gateway1")

    def test_a_deleted_port_is_an_error_until_bound_again(self):
        self.run_for(0, *BOTH)
        self.cloud.fail("GET /v2.0/ports?", (200, {"ports": []}))
        self.run_for(10, *BOTH)
        self.assert_on("gateway1")
        self.cloud.mend()
        self.ports.clear()
        self.run_for(10, *BOTH)
        self.restart()
        self.run_for(30, *BOTH)
        self.assert_error("deleted its Neutron port")
        self.assertEqual(({}, {}), (self.ports, self.served()))
        self.unbind(self.binding)
        self.binding = self.bind(self.blue, mode="port")
        self.run_for(0, *BOTH)
        self.assert_on("gateway1")

    def test_neutrons_refusal_is_shown_and_tried_again(self):
        taken = stand_in.error("IpAddressAlreadyAllocated", "it is taken")
        self.cloud.fail("POST /v2.0/ports", (409, taken))
        self.run_for(0, *BOTH)
        self.assert_error("it is taken")
        self.cloud.mend()
        self.run_for(10, *BOTH)
        self.assert_on("gateway1")

    def test_a_new_mtu_reaches_the_gateway(self):
        self.run_for(0, *BOTH)
        self.cloud.items["networks"][self.blue]["mtu"] = 1300
        self.read(self.blue)
        self.run_for(10, *BOTH)
        self.assertEqual(1300, self.served()["gateway1"].mtu)

    def test_without_neutron_the_status_says_why(self):
        self.scheduler = PortScheduler(
            None, self.database, self.hints, 10, self.clock
        )
        self.run_for(10, *BOTH)
        self.assert_error("needs Neutron")


class RoutedNetworkTest(PortSchedulerTestCase):
    """Each gateway is on a segment of its own."""

    def setUp(self):
        super().setUp()
        self.ports = self.cloud.items["ports"]
        self.blue = self.cloud.add_network(l2_adjacency=False)
        self.second = self.cloud.add_subnet(self.blue, 2)
        self.cloud.segments = {"gateway1": self.blue, "gateway2": self.second}
        self.read(self.blue)

    def bind_port(self, **fields):
        self.binding = self.bind(self.blue, mode="port", **fields)

    def assert_serves(self, host, address):
        self.assert_on(host)
        self.report(host, gateway=True, bindings=[self.serving(self.binding)])
        status = self.status(self.binding)
        self.assertEqual(
            ("ACTIVE", [address]), (status.status, status.addresses)
        )
        self.assertIn(f"on the segment of {address}", status.detail)
        self.assertEqual(1, self.cloud.requests.count("POST /v2.0/ports"))

    def test_a_deferred_port_gets_its_address_from_its_gateway(self):
        self.bind_port()
        self.run_for(20)
        self.assert_error("no gateway agent")
        self.run_for(20, *BOTH)
        self.assert_serves("gateway1", "10.0.0.99")

    def test_a_subnet_chooses_the_gateway(self):
        self.bind_port(subnet_id=self.second)
        self.run_for(20, "gateway1")
        self.assert_error("cannot bind")
        self.assertNotIn("gateway1", self.status(self.binding).detail)
        self.run_for(10, *BOTH)
        self.assert_serves("gateway2", "10.0.2.99")

    def test_a_gateway_on_no_segment_is_passed_over(self):
        del self.cloud.segments["gateway1"]
        self.bind_port()
        self.run_for(20, "gateway1")
        self.assert_error("cannot bind")
        self.run_for(10, *BOTH)
        self.assert_serves("gateway2", "10.0.2.99")

    def test_a_failed_binding_does_not_tie_the_port_to_its_segment(self):
        self.cloud.reachable = {"gateway2"}
        self.bind_port()
        self.run_for(20, "gateway1")
        self.assert_error("cannot bind")
        self.assertEqual([], self.status(self.binding).addresses)
        self.run_for(10, *BOTH)
        self.assert_serves("gateway2", "10.0.2.99")

    def test_nor_does_one_whose_reply_was_lost(self):
        self.cloud.reachable = {"gateway2"}
        self.bind_port()
        self.cloud.fail("PUT")
        self.assertRaises(InventoryError, self.run_for, 0, "gateway1")
        self.cloud.mend()
        self.restart()
        self.clock.now += 60
        self.run_for(0, "gateway2")
        self.assert_serves("gateway2", "10.0.2.99")

    def test_a_port_that_has_served_moves_only_within_its_segment(self):
        self.bind_port()
        self.run_for(0, *BOTH)
        self.run_for(60, "gateway2")
        self.assert_on("gateway1")
        self.assert_error("not reporting")
        self.cloud.reachable = {"gateway2"}
        self.cloud.segments["gateway3"] = self.blue
        self.run_for(60, "gateway2", "gateway3")
        self.assert_error("cannot bind")
        self.cloud.reachable.add("gateway3")
        self.run_for(10, "gateway2", "gateway3")
        [port] = self.ports.values()
        self.assertEqual("gateway3", port["binding:host_id"])
        self.assertEqual(["10.0.0.99"], self.status(self.binding).addresses)

    def test_a_full_subnet_is_named_as_the_cause(self):
        self.cloud.segments = {}
        full = stand_in.error("IpAddressGenerationFailure", "No more IP")
        self.cloud.fail("PUT", (409, full))
        self.bind_port()
        self.run_for(10, *BOTH)
        self.assert_error("No more IP")
