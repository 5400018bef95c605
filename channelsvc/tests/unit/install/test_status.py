"""``channelsvc-status upgrade check``, on a real database."""

import json
import pathlib
import shutil
import time

import fixtures
from oslo_upgradecheck.upgradecheck import Code

from channelsvc import conf as options
from channelsvc.cmd import status
from channelsvc.db.tables.observed import agents
from channelsvc.tests.unit.conductor import base


class StatusTest(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        self.clock.now = time.time()
        self.keys = pathlib.Path(self.database.keys.directory)
        self.useFixture(fixtures.MockPatch("oslo_log.log.setup"))

    def check(self, driver="static", connection=None):
        """Return the exit status, and the checks that did not succeed."""
        settings = self.write_file(
            f"[DEFAULT]\nstate_path = {self.conf.state_path}\n"
            "transport_url = kombu+memory:///\n"
            f"[inventory]\ndriver = {driver}\n[database]\n"
            f"connection = {connection or self.conf.database.connection}\n"
        )
        stream = self.useFixture(fixtures.StringStream("stdout")).stream
        with fixtures.MonkeyPatch("sys.stdout", stream):
            code = status.main(
                ["--config-file", settings, "upgrade", "check", "--json"]
            )
        stream.seek(0)
        return code, {
            each["check"]: each["details"]
            for each in json.load(stream)["checks"]
            if each["result"] != Code.SUCCESS
        }

    def assert_finds(self, code, name, words, **settings):
        seen, found = self.check(**settings)
        self.assertEqual((code, [name]), (seen, list(found)), found)
        self.assertIn(words, found[name])

    def execute(self, statement):
        with self.database.writing() as connection:
            connection.exec_driver_sql(statement)

    def add_agent(self, host, version):
        self.report(host, full=True)
        with self.database.writing() as connection:
            connection.execute(
                agents.update()
                .where(agents.c.host == host)
                .values(version=version)
            )

    def test_a_sound_installation_with_agents_one_release_behind(self):
        self.add_channel(signing_secret="s" * 32)
        self.add_agent("old", "0.0.9")
        self.add_agent("new", options.version())
        self.assertEqual((0, {}), self.check())

    def test_an_older_schema_asks_for_a_sync(self):
        self.execute("update alembic_version set version_num = '0001'")
        self.assert_finds(1, "Database schema", "db sync")

    def test_a_newer_schema_stops_a_downgrade(self):
        self.execute("update alembic_version set version_num = '9999'")
        self.assert_finds(2, "Database schema", "newer release")

    def test_an_empty_or_unreachable_database(self):
        for path, words in (("new", "no schema"), ("a/b", "Cannot read")):
            url = f"sqlite:///{self.temp_dir()}/{path}"
            code, found = self.check(connection=url)
            self.assertEqual(2, code)
            self.assertIn(words, found["Database schema"])

    def test_missing_keys(self):
        shutil.rmtree(self.keys)
        self.assert_finds(2, "Fernet keys", str(self.keys))

    def test_another_controllers_keys(self):
        self.add_channel(signing_secret="s" * 32)
        shutil.rmtree(self.keys)
        self.database.keys.create()
        self.assert_finds(2, "Fernet keys", "decrypts a stored secret")

    def test_an_unfinished_upgrade_of_the_agents(self):
        self.add_agent("older", "0.0.8")
        self.add_agent("old", "0.0.9")
        self.assert_finds(1, "Agents", "0.0.8, 0.0.9")

    def test_a_silent_agent(self):
        self.add_agent("alive", options.version())
        self.clock.now -= 3600
        self.add_agent("retired", options.version())
        self.assert_finds(1, "Agents", "from retired.")

    def test_neutron_without_an_account(self):
        self.assert_finds(2, "Neutron", "auth_type", driver="neutron")
