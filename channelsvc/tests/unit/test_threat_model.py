"""The threat model may cite only tests that exist."""

import ast
import pathlib
import re

from channelsvc.tests import base

TESTS = pathlib.Path(base.__file__).parent
PAGE = TESTS.parents[1] / "doc/source/admin/threat-model.rst"


def defined_in(path):
    tree = ast.parse((TESTS / path).read_text())
    return {
        node.name
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }


class ThreatModelTest(base.TestCase):
    def test_each_cited_test_exists(self):
        _, _, promises = PAGE.read_text().partition("\nPromises\n")
        entries = re.findall(r"\* ``(\S+\.py)``:\n((?:  .*\n)+)", promises)
        cited = [
            (path, name)
            for path, names in entries
            for name in re.findall(r"``(\w+)``", names)
        ]
        self.assertNotEqual([], cited)
        self.assertEqual(promises.count("``test_"), len(cited))
        self.assertEqual(
            [],
            [
                f"{path}: {name}"
                for path, name in cited
                if name not in defined_in(path)
            ],
            f"Update {PAGE.name} with the tests that show these promises now",
        )
