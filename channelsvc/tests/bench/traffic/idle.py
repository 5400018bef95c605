"""What connections cost the relay while they carry nothing."""

from collections.abc import Iterator
import socket

from channelsvc.sandbox.topology import Guest
from channelsvc.tests.bench import latency, peers, usage
from channelsvc.tests.bench.backend_host import BackendHost
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.bench.traffic import comparison

_PORT = 8000


def _open(guests: list[Guest], count: int) -> list[socket.socket]:
    connections = []
    for number in range(count):
        connections.append(guests[number % len(guests)].connect(_PORT))
        latency.request(connections[-1])
    return connections


def measure(effort: Effort) -> Iterator[Figure]:
    """Take one sample: a second would reuse the memory of the first."""
    count = effort.size(10_000, 200)
    # Enough to stay inside the default limits, and to use every worker.
    networks = [
        comparison.tenant_network(f"idle{number}", guests=1)
        for number in range(effort.size(32, 2))
    ]
    guests = [network.guests[0] for network in networks]
    peers.nginx_backend(effort.directory, BackendHost())
    service = comparison.Standalone(effort, *networks)
    service.offer("tcp", _PORT, peers.PROXIED_WEB_PORT, proxy_protocol=True)
    relay = service.pids("relay")
    for connection in _open(guests, len(guests)):
        connection.close()
    before = usage.pss_bytes(relay)
    connections = _open(guests, count)
    added = usage.pss_bytes(relay) - before
    for connection in connections:
        latency.request(connection)
    yield Figure(
        f"Relay memory for each of {count:,} idle connections",
        "kB",
        {OURS: [added / count / 1000]},
        Target(at_most=2),
    )
