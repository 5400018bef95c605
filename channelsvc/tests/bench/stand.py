"""Guests and a standalone service, for the benchmarks of traffic."""

from collections.abc import Callable, Mapping
import dataclasses
import functools
import time
from typing import Any

import requests

from channelsvc.sandbox import waiting
from channelsvc.sandbox.deployment import Deployment
from channelsvc.sandbox.topology import TenantNetwork
from channelsvc.tests.bench import figures, usage
from channelsvc.tests.bench.figures import Effort


def tenant_network(name: str, guests: int) -> TenantNetwork:
    network = TenantNetwork(name, "alice")
    network.create()
    for number in range(guests):
        network.add_guest(f"10.0.0.{10 + number}")
    return network


class Stand:
    """``channelsvc-standalone`` with its default settings."""

    def __init__(self, effort: Effort, *networks: TenantNetwork) -> None:
        self._networks = networks
        self._service = Deployment(str(effort.directory), networks)
        self._service.start()

    def offer(
        self, protocol: str, port: int, backend: int, **fields: object
    ) -> None:
        """Open a loopback backend on every network, to known instances."""
        channel = {
            "name": f"{protocol}-{port}",
            "protocol": protocol,
            "ports": [port],
            "backends": [{"host": "127.0.0.1", "port": backend}],
            "require": "instance",
        } | fields
        made = self._call("/channels", {"channel": channel})["channel"]
        for network in self._networks:
            binding = {"channel_id": made["id"], "network_id": network.id}
            self._call("/bindings", {"binding": binding})
        waiting.until(
            lambda: all(
                each["status"] == "ACTIVE"
                for each in self._call("/bindings")["bindings"]
            ),
            "every binding to be ACTIVE",
        )

    def pids(self, *parts: str) -> set[int]:
        """Return the processes of ``relay``, ``haproxy`` or both."""
        state = self._service.state_path
        files = (state / part / f"{part}.pid" for part in parts)
        return usage.family(*(int(f.read_text().split()[0]) for f in files))

    def _call(self, path: str, body: object = None) -> Any:
        response = requests.request(
            "POST" if body else "GET",
            f"{self._service.url}/v1{path}",
            json=body,
            headers={"X-Auth-Token": self._service.tokens["admin"]},
            timeout=60,
        )
        if not response.ok:
            raise RuntimeError(f"{path}: {response.text}")
        return response.json()


@dataclasses.dataclass(frozen=True)
class Way:
    """A port that guests dial, and the processes between it and a backend."""

    port: int
    pids: set[int]


@dataclasses.dataclass(frozen=True)
class Race:
    """Each way's samples."""

    per_second: dict[str, list[float]]
    #: Leaves out a way that has no processes.
    per_cpu_second: dict[str, list[float]]

    def cpu_each(self, scale: float = 1) -> dict[str, list[float]]:
        return {
            name: [scale / rate for rate in rates]
            for name, rates in self.per_cpu_second.items()
        }


def race(
    ways: Mapping[str, Way],
    load: Callable[[int, int], float],
    effort: Effort,
) -> Race:
    """Send a load through each way in turn, after a warm-up.

    ``load`` takes a port and seconds, and returns how much work was done.
    """
    seconds = effort.size(3, 1)

    def sample(way: Way) -> tuple[float, float, float]:
        began, cpu = time.monotonic(), usage.cpu_seconds(way.pids)
        work = load(way.port, seconds)
        cpu = usage.cpu_seconds(way.pids) - cpu
        return work, time.monotonic() - began, cpu

    for way in effort.size(list(ways.values()), []):
        load(way.port, 1)
    found = figures.interleave(
        {name: functools.partial(sample, way) for name, way in ways.items()},
        effort.rounds,
    )
    return Race(
        {
            name: [work / wall for work, wall, _ in samples]
            for name, samples in found.items()
        },
        {
            name: [work / cpu for work, _, cpu in samples]
            for name, samples in found.items()
            if ways[name].pids
        },
    )
