"""Lists search and sort on the SQL servers just as they do on SQLite."""

from channelsvc import conf as options
from channelsvc.db import migration
from channelsvc.tests import api, base, servers
from channelsvc.tests.unit.api import test_searching


class OnServer(test_searching.SearchingTests):
    def configuration(self):
        url = self.useFixture(self.SERVER()).create_database("channel")
        text = f"[database]\nconnection = {url}\n"
        path = self.write_file(
            f"[DEFAULT]\nstate_path = {self.temp_dir()}\n{text}"
        )
        migration.sync(
            options.parse(options.new(), [f"--config-file={path}"], [])
        )
        return text


class MariaDbTest(OnServer, api.ApiTestCase, base.SealedTestCase):
    SERVER = servers.MariaDB


class PostgreSqlTest(OnServer, api.ApiTestCase, base.SealedTestCase):
    SERVER = servers.PostgreSQL
