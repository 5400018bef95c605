"""Rules for servers, and several servers' bindings on one network."""

from unittest import mock

from oslo_db.exception import DBConnectionError

from channelsvc.conductor import server_rules
from channelsvc.conductor.server_rules import ServerRules
from channelsvc.inventory.source import InventoryError
from channelsvc.tests import api

OLD = {"OpenStack-API-Version": "channel 1.0"}


class ServersTestCase(api.ApiTestCase):
    HEADERS = api.LATEST
    CONFIG = "[inventory]\ntrusted_projects = trove,manila\n"

    def setUp(self):
        super().setUp()
        rpc = {"bus": "main", "exchange": "trove", "topic": "agent.{alias}"}
        self.offer = self.channel(5671, protocol="rpc", backends=[], rpc=rpc)
        self.first, self.second = sorted([api.new_id(), api.new_id()])

    def plug(self, network, *servers, owner="alice", trusted=True):
        ports = [
            {
                "id": api.new_id(),
                "project_id": "trove",
                "instance_id": each,
                "fixed_ips": [f"10.0.0.{number}"],
            }
            for number, each in enumerate(servers, 1)
        ]
        self.network(owner, id=network, ports=ports, trusted=trusted)

    def aliases(self):
        found = self.bindings(channel_id=self.offer)
        return {each["server_id"]: each["alias"] for each in found}


