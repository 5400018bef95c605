"""The shipped API and conductor, on RabbitMQ and MariaDB."""

import contextlib
import http.client
import json
import pathlib
import secrets
import sysconfig
from typing import Any

from channelsvc.tests import daemon, servers

DATABASE = "channelsvc"

_API = "127.0.0.1", 9797
_CONFIG = """\
[DEFAULT]
host = controller
state_path = {directory}/state
transport_url = {broker}
[database]
connection = {database}
[api]
auth_strategy = static
token_file = {directory}/tokens.yaml
"""


class Refused(RuntimeError):
    """The API answered with an error."""


def command(program: str, config: pathlib.Path) -> list[str]:
    return [
        f"{sysconfig.get_path('scripts')}/channelsvc-{program}",
        f"--config-file={config}",
    ]


class Controller:
    """Everything but the conductor is running once this is made."""

    def __init__(self, directory: pathlib.Path, extra_config: str) -> None:
        self.config = directory / "channelsvc.conf"
        self.broker = servers.RabbitMQ(directory=directory / "rabbitmq")
        self.database = servers.MariaDB(directory=directory / "mariadb")
        for server in self.broker, self.database:
            server.prepare()
            server.launch()
        self.database.wait()
        self.config.write_text(
            _CONFIG.format(
                directory=directory,
                broker=self.broker.url,
                database=self.database.create_database(DATABASE),
            )
            + extra_config
        )
        self._token = secrets.token_hex(16)
        roles = ["admin", "manager", "member", "reader"]
        admin = {"user_id": "admin", "project_id": "admin", "roles": roles}
        tokens = directory / "tokens.yaml"
        tokens.touch(0o600)
        tokens.write_text(json.dumps({"tokens": {self._token: admin}}))
        daemon.run(*command("manage", self.config), "db", "sync")
        self.broker.wait()
        self.conductor = daemon.Daemon(
            "conductor", command("conductor", self.config), directory
        )
        self.api = daemon.Daemon(
            "api",
            command("api", self.config),
            directory,
            ready=lambda: daemon.listening(*_API),
        )
        self.api.start()

    def call(self, method: str, path: str, **body: object) -> Any:
        """Make a request of the API, as an admin."""
        api = http.client.HTTPConnection(*_API, timeout=60)
        with contextlib.closing(api):
            api.request(
                method,
                f"/v1{path}",
                json.dumps(body).encode() if body else None,
                {
                    "X-Auth-Token": self._token,
                    "Content-Type": "application/json",
                },
            )
            answer = api.getresponse()
            content = answer.read()
        if answer.status >= 300:
            raise Refused(f"{method} {path}: {answer.status} {content!r}")
        return json.loads(content) if content else None
