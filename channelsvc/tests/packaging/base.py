"""The base of tests that install the project into a fresh virtualenv."""

import json
import os
import pathlib
import subprocess
import sys

import channelsvc
from channelsvc.tests import base

ROOT = pathlib.Path(channelsvc.__file__).parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]

#: The directories that pip can install.
PROJECTS = (
    ".",
    "channelclient",
    "channeldashboard",
    "channelguest",
    "channelheat",
)


class VirtualenvTestCase(base.TestCase):
    TIMEOUT = 900
    LOCK = "constraints.txt"

    def setUp(self):
        super().setUp()
        self.home = pathlib.Path(self.temp_dir())
        self.venv = self.home / "venv"
        self.call(*UV, "venv", "--python", sys.executable, self.venv)

    def call(self, *command, **environment):
        """Run a command that must succeed, and return all that it prints."""
        done = subprocess.run(
            command,
            cwd=self.home,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.assertEqual(0, done.returncode, done.stdout)
        return done.stdout

    def install(self, *what):
        """Install at the versions of ``LOCK``."""
        self.call(
            *UV,
            *("pip", "install", "--python", self.venv),
            *("--constraint", ROOT / self.LOCK, *what),
        )

    def installed(self):
        """Return the version of each package in the virtualenv, by name."""
        listed = self.call(
            *UV[:-1], "pip", "list", "--format=json", "--python", self.venv
        )
        packages = json.loads(listed.splitlines()[-1])
        return {each["name"]: each["version"] for each in packages}

    def assert_demo_runs(self):
        output = self.call(
            self.venv / "bin/channelsvc-sandbox", "demo", PATH=os.defpath
        )
        self.assertIn("Every step did what it says.", output)
