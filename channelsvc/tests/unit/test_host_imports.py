"""A host's processes load none of the controllers' large libraries."""

import subprocess
import sys

from channelsvc.tests import base

LIBRARIES = "cryptography", "keystoneauth1", "oslo_db", "requests"

# Runs a command up to where its configuration is read and checked.
PROBE = """
import importlib, sys
from channelsvc.cmd import launch
configure = launch.configure
def stop(*arguments):
    configure(*arguments)
    print(*sys.modules)
    sys.exit()
launch.configure = stop
importlib.import_module(sys.argv[1]).main(["--config-file=/dev/null"])
"""


class ImportsTest(base.TestCase):
    def test_agent_relay_and_bridge(self):
        for name in ("agent", "relay", "bridge"):
            loaded = subprocess.check_output(
                [sys.executable, "-c", PROBE, f"channelsvc.cmd.{name}"],
                text=True,
            ).split()
            self.assertIn("channelsvc.conf.agent", loaded)
            for library in LIBRARIES:
                self.assertNotIn(library, loaded, name)
