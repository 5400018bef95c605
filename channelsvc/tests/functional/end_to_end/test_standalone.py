"""What channelsvc-standalone does for an operator who configures little."""

import pathlib
import stat
import subprocess

import yaml

from channelsvc.sandbox.deployment import Deployment
from channelsvc.tests import base, daemon


class DefaultsTest(base.SealedTestCase):
    def setUp(self):
        super().setUp()
        self.service = service = Deployment(self.temp_dir(), [])
        self.state = service.directory / "a state?%20dir"
        self.configure()
        self.addCleanup(self.standalone, "--stop")
        self.addCleanup(service.kill)

    def configure(self, api=""):
        port = self.service.url.rpartition(":")[2]
        self.service.config_file.write_text(
            f"[DEFAULT]\nstate_path = {self.state}\n"
            f"[api]\nport = {port}\n{api}"
        )

    def standalone(self, *arguments):
        command = self.service.command("standalone", *arguments)
        return subprocess.run(
            command, capture_output=True, text=True, timeout=daemon.PATIENCE
        )

    def test_it_makes_credentials_that_work_and_keeps_them(self):
        self.service.start()
        clouds, tokens = self.state / "clouds.yaml", self.state / "tokens.yaml"
        for path in (clouds, tokens):
            self.assertEqual(0o600, stat.S_IMODE(path.stat().st_mode))
        self.assertTrue((self.state / "channelsvc.sqlite").exists())
        for noise in ("No hostname", "Heartbeat"):
            self.assertNotIn(noise, self.service.log_file.read_text())
        first = yaml.safe_load(clouds.read_text())

        self.service.process.terminate()
        self.assertEqual(0, self.service.process.wait())
        self.service.start()
        self.assertEqual(first, yaml.safe_load(clouds.read_text()))
        (self.service.directory / "clouds.yaml").write_text(clouds.read_text())
        done = self.service.openstack("channel", "channel", "agent", "list")
        self.assertEqual(0, done.returncode, done.stderr)

        second = self.standalone()
        self.assertEqual(1, second.returncode)
        self.assertEqual(1, self.standalone("--stop").returncode)
        self.service.kill()
        self.assertIn("haproxy and relay", self.standalone("--stop").stdout)

    def test_a_lost_database_is_not_taken_for_a_new_install(self):
        self.service.start()
        self.service.process.terminate()
        self.service.process.wait()
        database = self.state / "channelsvc.sqlite"
        half = database.read_bytes()[: database.stat().st_size // 2]
        for damage, cause in [
            (lambda: database.write_bytes(half), "malformed"),
            (lambda: database.write_bytes(b""), "Restore it from a backup"),
            (database.unlink, "Restore it from a backup"),
            (lambda: None, f"move {self.state}/fernet-keys away"),
        ]:
            damage()
            done = self.standalone()
            self.assertEqual(1, done.returncode)
            self.assertIn(cause, done.stderr.splitlines()[-1])
            self.assertNotIn("Traceback", done.stderr)
        (self.state / "fernet-keys").rename(self.state / "old-keys")
        self.service.start()

    def test_a_wrong_setting_ends_it_in_one_line(self):
        broken = self.write_file("tokens:\n  s3cret: {user_id: root}\n")
        for setting, cause in [
            ("auth_strategy = noauth", "auth_strategy"),
            ("token_file = /no/such/file", "No such file"),
            (f"token_file = {broken}", "line 2"),
        ]:
            self.configure(setting)
            done = self.standalone()
            self.assertEqual(1, done.returncode)
            self.assertIn(cause, done.stderr.splitlines()[-1])
            self.assertNotIn("Traceback", done.stderr)
            self.assertNotIn("s3cret", done.stderr)
        self.assertFalse(pathlib.Path(self.state, "relay/relay.pid").exists())
