"""A controller and an agent, and the processes that the agent starts."""

from collections.abc import Iterable, Mapping
import contextlib
import json
import os
import pathlib
import shutil
import signal
from typing import Any

from channelsvc.agent.spawn import processes
from channelsvc.sandbox import seal, waiting
from channelsvc.tests import daemon
from channelsvc.tests.bench import controller, usage


class Installation:
    """Default settings, but for static tokens and inventory, and ``spawn``."""

    def __init__(self, directory: pathlib.Path) -> None:
        seal.require()
        self._inventory = directory / "inventory.yaml"
        self._host_state = directory / "host"
        self.write_inventory([])
        self.controller = controller.Controller(
            directory,
            f"[inventory]\ndriver = static\nfile = {self._inventory}\n",
        )
        self.controller.conductor.launch()
        config = directory / "host.conf"
        config.write_text(
            f"[DEFAULT]\nhost = bench\nstate_path = {self._host_state}\n"
            f"transport_url = {self.controller.broker.url}\n"
            "[agent]\nspawn = true\n"
        )
        self.agent = daemon.Daemon(
            "agent", controller.command("agent", config), directory
        )

    def write_inventory(self, networks: Iterable[Mapping[str, Any]]) -> None:
        draft = self._inventory.with_name("draft")
        content = json.dumps({"networks": list(networks)})  # It is YAML too.
        draft.write_text(content)
        draft.replace(self._inventory)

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

    def crash_host(self) -> None:
        """End agent, relay and HAProxy, and remove their files."""
        self.agent.kill()
        _kill(self.family("relay") | self.family("haproxy"))
        if self._host_state.exists():
            shutil.rmtree(self._host_state)


def _kill(pids: set[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    waiting.until(
        lambda: not any(map(daemon.start_time, pids)), "processes to die"
    )
