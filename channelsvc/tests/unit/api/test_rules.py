from channelsvc.tests import api


class RulesTest(api.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.offer = self.channel(9090, name="metrics")

    def bound(self):
        found = self.bindings(channel_id=self.offer)
        return {binding["network_id"] for binding in found}

    def on_blue(self):
        (found,) = self.bindings(channel_id=self.offer, network_id=self.blue)
        return found

    def change(self, rule, **fields):
        return self.call("PATCH", f"/rules/{rule['id']}", {"rule": fields})

    def test_each_selector(self):
        tagged = self.network("alice", tags=["prod", "eu"])
        half = self.network("bob", tags=["prod"])
        outside = self.network("alice", external=True, tags=["prod", "eu"])
        rule = self.rule(self.offer, all_networks=True)
        self.assertEqual({self.blue, self.red, tagged, half}, self.bound())
        self.assertEqual(4, rule["binding_count"])
        for patch, expected in (
            (
                {"all_networks": None, "project_ids": ["alice"]},
                {self.blue, tagged},
            ),
            ({"network_tags": ["prod"]}, {tagged}),
            ({"project_ids": None}, {tagged, half}),
            ({"network_tags": ["prod", "eu"]}, {tagged}),
            ({"network_ids": [outside]}, {tagged, outside}),
            ({"enabled": False}, set()),
        ):
            self.change(rule, **patch)
            self.assertEqual(expected, self.bound(), patch)

    def test_only_novas_metadata_may_have_port_80(self):
        self.HEADERS = api.LATEST
        nova = self.channel(
            80,
            protocol="http",
            http={"nova_metadata": True},
            signing_secret="secret",
            require="instance",
        )
        self.rule(nova, all_networks=True, mandatory=True)
        self.assertIn(nova, self.plan(self.blue))
        lent = {"channel": {"delegated": True}}
        self.refused(400, "be delegated", "PATCH", f"/channels/{nova}", lent)
        plain = self.channel(80, protocol="http")
        body = {"rule": {"channel_id": plain, "all_networks": True}}
        self.refused(409, "Neutron's metadata", "POST", "/rules", body)
        self.refused(
            409,
            "port 80",
            "PATCH",
            f"/channels/{nova}",
            {"channel": {"http": {"nova_metadata": False}}},
        )

    def test_bindings_follow_the_inventory(self):
        rule = self.rule(self.offer, network_tags=["prod"])
        later = self.network(tags=["prod"])
        self.assertIn(self.offer, self.plan(later))
        self.assertEqual(rule["id"], self.bindings()[0]["rule_id"])
        self.network(id=later)
        self.assertEqual([], self.bindings())

    def test_a_binding_passes_to_another_rule_and_goes_with_the_last(self):
        first = self.rule(self.offer, project_ids=["alice"])
        second = self.rule(self.offer, network_ids=[self.blue])
        before = self.on_blue()
        self.call("DELETE", f"/rules/{first['id']}")
        self.assertEqual(before["id"], self.on_blue()["id"])
        self.assertEqual(second["id"], self.on_blue()["rule_id"])
        self.call("DELETE", f"/rules/{second['id']}")
        self.assertEqual(set(), self.bound())

    def test_a_tenants_own_binding_outlives_a_rule(self):
        own = self.bind(self.offer, self.blue)
        rule = self.rule(self.offer, all_networks=True)
        self.call("DELETE", f"/rules/{rule['id']}")
        self.assertEqual([own], self.bindings())

    def test_a_rule_needs_no_approval_but_needs_access(self):
        self.edit(self.offer, visibility="shared", approval="manual")
        body = {"rule": {"channel_id": self.offer, "project_ids": ["bob"]}}
        self.refused(409, "project bob may not use", "POST", "/rules", body)
        self.rule(self.offer, all_networks=True)
        self.assertEqual(set(), self.bound())
        share = f"/channels/{self.offer}/projects/alice"
        self.call("PUT", share)
        self.assertIn(self.offer, self.plan(self.blue))
        self.call("DELETE", share)
        self.assertEqual(set(), self.bound())

    def test_a_rule_that_could_bind_nothing_is_refused(self):
        private = self.channel(visibility="private")
        for status, words, fields in (
            (400, "must be true", {"all_networks": False}),
            (400, "cannot go with", {"project_ids": ["bob"]}),
            (409, "metadata", {"channel_id": self.channel(80)}),
            (409, "is private", {"channel_id": private}),
        ):
            rule = {"channel_id": self.offer, "all_networks": True} | fields
            self.refused(status, words, "POST", "/rules", {"rule": rule})

    def test_opting_out_lasts_until_the_tenant_binds_again(self):
        rule = self.rule(self.offer, all_networks=True)
        self.call("DELETE", f"/bindings/{self.on_blue()['id']}", user="alice")
        self.network(id=self.blue, name="renamed")
        self.change(rule, name="edited")
        self.assertEqual({self.red}, self.bound())
        network = self.call("GET", f"/networks/{self.blue}", user="alice")
        self.assertEqual([self.offer], network["opted_out"])
        self.set_quota("alice", bindings=0)
        again = self.bind(self.offer, self.blue)
        self.assertEqual(rule["id"], again["rule_id"])

    def test_a_mandatory_rule_cannot_be_got_round(self):
        self.bind(self.offer, self.blue, port_ids=[api.new_id()])
        rule = self.rule(self.offer, all_networks=True)
        whole = f"/networks/{self.red}/channels", {"channels": []}, "bob"
        self.assertEqual([], self.call("PUT", *whole))
        self.change(rule, mandatory=True)
        self.assertEqual([self.offer], self.call("PUT", *whole))
        self.assertEqual([], self.on_blue()["port_ids"])
        path = f"/bindings/{self.on_blue()['id']}"
        narrow = {"binding": {"port_ids": [api.new_id()]}}
        self.refused(403, "mandatory", "DELETE", path, user="alice")
        self.refused(403, "mandatory", "PATCH", path, narrow, "alice")

    def test_what_only_a_mandatory_rule_opened_closes_with_it(self):
        self.edit(self.offer, approval="manual")
        self.bind(self.offer, self.blue)
        rejected = self.bind(self.offer, self.red, "bob")
        self.call("POST", f"/bindings/{rejected['id']}/reject")
        port, narrow, plain = (self.network() for _ in range(3))
        self.bind(self.offer, port, mode="port")
        self.bind(self.offer, narrow, "admin", port_ids=[api.new_id()])
        self.bind(self.offer, plain, "admin")
        rule = self.rule(self.offer, all_networks=True, mandatory=True)
        for network in self.blue, self.red, port, narrow, plain:
            self.assertIn(self.offer, self.plan(network))
        self.call("DELETE", f"/rules/{rule['id']}")
        self.assertEqual({plain}, self.bound())

    def test_a_port_mode_binding_gives_way_to_the_mandatory_rules_own(self):
        own = self.bind(self.offer, self.blue, mode="port")
        self.rule(self.offer, all_networks=True, mandatory=True)
        self.call("DELETE", f"/bindings/{own['id']}", user="alice")
        self.assertEqual("link_local", self.on_blue()["mode"])

    def test_a_conflict_shows_on_one_binding_until_the_port_is_free(self):
        holder = self.bind(self.channel(9090), self.blue)
        self.rule(self.offer, all_networks=True)
        self.assertEqual("ERROR", self.on_blue()["status"])
        self.assertIn(holder["id"], self.on_blue()["status_detail"])
        self.assertEqual([holder["channel_id"]], list(self.plan(self.blue)))
        self.assertIn(self.offer, self.plan(self.red))
        self.call("DELETE", f"/bindings/{holder['id']}")
        self.assertEqual([self.offer], list(self.plan(self.blue)))

    def test_one_tenants_port_does_not_hold_up_an_edit(self):
        self.rule(self.offer, all_networks=True)
        holder = self.bind(self.channel(9091), self.blue)
        self.edit(self.offer, ports=[9091])
        self.assertEqual([holder["channel_id"]], list(self.plan(self.blue)))
        self.assertEqual([9091], self.plan(self.red)[self.offer].ports)

    def test_a_mandatory_rule_wins_a_conflict_while_it_lasts(self):
        loser = self.bind(self.channel(9090), self.blue)
        self.rule(self.offer, all_networks=True, mandatory=True)
        self.assertEqual([self.offer], list(self.plan(self.blue)))
        self.assertEqual("ERROR", self.binding(loser)["status"])
        path = f"/channels/{self.offer}"
        self.refused(409, "1 rule(s)", "DELETE", path)
        self.call("DELETE", f"{path}?cascade=true")
        self.assertEqual([loser["channel_id"]], list(self.plan(self.blue)))
        self.assertEqual([], self.call("GET", "/rules"))
