"""The service on one host, as tests and benchmarks deploy it.

:mod:`channelsvc.sandbox.deployment` writes the files and runs
``channelsvc-standalone``. This adds calling the API, and running each program
in a process of its own. Tests of installing follow the guide instead.
"""

import contextlib

import requests

from channelsvc.sandbox import deployment
from channelsvc.tests import daemon

# What channelsvc-standalone assumes, and the other programs must be told.
_STATIC = "[api]\nauth_strategy = static\n[inventory]\ndriver = static\n"


class Refused(AssertionError):
    """The API answered with an error."""


class Deployment(deployment.Deployment):
    def __init__(self, directory, networks=(), extra_config=""):
        super().__init__(str(directory), networks, extra_config)
        self._first_config = self.config_file.read_text()

    def configure(self, *texts):
        """Configure the separate programs. Later texts win."""
        self.config_file.write_text(
            "\n".join([self._first_config, _STATIC, *texts])
        )

    def program(self, name, *arguments, **options):
        """Return ``channelsvc-NAME`` as a process that has not started."""
        command = self.command(name, *arguments)
        return daemon.Daemon(name, command, self.directory, **options)

    def sync_database(self):
        daemon.run(*self.command("manage", "db", "sync"))

    def answers(self):
        """Tell whether the API passes its health check."""
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"{self.url}/healthcheck", timeout=60).ok
        return False

    def request(self, method, path, body=None, user="admin", version="1.0"):
        return requests.request(
            method,
            f"{self.url}/v1{path}",
            json=body,
            headers={
                "X-Auth-Token": self.tokens[user],
                "OpenStack-API-Version": f"channel {version}",
            },
            timeout=60,
        )

    def call(self, method, path, version="1.0", **body):
        """Call the API as an admin, and return the decoded answer."""
        response = self.request(method, path, body or None, version=version)
        if not response.ok:
            raise Refused(f"{method} {path}: {response.text}")
        return response.json() if response.content else None

    def pid_of(self, part):
        """Return the first process of ``relay`` or ``haproxy``."""
        path = self.state_path / part / f"{part}.pid"
        return int(path.read_text().split()[0])
