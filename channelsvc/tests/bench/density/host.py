"""One host that runs the service, and what can be timed on it.

Each network is bound to an http, a tcp and a udp channel, and has ten guests
in the inventory. It counts as served when a guest of its own has dialled each
channel, and the backend has named the network and the guest's port.
"""

from collections.abc import Callable, Sequence
import pathlib
import secrets
import time

from channelsvc.sandbox import waiting
from channelsvc.tests import daemon
from channelsvc.tests.bench import usage
from channelsvc.tests.bench.density import echo, footprint, tenants
from channelsvc.tests.bench.density.installation import Installation
from channelsvc.tests.bench.density.tenants import Endpoint, Network
from channelsvc.tests.deployment import Refused

# UDP follows TCP, which is refused at once while nothing listens.
TCP, UDP, HTTP = (
    Endpoint("tcp", 8081),
    Endpoint("udp", 8082),
    Endpoint("http", 8080),
)
ENDPOINTS = TCP, UDP, HTTP

#: The first networks are this project's, and are bound one by one. All later
#: ones are the other project's, and rules bind them.
SMALL_PROJECT, LARGE_PROJECT = "small", "large"


def channel(endpoint: Endpoint) -> dict[str, object]:
    """Return the channel that leads from an endpoint to the echo backend."""
    port = echo.PORTS[endpoint.protocol]
    return {
        "name": endpoint.protocol,
        "protocol": endpoint.protocol,
        "ports": [endpoint.port],
        "backends": [{"host": echo.HOST, "port": port}],
        "proxy_protocol": endpoint.protocol != "http",
    }


class Host:
    """The service, on ever more networks."""

    def __init__(self, directory: pathlib.Path) -> None:
        self.service = Installation(directory)
        self.service.conductor.launch()
        self._call = self.service.call
        self.networks: list[Network] = []
        self._channels: dict[Endpoint, str] = {}
        self._bindings: dict[tuple[Network, Endpoint], str] = {}

    def offer(self) -> None:
        for endpoint in ENDPOINTS:
            made = self._call("POST", "/channels", channel=channel(endpoint))
            self._channels[endpoint] = channel_id = made["channel"]["id"]
            for project in (SMALL_PROJECT, LARGE_PROJECT):
                self._call("PUT", self._share(endpoint, project))
            rule = {"channel_id": channel_id, "project_ids": [LARGE_PROJECT]}
            self._call("POST", "/rules", rule=rule)

    def grow(self, size: int) -> None:
        self.service.crash_host()
        project = LARGE_PROJECT if self.networks else SMALL_PROJECT
        added = tenants.build(size - len(self.networks), project)
        self.networks += added
        self.service.write_inventory(x.inventory() for x in self.networks)
        waiting.until(
            lambda: self._known(added[-1]),
            "the conductor to read the inventory",
            timeout=240,
        )
        for network in added if project == SMALL_PROJECT else ():
            for endpoint in ENDPOINTS:
                self._bind(network, endpoint)

    def start(self) -> float:
        """Time a start from nothing running until all networks are served."""
        self.service.crash_host()
        return self._until_served(self.service.agent.launch)

    def rebind(self, endpoint: Endpoint) -> tuple[list[float], list[float]]:
        """Time unbinding and binding each network of the small project."""
        cuts, binds = [], []
        for network in self._of(SMALL_PROJECT):
            live = network.dial(endpoint)
            began = time.monotonic()
            binding_id = self._bindings[network, endpoint]
            self._call("DELETE", f"/bindings/{binding_id}")
            tenants.await_cut([live])
            cuts.append(time.monotonic() - began)
            time.sleep(0.1)  # For its report, which is no part of the bind.
            began = time.monotonic()
            self._bind(network, endpoint)
            tenants.await_served([network], [endpoint])
            binds.append(time.monotonic() - began)
            time.sleep(0.1)
        return cuts, binds

    def withdraw(self, project: str) -> float:
        """Time unsharing until a connection on each network is cut."""
        networks = self._of(project)
        live = [each.dial(TCP) for each in networks]
        began = time.monotonic()
        self._call("DELETE", self._share(TCP, project))
        tenants.await_cut(live)
        seconds = time.monotonic() - began
        self._call("PUT", self._share(TCP, project))
        tenants.await_served(networks, [TCP])
        return seconds

    def change_header(self) -> float:
        value = secrets.token_hex(8)
        return self._until_served(
            lambda: self._call(
                "PATCH",
                f"/channels/{self._channels[HTTP]}",
                channel={"http": {"headers": {"X-Changed": value}}},
            ),
            [HTTP],
            value.encode(),
        )

    def crash(self, name: str, endpoints: Sequence[Endpoint]) -> float:
        return self._until_served(lambda: self.service.crash(name), endpoints)

    def memory(self) -> int:
        return footprint.alone_bytes(self.service.host_processes())

    def idle(self, seconds: float) -> float:
        """Return the percentage of a core that the host's processes use."""
        pids = self.service.host_processes()
        began, before = time.monotonic(), usage.cpu_seconds(pids)
        time.sleep(seconds)
        used = usage.cpu_seconds(pids) - before
        if self.service.host_processes() != pids:
            raise daemon.DaemonError("a process came or went while idle")
        return 100 * used / (time.monotonic() - began)

    def settle(self) -> None:
        """Wait until all is reported, and the host has little left to do."""
        for endpoint in ENDPOINTS:
            waiting.until(
                lambda endpoint=endpoint: self._active(endpoint),  # type: ignore[misc]
                f"the {endpoint.protocol} channel to be active",
                tenants.TIMEOUT,
            )
        waiting.until(lambda: self.idle(0.2) < 5, "the host to be quiet")

    def _known(self, network: Network) -> bool:
        try:
            return bool(self._call("GET", f"/networks/{network.id}"))
        except Refused:
            return False

    def _active(self, endpoint: Endpoint) -> bool:
        query = f"channel_id={self._channels[endpoint]}"
        query += f"&network_id={self.networks[-1].id}"
        found = self._call("GET", f"/bindings?{query}")["bindings"]
        return [each["status"] for each in found] == ["ACTIVE"]

    def _until_served(
        self,
        action: Callable[[], object],
        endpoints: Sequence[Endpoint] = ENDPOINTS,
        also: bytes = b"",
    ) -> float:
        began = time.monotonic()
        action()
        tenants.await_served(
            self.networks, endpoints, also, self.service.check_agent
        )
        return time.monotonic() - began

    def _bind(self, network: Network, endpoint: Endpoint) -> None:
        wanted = {
            "channel_id": self._channels[endpoint],
            "network_id": network.id,
        }
        made = self._call("POST", "/bindings", binding=wanted)
        self._bindings[network, endpoint] = made["binding"]["id"]

    def _of(self, project: str) -> list[Network]:
        return [each for each in self.networks if each.project_id == project]

    def _share(self, endpoint: Endpoint, project: str) -> str:
        return f"/channels/{self._channels[endpoint]}/projects/{project}"
