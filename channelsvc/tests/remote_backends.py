"""A machine behind a veth, on which a test starts its backends.

Loopback hides faults that a real link shows: the kernel reuses ports in
TIME_WAIT there, and every address is the host's own.
"""

from collections.abc import Callable
import socket

import fixtures

from channelsvc.sandbox import backends, topology
from channelsvc.tests import daemon

HOST_ADDRESS = "192.0.2.1"
ADDRESS = "192.0.2.2"


class RemoteBackends(fixtures.Fixture):
    """The machine, linked to the test's own sealed namespace.

    It has ``ADDRESS`` and any further addresses of 192.0.2.0/24 that are
    given. To run a program on it, use ``machine.command(...)``.
    """

    def __init__(self, *further_addresses: str) -> None:
        super().__init__()
        self.addresses = (ADDRESS, *further_addresses)
        self.machine = topology.Namespace("backends")

    def _setUp(self) -> None:
        self.addCleanup(self.machine.delete)
        self.machine.create()
        daemon.run(
            *("ip", "link", "add", "services", "up", "type", "veth"),
            *("peer", "name", "eth0", "netns", self.machine.name),
        )
        self.addCleanup(daemon.run, "ip", "link", "delete", "services")
        daemon.run(
            "ip", "address", "add", f"{HOST_ADDRESS}/24", "dev", "services"
        )
        self.machine.ip(
            *(f"address add {each}/24 dev eth0" for each in self.addresses),
            "link set eth0 up",
        )

    def start(
        self,
        make: Callable[[str, str], backends.Backend],
        name: str = "backend",
        address: str = ADDRESS,
    ) -> backends.Backend:
        """Start ``make(name, address)``, such as ``backends.tcp_backend``."""
        with self.machine.entered():
            backend = make(name, address)
        self.addCleanup(backend.stop)
        return backend

    def listen(
        self,
        kind: socket.SocketKind = socket.SOCK_STREAM,
        address: str = ADDRESS,
    ) -> socket.socket:
        """Return a bound socket, for a test that plays the backend itself."""
        with self.machine.entered():
            server = socket.socket(socket.AF_INET, kind)
        self.addCleanup(server.close)
        server.settimeout(20)
        server.bind((address, 0))
        if kind == socket.SOCK_STREAM:
            server.listen(1024)
        return server
