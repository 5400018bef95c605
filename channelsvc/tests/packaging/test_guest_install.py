"""The guest's driver installs alone, with none of the service's libraries."""

import pathlib
import shutil
import sys

import channelguest
from channelsvc.tests import base, daemon

SOURCE = pathlib.Path(channelguest.__file__).parent
UV = [sys.executable, "-m", "uv", "--quiet"]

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


class GuestInstallTest(base.TestCase):
    TIMEOUT = 900

    def test_oslo_messaging_finds_the_driver(self):
        home = pathlib.Path(self.temp_dir())
        shutil.copytree(SOURCE, home / "source")
        daemon.run(*UV, "build", "--out-dir", home, home / "source")
        daemon.run(*UV, "venv", "--python", sys.executable, home / "venv")
        daemon.run(
            *(*UV, "pip", "install", "--python", home / "venv"),
            *("--constraint", SOURCE.parent / "constraints.txt"),
            *home.glob("*.whl"),
        )
        output = daemon.run(home / "venv/bin/python", "-I", "-c", PROBE)
        self.assertEqual("ChannelDriver\n['oslo.messaging>=14.7']\n", output)
