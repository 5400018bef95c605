"""The plugin must live in peace with the rest of ``openstack``."""

import importlib.metadata
import subprocess
import sys

from openstackclient import shell
import testtools

COMMANDS = importlib.metadata.entry_points(group="openstack.channel.v1")

LOAD = """
import importlib.metadata, sys
import openstackclient.shell
before = set(sys.modules)
for entry in importlib.metadata.entry_points(group="openstack.channel.v1"):
    entry.load()
print(*(set(sys.modules) - before), *(m for m in before if "pydantic" in m))
"""


class PluginTest(testtools.TestCase):
    def test_loading_the_commands_loads_no_client(self):
        loaded = subprocess.run(
            [sys.executable, "-c", LOAD],
            capture_output=True,
            check=True,
            text=True,
        ).stdout.split()
        self.assertIn("channelclient.osc.binding", loaded)
        ours = "osc", "errors", "discovery", "ingress"
        light = ("osc_lib", *(f"channelclient.{name}" for name in ours))
        self.assertEqual([], [m for m in loaded if not m.startswith(light)])

    def test_moved_modules_keep_their_released_names(self):
        self.assertIs(
            importlib.import_module("channelclient.osc.arguments.parsing"),
            importlib.import_module("channelclient.osc.parsing"),
        )

    def test_no_flag_is_taken_by_a_global_option(self):
        # The shell's parser runs first, and accepts abbreviations.
        app = shell.OpenStackShell()
        taken = set(app.parser._option_string_actions) - {"-h", "--help"}
        flags = set()
        for entry in COMMANDS:
            parser = entry.load()(app, None).get_parser(entry.name)
            self.assertIn(entry.name, parser.format_help())
            flags.update(parser._option_string_actions)
        self.assertIn("--wait-timeout", flags)
        self.assertEqual(
            [], [f for f in flags if any(t.startswith(f) for t in taken)]
        )
