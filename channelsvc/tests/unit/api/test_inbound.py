"""Inbound channels and port backends, as the API takes and shows them."""

from channelsvc.tests import api

OLD = {"OpenStack-API-Version": "channel 1.0"}


def guest(project="alice", address="10.0.0.10"):
    return {
        "id": api.new_id(),
        "project_id": project,
        "instance_id": api.new_id(),
        "fixed_ips": [address],
    }


class LatestTestCase(api.ApiTestCase):
    """alice's ``blue`` and bob's ``red`` have a guest at the same address."""

    HEADERS = api.LATEST

    def setUp(self):
        super().setUp()
        self.alices, self.bobs = guest(), guest("bob")
        self.network("alice", id=self.blue, ports=[self.alices])
        self.network("bob", id=self.red, ports=[self.bobs])

    def inbound(self, port=22, **fields):
        return self.channel(port, direction="inbound", backends=[], **fields)

    def not_made(self, status, words, user="admin", headers=(), **fields):
        body = api.channel_body(**fields)
        return self.refused(
            status,
            words,
            "POST",
            "/channels",
            body,
            user,
            headers=dict(headers),
        )

    def not_changed(self, status, words, channel, user="admin", **fields):
        path, body = f"/channels/{channel}", {"channel": fields}
        return self.refused(status, words, "PATCH", path, body, user)


class ChannelTest(LatestTestCase):
    def test_it_is_tcp_and_has_nothing_of_backends(self):
        plain = {"direction": "inbound", "backends": []}
        for field, value in {
            "protocol": "udp",
            "backends": [{"host": "a"}],
            "proxy_protocol": True,
            "health_check": {"type": "tcp"},
            "ports": [],
        }.items():
            error = self.not_made(400, "inbound", **plain | {field: value})
            self.assertEqual(field, error["field"])
        self.not_made(400, "callers: applies only", callers="guest_project")

    def test_it_is_for_admins(self):
        self.set_quota("alice", backend_cidrs=["0.0.0.0/0"])
        plain = {"direction": "inbound", "backends": []}
        self.not_made(403, "only an admin", "alice", **plain)
        self.not_made(400, "cannot be delegated", delegated=True, **plain)
        given = self.inbound(project_id="alice")
        self.not_changed(403, "an admin manages", given, "alice", ports=[23])
        self.not_changed(400, "cannot be delegated", given, delegated=True)

    def test_who_may_call_is_public_and_fixed(self):
        ssh = self.inbound(callers="guest_project")
        shown = self.call("GET", f"/channels/{ssh}", user="bob-reader")
        self.assertEqual("inbound", shown["direction"])
        self.assertEqual("guest_project", shown["callers"])
        for field, other in ("callers", "owner"), ("direction", "outbound"):
            for value in other, None:
                self.not_changed(400, "be changed", ssh, **{field: value})
        self.not_changed(
            400, "be changed", self.channel(), direction="inbound"
        )
        self.edit(ssh, direction="inbound", callers="guest_project", name="a")

    def test_it_claims_no_port(self):
        self.bind(self.channel(22), self.blue)
        self.rule(self.inbound(80), all_networks=True, mandatory=True)
        for channel in self.inbound(), self.inbound():
            bound = self.bind(channel, self.blue)
            self.assertEqual(
                ([], ["169.254.169.254"], "owner"),
                (bound["endpoints"], bound["sources"], bound["callers"]),
            )
            self.assertEqual([22], bound["guest_ports"])

    def test_an_old_client_edits_it_without_harm(self):
        ssh = self.inbound(callers="guest_project")
        path = f"/channels/{ssh}"
        shown = self.call("GET", path, headers=OLD)
        self.assertEqual(set(), shown.keys() & {"direction", "callers"})
        echo = {name: shown[name] for name in ("protocol", "backends")}
        self.call(
            "PATCH", path, {"channel": echo | {"name": "a"}}, headers=OLD
        )
        body = {"channel": {"backends": [{"host": "a"}]}}
        self.refused(400, "inbound", "PATCH", path, body, headers=OLD)
        self.assertEqual("guest_project", self.call("GET", path)["callers"])
        self.not_made(400, "1.1", headers=OLD, direction="inbound")

    def test_an_old_client_cannot_agree_to_callers_that_it_cannot_see(self):
        body = {"channel_id": self.inbound(), "network_id": self.blue}
        self.refused(
            409, "1.1", "POST", "/bindings", {"binding": body}, headers=OLD
        )
        self.assertEqual([], self.call("GET", "/bindings"))

    def test_an_old_client_is_offered_no_preset_that_it_cannot_use(self):
        new, old = (
            {x["name"] for x in self.call("GET", "/presets", headers=headers)}
            for headers in ({}, OLD)
        )
        inbound = {"ssh", "node-exporter", "ironic-agent", "octavia-amphora"}
        others = {"neutron-agent", "trove", "nova-metadata"}
        self.assertEqual(inbound | others, new - old)


