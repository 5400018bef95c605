"""The relay and what hosts share need nothing but the standard library."""

import pathlib
import subprocess
import sys

import channelsvc
from channelsvc.tests import base

IMPORT_ALL = """
import pkgutil
from channelsvc import host, relay
for package in (host, relay):
    prefix = package.__name__ + "."
    for module in pkgutil.walk_packages(package.__path__, prefix):
        __import__(module.name)
        print(module.name)
"""


class ImportsTest(base.TestCase):
    def test_they_import_without_site_packages(self):
        root = pathlib.Path(channelsvc.__file__).parents[1]
        imported = subprocess.check_output(
            [sys.executable, "-S", "-c", IMPORT_ALL], cwd=root, text=True
        )
        self.assertIn("channelsvc.relay.worker.tcp.stream", imported.split())