class RuleTest(ServersTestCase):
    def setUp(self):
        super().setUp()
        self.api.servers["trove"] = self.nova = {self.first: {"id": "one"}}
        self.trusted = {"trove", "manila"}

    def body(self, **fields):
        usual = {"servers": True, "project_ids": ["trove"], "alias_key": "id"}
        return {"rule": {"channel_id": self.offer} | usual | fields}

    def create(self, **fields):
        rule = self.call("POST", "/rules", self.body(**fields))
        self.path = f"/rules/{rule['id']}"
        self.step()
        return rule

    def change(self, **fields):
        return self.call("PATCH", self.path, {"rule": fields})

    def step(self):
        """Have the conductor look; return what the rule then says."""
        made = self.api
        parts = made.database, made.sync, made, made.resources.audit
        self.more = ServerRules(made, *parts, self.trusted, 1).step()
        return self.call("GET", self.path)["status_detail"]

    def test_each_server_is_bound_once_and_keeps_its_alias(self):
        self.network("trove")
        self.api.servers["alice"] = {api.new_id(): {"id": "theirs"}}
        rule = self.create()
        (binding,) = self.bindings()
        self.assertEqual(
            (rule["id"], "virtio_serial", "trove", None),
            tuple(
                binding[name]
                for name in ("rule_id", "link", "project_id", "network_id")
            ),
        )
        self.assertIn(self.offer, self.plan(self.first))
        self.nova |= {self.first: {"id": "new"}, self.second: {"id": "two"}}
        self.assertEqual("", self.step())
        both = {self.first: "one", self.second: "two"}
        self.assertEqual(both, self.aliases())
        self.nova.clear()  # As when a cell is down.
        with mock.patch.object(self.api.database, "change") as change:
            self.step()
        change.assert_not_called()
        self.assertEqual(both, self.aliases())

    def test_a_server_that_cannot_be_bound_is_named_and_harms_no_other(self):
        self.create()
        for metadata, words in (
            ({}, "its metadata has no id"),
            ({"id": "a.#"}, "not a valid alias"),
            ({"id": ""}, "not a valid alias"),
            ({"id": "one"}, "'one' is taken"),
            ({"id": self.first}, "the id of another server"),
        ):
            self.nova[self.second] = metadata
            detail = self.step()
            self.assertIn(f"server {self.second} is not bound", detail)
            self.assertIn(words, detail)
            self.assertEqual({self.first: "one"}, self.aliases())
        self.nova[self.second] = {"id": "two"}
        self.assertEqual("", self.step())

    def test_of_two_new_servers_with_one_alias_only_one_is_bound(self):
        self.nova[self.second] = {"id": "one"}
        self.create()
        self.assertIn("'one' is taken", self.step())
        self.assertEqual({self.first: "one"}, self.aliases())

    def test_many_servers_are_bound_a_batch_at_a_time(self):
        self.nova |= {api.new_id(): {"id": f"n{n}"} for n in range(4)}
        with mock.patch("channelsvc.conductor.server_rules.BATCH", 3):
            self.create()
            self.assertEqual((3, True), (len(self.aliases()), self.more))
            self.step()
        self.assertEqual((5, False), (len(self.aliases()), self.more))

    def test_an_outage_of_nova_is_shown_and_unbinds_nothing(self):
        self.create()
        failure = InventoryError("Nova is down")
        with mock.patch.object(self.api, "servers_of", side_effect=failure):
            self.assertIn("Nova is down", self.step())
        self.assertEqual({self.first: "one"}, self.aliases())

    def test_a_project_or_server_that_cannot_be_read_harms_no_other(self):
        def failing(name, key):
            real = getattr(self.api, name)

            def ask(asked):
                if asked == key:
                    raise InventoryError(f"no word of {key}")
                return real(asked)

            return mock.patch.object(self.api, name, ask)

        self.nova[self.second] = {"id": "two"}
        self.plug(self.blue, self.second)
        with failing("networks_of", self.first):
            self.create(link="network", project_ids=["manila", "trove"])
            self.assertIn(f"no word of {self.first}", self.step())
        self.assertEqual({self.second: "two"}, self.aliases())
        self.plug(self.red, self.first)
        with failing("servers_of", "manila"):
            self.assertIn("no word of manila", self.step())
        self.assertEqual(2, len(self.aliases()))

    def test_a_rule_that_fails_harms_no_other(self):
        self.create()
        broken = self.path
        self.api.servers["manila"] = {self.second: {"id": "two"}}
        real = server_rules._compare

        def compare(connection, rule, *others):
            if rule.project_ids == ["trove"]:
                raise ValueError("a bug")
            return real(connection, rule, *others)

        self.patch(server_rules, "_compare", compare)
        self.create(project_ids=["manila"])
        self.assertEqual(2, len(self.aliases()))
        self.assertIn("log", self.call("GET", broken)["status_detail"])
        with mock.patch.object(
            self.api.database, "writing", side_effect=DBConnectionError
        ):
            self.assertRaises(DBConnectionError, self.step)

    def test_only_a_mandatory_rule_replaces_a_binding_that_differs(self):
        self.plug(self.blue, self.first)
        for link, fields in (
            ("unix", {"link": "pipe", "alias": "one"}),
            ("unix", {"link": "unix", "alias": "other"}),
            (
                "network",
                {"network_id": self.blue, "alias": "one"}
                | {"port_ids": [api.new_id()]},
            ),
        ):
            body = {"channel_id": self.offer, "server_id": self.first} | fields
            early = self.call("POST", "/bindings", {"binding": body})
            rule = self.create(link=link)
            self.assertIn(f"binding {early['id']} differs", self.step())
            self.change(mandatory=True)
            self.nova[self.first] = {"id": "not.valid"}
            self.step()
            self.assertEqual([early["id"]], [x["id"] for x in self.bindings()])
            self.nova[self.first] = {"id": "one"}
            self.assertEqual("", self.step())
            (made,) = self.bindings()
            self.assertEqual(rule["id"], made["rule_id"])
            self.call("DELETE", self.path)

    def test_of_two_mandatory_rules_the_older_keeps_the_server(self):
        self.create(mandatory=True)
        (before,) = self.bindings()
        self.create(mandatory=True, link="unix")
        self.assertIn("differs", self.step())
        self.assertEqual([before["id"]], [x["id"] for x in self.bindings()])

    def test_the_network_is_one_that_identifies_the_server(self):
        tenants, operators, own = sorted(api.new_id() for _ in range(3))
        self.plug(tenants, self.first, trusted=False)
        self.create(link="network")
        self.assertIn("cannot be asserted", self.step())
        self.assertEqual([], self.bindings())
        self.plug(operators, self.first)
        self.plug(own, self.first, owner="trove", trusted=False)
        self.assertEqual("", self.step())
        self.assertEqual([own], [x["network_id"] for x in self.bindings()])
        self.plug(own, self.first, trusted=False)
        self.step()
        self.step()
        (moved,) = self.bindings()
        self.assertEqual(operators, moved["network_id"])
        self.plug(operators, self.first, trusted=False)
        self.assertIn("cannot be asserted", self.step())
        self.assertEqual([moved["id"]], [x["id"] for x in self.bindings()])

    def test_a_tenant_cannot_be_the_source_of_aliases(self):
        body = self.body(project_ids=["trove", "alice"])
        self.refused(400, "project alice could choose", "POST", "/rules", body)
        self.create()
        patch = {"rule": {"project_ids": ["alice"]}}
        self.refused(400, "trusted_projects", "PATCH", self.path, patch)
        self.trusted.clear()
        self.nova[self.second] = {"id": "two"}
        self.assertIn("project trove could choose", self.step())
        self.assertEqual({self.first: "one"}, self.aliases())

    def test_mistakes(self):
        for words, fields in (
            ("alias_key: is required", {"alias_key": None}),
            ("alias_key", {"alias_key": "a\nb"}),
            ("alias_key: applies only", {"servers": False}),
            ("project_ids: is required", {"project_ids": []}),
            ("network_tags: does not apply", {"network_tags": ["a"]}),
            ("mode: does not apply", {"mode": "auto"}),
            ("only to rpc", {"channel_id": self.channel(1)}),
        ):
            self.refused(400, words, "POST", "/rules", self.body(**fields))
        self.refused(
            400, "microversion 1.1", "POST", "/rules", self.body(), headers=OLD
        )
        self.create()
        patch = {"rule": {"servers": False, "alias_key": None}}
        self.refused(400, "cannot be changed", "PATCH", self.path, patch)

    def test_an_older_client_edits_it_without_harm(self):
        self.create()
        patch = {"rule": {"name": "x"}}
        seen = self.call("PATCH", self.path, patch, headers=OLD)
        self.assertNotIn("servers", seen)
        self.assertEqual("id", self.call("GET", self.path)["alias_key"])
        self.assertEqual({self.first: "one"}, self.aliases())

    def test_bindings_go_at_once_with_what_wanted_them(self):
        self.api.servers["manila"] = {self.second: {"id": "two"}}
        self.create(project_ids=["trove", "manila"])
        self.change(project_ids=["trove"])
        self.assertEqual({self.first: "one"}, self.aliases())
        binding = f"/bindings/{self.bindings()[0]['id']}"
        self.refused(403, "a rule binds", "DELETE", binding)
        for revoke, restore in (
            (lambda: self.change(link="unix"), lambda: None),
            (
                lambda: self.change(enabled=False),
                lambda: self.change(enabled=True),
            ),
            (
                lambda: self.edit(self.offer, visibility="private"),
                lambda: self.edit(self.offer, visibility="public"),
            ),
        ):
            revoke()
            self.assertEqual({}, self.plan(self.first))
            self.assertEqual({}, self.aliases())
            restore()
            self.step()
            self.assertEqual("unix", self.bindings()[0]["link"])
        self.call("DELETE", self.path)
        self.assertEqual({}, self.aliases())

    def test_on_the_network_link_a_binding_follows_its_server(self):
        self.nova[self.second] = {"id": "two"}
        self.create(link="network")
        self.assertIn("(and 1 more) is not bound: it has no port", self.step())
        self.plug(self.blue, self.first, self.second)
        self.assertEqual("", self.step())
        self.plug(self.blue, self.second)
        self.plug(self.red, self.first)
        self.step()
        self.step()
        emptied = {"channels": []}
        self.call("PUT", f"/networks/{self.red}/channels", emptied)
        self.assertEqual(
            {self.first: self.red, self.second: self.blue},
            {x["server_id"]: x["network_id"] for x in self.bindings()},
        )


