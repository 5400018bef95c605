"""The how-to of each job says what the command line really takes."""

import pathlib
import re

from channelsvc.tests.unit.client import base

PAGES = pathlib.Path(__file__).resolve().parents[4] / "doc/source/jobs"


class JobPagesTest(base.ApiTestCase):
    def test_each_preset_has_a_page_whose_command_creates_it(self):
        presets = {each.name: each for each in self.admin.presets.list()}
        pages = {page.stem: page.read_text() for page in PAGES.glob("*.rst")}
        self.assertEqual(presets.keys(), pages.keys())
        for name, text in pages.items():
            joined = text.replace("\\\n", "")
            line = re.findall(r"\$ openstack channel (create .*)", joined)[0]
            self.assertIn(f" --preset {name} ", line)
            made = self.json(line)
            ports = presets[name].channel.get("ports", [])
            self.assertEqual(ports, made["ports"])
