"""Connections into guests: opening, bulk transfer, unbinding, scraping."""

from collections.abc import Callable, Iterator
import contextlib
import functools
import ipaddress
import json
import socket
import statistics
import threading
import time
import urllib.parse
import uuid

import requests

from channelsvc.sandbox import waiting
from channelsvc.sandbox.topology import DEVICE, TenantNetwork
from channelsvc.tests import daemon
from channelsvc.tests.bench import figures, load, peers, usage
from channelsvc.tests.bench.density import tenants
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.bench.traffic import comparison
from channelsvc.tests.bench.traffic.comparison import Contender, Standalone

CHAINED = "two HAProxys"
_LOOPBACK = "127.0.0.1"
_PROXY_PORT, _HAPROXY_PORT, _PROMETHEUS_PORT = 7100, 7101, 7110
_BULK_PORT, _HELD_PORT, _WEB_PORT = 5201, 5202, 9100
_CHUNK_BYTES = 2**20
#: About what a node_exporter sends, once it has compressed its page.
_PAGE_BYTES = 16 * 1024
#: How long Prometheus has to find every target, and to scrape it once.
_START_SECONDS = 90
_FLEET = ipaddress.ip_network("10.0.128.0/17")


class FleetNetwork(TenantNetwork):
    """A network whose one guest answers at the address of every port."""

    def __init__(self, name: str, size: int) -> None:
        super().__init__(name, "alice", "10.0.0.0/16")
        self.create()
        guest = self.add_guest("10.0.0.10")
        self._ports = [
            guest.inventory()
            | {
                "id": str(uuid.uuid4()),
                "instance_id": str(uuid.uuid4()),
                "fixed_ips": [str(_FLEET[number])],
            }
            for number in range(1, size)
        ]
        guest.ip(f"route add local {_FLEET} dev lo")
        # One kernel has room for 1,024 neighbours that it has to learn.
        self.site.ip(
            *(
                f"neigh add {_FLEET[number]} lladdr {guest.mac} dev {DEVICE}"
                for number in range(1, size)
            )
        )

    def inventory(self) -> dict[str, object]:
        own = [guest.inventory() for guest in self.guests]
        return super().inventory() | {"ports": own + self._ports}


class Rig:
    """A standalone, and a proxy beside it whose CPU can be told apart."""

    def __init__(self, effort: Effort, networks: list[FleetNetwork]) -> None:
        self.effort = effort
        self.network, self.guest = networks[0], networks[0].guests[0]
        self.service = service = Standalone(effort, *networks)
        self.token = service.tokens["admin"]
        for port in _BULK_PORT, _WEB_PORT:
            service.offer("tcp", port, None, direction="inbound")
        settings = effort.directory / "proxy.conf"
        settings.write_text(
            "[DEFAULT]\ntransport_url = kombu+memory:///\n"
            f"[api]\nauth_strategy = static\n[proxy]\nport = {_PROXY_PORT}\n"
            "[database]\nconnection = "
            f"sqlite:///{service.state_path}/channelsvc.sqlite\n"
        )
        proxy = service.program(
            "proxy",
            f"--config-file={settings}",
            ready=lambda: daemon.listening(_LOOPBACK, _PROXY_PORT),
        )
        proxy.start()
        self.proxy_pids = {proxy.pid}
        #: Every process between a caller and a guest.
        self.path_pids = self.proxy_pids | service.pids("relay")
        page = effort.directory / "metrics"
        page.write_text(f"# {'x' * _PAGE_BYTES}\nnode_load1 0.5\n")
        servers = f"""server {{
            listen {_WEB_PORT} backlog=4096;
            root {effort.directory};
            default_type "text/plain; version=0.0.4";
        }}"""
        for each in networks:
            peers.nginx_http(
                effort.directory, each.name, servers, each.guests[0]
            )

    def through_proxy(self, port: int) -> socket.socket:
        sock = socket.create_connection((_LOOPBACK, _PROXY_PORT))
        target = f"{self.guest.instance_id}:{port}"
        sock.sendall(
            f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
            f"Proxy-Authorization: Bearer {self.token}\r\n\r\n".encode()
        )
        if not (answer := sock.recv(4096)).startswith(b"HTTP/1.1 200"):
            raise load.LoadFailed(answer)
        return sock


