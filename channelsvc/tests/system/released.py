"""The latest release, taken from git history.

``python -m channelsvc.tests.system.released`` fetches its dependencies, which
the tests cannot do once they are sealed.
"""

import os
import pathlib
import subprocess
import sys

import fixtures

from channelsvc.tests import daemon
from channelsvc.tests.compatibility.releases import LATEST
from channelsvc.tests.system import dependencies


class MissingHistory(Exception):
    """The checkout does not hold the released commit."""


class Release(fixtures.Fixture):
    """Its ``checkout``, in a directory of its own."""

    def _setUp(self):
        self._directory = pathlib.Path(
            self.useFixture(fixtures.TempDir()).path
        )
        self.checkout = self._directory / "checkout"
        self.checkout.mkdir()
        # The tests run as root in a checkout that may be someone else's.
        git = ["git", "-c", "safe.directory=*", "-C", dependencies.CHECKOUT]
        archive = subprocess.run(
            [*git, "archive", LATEST.commit], capture_output=True
        )
        if archive.returncode:
            raise MissingHistory(
                f"The upgrade test installs release {LATEST.version} from "
                f"commit {LATEST.commit}, which this checkout lacks. Clone "
                "with history, or run 'git fetch --unshallow'. git said: "
                f"{archive.stderr.decode().strip()}"
            )
        subprocess.run(
            ["tar", "-xC", self.checkout], input=archive.stdout, check=True
        )
        self._prepared = dependencies.prepare(self.checkout)

    def install(self):
        """Install it as on a user's machine, for :meth:`python`."""
        daemon.run(
            *(sys.executable, "-m", "uv", "pip", "install", "--no-cache"),
            *("--no-deps", "--no-index", "--offline"),
            f"--find-links={self._prepared}/wheels",
            f"--python={self._prepared}/venv",
            f"--target={self._directory}/installed",
            self.checkout,
        )

    def python(self, *arguments, **environment):
        """Return the command line of a Python that has only the release."""
        environment |= {
            "HOME": self._directory,
            "PATH": os.defpath,
            "PYTHONPATH": self._directory / "installed",
        }
        return [
            *("env", "--ignore-environment", f"--chdir={self._directory}"),
            *(f"{name}={value}" for name, value in environment.items()),
            self._prepared / "venv/bin/python",
            *arguments,
        ]


if __name__ == "__main__":
    try:
        with Release():
            pass
    except fixtures.MultipleExceptions as errors:
        error = errors.args[0][1]
        if not isinstance(error, MissingHistory):
            raise
        # The tests that need the release fail, and the others can still run.
        print(error, file=sys.stderr)
