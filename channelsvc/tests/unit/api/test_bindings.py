from channelsvc.model.intent import rpc
from channelsvc.rpc import conductor
from channelsvc.tests import api

RPC = {
    "protocol": "rpc",
    "backends": [],
    "rpc": {"bus": "main", "exchange": "trove", "topic": "guestagent"},
}


class ClaimsTest(api.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.holder = self.bind(self.channel(514, name="first"), self.blue)

    def clash(self, channel, words="'first'"):
        body = self.binding_body(channel, self.blue)
        error = self.refused(409, words, "POST", "/bindings", body, "alice")
        self.assertEqual("channel.port_conflict", error["code"])

    def test_a_port_has_one_holder_for_each_network_and_transport(self):
        other = self.channel(514, protocol="http")
        self.clash(other)
        self.clash(self.channel(514, protocol="tcp_udp"), self.holder["id"])
        self.bind(self.channel(514, protocol="udp"), self.blue)
        self.bind(other, self.red, "bob")
        self.bind(other, self.blue, mode="port")
        self.assertEqual(4, len(self.bindings()))

    def test_tcp_port_80_is_neutrons(self):
        web = self.channel(80)
        self.clash(web, "Neutron's metadata")
        self.bind(web, self.blue, mode="port")
        self.bind(self.channel(80, protocol="udp"), self.blue)

    def test_an_edit_of_ports_moves_claims_or_changes_nothing(self):
        other = self.channel(600)
        self.bind(other, self.blue)
        self.bind(other, self.red, "bob")
        for port, words in (514, "'first'"), (80, "metadata"):
            body = {"channel": {"ports": [601, port]}}
            self.refused(409, words, "PATCH", f"/channels/{other}", body)
        self.assertEqual([600], self.plan(self.red)[other].ports)
        self.edit(other, ports=[601])
        self.clash(self.channel(601), "'service-600'")
        self.bind(self.channel(600), self.blue)

    def test_an_older_binding_cannot_take_a_port_by_an_edit(self):
        self.bind(self.channel(600), self.blue)
        path = f"/channels/{self.holder['channel_id']}"
        body = {"channel": {"ports": [600]}}
        self.refused(409, "service-600", "PATCH", path, body)

    def test_a_rejected_binding_gives_up_its_port(self):
        path = f"/bindings/{self.holder['id']}"
        self.call("POST", f"{path}/reject")
        self.bind(self.channel(514, name="second"), self.blue)
        self.refused(409, "'second'", "POST", f"{path}/approve")
        self.assertEqual("REJECTED", self.binding(self.holder)["status"])

    def test_a_pending_binding_claims_but_is_not_served(self):
        manual = self.channel(600, name="slow", approval="manual")
        pending = self.bind(manual, self.blue)
        self.clash(self.channel(600), "'slow'")
        self.assertNotIn(manual, self.plan(self.blue))
        self.call("POST", f"/bindings/{pending['id']}/approve")
        self.assertIn(manual, self.plan(self.blue))

    def test_an_owner_is_not_told_what_else_a_tenant_has_bound(self):
        self.set_quota("bob", backend_cidrs=["192.0.2.0/24"])
        offered = self.channel(600, "bob")
        self.call("PUT", f"/channels/{offered}/projects/alice", user="bob")
        self.bind(offered, self.blue)
        body = {"channel": {"ports": [514]}}
        error = self.refused(
            409, "TCP port 514", "PATCH", f"/channels/{offered}", body, "bob"
        )
        self.assertNotIn(self.holder["channel_id"], error["detail"])
        self.assertIsNone(
            self.call("GET", "/bindings", user="bob")[0]["network_name"]
        )


class NetworksTest(api.ApiTestCase):
    def test_ids_work_in_upper_case(self):
        channel = self.channel()
        binding = self.bind(channel.upper(), self.blue.upper())
        self.assertEqual(self.blue, binding["network_id"])
        self.assertEqual([binding], self.bindings(channel_id=channel.upper()))
        self.call("DELETE", f"/bindings/{binding['id'].upper()}")
        self.call("DELETE", f"/channels/{channel.upper()}")

    def test_a_network_made_a_moment_ago_can_be_bound(self):
        fresh = self.make_network("alice")
        self.api.inventory[fresh.id] = fresh
        self.assertEqual("IDLE", self.bind(self.channel(), fresh.id)["status"])

    def test_with_no_conductor_only_unknown_networks_fail(self):
        def fail(network_id, timeout):
            raise conductor.Unavailable("down")

        self.api.conf.set_override("driver", "neutron", "inventory")
        self.api.read_network = fail
        channel = self.channel()
        self.bind(channel, self.blue)
        body = self.binding_body(channel, api.new_id())
        self.refused(503, "try again", "POST", "/bindings", body)

    def test_seeing_a_shared_network_is_not_enough(self):
        network = self.network("bob", shared=True, external=True)
        body = self.binding_body(self.channel(), network)
        self.refused(404, "not own it", "POST", "/bindings", body, "alice")
        self.assertEqual(
            "bob", self.call("POST", "/bindings", body)["project_id"]
        )

    def test_bindings_go_with_their_network(self):
        self.bind(self.channel(), self.blue)
        del self.api.inventory[self.blue]
        self.api.read_network(self.blue, 1)
        self.assertEqual([], self.bindings())

    def test_a_chosen_address_must_be_in_a_subnet(self):
        subnet = {"id": api.new_id(), "cidr": "10.0.0.0/24"}
        self.network(id=self.blue, subnets=[subnet])
        channel = self.channel()
        for field, value in (
            ("ip_address", "10.0.1.5"),
            ("ip_address", "fd00::5"),
            ("subnet_id", api.new_id()),
        ):
            body = self.binding_body(
                channel, self.blue, mode="port", **{field: value}
            )
            self.refused(400, f"{field}: {value}", "POST", "/bindings", body)
        self.bind(channel, self.blue, mode="port", ip_address="10.0.0.5")

    def test_a_set_is_replaced_whole_or_not_at_all(self):
        kept, dropped, added = (self.channel(port) for port in (1, 2, 3))
        path = f"/networks/{self.blue}/channels"
        staying = self.bind(kept, self.blue, port_ids=[api.new_id()])
        self.bind(dropped, self.blue)
        etag = self.request("GET", path).headers["ETag"]
        for status, words, bad in (
            (409, "TCP port 3", self.channel(3)),
            (404, "channel", self.channel(4, visibility="private")),
        ):
            body = {"channels": [kept, added, bad]}
            self.refused(status, words, "PUT", path, body, "alice")
            self.assertEqual({kept, dropped}, set(self.plan(self.blue)))

        # The port of one that goes is free for one that comes.
        wanted = sorted([kept, added, self.channel(2)])
        request = "PUT", path, {"channels": wanted}, "alice"
        self.assertEqual(
            wanted, self.call(*request, headers={"If-Match": etag})
        )
        self.assertEqual(wanted, sorted(self.plan(self.blue)))
        self.assertEqual(staying, self.binding(staying))
        self.refused(412, "changed", *request, headers={"If-Match": etag})

    def test_only_the_networks_that_change_are_hinted(self):
        channel = self.channel()
        for change in (
            lambda: self.bind(channel, self.blue),
            lambda: self.edit(channel, enabled=False),
            lambda: self.call("DELETE", f"/channels/{channel}?cascade=1"),
        ):
            self.api.hints.clear()
            change()
            self.assertEqual([self.blue], self.api.hints)


class ServersTest(api.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.server = api.new_id()
        port = {
            "id": api.new_id(),
            "project_id": "alice",
            "instance_id": self.server,
        }
        # The conductor has not noticed it yet.
        self.api.inventory[self.blue] = self.make_network(
            "alice", id=self.blue, ports=[port]
        )
        self.rpc = self.channel(**RPC)

    def test_a_member_binds_only_its_own_server(self):
        for network in None, self.red:
            body = self.binding_body(self.rpc, network, server_id=self.server)
            self.refused(404, "server", "POST", "/bindings", body, "bob")
        binding = self.bind(self.rpc, None, server_id=self.server)
        self.assertEqual("virtio_serial", binding["link"])
        self.assertEqual(
            [rpc.link_url(self.rpc, "virtio_serial")],
            binding["endpoints"],
        )
        self.assertEqual([self.rpc], list(self.plan(self.server)))
        self.assertEqual(2, len(self.call("GET", "/networks")))

    def test_an_alias_is_the_owners_to_set_and_is_unique(self):
        named = {"server_id": self.server, "alias": "db1"}
        body = self.binding_body(self.rpc, None, **named)
        self.refused(403, "alias", "POST", "/bindings", body, "alice")
        self.call("POST", "/bindings", body)
        body["binding"]["server_id"] = api.new_id()
        self.refused(409, "'db1' is taken", "POST", "/bindings", body)

    def test_an_alias_is_never_the_id_of_another_server(self):
        def request(server_id, **fields):
            body = self.binding_body(
                self.rpc, None, server_id=server_id, **fields
            )
            return "POST", "/bindings", body

        self.bind(self.rpc, self.blue)
        portless, foreign = api.new_id(), api.new_id()
        self.call(*request(portless, alias=foreign))
        for alias in self.server, portless:
            self.refused(
                409, "another server", *request(api.new_id(), alias=alias)
            )
        self.refused(409, "another server's alias", *request(foreign))
        self.call(*request(self.server, alias=self.server))

    def test_an_edit_cannot_strand_a_binding(self):
        self.bind(self.rpc, self.blue)
        for patch in {"ports": []}, {"rpc": {"topic": "guest.{alias}"}}:
            body = {"channel": patch}
            self.refused(
                409, "binding", "PATCH", f"/channels/{self.rpc}", body
            )
