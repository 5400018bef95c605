"""Addresses in port mode, switching modes, and rules that choose one."""

from channelsvc.db.observed import placements
from channelsvc.model.observed.traits import Traits
from channelsvc.model.wire.plan import PortPlan
from channelsvc.tests import api

SUBNETS = [
    {"id": api.new_id(), "cidr": "10.0.0.0/24", "gateway_ip": "10.0.0.1"},
    {"id": api.new_id(), "cidr": "2001:db8::/64", "gateway_ip": "2001:db8::1"},
    {"id": api.new_id(), "cidr": "10.0.1.0/31"},
]
GUEST = {
    "id": api.new_id(),
    "project_id": "alice",
    "fixed_ips": ["10.0.0.10"],
    "address_pairs": [{"cidr": "10.0.0.11/32"}, {"cidr": "10.0.0.0/24"}],
}


class PortModeTestCase(api.ApiTestCase):
    HEADERS = api.LATEST

    def setUp(self):
        super().setUp()
        self.offer = self.channel()
        self.change_blue()

    def change_blue(self, **fields):
        self.network(id=self.blue, subnets=SUBNETS, ports=[GUEST], **fields)

    def on_blue(self):
        (binding,) = self.bindings(network_id=self.blue)
        return binding

    def patch(self, **fields):
        path = f"/bindings/{self.on_blue()['id']}"
        return "PATCH", path, {"binding": fields}, "alice"

    def place(self, binding):
        port = PortPlan(
            id=api.new_id(),
            mac_address="fa:16:3e:00:00:01",
            addresses=["10.0.0.30/24"],
        )
        placed = placements.Placement(binding["id"], self.blue, "node1", port)
        with self.api.database.writing() as connection:
            placements.save(connection, placed)


class AddressTest(PortModeTestCase):
    def test_an_address_that_cannot_work_is_refused(self):
        port = {"mode": "port"}
        self.bind(self.channel(1), self.blue, **port, ip_address="10.0.0.20")
        self.place(self.bind(self.channel(2), self.blue, **port))
        existing = self.bind(self.channel(3), self.blue)
        for address, status, words in (
            ("10.0.0.0", 400, "network address"),
            ("10.0.0.255", 400, "broadcast address"),
            ("10.0.0.1", 400, "gateway"),
            ("::ffff:10.0.0.1", 400, "gateway"),
            ("2001:DB8:0::1", 400, "gateway"),
            ("2001:db8::", 400, "network address"),
            ("224.0.0.1", 400, "outside"),
            ("10.0.0.10", 409, "in use on the network"),
            ("10.0.0.11", 409, "in use on the network"),
            ("10.0.0.20", 409, "another channel"),
            ("10.0.0.30", 409, "another channel"),
        ):
            wish = port | {"ip_address": address}
            body = self.binding_body(self.offer, self.blue, **wish)
            for request in (
                ("POST", "/bindings", body),
                ("PATCH", f"/bindings/{existing['id']}", {"binding": wish}),
            ):
                error = self.refused(status, words, *request, "alice")
                self.assertEqual("ip_address", error["field"])

    def test_the_others_are_taken(self):
        for address in (
            "10.0.0.254",
            "10.0.1.0",
            "2001:db8::ffff:ffff:ffff:ffff",
        ):
            made = self.bind(
                self.channel(), self.blue, mode="port", ip_address=address
            )
            self.assertEqual(address, made["ip_address"])