def measure(effort: Effort) -> Iterator[Figure]:
    count, size = effort.size((20, 500), (2, 5))
    networks = [FleetNetwork(f"fleet{each}", size) for each in range(count)]
    rig = Rig(effort, networks)
    yield from _opening(rig)
    yield from _bulk(rig)
    yield from _unbinding(rig)
    yield from _scraping(rig, count * size)


def _opening(rig: Rig) -> Iterator[Figure]:
    count, cpu = rig.effort.size(200, 5), []

    def milliseconds(dial: Callable[[], socket.socket]) -> float:
        samples = []
        for _ in range(count):
            began = time.perf_counter()
            with dial():
                samples.append(1000 * (time.perf_counter() - began))
        return statistics.median(samples)

    def direct() -> float:
        address = rig.guest.address, _WEB_PORT
        with rig.network.site.entered():
            return milliseconds(lambda: socket.create_connection(address))

    def proxied() -> float:
        before = usage.cpu_seconds(rig.path_pids)
        median = milliseconds(lambda: rig.through_proxy(_WEB_PORT))
        cpu.append(1000 * (usage.cpu_seconds(rig.path_pids) - before) / count)
        return median

    found = figures.interleave(
        {OURS: proxied, "direct": direct}, rig.effort.rounds
    )
    added = [x - y for x, y in zip(found[OURS], found["direct"], strict=True)]
    yield Figure("Opening a connection to a guest", "ms", found)
    yield Figure(
        "Opening, added to a direct one",
        "ms",
        {OURS: added},
        Target(at_most=10),
    )
    yield Figure("Opening and closing, CPU", "ms", {OURS: cpu})


def _pump(sock: socket.socket, sending: bool, seconds: float) -> int:
    """Send or discard bytes for a while, and return how many."""
    chunk, total = bytearray(_CHUNK_BYTES), 0
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if sending:
            size = sock.send(chunk)
        elif not (size := sock.recv_into(chunk, 0, socket.MSG_TRUNC)):
            break
        total += size
    return total


def _serve_bulk(listener: socket.socket) -> None:
    """Send to a client that says "d", and read from any other."""
    while True:
        sock, _ = listener.accept()
        with sock, contextlib.suppress(OSError):
            _pump(sock, sock.recv(1) == b"d", 60)


def _bulk(rig: Rig) -> Iterator[Figure]:
    with rig.guest.entered():
        listener = socket.create_server(("", _BULK_PORT))
    threading.Thread(target=_serve_bulk, args=[listener], daemon=True).start()
    hops = {
        _HAPROXY_PORT: f"{_LOOPBACK}:{_HAPROXY_PORT + 1}",
        _HAPROXY_PORT + 1: f"{rig.guest.address}:{_BULK_PORT} "
        f"namespace {rig.network.site.name}",
    }
    chained = set()
    for port, server in hops.items():
        chained |= peers.haproxy(
            rig.effort.directory,
            f"hop{port}",
            f"listen tcp\nbind {_LOOPBACK}:{port}\noption splice-request\n"
            f"option splice-response\nserver next {server}",
        )
    contenders = {
        OURS: Contender(_PROXY_PORT, rig.path_pids),
        CHAINED: Contender(_HAPROXY_PORT, chained),
    }

    def gigabytes(download: bool, contender: Contender, seconds: int) -> float:
        port = contender.port
        with (
            rig.through_proxy(_BULK_PORT)
            if port == _PROXY_PORT
            else socket.create_connection((_LOOPBACK, port))
        ) as sock:
            sock.sendall(b"d" if download else b"u")
            if not (passed := _pump(sock, not download, seconds)):
                raise load.LoadFailed(f"port {port} carried nothing")
            return passed / 1e9

    for name, download in ("to", False), ("from", True):
        transfer = functools.partial(gigabytes, download)
        found = comparison.compare(contenders, transfer, rig.effort)
        yield Figure(
            f"Bulk TCP {name} a guest",
            "GB/s",
            found.per_second,
            Target(at_least=0.8, peer=CHAINED),
        )
        yield Figure(
            f"Bulk TCP {name} a guest, CPU per GB", "s", found.cpu_each()
        )


