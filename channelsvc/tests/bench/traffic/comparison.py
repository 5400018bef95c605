"""Guests and a standalone service, for the benchmarks of traffic."""

from collections.abc import Callable, Mapping
import dataclasses
import functools
import time

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import waiting
from channelsvc.sandbox.topology import TenantNetwork
from channelsvc.tests import daemon
from channelsvc.tests.bench import backend_host, figures, usage
from channelsvc.tests.bench.figures import Effort
from channelsvc.tests.deployment import Deployment


def tenant_network(name: str, guests: int) -> TenantNetwork:
    network = TenantNetwork(name, "alice")
    network.create()
    for number in range(guests):
        network.add_guest(f"10.0.0.{10 + number}")
    return network


class Standalone(Deployment):
    """``channelsvc-standalone`` with its default settings."""

    def __init__(self, effort: Effort, *networks: TenantNetwork) -> None:
        super().__init__(effort.directory, networks)
        self._networks = networks
        self.start()

    def offer(
        self, protocol: str, port: int, backend: int | None, **fields: object
    ) -> str:
        """Open a port of ``BackendHost`` on every network, to known instances.

        An inbound channel has no backend. Return the channel's id.
        """
        channel = {
            "name": f"{protocol}-{port}",
            "protocol": protocol,
            "ports": [port],
        } | fields
        if backend:
            channel["backends"] = [
                {"host": backend_host.ADDRESS, "port": backend}
            ]
            channel.setdefault("require", "instance")
        made = self.call("POST", "/channels", "1.1", channel=channel)[
            "channel"
        ]
        for network in self._networks:
            binding = {"channel_id": made["id"], "network_id": network.id}
            self.call("POST", "/bindings", "1.1", binding=binding)
        self.await_active()
        return str(made["id"])

    def await_active(self) -> None:
        waiting.until(
            lambda: all(
                each["status"] == "ACTIVE"
                for each in self.call("GET", "/bindings")["bindings"]
            ),
            "every binding to be ACTIVE",
            daemon.PATIENCE,
        )

    def pids(self, *parts: str) -> set[int]:
        """Return the processes of ``relay``, ``haproxy`` or both."""
        return usage.family(*map(self.pid_of, parts))


@dataclasses.dataclass(frozen=True)
class Contender:
    """A port that guests dial, and the processes between it and a backend."""

    port: int
    pids: set[int]
    host: str = LINK_LOCAL_IPV4

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}/"


def direct(port: int) -> Contender:
    """Return a backend's own port, for a network that its host has joined."""
    return Contender(port, set(), backend_host.ADDRESS)


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Each contender's samples."""

    per_second: dict[str, list[float]]
    #: Leaves out a contender that has no processes.
    per_cpu_second: dict[str, list[float]]

    def cpu_each(self, scale: float = 1) -> dict[str, list[float]]:
        return {
            name: [scale / rate for rate in rates]
            for name, rates in self.per_cpu_second.items()
        }


def compare(
    contenders: Mapping[str, Contender],
    load: Callable[[Contender, int], float],
    effort: Effort,
) -> Comparison:
    """Send a load through each contender in turn, after a warm-up.

    ``load`` takes a contender and seconds, and returns how much work was done.
    """
    seconds = effort.size(3, 1)

    def sample(contender: Contender) -> tuple[float, float, float]:
        began, cpu = time.monotonic(), usage.cpu_seconds(contender.pids)
        work = load(contender, seconds)
        cpu = usage.cpu_seconds(contender.pids) - cpu
        return work, time.monotonic() - began, cpu

    for contender in effort.size(list(contenders.values()), []):
        load(contender, 1)
    found = figures.interleave(
        {
            name: functools.partial(sample, contender)
            for name, contender in contenders.items()
        },
        effort.rounds,
    )
    return Comparison(
        {
            name: [work / wall for work, wall, _ in samples]
            for name, samples in found.items()
        },
        {
            name: [work / cpu for work, _, cpu in samples]
            for name, samples in found.items()
            if contenders[name].pids
        },
    )
