"""Rights that reach beyond the caller's own objects, or to credentials."""

from channelsvc.tests import api

RPC = {"bus": "main", "exchange": "trove", "topic": "guest.{instance_id}"}


class OtherProjectsServerTest(api.ApiTestCase):
    """The rpc channel is alice's, and the servers are bob's."""

    def setUp(self):
        super().setUp()
        self.servers = [api.new_id() for _ in range(3)]
        ports = [
            {"id": api.new_id(), "project_id": "bob", "instance_id": each}
            for each in self.servers
        ]
        self.network("bob", id=self.red, ports=ports)
        self.rpc = self.channel(
            protocol="rpc", backends=[], rpc=RPC, project_id="alice"
        )

    def binds(self, server, user):
        body = self.binding_body(self.rpc, None, server_id=server)
        return "POST", "/bindings", body, user

    def used(self):
        return [
            self.call("GET", f"/quotas/{project}")["usage"]["bindings"]
            for project in ("alice", "bob")
        ]

    def test_it_uses_the_quota_of_the_channels_project(self):
        first, second, third = self.servers
        self.set_quota("alice", bindings=1)
        self.set_quota("bob", bindings=1)
        made = self.call(*self.binds(first, "alice"))
        self.assertEqual("bob", made["project_id"])
        self.assertEqual([1, 0], self.used())
        self.refused(409, "project alice", *self.binds(second, "alice"))
        own = self.call(*self.binds(third, "bob"))
        self.assertEqual([1, 1], self.used())

        latest = {"OpenStack-API-Version": "channel 1.1"}
        shown = self.call("GET", "/bindings", headers=latest)
        self.assertEqual(
            {made["id"]: "alice", own["id"]: None},
            {each["id"]: each["quota_project_id"] for each in shown},
        )
        self.refused(
            403,
            "binding:delete",
            "DELETE",
            f"/bindings/{own['id']}",
            None,
            "alice",
        )

    def test_either_project_may_delete_it(self):
        for user in "alice", "bob":
            made = self.call(*self.binds(self.servers[0], "alice"))
            self.call("DELETE", f"/bindings/{made['id']}", user=user)
            self.assertEqual([0, 0], self.used())

    def test_operators_can_narrow_it_alone(self):
        rule = "binding:create_for_any_server"
        self.rewrite("policy.yaml", f'"{rule}": "rule:project_manager"')
        first, second, third = self.servers
        for server in first, api.new_id():
            self.refused(403, rule, *self.binds(server, "alice-member"))
        self.call(*self.binds(first, "alice-manager"))
        self.call(*self.binds(second, "admin"))
        own = self.call(*self.binds(third, "bob"))
        self.call("POST", f"/bindings/{own['id']}/reject", user="alice-member")


class HeaderValuesTest(api.ApiTestCase):
    HEADERS = {"Authorization": "Bearer s3cret"}

    def setUp(self):
        super().setUp()
        self.set_quota("alice", backend_cidrs=["192.0.2.0/24"])
        http = {"headers": self.HEADERS}
        self.web = self.channel(user="alice", protocol="http", http=http)

    def seen_by(self, user):
        shown = self.call("GET", f"/channels/{self.web}", user=user)
        self.assertEqual([shown], self.call("GET", "/channels", user=user))
        return shown["http"]["headers"]

    def test_a_reader_sees_only_the_names(self):
        self.assertEqual(
            {"Authorization": "***"}, self.seen_by("alice-reader")
        )
        for user in "alice-member", "admin":
            self.assertEqual(self.HEADERS, self.seen_by(user))

    def test_sending_back_what_was_shown_keeps_the_values(self):
        self.rewrite("policy.yaml", '"channel:show_headers": "role:admin"')
        headers = self.seen_by("alice") | {"New": "1"}
        edited = self.edit(self.web, "alice", http={"headers": headers})
        self.assertEqual({"***"}, set(edited["http"]["headers"].values()))
        self.assertEqual(self.HEADERS | {"New": "1"}, self.seen_by("admin"))


class IsAdminTest(api.ApiTestCase):
    def test_it_follows_context_is_admin(self):
        narrowed = '"agent:show": "is_admin:True"\n'
        for text, expected in (
            (narrowed, [200, 403]),
            ('"context_is_admin": "is_admin:True"', [200, 403]),
            (narrowed + '"context_is_admin": "user_id:alice"', [403, 200]),
        ):
            self.rewrite("policy.yaml", text)
            statuses = [
                self.request("GET", "/agents", user=user).status_code
                for user in ("admin", "alice")
            ]
            self.assertEqual(expected, statuses, text)


class GuestRpcTest(api.ApiTestCase):
    LATEST = {"OpenStack-API-Version": "channel 1.1"}

    def patch_keys(self, keys):
        body = {"channel": {"rpc": {"guest_context_keys": keys}}}
        return "PATCH", f"/channels/{self.rpc}", body

    def test_an_older_client_neither_sees_nor_clears_calls_and_pins(self):
        channel = self.channel(protocol="rpc", backends=[], rpc=RPC)
        self.bind(channel, self.blue)
        new = {
            "guest_calls": {"up": ["report"]},
            "pinned_arguments": {"report:host": "{instance_id}"},
        }
        patch = "PATCH", f"/channels/{channel}", {"channel": {"rpc": new}}
        self.refused(400, "microversion 1.1", *patch)
        self.call(*patch, headers=self.LATEST)
        old = self.edit(channel, rpc={"context_keys": ["request_id"]})
        self.assertEqual(set(), new.keys() & old["rpc"].keys())
        planned = self.plan(self.blue)[channel].kind.rpc
        self.assertEqual(new, planned.model_dump(include=set(new)))

    def test_hosts_get_them_and_an_older_client_keeps_them(self):
        self.rpc = self.channel(protocol="rpc", backends=[], rpc=RPC)
        self.bind(self.rpc, self.blue)
        for keys in ["request_id"], [], None:
            self.call(*self.patch_keys(keys), headers=self.LATEST)
            old = self.edit(self.rpc, rpc={"context_keys": [api.new_id()]})
            self.assertNotIn("guest_context_keys", old["rpc"])
            planned = self.plan(self.blue)[self.rpc].kind.rpc
            self.assertEqual(keys, planned.guest_context_keys)
        self.refused(400, "microversion 1.1", *self.patch_keys([]))
        self.refused(
            400, "name each", *self.patch_keys(["*"]), headers=self.LATEST
        )
