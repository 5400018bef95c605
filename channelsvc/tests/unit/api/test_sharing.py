from channelsvc.tests import api


class SharingTest(api.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.offer = self.channel(visibility="private")
        self.path = f"/channels/{self.offer}"

    def share(self, project, method="PUT"):
        self.call(method, f"{self.path}/projects/{project}")

    def users(self):
        return [
            user
            for user in ("alice", "bob", "carol")
            if self.call("GET", "/channels", user=user)
        ]

    def test_visibility_decides_who_sees_it(self):
        self.assertEqual([], self.users())
        self.share("alice")
        self.share("alice")
        self.share("BOB")
        self.assertEqual(["alice"], self.users())
        shown = self.call("GET", self.path)
        self.assertEqual("shared", shown["visibility"])
        self.assertEqual(["BOB", "alice"], shown["shared_with"])
        self.edit(self.offer, visibility="public")
        self.assertEqual(["alice", "bob", "carol"], self.users())
        self.edit(self.offer, visibility="private")
        self.assertEqual([], self.users())

    def test_sharing_a_private_channel_revives_no_old_share(self):
        self.share("alice")
        self.bind(self.offer, self.blue)
        self.edit(self.offer, visibility="private")
        self.share("bob")
        self.assertEqual(["bob"], self.users())
        self.assertEqual({}, self.plan(self.blue))

    def test_private_and_then_shared_gives_nobody_access_back(self):
        self.HEADERS = api.LATEST
        self.share("alice")
        self.bind(self.offer, self.blue)
        for between in [], ["public"]:
            self.share("alice")
            private = self.edit(self.offer, visibility="private")
            self.assertEqual([], private["shared_with"])
            for visibility in *between, "shared":
                shown = self.edit(self.offer, visibility=visibility)
            self.assertEqual([], shown["shared_with"])
            self.assertEqual([], self.users())
            self.assertEqual({}, self.plan(self.blue))

    def test_at_1_0_a_private_channel_shows_and_keeps_its_shares(self):
        self.share("alice")
        private = self.edit(self.offer, visibility="private")
        self.assertEqual(["alice"], private["shared_with"])
        self.assertEqual([], self.users())
        self.edit(self.offer, visibility="shared")
        self.assertEqual(["alice"], self.users())

    def test_withdrawing_closes_that_projects_bindings_until_shared(self):
        self.share("alice")
        self.share("bob")
        binding = self.bind(self.offer, self.blue)
        self.bind(self.offer, self.red, "bob")
        self.api.hints.clear()
        self.share("alice", "DELETE")
        self.assertEqual([self.blue], self.api.hints)
        self.assertEqual({}, self.plan(self.blue))
        self.assertIn(self.offer, self.plan(self.red))
        shown = self.binding(binding, "alice")
        self.assertEqual("DISABLED", shown["status"])
        self.assertIn("no longer shared", shown["status_detail"])
        self.refused(404, "channel", "GET", self.path, user="alice")
        self.share("alice")
        self.assertIn(self.offer, self.plan(self.blue))

    def test_nothing_that_the_tenant_does_reopens_it(self):
        self.edit(self.offer, visibility="public")
        binding = self.bind(self.offer, self.blue)
        self.edit(self.offer, visibility="shared")
        path = f"/bindings/{binding['id']}"
        self.call("PATCH", path, {"binding": {"port_ids": []}}, "alice")
        whole = f"/networks/{self.blue}/channels", {"channels": [self.offer]}
        self.call("PUT", *whole, "alice")
        self.assertEqual({}, self.plan(self.blue))
        self.call("DELETE", path, user="alice")
        self.refused(404, "channel", "PUT", *whole, "alice")

    def test_a_tenant_cannot_widen_what_only_an_admin_could_bind(self):
        ports = [api.new_id()]
        binding = self.bind(self.offer, self.blue, "admin", port_ids=ports)
        widen = f"/bindings/{binding['id']}", {"binding": {"port_ids": []}}
        self.refused(403, "ask an admin", "PATCH", *widen, "alice")
        self.assertEqual(ports, self.binding(binding, "alice")["port_ids"])
        self.assertEqual([], self.call("PATCH", *widen)["port_ids"])

    def test_an_admins_binding_of_a_private_channel_stays(self):
        self.bind(self.offer, self.blue, "admin")
        self.share("bob")
        self.share("bob", "DELETE")
        self.assertIn(self.offer, self.plan(self.blue))
        self.refused(404, "not shared", "DELETE", f"{self.path}/projects/bob")
