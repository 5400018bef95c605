"""UDP beside nginx's stream module."""

from collections.abc import Iterator
import functools
import socket

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.tests.bench import backend_host, latency, peers
from channelsvc.tests.bench.backend_host import BackendHost
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.bench.traffic import comparison, datagrams
from channelsvc.tests.bench.traffic.comparison import Contender

_BACKEND_PORT = 9000


def measure(effort: Effort) -> Iterator[Figure]:
    network = comparison.tenant_network("datagrams", guests=4)
    backends = BackendHost()
    backends.join(network)
    # nginx cannot span namespaces, so it gets a veth of its own.
    backends.link(network.site)
    with backends.entered():
        datagrams.echo(backend_host.ADDRESS, _BACKEND_PORT)
    nginx = peers.nginx(
        effort.directory,
        "stream",
        f"""\
stream {{
    server {{
        listen {LINK_LOCAL_IPV4}:8001 udp rcvbuf=2m;
        proxy_pass {backend_host.ADDRESS}:{_BACKEND_PORT};
    }}
}}""",
        network.site,
    )
    service = comparison.Standalone(effort, network)
    service.offer("udp", 8000, _BACKEND_PORT)
    contenders = {
        OURS: Contender(8000, service.pids("relay")),
        "nginx": Contender(8001, nginx),
        "direct": comparison.direct(_BACKEND_PORT),
    }
    exchange = functools.partial(datagrams.exchange, network.guests)
    found = comparison.compare(contenders, exchange, effort)
    yield Figure(
        "UDP packets per CPU second",
        "1/s",
        found.per_cpu_second,
        Target(at_least=0.75, peer="nginx"),
    )
    yield Figure("UDP packets", "1/s", found.per_second)
    timed = functools.partial(
        latency.kept_open,
        network.guests,
        effort.size(4000, 20),
        exchange=datagrams.round_trip,
        kind=socket.SOCK_DGRAM,
    )
    yield from latency.compare(
        "UDP round trip", contenders, timed, effort.rounds
    )
