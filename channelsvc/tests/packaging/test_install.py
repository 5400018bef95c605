"""The project works when installed, away from its checkout."""

import os
import pathlib
import subprocess
import sys
import zipfile

import channelsvc
from channelsvc.tests import base

ROOT = pathlib.Path(channelsvc.__file__).parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]


class InstallTest(base.TestCase):
    TIMEOUT = 900

    def setUp(self):
        super().setUp()
        self.home = pathlib.Path(self.temp_dir())
        self.venv = self.home / "venv"
        self.call(*UV, "venv", "--python", sys.executable, self.venv)

    def call(self, *command, **environment):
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
        self.call(
            *UV,
            *("pip", "install", "--python", self.venv),
            *("--constraint", ROOT / "constraints.txt", *what),
        )

    def assert_demo_runs(self):
        output = self.call(
            self.venv / "bin/channelsvc-sandbox", "demo", PATH=os.defpath
        )
        self.assertIn("Every step did what it says.", output)

    def assert_has_the_panels(self, wheel):
        wanted = {
            str(path.relative_to(ROOT))
            for path in (ROOT / "channeldashboard").rglob("*.*")
            if path.is_file() and path.suffix != ".pyc"
        }
        self.assertIn("channeldashboard/conf/channel.yaml", wanted)
        with zipfile.ZipFile(wheel) as archive:
            self.assertEqual(set(), wanted - set(archive.namelist()))

    def test_a_wheel_runs_the_demo(self):
        # This builds the sdist first, and the wheel from that.
        self.call(*UV, "build", "--out-dir", self.home, ROOT)
        (wheel,) = self.home.glob("*.whl")
        self.assert_has_the_panels(wheel)
        self.install(wheel)
        self.assert_demo_runs()

    def test_a_git_url_runs_the_demo(self):
        # pip takes minutes over the dependencies, so uv brings those.
        self.install("pip", "--requirement", ROOT / "pyproject.toml")
        self.call(self.venv / "bin/pip", "install", f"git+file://{ROOT}")
        self.assert_demo_runs()
