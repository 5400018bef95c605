"""TCP beside HAProxy: bulk transfer and new connections."""

from collections.abc import Iterator
import functools

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox.topology import TenantNetwork
from channelsvc.tests.bench import load, peers
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.bench.traffic import comparison
from channelsvc.tests.bench.traffic.comparison import Contender, Standalone

SINGLE = "single HAProxy"
CONNECTIONS = 64
_IPERF_PORT = 5201


def measure(effort: Effort) -> Iterator[Figure]:
    # Several guests, so that none reaches its default rate limit.
    network = comparison.tenant_network("streams", guests=4)
    service = Standalone(effort, network)
    yield from _bulk(effort, network, service)
    yield from _new_connections(effort, network, service)


def _contenders(
    effort: Effort,
    network: TenantNetwork,
    service: Standalone,
    port: int,
    rules: str,
) -> dict[str, Contender]:
    """Start the peers, on the ports that follow ours."""
    site = network.site
    bind = f"bind {LINK_LOCAL_IPV4}:{port + 1} namespace {site.name}"
    single = peers.haproxy(
        effort.directory, f"single{port}", f"listen tcp\n{bind}\n{rules}"
    )
    return {
        OURS: Contender(port, service.pids("relay")),
        SINGLE: Contender(port + 1, single),
        "HAProxy per network": Contender(
            port + 2, peers.double_hop(effort.directory, site, port + 2, rules)
        ),
    }


def _bulk(
    effort: Effort, network: TenantNetwork, service: Standalone
) -> Iterator[Figure]:
    service.offer("tcp", 7000, _IPERF_PORT)
    contenders = _contenders(
        effort,
        network,
        service,
        7000,
        "option splice-request\noption splice-response\n"
        f"server backend 127.0.0.1:{_IPERF_PORT}",
    )
    contenders["direct"] = Contender(7003, set())

    def gigabytes(download: bool, port: int, seconds: int) -> float:
        direct = port == contenders["direct"].port
        with peers.iperf3(
            effort.directory,
            network.site if direct else None,
            port if direct else _IPERF_PORT,
        ):
            guest = network.guests[0]
            return load.iperf3(guest, port, seconds, download) / 1e9

    for name, download in (("upload", False), ("download", True)):
        transfer = functools.partial(gigabytes, download)
        found = comparison.compare(contenders, transfer, effort)
        yield Figure(
            f"Bulk TCP {name}",
            "GB/s",
            found.per_second,
            Target(at_least=1, peer=SINGLE),
        )
        yield Figure(
            f"Bulk TCP {name}, CPU per GB",
            "s",
            found.cpu_each(),
            Target(at_most=1, peer=SINGLE),
        )


def _new_connections(
    effort: Effort, network: TenantNetwork, service: Standalone
) -> Iterator[Figure]:
    """Each carries a PROXY header, one request and its answer."""
    backend = peers.PROXIED_WEB_PORT
    peers.nginx_backend(effort.directory)
    peers.nginx_backend(effort.directory, network.site, 8003, 8004)
    service.offer("tcp", 8000, backend, proxy_protocol=True)
    contenders = _contenders(
        effort,
        network,
        service,
        8000,
        "option tcp-smart-accept\noption tcp-smart-connect\n"
        f"server backend 127.0.0.1:{backend} send-proxy-v2",
    )
    guest = network.guests[-1]
    for contender in contenders.values():
        load.expect_caller(guest, contender.port, guest.address)
    contenders["direct"] = Contender(8003, set())

    def connections(port: int, seconds: int) -> int:
        url = f"http://{LINK_LOCAL_IPV4}:{port}/"
        return load.wrk(
            network.guests, url, seconds, CONNECTIONS, keep_alive=False
        )

    found = comparison.compare(contenders, connections, effort)
    yield Figure(
        "New TCP connections per CPU second",
        "1/s",
        found.per_cpu_second,
        Target(at_least=1, peer=SINGLE),
    )
    yield Figure("New TCP connections", "1/s", found.per_second)
