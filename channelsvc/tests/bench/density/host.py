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
from channelsvc.tests.bench import controller, usage
from channelsvc.tests.bench.density import echo, estate, footprint
from channelsvc.tests.bench.density.estate import Door, Network
from channelsvc.tests.bench.density.installation import Installation

# UDP follows TCP, which is refused at once while nothing listens.
TCP, UDP, HTTP = Door("tcp", 8081), Door("udp", 8082), Door("http", 8080)
DOORS = TCP, UDP, HTTP

#: The first networks are this project's, and are bound one by one. All later
#: ones are the other project's, and rules bind them.
SMALL_PROJECT, LARGE_PROJECT = "small", "large"


class Host:
    """The service, on ever more networks."""

    def __init__(self, directory: pathlib.Path) -> None:
        self.service = Installation(directory)
        self._call = self.service.controller.call
        self.networks: list[Network] = []
        self._channels: dict[Door, str] = {}
        self._bindings: dict[tuple[Network, Door], str] = {}

    def offer(self) -> None:
        for door in DOORS:
            port = echo.PORTS[door.protocol]
            channel = {
                "name": door.protocol,
                "protocol": door.protocol,
                "ports": [door.port],
                "backends": [{"host": echo.HOST, "port": port}],
                "proxy_protocol": door != HTTP,
            }
            made = self._call("POST", "/channels", channel=channel)
            self._channels[door] = channel_id = made["channel"]["id"]
            for project in (SMALL_PROJECT, LARGE_PROJECT):
                self._call("PUT", self._share(door, project))
            rule = {"channel_id": channel_id, "project_ids": [LARGE_PROJECT]}
            self._call("POST", "/rules", rule=rule)

    def grow(self, size: int) -> None:
        self.service.crash_host()
        project = LARGE_PROJECT if self.networks else SMALL_PROJECT
        added = estate.build(size - len(self.networks), project)
        self.networks += added
        self.service.write_inventory(x.inventory() for x in self.networks)
        waiting.until(
            lambda: self._known(added[-1]),
            "the conductor to read the inventory",
            timeout=240,
        )
        for network in added if project == SMALL_PROJECT else ():
            for door in DOORS:
                self._bind(network, door)

    def start(self) -> float:
        """Time a start from nothing running until all networks are served."""
        self.service.crash_host()
        return self._until_served(self.service.agent.launch)

    def rebind(self, door: Door) -> tuple[list[float], list[float]]:
        """Time unbinding and binding each network of the small project."""
        cuts, binds = [], []
        for network in self._of(SMALL_PROJECT):
            live = network.dial(door)
            began = time.monotonic()
            binding_id = self._bindings[network, door]
            self._call("DELETE", f"/bindings/{binding_id}")
            estate.await_cut([live])
            cuts.append(time.monotonic() - began)
            time.sleep(0.1)  # For its report, which is no part of the bind.
            began = time.monotonic()
            self._bind(network, door)
            estate.await_served([network], [door])
            binds.append(time.monotonic() - began)
            time.sleep(0.1)
        return cuts, binds

    def withdraw(self, project: str) -> float:
        """Time unsharing until a connection on each network is cut."""
        networks = self._of(project)
        live = [each.dial(TCP) for each in networks]
        began = time.monotonic()
        self._call("DELETE", self._share(TCP, project))
        estate.await_cut(live)
        seconds = time.monotonic() - began
        self._call("PUT", self._share(TCP, project))
        estate.await_served(networks, [TCP])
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

    def crash(self, name: str, doors: Sequence[Door]) -> float:
        return self._until_served(lambda: self.service.crash(name), doors)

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
        for door in DOORS:
            waiting.until(
                lambda door=door: self._active(door),  # type: ignore[misc]
                f"the {door.protocol} channel to be active",
                estate.PATIENCE,
            )
        waiting.until(lambda: self.idle(0.2) < 5, "the host to be quiet")

    def _known(self, network: Network) -> bool:
        try:
            return bool(self._call("GET", f"/networks/{network.id}"))
        except controller.Refused:
            return False

    def _active(self, door: Door) -> bool:
        query = f"channel_id={self._channels[door]}"
        query += f"&network_id={self.networks[-1].id}"
        found = self._call("GET", f"/bindings?{query}")["bindings"]
        return [each["status"] for each in found] == ["ACTIVE"]

    def _until_served(
        self,
        action: Callable[[], object],
        doors: Sequence[Door] = DOORS,
        also: bytes = b"",
    ) -> float:
        began = time.monotonic()
        action()
        estate.await_served(
            self.networks, doors, also, self.service.check_agent
        )
        return time.monotonic() - began

    def _bind(self, network: Network, door: Door) -> None:
        wanted = {"channel_id": self._channels[door], "network_id": network.id}
        made = self._call("POST", "/bindings", binding=wanted)
        self._bindings[network, door] = made["binding"]["id"]

    def _of(self, project: str) -> list[Network]:
        return [each for each in self.networks if each.project_id == project]

    def _share(self, door: Door, project: str) -> str:
        return f"/channels/{self._channels[door]}/projects/{project}"
