"""What bob sees of alice's network, on which he has a server."""

import json

from channelsvc.tests import api


def guest(project, address, **fields):
    return {
        "id": api.new_id(),
        "instance_id": api.new_id(),
        "project_id": project,
        "fixed_ips": [address],
    } | fields


HIS, HERS = guest("bob", "10.0.0.10"), guest("alice", "10.0.0.11")


class SharedNetworkTest(api.ApiTestCase):
    HEADERS = api.LATEST

    def setUp(self):
        super().setUp()
        self.put_ports(HIS, HERS)
        self.offer = self.channel(require="port")
        self.open = self.bind(self.offer, self.blue)
        self.path = f"/bindings/{self.open['id']}"

    def put_ports(self, *ports):
        self.network(
            id=self.blue, name="blue", trusted=True, ports=list(ports)
        )

    def seen(self, user="bob", **query):
        return self.call("GET", "/bindings", user=user, params=query)

    def diagnosis(self, user="bob", **query):
        path = f"{self.path}/diagnosis"
        return self.call("GET", path, user=user, params=query)

    def assert_nothing_of_hers(self, answer):
        for secret in HERS["id"], HERS["instance_id"], *HERS["fixed_ips"]:
            self.assertNotIn(secret, json.dumps(answer))

    def test_he_sees_only_what_is_open_to_his_server(self):
        both = self.bind(
            self.channel(1), self.blue, port_ids=[HERS["id"], HIS["id"]]
        )
        hidden = [
            self.bind(self.channel(2), self.blue, port_ids=[HERS["id"]]),
            self.bind(self.channel(3, approval="manual"), self.blue),
            self.bind(self.offer, self.network()),
        ]
        self.report(self.open, usage={"connections": 7})
        first, second = self.seen()
        self.assertEqual(
            [self.open["id"], both["id"]], [first["id"], second["id"]]
        )
        self.assertEqual(
            (True, "blue", "ACTIVE", 0),
            (
                first["read_only"],
                first["network_name"],
                first["status"],
                first["usage"]["connections"],
            ),
        )
        self.assertEqual([HIS["id"]], second["port_ids"])
        self.assertEqual(second, self.binding(both, "bob"))
        for binding in hidden:
            path = f"/bindings/{binding['id']}"
            self.refused(404, "binding", "GET", path, user="bob")
        (network,) = self.call("GET", "/networks?read_only=true", user="bob")
        self.assertEqual(
            sorted([self.offer, both["channel_id"]]), network["channels"]
        )
        path = f"/networks/{self.blue}"
        self.assertEqual(network, self.call("GET", path, user="bob"))
        self.assertEqual([], self.seen(read_only=False))
        self.assertEqual([], self.seen("alice", read_only=True))

    def test_the_view_needs_a_server_a_role_and_the_microversion(self):
        self.assertEqual([], self.seen("carol"))
        self.refused(404, "binding", "GET", self.path, user="bob-stranger")
        first = {"OpenStack-API-Version": "channel 1.0"}
        self.refused(
            404, "binding", "GET", self.path, user="bob", headers=first
        )
        self.assertEqual(1, len(self.seen("bob-reader")))
        self.put_ports(HERS)
        self.assertEqual([], self.seen())
        self.refused(
            404, "network", "GET", f"/networks/{self.blue}", user="bob"
        )

    def test_he_can_change_nothing(self):
        for request in (
            ("PATCH", self.path, {"binding": {"mode": "port"}}),
            ("DELETE", self.path, None),
            ("POST", f"{self.path}/reject", None),
            (
                "POST",
                "/bindings",
                self.binding_body(self.channel(1), self.blue),
            ),
            ("PUT", f"/networks/{self.blue}/channels", {"channels": []}),
        ):
            self.refused(404, "does not exist", *request, "bob")

    def test_he_diagnoses_his_own_server_and_no_other(self):
        self.report(self.open, addresses=["169.254.169.254"])
        found = self.diagnosis(server_id=HIS["instance_id"])
        hops = {hop["name"]: hop["result"] for hop in found["hops"]}
        self.assertEqual(
            ("passed", "unchecked"), (hops["identity"], hops["limits"])
        )
        path = f"{self.path}/diagnosis"
        self.refused(403, "your own servers", "GET", path, user="bob")
        for name, key in ("server_id", "instance_id"), ("port_id", "id"):
            hers, nobodys = (
                self.refused(
                    404, name, "GET", f"{path}?{name}={x}", user="bob"
                )
                for x in (HERS[key], api.new_id())
            )
            self.assertEqual(nobodys["detail"], hers["detail"])

    def test_a_fault_of_her_port_is_not_described_to_him(self):
        self.put_ports(HIS, HERS | {"filtered": False})
        self.report(self.open, addresses=["169.254.169.254"])
        his = self.diagnosis(port_id=HIS["id"])
        self.assertEqual("identity", his["fault"])
        self.assert_nothing_of_hers(his)
        hers = self.diagnosis("alice", port_id=HIS["id"])
        self.assertIn(f"--enable-port-security {HERS['id']}", str(hers))

    def test_a_diagnosis_counts_its_hops_and_fits_its_commands(self):
        def commands(user):
            found = self.diagnosis(user, port_id=HIS["id"])
            results = [hop["result"] for hop in found["hops"]]
            self.assertEqual(
                [
                    *map(
                        results.count,
                        ("failed", "warning", "unchecked", "passed"),
                    )
                ],
                [*found["summary"].values()],
            )
            return [
                x["command"].split()[:4] for x in found["hops"] if x["command"]
            ]

        self.network(
            id=self.blue, ports=[HIS], trusted=True, obstacle="no DHCP"
        )
        self.report(self.open, age=3600)
        switch = ["openstack", "channel", "binding", "set"]
        restart = ["systemctl", "restart", "channelsvc-agent"]
        self.assertEqual([restart, switch], commands("admin"))
        self.assertEqual([switch], commands("alice"))
        self.assertEqual([], commands("alice-reader"))
        self.assertEqual([], commands("bob"))
