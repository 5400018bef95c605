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
from channelsvc.sandbox import waiting
from channelsvc.tests import daemon
from channelsvc.tests.bench import usage
from channelsvc.tests.bench.controller import Controller

#: The name that a ``Layout`` gives its first host.
HOST = "compute0000"


class Installation(Controller):
    """Default settings, but for static tokens and inventory, and ``spawn``.

    Neither the conductor nor the agent has been started.
    """

    def __init__(
        self,
        directory: pathlib.Path,
        config: str = "",
        agent_options: str = "",
    ) -> None:
        super().__init__(directory, config)
        self._host_state = directory / "host"
        own = directory / "host.conf"
        own.write_text(
            f"[DEFAULT]\nhost = {HOST}\nstate_path = {self._host_state}\n"
            f"[agent]\nspawn = true\n{agent_options}\n"
        )
        self.agent = self.program("agent", f"--config-file={own}")

    def write_inventory(self, networks: Iterable[Mapping[str, Any]]) -> None:
        # JSON is YAML too, and much quicker to write at this size.
        draft = self.inventory_file.with_name("draft")
        draft.write_text(json.dumps({"networks": list(networks)}))
        draft.replace(self.inventory_file)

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
