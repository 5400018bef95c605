"""The how-to of each job says what the command line really takes."""

import re

from channelsvc.tests import manual
from channelsvc.tests.unit.client import base


class JobPagesTest(base.ApiTestCase):
    def test_each_preset_has_a_page_whose_command_creates_it(self):
        presets = {each.name: each for each in self.admin.presets.list()}
        commands = {}
        for page in sorted(manual.PAGES.glob("jobs/*.rst")):
            found = {
                match[1]: line
                for line in manual.channel_commands(page)
                if (match := re.match(r"create .* --preset (\S+)", line))
            }
            self.assertNotEqual({}, found, page.name)
            # A page of the preset's own name is the one to check.
            commands = found | commands
            if page.stem in found:
                commands[page.stem] = found[page.stem]
        self.assertEqual(presets.keys(), commands.keys())
        for name, line in commands.items():
            ports = presets[name].channel.get("ports", [])
            self.assertEqual(ports, self.json(line)["ports"])
