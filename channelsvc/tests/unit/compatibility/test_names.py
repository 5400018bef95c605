"""Every name that a release offered is still there."""

import json

from channelsvc.tests import base
from channelsvc.tests.compatibility import names, python_api
from channelsvc.tests.compatibility.releases import RELEASES


def missing(list_name, today):
    """Return the lines of any release's list that today's lacks."""
    released = {
        line.decode().strip()
        for release in RELEASES
        for line in release.read_lines(f"names/{list_name}.txt")
    }
    assert released, list_name
    return sorted(released.difference(today))


class NamesTest(base.TestCase):
    def check(self, list_name):
        self.assertEqual([], missing(list_name, names.LISTS[list_name]()))

    def test_entry_points_extras_and_units(self):
        self.check("installed")

    def test_console_scripts_and_their_flags(self):
        self.check("programs")

    def test_openstack_commands_and_their_flags(self):
        self.check("commands")

    def test_options(self):
        self.check("options")

    def test_policies(self):
        self.check("policies")

    def test_metrics_of_a_host(self):
        self.check("host-metrics")

    def test_every_call_of_the_client_and_the_driver_still_fits(self):
        broken = []
        for release in RELEASES:
            for line in release.read_lines("names/python.jsonl"):
                name, then = json.loads(line)
                try:
                    now = python_api.describe(name)
                except (AttributeError, ImportError):
                    broken.append(f"{name} is gone")
                    continue
                for lost in set(then["offers"]) - set(now["offers"]):
                    broken.append(f"{name} lost {lost!r}")
                for new in set(now["requires"]) - set(then["requires"]):
                    broken.append(f"{name} now requires {new!r}")
        self.assertEqual([], broken)
