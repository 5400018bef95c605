from channelsvc.tests import api

OLD = {"OpenStack-API-Version": "channel 1.1"}


class HostnamesTest(api.ApiTestCase):
    HEADERS = api.LATEST

    def named(self, *names, port=443, protocol="tls"):
        return self.channel(port, protocol=protocol, hostnames=list(names))

    def clash(self, channel, words):
        body = self.binding_body(channel, self.blue)
        error = self.refused(409, words, "POST", "/bindings", body, "alice")
        self.assertEqual("channel.port_conflict", error["code"])

    def test_only_different_names_share_a_port(self):
        first = self.bind(self.named("a.test", "b.test"), self.blue)
        self.bind(self.named("c.test", protocol="http"), self.blue)
        twin = self.named("d.test", "B.Test.", protocol="http")
        self.clash(twin, "b.test on TCP port 443")
        self.clash(self.channel(443), "TCP port 443")
        self.bind(twin, self.red, "bob")
        self.bind(self.named("a.test", port=444), self.blue)
        self.bind(self.channel(445), self.blue)
        self.clash(self.named("a.test", port=445), "TCP port 445")
        self.clash(self.named("a.test", port=80), "metadata")
        self.call("DELETE", f"/bindings/{first['id']}")
        self.bind(twin, self.blue)

    def test_an_older_binding_cannot_take_a_name_by_an_edit(self):
        older = self.named("a.test", protocol="http")
        self.bind(older, self.blue)
        self.bind(self.named("b.test"), self.blue)
        for names in ["b.test"], ["a.test", "b.test"], []:
            body = {"channel": {"hostnames": names}}
            self.refused(409, "port 443", "PATCH", f"/channels/{older}", body)
        self.edit(older, hostnames=["c.test"])
        self.assertEqual(["c.test"], self.plan(self.blue)[older].hostnames)
        self.bind(self.named("a.test"), self.blue)

    def test_bad_names_are_refused(self):
        for protocol, names, words in (
            ("tls", [], "is required"),
            ("tcp", ["a.test"], "does not apply"),
            ("http", ["a.test", "A.test"], "twice"),
            *(
                ("http", [name], "not a host name")
                for name in ("", "*.a", "a:1", "10.0.0.1", "::1", "a\n", "é")
            ),
        ):
            body = api.channel_body(443, protocol, hostnames=names)
            self.refused(400, words, "POST", "/channels", body)

    def test_users_see_the_names_and_older_clients_keep_them(self):
        path = f"/channels/{self.named('a.test')}"
        body = {"channel": {"protocol": "tcp", "description": "new"}}
        old = self.call("PATCH", path, body, headers=OLD)
        self.assertEqual("tcp", old["protocol"])
        self.assertNotIn("hostnames", old)
        new = self.call("GET", path, user="alice")
        self.assertEqual(
            ("tls", ["a.test"]), (new["protocol"], new["hostnames"])
        )
