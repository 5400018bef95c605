"""The guest's driver installs alone, with none of the service's libraries."""

import shutil

from channelsvc.tests.packaging import base

PROBE = """
import importlib.metadata, importlib.util
from oslo_config import cfg
import oslo_messaging

transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), "channel:///a")
print(type(transport._driver).__name__)
print(importlib.metadata.requires("channelguest"))
for name in "channelsvc", "channelguest.tests", "pydantic", "sqlalchemy":
    assert importlib.util.find_spec(name) is None, name
"""


class GuestInstallTest(base.VirtualenvTestCase):
    def test_oslo_messaging_finds_the_driver(self):
        shutil.copytree(base.ROOT / "channelguest", self.home / "source")
        self.call(*base.UV, "build", "--out-dir", self.home, "source")
        self.install(*self.home.glob("*.whl"))
        output = self.call(self.venv / "bin/python", "-I", "-c", PROBE)
        self.assertEqual("ChannelDriver\n['oslo-messaging>=14.7']\n", output)
