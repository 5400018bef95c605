from channelsvc.tests import api, certificates

OLD = {"OpenStack-API-Version": "channel 1.1"}
H2 = {"backend_protocol": "h2"}


def ending_tls(key_bits=None):
    identity = certificates.Authority().issue("a.test", key_bits)
    return {"certificate": identity.certificate, "private_key": identity.key}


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

    def tenants(self):
        """Return a public http channel that bob manages."""
        self.set_quota("bob", backend_cidrs=["192.0.2.0/24"])
        names = ["bob.test", "old.test"]
        channel = self.channel(443, "bob", protocol="http", hostnames=names)
        self.edit(channel, visibility="public")
        return channel

    def refuse_bob(self, channel, words, **fields):
        path, body = f"/channels/{channel}", {"channel": fields}
        self.refused(403, words, "PATCH", path, body, "bob")

    def test_a_tenant_cannot_take_names_through_a_rule(self):
        channel = self.tenants()
        self.rule(channel, name="all", all_networks=True, mandatory=True)
        for fields in (
            {"hostnames": ["a.test"]},
            {"hostnames": []},
            {"http": H2},
        ):
            self.refuse_bob(channel, "a rule binds", **fields)
        self.edit(channel, "bob", description="still his")

    def test_a_tenant_cannot_add_a_name_that_others_would_resolve(self):
        channel = self.tenants()
        self.bind(channel, self.red, "bob")
        self.edit(channel, "bob", hostnames=["bob.test", "new.test"])
        self.bind(channel, self.blue)
        self.refuse_bob(channel, "another project", hostnames=["other.test"])
        self.edit(channel, "bob", hostnames=["bob.test"])
        self.edit(channel, hostnames=["bob.test", "granted.test"])

    def test_a_tenant_cannot_have_a_slow_key(self):
        channel, http = self.tenants(), ending_tls(2056)
        self.refuse_bob(channel, "2048 bits", http=http)
        self.edit(channel, http=http)
        self.edit(channel, "bob", description="the admin's key stays")
        self.edit(channel, "bob", http=ending_tls())

    def test_one_channel_on_a_port_takes_http2_in_the_clear(self):
        first, second, third = (
            self.named(f"{name}.test", protocol="http") for name in "abc"
        )
        self.edit(first, http=H2)
        self.edit(third, http=H2)
        self.bind(first, self.blue)
        self.bind(second, self.blue)
        words = "HTTP/2 in the clear on TCP port 443"
        self.clash(third, words)
        path = f"/channels/{second}"
        self.refused(409, words, "PATCH", path, {"channel": {"http": H2}})
        self.edit(first, http=ending_tls())
        self.bind(third, self.blue)

    def test_a_binding_in_conflict_keeps_the_names_that_it_had(self):
        ruled = self.named("a.test")
        self.rule(ruled, name="all", all_networks=True)
        self.api.publish()
        rival = self.bind(self.named("b.test"), self.blue)
        self.edit(ruled, hostnames=["a.test", "b.test"])
        self.assertNotIn(ruled, self.plan(self.blue))
        self.clash(self.named("a.test"), "a.test on TCP port 443")
        self.call("DELETE", f"/bindings/{rival['id']}")
        self.assertIn(ruled, self.plan(self.blue))

    def test_bad_names_are_refused(self):
        for protocol, names, words in (
            ("tls", [], "is required"),
            ("tcp", ["a.test"], "does not apply"),
            ("http", ["a.test", "A.test"], "twice"),
            ("http", ["LocalHost."], "guest itself"),
            ("http", ["a.localhost"], "guest itself"),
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
