"""The half of the ``metadata`` benchmark that runs inside a test cloud."""

from collections.abc import Iterator, Sequence
import dataclasses
import functools
import time

import psutil

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import topology, waiting
from channelsvc.tests import daemon
from channelsvc.tests.bench import (
    backend_host,
    clouds,
    figures,
    latency,
    load,
    peers,
    usage,
)
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.bench.metadata import shortcut
from channelsvc.tests.cloud.lab import cloud
from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import accounts
from channelsvc.tests.cloud.lab.workloads import guests, tenants

BACKEND_PORT = 9000
METADATA_PORT, CHANNEL_PORT = 80, 8000

#: For both paths. Neutron's agent listens with a backlog of 5, whatever
#: ``metadata_backlog`` says, and with 8 its HAProxy answers some with 503.
CONNECTIONS = 4

#: What takes part in a request, besides the network's HAProxy.
_NEUTRON_SERVICES = {
    "ovs": (
        "neutron-metadata-agent",
        "rabbitmq",
        "neutron-rpc-server",
        "mariadb",
    ),
    "ovn": ("neutron-ovn-metadata-agent",),
}


@dataclasses.dataclass(frozen=True)
class Contender:
    """A port that guests dial, and the processes between it and nginx."""

    port: int
    pids: set[int]
    host: str = LINK_LOCAL_IPV4


@dataclasses.dataclass(frozen=True)
class Sample:
    requests: int
    seconds: float
    cpu_seconds: float
    pss_bytes: int


def _start_backend(effort: Effort, callers: Sequence[guests.Guest]) -> None:
    """Refuse every request that does not name the server that sent it."""
    known = "".join(
        f'"{each.address} {each.instance_id}" 0;' for each in callers
    )
    servers = f"""\
    map_hash_bucket_size 128;
    map "$http_x_forwarded_for $http_x_instance_id$http_x_channel_instance_id"
        $stranger {{ default 1; {known} }}
    server {{
        listen {backend_host.ADDRESS}:{BACKEND_PORT} backlog=4096;
        if ($stranger) {{ return 403; }}
        return 200 "ok\\n";
    }}"""
    peers.nginx_http(
        effort.directory, "backend", servers, backend_host.BackendHost()
    )


def _offer(network: tenants.Network) -> None:
    channel = accounts.user("admin").channel.create(
        "channel",
        name="bench",
        protocol="http",
        ports=[CHANNEL_PORT],
        visibility="public",
        backends=[{"host": backend_host.ADDRESS, "port": BACKEND_PORT}],
    )
    network.owner.channel.create(
        "binding", channel_id=channel["id"], network_id=network.id
    )


def _served(guest: guests.Guest, port: int) -> bool:
    connection = guest.http(port)
    try:
        connection.request("GET", "/")
        return connection.getresponse().read() == b"ok\n"
    finally:
        connection.close()


def _processes(*names: str) -> set[int]:
    pids = []
    for name in names:
        service = cloud.services()[name]
        if not isinstance(service, daemon.Daemon):
            service = service.process
        if not service.pid:
            raise daemon.DaemonError(f"{name} ended:\n{service.log_tail()}")
        pids.append(service.pid)
    return usage.family(*pids)


def _neutron_haproxy(site: topology.Namespace) -> int:
    (pid,) = (
        pid
        for pid in map(
            int, daemon.run("ip", "netns", "pids", site.name).split()
        )
        if psutil.Process(pid).name() == "haproxy"
    )
    return pid


def race(effort: Effort) -> Iterator[Figure]:
    backend = cloud.backend().name
    deployment.start()
    network = tenants.Network(accounts.user("alice"))
    # Several, so that none reaches its default rate limit.
    callers = [
        guests.Guest(f"vm{n}") for n in range(effort.size(CONNECTIONS, 2))
    ]
    for guest in callers:
        network.boot(guest)
    network.await_metadata()
    (site,) = (
        topology.Namespace(name)
        for name in hosts.CONTROLLER.namespaces()
        if name.endswith(network.id)
    )
    shortcut.lay(callers, site)
    _start_backend(effort, callers)
    _offer(network)
    for guest in callers:
        for port in (METADATA_PORT, CHANNEL_PORT):
            waiting.until(
                functools.partial(_served, guest, port),
                f"port {port} to serve {guest.name}",
                daemon.PATIENCE,
            )

    proxy = _neutron_haproxy(site)
    ours = _processes(
        "channelsvc-relay", "channelsvc-haproxy", "channelsvc-agent"
    )
    neutron = f"Neutron, {clouds.TITLES[backend]}"
    contenders = {
        OURS: Contender(CHANNEL_PORT, ours),
        neutron: Contender(
            METADATA_PORT,
            {proxy, *_processes(*_NEUTRON_SERVICES[backend])},
        ),
    }

    def sample(contender: Contender, seconds: int) -> Sample:
        url = f"http://{contender.host}:{contender.port}/"
        packets = sum(map(shortcut.packets, callers))
        began, cpu = time.monotonic(), usage.cpu_seconds(contender.pids)
        requests = load.wrk(callers, url, seconds, CONNECTIONS)
        found = Sample(
            requests,
            time.monotonic() - began,
            usage.cpu_seconds(contender.pids) - cpu,
            usage.pss_bytes([proxy]),
        )
        if sum(map(shortcut.packets, callers)) - packets < requests:
            raise load.LoadFailed("answers came through Open vSwitch")
        return found

    for contender in effort.size(list(contenders.values()), []):
        sample(contender, 2)
    found = figures.interleave(
        {
            name: functools.partial(sample, contender, effort.size(3, 1))
            for name, contender in contenders.items()
        },
        effort.rounds,
    )
    title = f"Beside metadata with {clouds.TITLES[backend]}"
    yield Figure(
        f"{title}, {CONNECTIONS} connections each",
        "requests/s",
        {k: [s.requests / s.seconds for s in v] for k, v in found.items()},
        Target(at_least=100, peer=neutron),
    )
    yield Figure(
        f"{title}, CPU per request",
        "us",
        {
            k: [s.cpu_seconds / s.requests * 1e6 for s in v]
            for k, v in found.items()
        },
    )
    timed = functools.partial(latency.kept_open, callers, effort.size(200, 10))
    yield from latency.compare(
        f"{title}, one request", contenders, timed, effort.rounds
    )
    yield Figure(
        "PSS of Neutron's HAProxy for one network",
        "MB",
        {neutron: [s.pss_bytes / 1e6 for s in found[neutron]]},
    )
