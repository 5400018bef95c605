import ipaddress

import hypothesis
from hypothesis import strategies as st

from channelsvc import forbidden_addresses
from channelsvc.model.intent import quota
from channelsvc.tests import api, base


class QuotaTest(api.ApiTestCase):
    def test_defaults_and_usage(self):
        self.bind(self.channel(1), self.blue, "admin")
        self.rule(self.channel(2), all_networks=True)
        self.assertEqual(
            {
                "project_id": "alice",
                "channels": 50,
                "bindings": 500,
                "backend_cidrs": [],
                "usage": {"channels": 0, "bindings": 1},
            },
            self.call("GET", "/quotas/alice", user="alice"),
        )
        self.assertEqual(7, self.set_quota("bob", bindings=7)["bindings"])
        self.assertEqual(
            ["bob"], [q["project_id"] for q in self.call("GET", "/quotas")]
        )
        self.assertEqual(500, self.set_quota("bob", bindings=None)["bindings"])
        self.assertEqual([], self.call("GET", "/quotas"))

    def test_channels_are_counted(self):
        self.set_quota("admin", channels=1)
        self.channel()
        body = api.channel_body()
        self.refused(409, "quota of 1 channels", "POST", "/channels", body)
        self.set_quota("admin", channels=-1)
        self.channel()

    def test_a_set_is_counted_as_it_ends_up(self):
        one, two, three = (self.channel(port) for port in (1, 2, 3))
        path = f"/networks/{self.blue}/channels"
        self.set_quota("alice", bindings=2)
        self.call("PUT", path, {"channels": [one, two]})
        self.call("PUT", path, {"channels": [one, three]})
        self.refused(
            409, "quota", "PUT", path, {"channels": [one, two, three]}
        )
        body = self.binding_body(two, self.blue)
        self.refused(409, "quota of 2 bindings", "POST", "/bindings", body)
        self.set_quota("alice", bindings=0)
        self.call("PUT", path, {"channels": [one]})


class DelegationTest(api.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.set_quota("alice", backend_cidrs=["192.0.2.0/24"])
        self.own = self.channel(user="alice")
        self.path = f"/channels/{self.own}"

    def both_refused(self, words, **fields):
        body = api.channel_body(**fields)
        self.refused(403, words, "POST", "/channels", body, "alice")
        body = {"channel": fields}
        self.refused(403, words, "PATCH", self.path, body, "alice")

    def test_a_literal_backend_must_be_inside_the_cidrs(self):
        for host in "192.0.3.1", "::ffff:192.0.3.1", "2001:db8::1":
            backends = [{"host": "192.0.2.1"}, {"host": host, "backup": True}]
            self.both_refused("backends[1].host", backends=backends)
        self.edit(self.own, "alice", backends=[{"host": "db.example.com"}])

    def test_local_addresses_are_refused_whatever_the_cidrs(self):
        self.set_quota("alice", backend_cidrs=["0.0.0.0/0", "::/0"])
        for host in (
            "127.8.8.8",
            "0.0.0.0",
            "169.254.1.1",
            "::1",
            "::",
            "::ffff:127.0.0.1",
            "fe80::1",
            "x.LOCALHOST.",
        ):
            self.both_refused("local to each host", backends=[{"host": host}])

    def test_what_stays_with_admins(self):
        self.both_refused("public", visibility="public")
        self.both_refused("delegated", delegated=False)
        rpc = {"bus": "main", "exchange": "trove", "topic": "guest"}
        for words, fields in (
            ("rpc", {"protocol": "rpc", "backends": [], "rpc": rpc}),
            ("channel:create", {"project_id": "bob"}),
        ):
            body = api.channel_body(**fields)
            self.refused(403, words, "POST", "/channels", body, "alice")
        self.assertTrue(
            self.edit(self.own, "alice", delegated=None)["delegated"]
        )
        self.rule(self.own, project_ids=["alice"], mandatory=True)
        body = {"channel": {"ports": [1]}}
        self.refused(403, "a rule", "PATCH", self.path, body, "alice")

    def test_only_an_admin_raises_a_limit_above_the_hosts_default(self):
        defaults = {
            "connections_per_guest": 1024,
            "connections_per_network": 8192,
            "rate_per_guest": 10_000,
        }
        self.edit(self.own, "alice", limits=defaults)
        for name, most in defaults.items():
            self.both_refused(f"limits.{name}", limits={name: most + 1})
        self.edit(self.own, limits={"rate_per_guest": 30_000})
        self.edit(self.own, "alice", name="renamed")
        self.edit(self.own, "alice", limits={"rate_per_guest": 20_000})
        self.both_refused("admin", limits={"rate_per_guest": 20_001})

    def test_an_admins_channel_in_her_project_is_not_hers_to_change(self):
        given = self.channel(project_id="alice", backends=[{"host": "::1"}])
        path = f"/channels/{given}"
        for method, suffix, body in (
            ("PATCH", "", {"channel": {"ports": [22]}}),
            ("PATCH", "", {"channel": {"delegated": True}}),
            ("PUT", "/projects/bob", None),
            ("DELETE", "", None),
        ):
            self.refused(403, "an admin", method, path + suffix, body, "alice")
        body = {"channel": {"delegated": True}}
        self.refused(403, "local to each host", "PATCH", path, body)
        self.edit(given, delegated=True, backends=[{"host": "192.0.2.7"}])
        self.edit(given, "alice", ports=[22])

    def test_hosts_are_told_the_cidrs_whenever_they_change(self):
        self.bind(self.own, self.blue)
        before = self.plan(self.blue)[self.own]
        self.assertEqual(["192.0.2.0/24"], before.allowed_cidrs)
        self.api.hints.clear()
        self.call("DELETE", "/quotas/alice")
        self.assertEqual([self.blue], self.api.hints)
        after = self.plan(self.blue)[self.own]
        self.assertEqual([], after.allowed_cidrs)
        self.assertGreater(after.revision, before.revision)

        self.both_refused("backend_cidrs", backends=[{"host": "example.com"}])
        self.edit(self.own, "alice", enabled=False)
        self.call("DELETE", f"{self.path}?cascade=true", user="alice")


class AllowedCidrsTest(base.TestCase):
    def test_they_hold_exactly_the_addresses_that_are_not_for_admins(self):
        local = ["127.0.0.1", "169.254.0.1", "::1", "fe80::1", "::ffff:0:1"]
        addresses = st.ip_addresses() | st.sampled_from(local)

        @hypothesis.settings(derandomize=True, database=None, deadline=None)
        @hypothesis.given(addresses, st.integers(0, 32))
        def check(address, length):
            cidr = ipaddress.ip_network(f"{address}/{length}", strict=False)
            inside = any(
                ipaddress.ip_address(address) in ipaddress.ip_network(part)
                for part in quota.allowed_cidrs([str(cidr)])
            )
            self.assertEqual(
                not forbidden_addresses.contains(str(address)), inside
            )
            self.assertFalse(inside and address in local)

        check()
