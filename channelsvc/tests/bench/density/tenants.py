"""A host's worth of tenant networks, and the guests that dial on them."""

import collections
from collections.abc import Callable, Iterable, Sequence
import contextlib
import os
import secrets
import socket
import time
from typing import NamedTuple
import uuid

from channelsvc.agent.gateway.port_namespace import PortNamespace
from channelsvc.host import netns
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import seal, topology
from channelsvc.tests import daemon
from channelsvc.tests.bench.fleet.layout import METADATA_MAC, Tenancy

GUESTS = 10
TIMEOUT = 60

_SITE, _SITE_MAC = "10.0.0.2", "fa:16:3f:00:00:02"
_FIRST_GUEST = 10
_END = b"\r\n\r\n"
_REQUEST = b"GET / HTTP/1.1\r\nHost: channel" + _END


class NotServed(ConnectionError):
    """The answer was not the backend's, or lacked the caller's identity."""


class Endpoint(NamedTuple):
    """What guests dial."""

    protocol: str
    port: int
    #: Whether the backend must hear of the guest's port, too.
    names_guest: bool = True


class Network:
    """A site, and a veth to the first of its guests.

    The guest's namespace has no name, so that the agent does not see it.
    """

    def __init__(self, project_id: str) -> None:
        self.id = str(uuid.uuid4())
        self.project_id = project_id
        self.site = topology.Namespace(f"site-{self.id}")
        self._ports = [str(uuid.uuid4()) for _ in range(GUESTS)]
        self._instances = [str(uuid.uuid4()) for _ in range(GUESTS)]
        prefix = "fa:16:3e:" + secrets.token_bytes(2).hex(":")
        self._macs = [f"{prefix}:{each:02x}" for each in range(GUESTS)]
        with open("/proc/thread-self/ns/net") as home:  # noqa: SIM117
            with netns.entered(home.fileno()):
                netns.unshare(netns.CLONE_NEWNET)
                self._guest = os.open("/proc/thread-self/ns/net", os.O_RDONLY)

    def wire(self) -> None:
        # The kernel learns 1,024 neighbours in all; fixed ones do not count.
        guest, mac = f"10.0.0.{_FIRST_GUEST}", self._macs[0]
        with self.site.entered():
            _ip(
                "link set lo up",
                f"link add eth0 address {_SITE_MAC} type veth peer name eth0 "
                f"address {mac} netns /proc/{os.getpid()}/fd/{self._guest}",
                *_raise(_SITE, guest, mac),
                f"address add {LINK_LOCAL_IPV4}/32 dev eth0",
            )
        self._route_guest(_SITE_MAC)

    def _route_guest(self, site_mac: str) -> None:
        with netns.entered(self._guest):
            _ip(
                *_raise(f"10.0.0.{_FIRST_GUEST}", _SITE, site_mac),
                f"route add {LINK_LOCAL_IPV4}/32 via {_SITE}",
            )

    def inventory(self) -> dict[str, object]:
        return {
            "id": self.id,
            "name": self.id[:8],
            "project_id": self.project_id,
            "namespace": self.site.name,
            "ports": [
                {
                    "id": self._ports[number],
                    "fixed_ips": [f"10.0.0.{_FIRST_GUEST + number}"],
                    "mac_address": self._macs[number],
                    "instance_id": self._instances[number],
                }
                for number in range(GUESTS)
            ],
        }

    def dial(self, endpoint: Endpoint, also: bytes = b"") -> socket.socket:
        """Return a connection on which the backend has said who called."""
        datagrams = endpoint.protocol == "udp"
        with netns.entered(self._guest):
            sock = socket.socket(
                type=socket.SOCK_DGRAM if datagrams else socket.SOCK_STREAM
            )
        try:
            sock.settimeout(0.2 if datagrams else 10)
            sock.connect((LINK_LOCAL_IPV4, endpoint.port))
            sock.sendall(_REQUEST)
            heard = _answer(sock)
            port_id = self._ports[0] if endpoint.names_guest else ""
            for wanted in (self.id.encode(), port_id.encode(), also):
                if wanted not in heard:
                    raise NotServed(f"no {wanted!r} in {heard!r}")
        except OSError:
            sock.close()
            raise
        return sock


class PluggedNetwork(Network):
    """A network of the stand-in for Neutron, whose site the agent makes.

    Its first guest hangs on the host's end of the site's veth, and so needs
    no switch.
    """

    def __init__(self, tenancy: Tenancy, plugged: PortNamespace) -> None:
        super().__init__(tenancy.project_id)
        self.id = tenancy.id
        self.site = topology.Namespace(plugged.namespace)
        self._veth = plugged.veth
        self._ports = [each.port_id for each in tenancy.guests]
        self._macs = [each.mac for each in tenancy.guests]

    def wire(self) -> None:
        mac = self._macs[0]
        _ip(
            f"link add link {self._veth} name eth0 address {mac} "
            f"netns /proc/{os.getpid()}/fd/{self._guest} type macvlan"
        )
        self.site.ip(
            f"neighbour replace 10.0.0.{_FIRST_GUEST} lladdr {mac} dev eth0 "
            "nud permanent"
        )
        self._route_guest(METADATA_MAC)


def build(count: int, project_id: str) -> list[Network]:
    seal.require()
    networks = [Network(project_id) for _ in range(count)]
    _ip(*(f"netns add {each.site.name}" for each in networks))
    for network in networks:
        network.wire()
    return networks


def await_served(
    networks: Iterable[Network],
    endpoints: Sequence[Endpoint],
    also: bytes = b"",
    check: Callable[[], object] = lambda: None,
) -> None:
    """Return once each network has been answered at each endpoint.

    It goes round the networks, so it ends soon after the last is served in
    whatever order, and rests after refusals, to leave the cores to others.
    ``check`` may raise to end the wait.
    """
    deadline = time.monotonic() + TIMEOUT
    pending = collections.deque((each, list(endpoints)) for each in networks)
    refusals = 0
    while pending:
        network, left = pending.popleft()
        try:
            while left:
                network.dial(left[0], also).close()
                del left[0]
                refusals = 0
        except OSError as error:
            pending.append((network, left))
            refusals += 1
            if refusals >= min(len(pending), 10):
                check()
                time.sleep(0.001 * refusals)
                refusals = 0
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"{len(pending)} networks are not served; at {left[0]} "
                    f"the last met {error!r}"
                ) from None


def await_cut(connections: Iterable[socket.socket]) -> None:
    """Return once the other side has ended each of these."""
    for each in connections:
        with each, contextlib.suppress(ConnectionResetError):
            each.settimeout(TIMEOUT)
            if heard := each.recv(1):
                raise NotServed(f"heard {heard!r} in place of an end")


def _answer(sock: socket.socket) -> bytes:
    heard = b""
    # The backend echoes the request, and a PROXY header begins like its end.
    while b"GET /" not in heard or not heard.endswith(_END):
        if not (more := sock.recv(4096)):
            raise NotServed(f"closed after {heard!r}")
        heard += more
        if heard.startswith((b"HTTP/1.1 4", b"HTTP/1.1 5")):
            raise NotServed(f"answered {heard!r}")
    return heard


def _raise(address: str, neighbour: str, mac: str) -> list[str]:
    return [
        "link set eth0 addrgenmode none",
        "link set eth0 up",
        f"address add {address}/24 dev eth0",
        f"neighbour add {neighbour} lladdr {mac} dev eth0 nud permanent",
    ]


def _ip(*commands: str) -> None:
    daemon.run("ip", "-batch", "-", stdin="\n".join(commands))
