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

    def test_they_load_no_library_that_is_installed(self):
        script = (
            f"import sys; before = set(sys.modules)\n{IMPORT_ALL}"
            "print(*set(sys.modules) - before)"
        )
        loaded = subprocess.check_output(
            [sys.executable, "-c", script], text=True
        )
        packages = {name.partition(".")[0] for name in loaded.split()}
        self.assertEqual({"channelsvc"}, packages - sys.stdlib_module_names)

    def test_oslo_messaging_still_finds_threads_chosen(self):
        script = (
            "import channelsvc, oslo_messaging, oslo_service.backend as it;"
            "it.get_backend(); print(it.get_backend_type().value)"
        )
        chosen = subprocess.check_output(
            [sys.executable, "-c", script], text=True
        )
        self.assertEqual("threading", chosen.strip())
