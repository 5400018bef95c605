"""Decisions, opt-outs, and what a binding shows of them."""

from channelsvc.tests import api

FIRST = {"OpenStack-API-Version": "channel 1.0"}
IPV4 = {"id": api.new_id(), "cidr": "10.0.0.0/24"}
IPV6 = {"id": api.new_id(), "cidr": "2001:db8::/64"}


class DecisionTest(api.ApiTestCase):
    HEADERS = api.LATEST

    def setUp(self):
        super().setUp()
        self.offer = self.channel(approval="manual")
        self.asked = self.bind(self.offer, self.blue)
        self.path = f"/bindings/{self.asked['id']}"

    def test_the_tenant_is_told_why_and_can_ask_again(self):
        reason = "<b>Not for «test» networks</b>"
        self.call("POST", f"{self.path}/reject", {"reason": reason})
        self.call("POST", f"{self.path}/reject")
        shown = self.binding(self.asked, "alice")
        self.assertEqual(reason, shown["rejection_reason"])
        self.assertIn(reason, shown["status_detail"])
        self.assertIn("to ask again, unbind", shown["status_detail"])
        self.assertEqual([], shown["endpoints"])
        self.call("DELETE", self.path, user="alice")
        again = self.bind(self.offer, self.blue)
        self.assertEqual("PENDING_APPROVAL", again["status"])

    def test_a_reason_can_be_corrected_and_goes_with_the_rejection(self):
        for reason in "typo", "meant":
            shown = self.call(
                "POST", f"{self.path}/reject", {"reason": reason}
            )
        self.assertEqual("meant", shown["rejection_reason"])
        shown = self.call("POST", f"{self.path}/approve")
        self.assertEqual("", shown["rejection_reason"])
        self.assertNotEqual([], shown["endpoints"])

    def test_a_bad_reason_rejects_nothing(self):
        for reason in "a\nb", "x" * 1025, 1:
            body = {"reason": reason}
            self.refused(400, "reason", "POST", f"{self.path}/reject", body)
        self.assertEqual("pending", self.binding(self.asked)["decision"])

    def test_a_stale_decision_overrides_nobodys(self):
        seen = {"revision": self.asked["revision"]}
        self.call("POST", f"{self.path}/reject", seen | {"reason": "first"})
        for action in "approve", "reject":
            path = f"{self.path}/{action}"
            error = self.refused(412, "now rejected", "POST", path, seen)
            self.assertEqual("channel.stale", error["code"])
        self.assertEqual({}, self.plan(self.blue))
        self.assertEqual("first", self.binding(self.asked)["rejection_reason"])

    def test_the_first_microversion_still_ignores_a_body(self):
        path = f"{self.path}/approve"
        shown = self.call("POST", path, {"binding": {}}, headers=FIRST)
        self.assertEqual("approved", shown["decision"])
        self.assertNotIn("rejection_reason", shown)


class OptOutTest(api.ApiTestCase):
    HEADERS = api.LATEST

    def setUp(self):
        super().setUp()
        self.offer = self.channel()

    def test_a_binding_shows_that_unbinding_it_would_opt_out(self):
        by_hand = self.bind(self.offer, self.blue)
        other = self.bind(self.channel(8083), self.blue)
        self.assertFalse(by_hand["wanted_by_rule"])
        self.rule(self.offer, all_networks=True)
        (made,) = self.bindings(network_id=self.red)
        self.assertEqual(
            {by_hand["id"]: True, other["id"]: False, made["id"]: True},
            {x["id"]: x["wanted_by_rule"] for x in self.bindings()},
        )

    def test_an_admin_sees_and_undoes_an_opt_out(self):
        self.rule(self.offer, all_networks=True)
        for binding in self.bindings():
            user = binding["project_id"]
            self.call("DELETE", f"/bindings/{binding['id']}", user=user)
        (hers,) = self.call("GET", "/opt_outs", user="alice")
        self.assertEqual(
            ("blue", "service-8082", "alice"),
            (hers["network_name"], hers["channel_name"], hers["project_id"]),
        )
        listed = self.call("GET", f"/opt_outs?channel_id={self.offer}")
        self.assertEqual(["blue", "red"], [x["network_name"] for x in listed])
        self.api.notifications()
        self.call("DELETE", f"/opt_outs/{hers['id']}")
        self.assertIn(self.offer, self.plan(self.blue))
        self.assertEqual({}, self.plan(self.red))
        self.assertEqual(
            ["channel.opt_out.delete", "channel.binding.create"],
            [each["event_type"] for _, each in self.api.notifications()],
        )
        self.refused(404, "opt-out", "DELETE", f"/opt_outs/{hers['id']}")
        self.refused(404, "nothing at", "GET", "/opt_outs", headers=FIRST)


class EndpointTest(api.ApiTestCase):
    def test_there_is_no_ipv4_url_where_only_ipv6_can_work(self):
        ipv4, ipv6 = "169.254.169.254", "fe80::a9fe:a9fe"
        self.network(id=self.blue, subnets=[IPV6])
        binding = self.bind(self.channel(), self.blue)
        only = [f"tcp://[{ipv6}]:8082"]
        self.assertEqual(only, binding["endpoints"])
        self.report(binding, addresses=[ipv4, ipv6])
        self.assertEqual(only, self.binding(binding)["endpoints"])
        self.network(id=self.blue, subnets=[IPV4, IPV6])
        both = [f"tcp://{ipv4}:8082", *only]
        self.assertEqual(both, self.binding(binding)["endpoints"])

    def test_only_the_channels_owner_sees_its_backends_health(self):
        self.set_quota("bob", backend_cidrs=["192.0.2.0/24"])
        channel = self.channel(user="bob")
        self.call("PUT", f"/channels/{channel}/projects/alice", user="bob")
        binding = self.bind(channel, self.blue)
        self.report(
            binding, backends=[{"host": "192.0.2.10", "healthy": False}]
        )
        (backend,) = self.binding(binding, "bob")["backends"]
        self.assertFalse(backend["healthy"])
        self.assertEqual([], self.binding(binding, "alice")["backends"])