class SwitchTest(PortModeTestCase):
    def test_a_tenant_switches_a_mandatory_binding_and_back(self):
        rule = self.rule(self.offer, all_networks=True, mandatory=True)
        before = self.on_blue()
        after = self.call(*self.patch(mode="port", ip_address="10.0.0.30"))
        self.assertEqual(
            (before["id"], "port", rule["id"], True),
            (after["id"], after["mode"], after["rule_id"], after["mandatory"]),
        )
        self.place(after)
        self.change_blue(name="resolved again")
        self.assertEqual(["tcp://10.0.0.30:8082"], self.on_blue()["endpoints"])
        self.refused(400, "unbind", *self.patch(ip_address="10.0.0.31"))
        self.refused(403, "mandatory", *self.patch(port_ids=[GUEST["id"]]))

        back = self.call(*self.patch(mode="link_local"))
        self.assertIsNone(back["ip_address"])
        self.assertEqual(before["endpoints"], back["endpoints"])
        self.refused(409, "still being removed", *self.patch(mode="port"))

    def test_binding_in_port_mode_switches_a_rules_binding(self):
        rule = self.rule(self.offer, all_networks=True, mandatory=True)
        before = self.on_blue()
        after = self.bind(self.offer, self.blue, mode="port")
        self.assertEqual((before["id"], "port"), (after["id"], after["mode"]))
        self.call("DELETE", f"/rules/{rule['id']}")
        self.assertEqual([], self.bindings())

    def test_a_switch_gives_up_and_needs_the_link_local_port(self):
        first = self.bind(self.offer, self.blue)
        again = self.binding_body(self.offer, self.blue, mode="port")
        self.refused(409, "switch its mode", "POST", "/bindings", again)
        path = f"/bindings/{first['id']}"
        self.call("PATCH", path, {"binding": {"mode": "port"}}, "alice")
        self.bind(self.channel(name="rival"), self.blue)
        back = {"binding": {"mode": "link_local"}}
        self.refused(409, "is taken", "PATCH", path, back, "alice")
        self.assertEqual("port", self.binding(first)["mode"])

    def test_a_switch_is_no_way_round_a_decision_or_a_withdrawal(self):
        self.edit(self.offer, approval="manual")
        self.bind(self.offer, self.blue)
        switched = self.call(*self.patch(mode="port"))
        self.assertEqual("PENDING_APPROVAL", switched["status"])
        self.edit(self.offer, visibility="private")
        self.refused(403, "may not use", *self.patch(mode="link_local"))

    def test_deleting_a_port_that_a_rule_replaces_names_the_successor(self):
        self.rule(self.offer, all_networks=True, mandatory=True)
        path = f"/bindings/{self.call(*self.patch(mode='port'))['id']}"
        response = self.request("DELETE", path, user="alice")
        kept = self.call("GET", response.headers["Location"], user="alice")
        self.assertEqual(self.on_blue()["id"], kept["id"])
        self.assertEqual("link_local", kept["mode"])
        plain = self.bind(self.channel(8083), self.blue, mode="port")
        response = self.request("DELETE", f"/bindings/{plain['id']}")
        self.assertNotIn("Location", response.headers)


class AutoTest(PortModeTestCase):
    def modes(self):
        return {x["network_id"]: x["mode"] for x in self.bindings()}

    def test_only_networks_that_need_a_port_get_one(self):
        static = api.new_id()
        traits = Traits(static_subnet="10.0.0.0/24").as_anchors(static)
        self.network(id=static, anchors=traits)
        rule = self.rule(self.offer, all_networks=True, mode="auto")
        self.change_blue(obstacle="no DHCP")
        moved = {self.blue: "port", static: "port", self.red: "link_local"}
        self.assertEqual(moved, self.modes())
        self.assertTrue(self.on_blue()["mode_by_rule"])
        self.refused(409, "keeps", *self.patch(mode="link_local"))

        self.change_blue()
        self.assertEqual(moved, self.modes())
        self.call(*self.patch(mode="link_local"))
        self.call(*self.patch(mode="port"))
        plain = {"rule": {"mode": "link_local"}}
        self.call("PATCH", f"/rules/{rule['id']}", plain)
        self.assertEqual(moved | {static: "link_local"}, self.modes())

    def test_a_mandatory_rule_lets_the_network_be_deleted(self):
        self.change_blue(obstacle="no DHCP")
        self.rule(self.offer, all_networks=True, mandatory=True, mode="auto")
        self.call("DELETE", f"/bindings/{self.on_blue()['id']}", user="alice")
        self.change_blue(obstacle="still no DHCP")
        self.assertEqual("link_local", self.on_blue()["mode"])
        self.call("DELETE", f"/opt_outs/{self.blue}_{self.offer}")
        self.assertEqual("port", self.on_blue()["mode"])

    def test_the_first_microversion_keeps_the_mode(self):
        rule = self.rule(self.offer, all_networks=True, mode="auto")
        self.HEADERS, path = {}, f"/rules/{rule['id']}"
        shown = self.call("PATCH", path, {"rule": {"name": "new"}})
        self.assertNotIn("mode", shown)
        self.assertEqual(
            "auto", self.call("GET", path, headers=api.LATEST)["mode"]
        )
