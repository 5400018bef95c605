"""The manual's examples, run as they are printed."""

import pathlib
import re
import textwrap

import fixtures
import yaml

import channelsvc
from channelsvc.tests.unit.client import base

MANUAL = pathlib.Path(channelsvc.__file__).parents[1] / "doc" / "source"


def commands(page):
    text = (MANUAL / page).read_text().replace("\\\n", " ")
    return re.findall(r"\$ openstack channel (.*)", text)


class ManualTest(base.ApiTestCase):
    def test_offering(self):
        for line in commands("user/offering.rst"):
            self.cli(line)
            if line.startswith("add project"):
                self.cli("bind licences blue", "alice")
        self.assertEqual(["licences", "mirror"], self.column("list", "Name"))

    def test_binding(self):
        for line in commands("user/offering.rst"):
            if line.startswith("create"):
                self.cli(line)
        for line in commands("user/binding.rst"):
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
        text = (MANUAL / "reference/python-client.rst").read_text()
        printed = []
        scope = {"print": lambda *values: printed.append(values)}
        for block in re.findall(r":: python\n((?:\n|   .*\n)+)", text):
            exec(textwrap.dedent(block), scope)
        self.assertEqual((["http://169.254.169.254:8082/"],), printed[0])
        self.assertEqual("ports[0]", printed[-1][0])
        self.assertEqual(
            [8082, 8083], self.admin.channels.find("metrics").ports
        )