def _unbinding(rig: Rig) -> Iterator[Figure]:
    """Time from the request to unbind until both ends have lost each other."""
    service = rig.service
    with rig.guest.entered():
        listener = socket.create_server(("", _HELD_PORT))
    listener.settimeout(daemon.PATIENCE)
    channel_id = service.offer("tcp", _HELD_PORT, None, direction="inbound")
    wanted = {"channel_id": channel_id, "network_id": rig.network.id}
    listing = f"/bindings?{urllib.parse.urlencode(wanted)}"
    seconds = []
    for _ in range(rig.effort.size(4, 1) * rig.effort.rounds):
        [binding] = service.call("GET", listing)["bindings"]
        caller = rig.through_proxy(_HELD_PORT)
        guest, _ = listener.accept()
        guest.sendall(b"!")
        if caller.recv(1) != b"!":
            raise load.LoadFailed("the connection ended before the unbind")
        began = time.monotonic()
        service.call("DELETE", f"/bindings/{binding['id']}")
        tenants.await_cut([caller, guest])
        seconds.append(time.monotonic() - began)
        service.call("POST", "/bindings", "1.1", binding=wanted)
        service.await_active()
    name = "Unbind to inbound connection cut"
    yield Figure(name, "s", {OURS: seconds}, Target(at_most=2))


def _scraping(rig: Rig, targets: int) -> Iterator[Figure]:
    """A stock Prometheus discovers the targets, and scrapes them all."""
    effort, interval = rig.effort, rig.effort.size(30, 1)
    proxy = f"{_LOOPBACK}:{_PROXY_PORT}"
    discovery = {
        "url": f"http://{proxy}/v1/channels/tcp-{_WEB_PORT}/prometheus",
        # Here, Prometheus 2.42 has no default for the type.
        "authorization": {"type": "Bearer", "credentials": rig.token},
    }
    job = {
        "job_name": "node",
        "scrape_interval": f"{interval}s",
        "proxy_url": f"http://prometheus:{rig.token}@{proxy}",
        "http_sd_configs": [discovery],
    }
    settings = effort.directory / "prometheus.json"
    settings.write_text(json.dumps({"scrape_configs": [job]}))
    command = [
        *("prometheus", f"--config.file={settings}"),
        f"--storage.tsdb.path={effort.directory}/series",
        f"--web.listen-address={_LOOPBACK}:{_PROMETHEUS_PORT}",
    ]

    def total(query: str) -> float:
        answer = requests.get(
            f"http://{_LOOPBACK}:{_PROMETHEUS_PORT}/api/v1/query",
            {"query": f"sum({query})"},
            timeout=60,
        )
        rows = answer.json()["data"]["result"] if answer.ok else []
        return float(rows[0]["value"][1]) if rows else 0

    def all_up() -> bool:
        time.sleep(1)  # The query is dear, and shares the cores.
        return total("up") == targets

    cpu = functools.partial(usage.cpu_seconds, rig.proxy_pids)
    began, before = time.monotonic(), cpu()
    daemon.Daemon("prometheus", command, effort.directory).start()
    with contextlib.suppress(TimeoutError):  # Then the figures show a miss.
        waiting.until(all_up, "every target to be up", _START_SECONDS)
    first = (cpu() - before) / (time.monotonic() - began)
    cores, up, each = [], [], []
    for _ in range(effort.rounds):
        began, before = time.monotonic(), cpu()
        time.sleep(interval)
        used = cpu() - before
        cores.append(used / (time.monotonic() - began))
        up.append(total("up"))
        each.append(1000 * used / max(up[-1], 1))
    if effort.quick and not any(up):  # At full size, that is a miss.
        raise load.LoadFailed("Prometheus scraped no target")
    name = f"Scraping {targets:,} targets every {interval} s"
    one_core = Target(at_most=1)
    yield Figure(
        f"{name}, up", "targets", {OURS: up}, Target(at_least=targets)
    )
    yield Figure(f"{name}, proxy", "cores", {OURS: cores}, one_core)
    yield Figure("The proxy's CPU for each target up", "ms", {OURS: each})
    yield Figure(
        "The proxy while Prometheus starts", "cores", {OURS: [first]}, one_core
    )
