"""HTTP behaviour, written in gabbits/. Each file has a service to itself."""

import pathlib
import unittest
import urllib.parse

import fixtures
from gabbi import handlers, suitemaker, utils

from channelsvc.tests import api

GABBITS = pathlib.Path(__file__).with_name("gabbits")


class GabbiTest(api.ApiTestCase):
    """A file's steps depend on each other, so each file is one test."""

    CONFIG = (
        "[cors]\nallowed_origin = https://dashboard.example\n"
        "[oslo_middleware]\nenable_proxy_headers_parsing = true\n"
    )

    def replay(self, path):
        for name, value in {"BLUE": self.blue, "RED": self.red}.items():
            self.useFixture(fixtures.EnvironmentVariable(name, value))
        url = urllib.parse.urlsplit(self.url)
        steps = utils.load_yaml(yaml_file=path)
        suite = suitemaker.test_suite_from_dict(
            unittest.defaultTestLoader,
            path.stem,
            steps,
            str(GABBITS),
            url.hostname,
            url.port,
            None,
            None,
            handlers=[handler() for handler in handlers.RESPONSE_HANDLERS],
        )
        result = unittest.TestResult()
        suite.run(result)
        for step, trace in result.errors + result.failures:
            self.fail(f"{step}\n{trace}")
        self.assertEqual(len(steps["tests"]), result.testsRun)


for _path in GABBITS.glob("*.yaml"):
    setattr(
        GabbiTest,
        f"test_{_path.stem}",
        lambda self, path=_path: self.replay(path),
    )
