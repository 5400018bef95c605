"""The API, a conductor and an agent, as processes on RabbitMQ and MariaDB."""

from collections.abc import Iterable, Mapping
import contextlib
import http.client
import json
import os
import pathlib
import secrets
import shutil
import signal
import sysconfig
from typing import Any

from channelsvc.agent import processes
from channelsvc.sandbox import seal, waiting
from channelsvc.tests import daemon, servers
from channelsvc.tests.bench import usage

_API = "127.0.0.1", 9797


class Installation:
    """Default settings, but for static tokens and inventory, and ``spawn``."""

    def __init__(self, directory: pathlib.Path) -> None:
        seal.require()
        self._directory = directory
        self._host_state = directory / "host"
        self._token = secrets.token_hex(16)
        self.agent = self._service("agent", "host")

    def start_controller(self) -> None:
        directory = self._directory
        broker = servers.RabbitMQ(directory=directory / "rabbitmq")
        database = servers.MariaDB(directory=directory / "mariadb")
        for server in (broker, database):
            server.prepare()
            server.launch()
        database.wait()
        shared = f"[DEFAULT]\nhost = bench\ntransport_url = {broker.url}\n"
        (directory / "host.conf").write_text(
            f"{shared}state_path = {self._host_state}\n[agent]\nspawn = true\n"
        )
        (directory / "controller.conf").write_text(
            f"{shared}state_path = {directory}/controller\n"
            f"[database]\nconnection = {database.create_database('channel')}\n"
            "[api]\nauth_strategy = static\n"
            f"token_file = {directory}/tokens.yaml\n"
            "[inventory]\ndriver = static\n"
            f"file = {directory}/inventory.yaml\n"
        )
        roles = ["admin", "manager", "member", "reader"]
        admin = {"user_id": "admin", "project_id": "admin", "roles": roles}
        self._write("tokens.yaml", {"tokens": {self._token: admin}})
        self._write("inventory.yaml", {"networks": []})
        manage = self._service("manage", "controller").command
        daemon.run(*manage, "db", "sync")
        broker.wait()
        self._service("conductor", "controller").launch()
        api = self._service("api", "controller")
        api.ready = lambda: daemon.listening(*_API)
        api.start()

    def write_inventory(self, networks: Iterable[Mapping[str, Any]]) -> None:
        self._write("inventory.yaml", {"networks": list(networks)})

    def call(self, method: str, path: str, **body: object) -> Any:
        """Ask the API as an admin; any answer but success is an OSError."""
        with contextlib.closing(http.client.HTTPConnection(*_API)) as api:
            api.request(
                method,
                f"/v1/{path}",
                json.dumps(body).encode() if body else None,
                {
                    "X-Auth-Token": self._token,
                    "Content-Type": "application/json",
                },
            )
            answer = api.getresponse()
            content = answer.read()
        if answer.status >= 300:
            raise OSError(f"{method} {path}: {answer.status} {content!r}")
        return json.loads(content) if content else None

    def family(self, name: str) -> set[int]:
        """Return the processes of the relay, or those of HAProxy."""
        pid = processes.Process(str(self._host_state), name).pid
        return usage.family(pid) if pid else set()

    def host_processes(self) -> set[int]:
        """Return the agent, and all that it has started."""
        self.check_agent()
        assert self.agent.pid
        return usage.family(self.agent.pid)

    def check_agent(self) -> None:
        if not self.agent.pid:
            raise daemon.DaemonError(f"no agent:\n{self.agent.log_tail()}")

    def crash(self, name: str) -> None:
        """End each process of the relay or of HAProxy with ``kill -9``."""
        if not (pids := self.family(name)):
            raise daemon.DaemonError(f"{name} is not running")
        _kill(pids)

    def crash_host(self, wipe: bool) -> None:
        """End agent, relay and HAProxy; ``wipe`` removes their files too."""
        self.agent.kill()
        _kill(self.family("relay") | self.family("haproxy"))
        if wipe and self._host_state.exists():
            shutil.rmtree(self._host_state)

    def _service(self, name: str, config: str) -> daemon.Daemon:
        command = [
            f"{sysconfig.get_path('scripts')}/channelsvc-{name}",
            f"--config-file={self._directory}/{config}.conf",
        ]
        return daemon.Daemon(name, command, self._directory)

    def _write(self, name: str, content: object) -> None:
        draft = self._directory / "draft"
        draft.touch(0o600)
        draft.write_text(json.dumps(content))  # It is YAML too.
        draft.replace(self._directory / name)


def _kill(pids: set[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    waiting.until(
        lambda: not any(map(daemon.start_time, pids)), "processes to die"
    )
