"""The parts that install alone agree with the whole project, and its locks."""

import tomllib

from packaging import requirements, utils

from channelsvc.tests import base
from channelsvc.tests.packaging.base import PROJECTS, ROOT


def project(directory):
    text = (ROOT / directory / "pyproject.toml").read_text()
    return tomllib.loads(text)["project"]


def required(directory):
    described = project(directory)
    extras = described.get("optional-dependencies", {}).values()
    for lines in (described["dependencies"], *extras):
        yield from map(requirements.Requirement, lines)


class ProjectsTest(base.TestCase):
    def test_the_parts_offer_what_the_whole_does(self):
        whole = project(".")
        offered = {}
        for part in map(project, PROJECTS[1:]):
            self.assertEqual(whole["version"], part["version"])
            offered |= part.get("entry-points", {})
        self.assertEqual(
            {
                group: entries
                for group, entries in whole["entry-points"].items()
                if not any(
                    e.startswith("channelsvc") for e in entries.values()
                )
            },
            offered,
        )

    def test_every_lock_meets_every_requirement(self):
        for lock in ("constraints.txt", "constraints-2026.1.txt"):
            lines = (ROOT / lock).read_text().splitlines()
            pins = dict(line.split("==") for line in lines if line[0] != "#")
            pins["channelclient"] = project("channelclient")["version"]
            unmet = [
                str(wanted)
                for directory in PROJECTS
                for wanted in required(directory)
                if pins[utils.canonicalize_name(wanted.name)]
                not in wanted.specifier
            ]
            self.assertEqual([], unmet, lock)
