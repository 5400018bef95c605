"""The manual's examples, run as they are printed."""

import fixtures
import yaml

from channelsvc.tests import manual
from channelsvc.tests.unit.client import base


class ManualTest(base.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.report(full=True)

    def test_offering(self):
        for line in manual.channel_commands("user/offering.rst"):
            self.cli(line)
            if line.startswith("add project"):
                self.cli("bind licences blue", "alice")
        self.assertEqual(["licences", "mirror"], self.column("list", "Name"))

    def test_binding(self):
        for line in manual.channel_commands("user/offering.rst"):
            if line.startswith("create"):
                self.cli(line)
        for line in manual.channel_commands("user/binding.rst"):
            self.cli(line, "alice")
        bound = self.column("binding list", "Channel")
        self.assertEqual(["mirror", "metrics"], bound)

    def test_python_client(self):
        auth = {"endpoint": self.url, "token": "admin"}
        cloud = {"auth_type": "admin_token", "auth": auth}
        path = self.write_file(yaml.safe_dump({"clouds": {"channel": cloud}}))
        self.useFixture(
            fixtures.EnvironmentVariable("OS_CLIENT_CONFIG_FILE", path)
        )
        printed = []
        scope = {"print": lambda *values: printed.append(values)}
        for block in manual.blocks("reference/python-client.rst", "python"):
            exec(block, scope)
        self.assertEqual((["http://169.254.169.254:8082/"],), printed[0])
        self.assertEqual("ports[0]", printed[-1][0])
        self.assertEqual(
            [8082, 8084], self.admin.channels.find("metrics").ports
        )
