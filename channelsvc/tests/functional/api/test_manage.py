import contextlib
import io
import os
import shutil
import uuid

import fixtures

from channelsvc.cmd import manage
from channelsvc.db import keys
from channelsvc.db.tables import intent
from channelsvc.tests import api


class ManageTest(api.ApiTestCase):
    def manage(self, command, expect=0):
        # It would replace the handlers of the whole test process.
        self.useFixture(
            fixtures.MonkeyPatch("oslo_log.log.setup", lambda *_: None)
        )
        arguments = [f"--config-file={self.api.config_file}", *command.split()]
        output = io.StringIO()
        with (
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
        ):
            status = manage.main(arguments)
        self.assertEqual(expect, status, output.getvalue())
        return output.getvalue()

    def secret_channel(self, value):
        http = {"headers": {"Key": value}}
        return self.channel(protocol="http", http=http)

    def values(self):
        found = self.call("GET", "/channels")
        return [channel["http"]["headers"]["Key"] for channel in found]

    def test_keys_rotate_under_a_running_service(self):
        directory = self.api.database.keys.directory
        lagging = keys.Keys(shutil.copytree(directory, f"{self.temp_dir()}/k"))
        self.secret_channel("one")
        self.manage("keys rotate")
        self.secret_channel("two")
        self.assertEqual(["one", "two"], self.values())
        # A controller that has yet to get the copy reads what is new.
        self.assertEqual(
            "x", lagging.decrypt(self.api.database.keys.encrypt("x"))
        )
        self.assertIn("reencrypt", self.manage("keys prune", expect=1))
        self.assertIn("of 1 channel", self.manage("keys reencrypt"))
        self.manage("keys prune")
        self.assertEqual(["one", "two"], self.values())
        self.assertRaises(
            keys.KeysError,
            self.api.database.keys.decrypt,
            lagging.encrypt("x"),
        )
        self.assertEqual(
            {"0": 0o600, "2": 0o600},
            {e.name: e.stat().st_mode & 0o777 for e in os.scandir(directory)},
        )

    def test_a_damaged_secret_keeps_no_other_from_moving(self):
        self.secret_channel("one")
        damaged = self.secret_channel("two")
        update = intent.channels.update().filter_by(id=damaged)
        with self.api.database.writing() as connection:
            connection.execute(update.values(secrets="damaged"))
        self.manage("keys rotate")
        self.assertIn(damaged, self.manage("keys reencrypt", expect=1))
        self.call("DELETE", f"/channels/{damaged}")
        self.manage("keys prune")
        self.assertEqual(["one"], self.values())

    def test_sync_keeps_keys_and_never_makes_wrong_ones(self):
        channel = self.secret_channel("one")
        self.manage("db sync")
        self.assertEqual(["one"], self.values())
        shutil.rmtree(self.api.database.keys.directory)
        self.assertIn("another controller", self.manage("db sync", expect=1))
        self.call("DELETE", f"/channels/{channel}")
        self.manage("db sync")
        self.secret_channel("two")

    def test_a_bad_connection_is_one_line_with_no_password(self):
        for url, words in (
            ("", "[database] connection"),
            ("user:pa55word@host", "[database] connection"),
            ("nosuch://user:pa55word@host/", "needs a driver"),
            ("mysql+pymysql://user:pa55word@127.0.0.1:1/x", "the database"),
        ):
            self.api.config_file.write_text(
                f"[DEFAULT]\nstate_path = {self.api.directory}\n"
                f"[database]\nconnection = {url}\n"
            )
            (line,) = self.manage("db sync", expect=1).splitlines()
            self.assertIn(words, line)
            self.assertNotIn("pa55word", line)

    def test_purge_removes_one_project_and_widens_no_rule(self):
        self.network("bob", id=self.red, tags=["prod"])
        self.set_quota("alice", backend_cidrs=["192.0.2.0/24"])
        own, offered = self.channel(1, "alice"), self.channel(2)
        self.call("PUT", f"/channels/{own}/projects/bob")
        self.call("PUT", f"/channels/{offered}/projects/alice")
        self.bind(own, self.red, "bob")
        self.bind(offered, self.blue)
        kept = self.bind(offered, self.red, "bob")
        ruled = self.channel(3)
        self.rule(ruled, project_ids=["alice"])
        self.rule(
            ruled,
            project_ids=["alice"],
            network_tags=["prod"],
            network_ids=[api.new_id()],
        )
        dry = self.manage("project purge alice --dry-run")
        self.assertIn("delete binding: 3", dry)
        self.assertEqual(4, len(self.bindings()))

        self.assertIn(self.manage("project purge alice"), dry)
        self.assertEqual([kept], self.bindings())
        for path in "/channels", "/rules", "/quotas":
            self.assertNotIn("alice", self.request("GET", path).text)
        self.assertIn("nothing", self.manage("project purge alice"))

    def test_purge_does_not_take_a_name_for_an_empty_project(self):
        project = api.new_id().replace("-", "")
        self.channel(project_id=project)
        for given in "demo", project.upper(), str(uuid.UUID(project)):
            for option in "", "--dry-run":
                said = self.manage(f"project purge {given} {option}")
                self.assertNotIn("has nothing", said)
                self.assertIn("not its name", said)
        self.assertIn("channel: 1", self.manage(f"project purge {project}"))
        self.assertIn("nothing", self.manage(f"project purge {project}"))

    def test_purge_can_be_repeated_with_an_id_of_any_form(self):
        for project in api.new_id(), "static-project":
            self.channel(project_id=project)
            command = f"project purge {project}"
            self.assertIn("channel: 1", self.manage(command))
            self.assertIn("Nothing was deleted", self.manage(command))
