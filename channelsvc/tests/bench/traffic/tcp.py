"""TCP beside HAProxy: bulk transfer, new connections and latency."""

from collections.abc import Iterator
import functools

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox.topology import TenantNetwork
from channelsvc.tests.bench import backend_host, latency, load, peers
from channelsvc.tests.bench.backend_host import BackendHost
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.bench.traffic import comparison
from channelsvc.tests.bench.traffic.comparison import Contender, Standalone

SINGLE = "single HAProxy"
CONNECTIONS = 64
_IPERF_PORT = 5201


def measure(effort: Effort) -> Iterator[Figure]:
    # Several guests, so that none reaches its default rate limit.
    network = comparison.tenant_network("streams", guests=4)
    backends = BackendHost()
    backends.join(network)
    service = Standalone(effort, network)
    yield from _bulk(effort, network, service, backends)
    yield from _new_connections(effort, network, service, backends)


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
    effort: Effort,
    network: TenantNetwork,
    service: Standalone,
    backends: BackendHost,
) -> Iterator[Figure]:
    service.offer("tcp", 7000, _IPERF_PORT)
    contenders = _contenders(
        effort,
        network,
        service,
        7000,
        "option splice-request\noption splice-response\n"
        f"server backend {backend_host.ADDRESS}:{_IPERF_PORT}",
    )
    contenders["direct"] = comparison.direct(_IPERF_PORT)

    def gigabytes(download: bool, contender: Contender, seconds: int) -> float:
        guest, host, port = network.guests[0], contender.host, contender.port
        with peers.iperf3(effort.directory, backends, _IPERF_PORT):
            return load.iperf3(guest, host, port, seconds, download) / 1e9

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
            Target(at_most=1.15, peer=SINGLE),
        )


def _new_connections(
    effort: Effort,
    network: TenantNetwork,
    service: Standalone,
    backends: BackendHost,
) -> Iterator[Figure]:
    """Each carries a PROXY header, one request and its answer."""
    backend = peers.PROXIED_WEB_PORT
    peers.nginx_backend(effort.directory, backends)
    service.offer("tcp", 8000, backend, proxy_protocol=True)
    contenders = _contenders(
        effort,
        network,
        service,
        8000,
        "option tcp-smart-accept\noption tcp-smart-connect\n"
        f"server backend {backend_host.ADDRESS}:{backend} send-proxy-v2",
    )
    guest = network.guests[-1]
    for contender in contenders.values():
        load.expect_caller(guest, contender.port, guest.address)
    contenders["direct"] = comparison.direct(peers.WEB_PORT)

    def connections(contender: Contender, seconds: int) -> int:
        return load.wrk(
            network.guests,
            contender.url,
            seconds,
            CONNECTIONS,
            keep_alive=False,
        )

    found = comparison.compare(contenders, connections, effort)
    yield Figure(
        "New TCP connections per CPU second",
        "1/s",
        found.per_cpu_second,
        Target(at_least=0.85, peer=SINGLE),
    )
    yield Figure("New TCP connections", "1/s", found.per_second)
    for name, timer, count in (
        ("TCP round trip", latency.kept_open, effort.size(4000, 20)),
        (
            "New TCP connection to first answer",
            latency.newly_opened,
            effort.size(1000, 20),
        ),
    ):
        timed = functools.partial(timer, network.guests, count)
        yield from latency.compare(name, contenders, timed, effort.rounds)
