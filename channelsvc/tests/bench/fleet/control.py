"""The shipped API and conductor, on RabbitMQ and MariaDB."""

from collections.abc import Collection
import json
import pathlib
import secrets
import sysconfig
import time
from typing import Any

from oslo_config import cfg
import requests

from channelsvc import conf as options
from channelsvc.audit import Audit
from channelsvc.batches import batches
from channelsvc.conductor.mirror import Mirror
from channelsvc.db.engine import Database
from channelsvc.inventory import nova
from channelsvc.inventory.neutron import BATCH, NeutronInventory
from channelsvc.inventory.neutron_api import NeutronApi
from channelsvc.rpc import transport
from channelsvc.rpc.agent import AgentClient
from channelsvc.tests import daemon, servers
from channelsvc.tests.bench.fleet import neutron
from channelsvc.tests.bench.fleet.layout import Layout

_API_PORT = 9797
_DATABASE = "channelsvc"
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
[neutron]
auth_type = v3password
auth_url = {cloud}/v3
user_id = channelsvc
password = secret
project_id = service
endpoint_override = {cloud}
[nova]
auth_section = neutron
endpoint_override = {cloud}
"""


def read_config(path: pathlib.Path) -> cfg.ConfigOpts:
    return options.parse(options.new(), [f"--config-file={path}"])


class ControlPlane:
    """Everything but the conductor is running once this is made."""

    def __init__(self, directory: pathlib.Path, extra_config: str) -> None:
        self._directory = directory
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
                database=self.database.create_database(_DATABASE),
                cloud=neutron.URL,
            )
            + extra_config
        )
        self._token = secrets.token_hex(16)
        roles = ["admin", "manager", "member", "reader"]
        admin = {"user_id": "admin", "project_id": "admin", "roles": roles}
        tokens = directory / "tokens.yaml"
        tokens.touch(0o600)
        tokens.write_text(json.dumps({"tokens": {self._token: admin}}))
        daemon.run(*self._command("manage"), "db", "sync")
        self.broker.wait()
        self.conductor = daemon.Daemon(
            "conductor", self._command("conductor"), directory
        )
        self._api = daemon.Daemon(
            "api",
            self._command("api"),
            directory,
            ready=lambda: daemon.listening("127.0.0.1", _API_PORT),
        )
        self._api.start()

    def call(self, method: str, path: str, **body: object) -> Any:
        """Make a request of the API, as an admin."""
        response = requests.request(
            method,
            f"http://127.0.0.1:{_API_PORT}/v1{path}",
            json=body or None,
            headers={"X-Auth-Token": self._token},
            timeout=60,
        )
        if not response.ok:
            raise RuntimeError(f"{method} {path}: {response.text}")
        return response.json() if response.content else None

    def forget_agents(self) -> None:
        """Empty their tables, which is quicker than deleting each agent."""
        self.database.execute(
            f"use {_DATABASE}; truncate binding_reports;"
            "truncate agent_anchors; delete from agents"
        )

    def count(self, table: str) -> int:
        query = f"select count(*) from {_DATABASE}.{table}"
        return int(self.database.execute(query))

    def await_reports(self, hosts: int, patience: float) -> None:
        """Wait until SQL has all that so many hosts have to say."""
        deadline = time.monotonic() + patience
        whole = "agents where report_sequence is not null"
        while (left := hosts - self.count(whole)) > 0:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{left} agents made no full report")
            time.sleep(0.5)

    def last_report(self) -> str:
        query = f"select max(reported_at) from {_DATABASE}.agents"
        return self.database.execute(query)

    def database_bytes(self) -> int:
        files = (self.database.data / _DATABASE).iterdir()
        return sum(each.stat().st_size for each in files)

    def check_health(self) -> None:
        for each in self._api, self.conductor:
            log = each.log.read_text(errors="replace")
            if not each.pid or " ERROR " in log:
                start = max(log.find(" ERROR "), 0)
                raise RuntimeError(f"{each.name} failed:{log[start:][:4000]}")

    def _command(self, program: str) -> list[str]:
        return [
            f"{sysconfig.get_path('scripts')}/channelsvc-{program}",
            f"--config-file={self.config}",
        ]


class _KnownServers(nova.Servers):
    def __init__(self, layout: Layout) -> None:
        self._owners = {
            guest.server_id: network.project_id
            for network in layout.networks.values()
            for guest in network.guests
        }

    def projects(self, server_ids: Collection[str]) -> dict[str, str | None]:
        return {key: self._owners[key] for key in server_ids}


class FirstCopy:
    """Fills SQL with the conductor's own code, but without asking Nova.

    A request for each of 100,000 servers would take most of the benchmark's
    time, and a deployment makes them only once.
    """

    def __init__(self, config: pathlib.Path, layout: Layout) -> None:
        conf = read_config(config)
        self._mirror = Mirror(
            NeutronInventory(NeutronApi(conf), _KnownServers(layout), []),
            Database(conf),
            AgentClient(transport.connect(conf)),
            Audit(conf, "conductor"),
        )

    def copy(self, network_ids: list[str]) -> None:
        for batch in batches(network_ids, BATCH):
            self._mirror.copy(batch)
