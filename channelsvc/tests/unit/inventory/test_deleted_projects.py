"""Listing and purging the projects that Keystone has deleted."""

import contextlib
import io

import fixtures

from channelsvc.cmd import manage
from channelsvc.db.tables import observed
from channelsvc.tests import api, stand_in


class DeletedProjectsTest(api.ApiTestCase):
    HEADERS = api.LATEST

    def configuration(self):
        self.cloud = self.useFixture(stand_in.Cloud())
        self.cloud.projects = {"admin", "bob"}
        return (
            f"[keystone]\nauth_type = v3password\nauth_url = {self.cloud.url}"
            "/v3\nuser_id = reader\npassword = secret\nsystem_scope = all\n"
            f"endpoint_override = {self.cloud.url}/v3\n"
            "status_code_retries = 0\nconnect_retries = 0\n"
        )

    def setUp(self):
        super().setUp()
        self.useFixture(
            fixtures.MonkeyPatch("oslo_log.log.setup", lambda *_: None)
        )
        self.offered = self.channel()
        self.bind(self.offered, self.blue)
        self.kept = self.bind(self.offered, self.red, "bob")
        self.own = self.channel(1, project_id="alice")
        self.call("PUT", f"/channels/{self.offered}/projects/alice")
        self.rule(self.offered, project_ids=["alice"], enabled=False)
        self.set_quota("carol", channels=1)

    def manage(self, command, expect=0):
        arguments = [f"--config-file={self.api.config_file}", "project"]
        output = io.StringIO()
        with (
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
        ):
            status = manage.main([*arguments, *command.split()])
        self.assertEqual(expect, status, output.getvalue())
        return output.getvalue()

    def rows(self, command):
        return [line.split() for line in self.manage(command).splitlines()[1:]]

    def test_leftovers_are_listed_and_purged_but_usage_stays(self):
        self.record_usage("2026-01-15", "alice", self.own, 1, 2, 3)
        billed = self.call("GET", "/usage")
        self.call("PUT", f"/channels/{self.offered}/projects/%3Fname=x")
        left = [
            ["alice", "1", "1", "1", "1", "no", "0"],
            ["carol", "0", "0", "0", "0", "yes", "0"],
        ]
        self.assertEqual(left, self.rows("list --deleted"))
        dry = self.manage("purge --deleted --dry-run")
        self.assertEqual(left, self.rows("list --deleted"))
        done = self.manage("purge --deleted")
        self.assertIn("Project alice:\ndelete binding: 1\n", done)
        self.assertIn(done, dry)
        self.assertEqual(
            ["?name=x", "admin", "bob"], [row[0] for row in self.rows("list")]
        )
        self.assertEqual([self.kept], self.bindings())
        self.assertEqual(
            (1, billed), (len(billed), self.call("GET", "/usage"))
        )
        self.assertIn("No deleted project", self.manage("purge --deleted"))

    def test_a_channel_that_a_living_project_uses_is_kept(self):
        self.bind(self.own, self.red, "bob")
        said = self.manage("purge --deleted")
        self.assertIn("Keeping project alice", said)
        self.assertIn("Project carol:", said)
        self.assertEqual(3, len(self.bindings()))

    def test_a_binding_made_while_keystone_is_asked_keeps_the_channel(self):
        def bind(request):
            if request == "GET /v3/projects/carol":
                self.bind(self.own, self.red, "bob")

        self.cloud.stall = bind
        self.assertIn("Keeping project alice", self.manage("purge --deleted"))
        self.assertEqual(3, len(self.bindings()))

    def test_a_living_projects_guest_keeps_its_networks_bindings(self):
        with self.api.database.writing() as connection:
            connection.execute(
                observed.guest_ports.insert().values(
                    network_id=self.blue,
                    port_id=api.new_id(),
                    project_id="dave",
                    ip_address="192.0.2.9",
                    macs="[]",
                )
            )
        self.cloud.projects.add("dave")
        self.assertIn("Keeping project alice", self.manage("purge --deleted"))
        self.assertEqual(2, len(self.bindings()))

        # He has nothing here, but Keystone is asked about him all the same.
        self.cloud.projects.remove("dave")
        self.assertIn("Project alice:", self.manage("purge --deleted"))
        self.assertEqual([self.kept], self.bindings())

    def test_nothing_is_purged_unless_keystone_is_clear(self):
        before = self.manage("list")
        refusal = {"error": {"message": "carol is none of your business"}}
        for request, answer, words in (
            ("POST /v3/auth", (401, {}), "cannot ask Keystone"),
            ("GET /v3/projects/carol", (403, refusal), "system reader"),
            ("GET /v3/projects/carol", (503, refusal), "status 503"),
            ("GET /v3/projects/carol", (404, b"No carol"), "status 404"),
            ("GET /v3/projects/carol", (200, b"Welcome"), "status 200"),
            (
                "GET /v3/projects/carol",
                (404, {"error": {"message": "The URL was not found"}}),
                "status 404",
            ),
        ):
            self.cloud.fail(request, answer)
            self.assertIn(words, self.manage("purge --deleted", expect=1))
        self.cloud.mend()
        self.cloud.projects = set()
        self.assertIn("another cloud", self.manage("purge --deleted", 1))
        self.assertEqual(before, self.manage("list"))