class TargetTest(LatestTestCase):
    def listed(self, channel, user, **query):
        path = f"/channels/{channel}/targets"
        found = self.call("GET", path, user=user, params=query)
        return {each["port_id"] for each in found}

    def test_only_the_callers_get_targets(self):
        node = self.inbound(project_id="alice")
        ssh = self.inbound(callers="guest_project")
        for channel in node, ssh:
            self.rule(channel, all_networks=True)
        alices, bobs = {self.alices["id"]}, {self.bobs["id"]}
        for user, of_node, of_ssh in (
            ("alice-member", alices | bobs, alices),
            ("alice-manager", alices | bobs, alices),
            ("alice-reader", set(), set()),
            ("bob", set(), bobs),
            ("admin", set(), set()),
        ):
            self.assertEqual(of_node, self.listed(node, user), user)
            self.assertEqual(of_ssh, self.listed(ssh, user), user)
        self.assertEqual(bobs, self.listed(node, "alice", project_id="bob"))
        self.assertEqual(set(), self.listed(ssh, "alice", project_id="bob"))

    def test_only_what_is_open_is_a_target(self):
        other = guest(address="10.0.0.11")
        self.network(id=self.blue, ports=[self.alices, other])
        node = self.inbound(approval="manual")
        bound = self.bind(node, self.blue, port_ids=[other["id"]])
        self.assertEqual(set(), self.listed(node, "admin"))
        self.call("POST", f"/bindings/{bound['id']}/approve")
        self.assertEqual({other["id"]}, self.listed(node, "admin"))
        self.edit(node, enabled=False)
        self.assertEqual(set(), self.listed(node, "admin"))
        self.bind(outbound := self.channel(), self.blue)
        self.assertEqual(set(), self.listed(outbound, "admin"))
        hidden = f"/channels/{self.inbound(visibility='private')}/targets"
        self.refused(404, "does not exist", "GET", hidden, user="alice")

    def test_pages_follow_their_links(self):
        ports = [guest(address=f"10.0.0.{n}") for n in range(10, 14)]
        self.network(id=self.blue, ports=ports)
        self.bind(node := self.inbound(), self.blue)
        links, pages = [{"href": f"/channels/{node}/targets?limit=2"}], []
        while links:
            page = self.request("GET", links[0]["href"]).json()
            pages.append([each["port_id"] for each in page["targets"]])
            links = page["targets_links"]
        ids = sorted(each["id"] for each in ports)
        self.assertEqual([ids[:2], ids[2:]], pages)


class PortBackendTest(LatestTestCase):
    def setUp(self):
        super().setUp()
        self.own = [{"port_id": self.alices["id"]}]

    def test_it_needs_the_quota_and_no_cidrs(self):
        self.not_made(403, "port_backends", "alice", backends=self.own)
        self.set_quota("alice", backend_cidrs=["192.0.2.0/24"])
        self.not_made(403, "port_backends", "alice", backends=self.own)
        self.set_quota("alice", backend_cidrs=[], port_backends=True)
        made = self.channel(user="alice", backends=self.own)
        for host in "192.0.2.10", "db.example.com":
            self.not_changed(
                403, "backend_cidrs", made, "alice", backends=[{"host": host}]
            )

    def test_another_projects_port_looks_like_none(self):
        self.set_quota("alice", port_backends=True)
        made = self.channel(user="alice", backends=self.own)
        details = set()
        for port_id in self.bobs["id"], api.new_id():
            backends = [{"port_id": port_id}]
            for error in (
                self.not_made(403, "", "alice", backends=backends),
                self.not_changed(403, "", made, "alice", backends=backends),
            ):
                details.add(error["detail"].replace(port_id, ""))
        self.assertEqual(1, len(details), details)
        self.not_made(403, "project admin", backends=self.own)
        path = f"/servers/{self.bobs['instance_id']}/ports"
        self.assertEqual([], self.call("GET", path, user="alice"))
        self.assertEqual(1, len(self.call("GET", path, user="bob")))

    def test_a_new_port_is_fetched_and_a_lost_one_blocks_no_edit(self):
        self.set_quota("alice", port_backends=True)
        made = self.channel(user="alice", backends=self.own)
        new = guest(address="10.0.0.11")
        self.api.inventory[self.blue] = self.make_network(
            "alice", id=self.blue, ports=[new]
        )
        both = [*self.own, {"port_id": new["id"]}]
        self.assertEqual(
            2, len(self.edit(made, "alice", backends=both)["backends"])
        )

    def test_it_is_one_server_over_tcp(self):
        for backend in {}, self.own[0] | {"host": "a"}:
            self.not_made(400, "host", backends=[backend])
        for protocol in "udp", "tcp_udp":
            self.not_made(400, "TCP", protocol=protocol, backends=self.own)

    def test_an_old_client_sees_a_host_and_cannot_lose_the_port(self):
        made = self.channel(project_id="alice", backends=self.own)
        path = f"/channels/{made}"
        (shown,) = self.call("GET", path, headers=OLD)["backends"]
        self.assertEqual(self.alices["id"], shown["host"])
        self.assertNotIn("port_id", shown)
        echo = {"channel": {"backends": [shown], "name": "a"}}
        self.call("PATCH", path, echo, headers=OLD)
        more = {"channel": {"backends": [shown, {"host": "a"}]}}
        self.refused(409, "port_id", "PATCH", path, more, headers=OLD)
        (kept,) = self.call("GET", path)["backends"]
        self.assertEqual(
            (None, shown["host"]), (kept["host"], kept["port_id"])
        )

    def test_an_old_client_keeps_the_quota_field(self):
        self.set_quota("alice", port_backends=True)
        body = {"quota": {"channels": 3}}
        shown = self.call("PATCH", "/quotas/alice", body, headers=OLD)
        self.assertNotIn("port_backends", shown)
        self.assertTrue(self.call("GET", "/quotas/alice")["port_backends"])