class SharedNetworkTest(ServersTestCase):
    def setUp(self):
        super().setUp()
        self.plug(self.blue, self.first, self.second)

    def body(self, server, alias, **fields):
        return self.binding_body(
            self.offer, self.blue, server_id=server, alias=alias, **fields
        )

    def bind_both(self, between=lambda: None):
        one = self.call("POST", "/bindings", self.body(self.first, "one"))
        between()
        two = self.call("POST", "/bindings", self.body(self.second, "two"))
        self.assertEqual(("two", "IDLE"), (two["alias"], two["status"]))
        return one, two

    def test_the_port_stays_with_the_channel_until_its_last_server_goes(self):
        rival = self.channel(5671, name="rival")
        one, two = self.bind_both(
            lambda: self.rule(rival, network_ids=[self.blue])
        )
        self.call("DELETE", f"/bindings/{one['id']}")
        self.assertEqual({self.offer}, self.plan(self.blue).keys())
        self.call("DELETE", f"/bindings/{two['id']}")
        self.assertEqual({rival}, self.plan(self.blue).keys())

    def test_only_bindings_that_admit_alike_share_a_network(self):
        one = self.call("POST", "/bindings", self.body(self.first, "one"))
        ports = {"port_ids": [api.new_id()]}
        for words, body in (
            ("already bound", self.body(self.first, "again")),
            ("admits all ports", self.body(self.second, "two", **ports)),
            ("is link-local", self.body(self.second, "two", mode="port")),
        ):
            self.refused(409, words, "POST", "/bindings", body)
        self.call("POST", "/bindings", self.body(self.second, "two"))
        path = f"/bindings/{one['id']}"
        self.refused(409, "share", "PATCH", path, {"binding": ports})

    def test_leaving_the_channel_out_of_the_set_unbinds_every_server(self):
        self.bind_both()
        self.call("PUT", f"/networks/{self.blue}/channels", {"channels": []})
        self.assertEqual({}, self.aliases())

    def test_a_mandatory_rule_leaves_one_binding_for_all(self):
        self.bind_both()
        self.edit(self.offer, rpc={"topic": "agent"})
        self.rule(self.offer, network_ids=[self.blue], mandatory=True)
        self.assertEqual([None], [x["server_id"] for x in self.bindings()])
