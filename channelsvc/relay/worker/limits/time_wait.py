"""Getting back the ports of backend connections that the guest closed first.

Whoever sends the first FIN keeps its port for a minute, in TIME_WAIT. A reset
would avoid that, but a guest's FIN may be a half-close, so it is passed on.

Linux lets a socket that is bound to the same port take a TIME_WAIT entry over,
if the connection used TCP timestamps. With Fast Open such a ``connect`` sends
nothing until the first write. So connecting and closing frees the port.
"""

import collections
from collections.abc import Callable
import contextlib
import mmap
import socket
from socket import IPPROTO_TCP, SOL_SOCKET, SocketType
from typing import NamedTuple

from channelsvc.host import paths
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.event_loop import EventLoop
from channelsvc.relay.worker.limits.accounting import Ceiling

#: How long Linux keeps an entry, with the slack of its timer.
SECONDS = 65
# A worker renews its ports every SECONDS. If it is killed, its sockets may
# spend as long again in FIN_WAIT2, and again in TIME_WAIT.
_LEASE = 3 * SECONDS

_TCP_FASTOPEN_CONNECT = 30
_TCP_FASTOPEN_NO_COOKIE = 34
# From linux/tcp.h: two values of tcpi_state, and a bit of tcpi_options.
_ESTABLISHED, _CLOSE = 1, 7
_TIMESTAMPS = 1
_STREAM = socket.SOCK_STREAM | socket.SOCK_NONBLOCK

#: A guest's address is followed by ``%`` and its network's id.
Address = tuple[str, int]


class HalfClosed(NamedTuple):
    """A backend connection on which the relay sent the first FIN."""

    backend: Address
    #: Its own port, or 0 if that cannot be freed early.
    port: int


def new_port_table() -> "memoryview[float]":
    """Return a time for each port, in memory that forked workers share."""
    return memoryview(mmap.mmap(-1, 8 * 2**16)).cast("d")


class TimeWait:
    """Frees such ports, and charges the guest for each that it cannot."""

    def __init__(
        self, loop: EventLoop, workers: int, ports: "memoryview[float]"
    ) -> None:
        self._loop = loop
        self._workers = workers
        #: Until when one of the relay's sockets on a port has SO_REUSEADDR.
        #: Connections to different backends share ports. A bind beside one
        #: of those must fail, or until that connection ended Linux would
        #: pick the port for no other. So only one at a time gets the option.
        self._reusable_until = ports
        #: The ports on which this worker has such a socket open.
        self._leased: set[int] = set()
        self._renew_at = 0.0
        #: The ports that are left in TIME_WAIT, by backend.
        self.held: dict[Address, Ceiling] = {}
        self._expiry = collections.deque[tuple[float, Address, str, str]]()

    def has_room(self, backend: Address, share: str, guest: str) -> bool:
        """Tell whether a guest may open another connection to a backend."""
        held = self.held.get(backend)
        return (
            held is None
            or not held.used(share)
            or held.has_room(share, guest, 1)
        )

    def prepare(self, sock: SocketType, backend: Address) -> HalfClosed | None:
        """Call before sending a FIN. None means that no port will be held."""
        if backend[0].startswith("127.") or backend[0] == "::1":
            return None  # There, Linux reuses them by itself.
        info = sock.getsockopt(IPPROTO_TCP, socket.TCP_INFO, 8)
        if info[0] != _ESTABLISHED:
            return None
        port = sock.getsockname()[1]
        in_use = self._reusable_until[port] > self._loop.now
        if in_use or not info[5] & _TIMESTAMPS:
            return HalfClosed(backend, 0)
        self._reusable_until[port] = self._loop.now + _LEASE
        self._leased.add(port)
        sock.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return HalfClosed(backend, port)

    def release(
        self,
        sock: SocketType,
        connection: HalfClosed,
        reason: Reason,
        share: str,
        guest: str,
        take_over: Callable[[int], bool] | None = None,
    ) -> None:
        """Call before closing a socket that ``prepare`` gave a result for.

        :param take_over: frees a port, if the socket is in another namespace.
        """
        backend, port = connection
        ended = sock.getsockopt(IPPROTO_TCP, socket.TCP_INFO, 1)[0] == _CLOSE
        if ended and reason != "backend_reset":
            if take_over:
                held = not (port and take_over(port))
            else:
                held = not (port and _take_over(sock.family, port, backend))
        else:
            # A reset leaves no entry. FINs that crossed soon will.
            held = reason == "finished"
        until = self._loop.now + SECONDS if held else 0.0
        if port:
            self._leased.discard(port)
            self._reusable_until[port] = until
        if held:
            if backend not in self.held:
                self.held[backend] = Ceiling(_port_count() // self._workers)
            self.held[backend].charge(share, guest, 1)
            self._expiry.append((until, backend, share, guest))

    def expire(self) -> None:
        """Stop charging for the ports that the kernel has let go.

        Call it regularly, since it also renews the leases of open sockets.
        """
        if self._renew_at <= self._loop.now:
            self._renew_at = self._loop.now + SECONDS
            for port in self._leased:
                self._reusable_until[port] = self._loop.now + _LEASE
        while self._expiry and self._expiry[0][0] <= self._loop.now:
            _, backend, share, guest = self._expiry.popleft()
            held = self.held[backend]
            held.charge(share, guest, -1)
            if held.free == held.capacity:
                del self.held[backend]


def _take_over(family: int, port: int, backend: Address) -> bool:
    try:
        sock = SocketType(family, _STREAM)
    except OSError:
        return False
    return remove_entry(sock, ("", port), backend)


def remove_entry(sock: SocketType, local: Address, peer: Address) -> bool:
    """Use up a new socket on a TIME_WAIT entry; tell whether that went."""
    try:
        sock.setsockopt(IPPROTO_TCP, _TCP_FASTOPEN_CONNECT, 1)
        sock.setsockopt(IPPROTO_TCP, _TCP_FASTOPEN_NO_COOKIE, 1)
        sock.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(local)
        sock.connect(peer)
    except OSError:
        return False
    finally:
        sock.close()
    return True


def _port_count() -> int:
    """Return the size of the host's range of ephemeral ports."""
    first, last = 32768, 60999
    with contextlib.suppress(OSError):
        path = "/proc/sys/net/ipv4/ip_local_port_range"
        first, last = map(int, paths.read(path).split())
    return last - first + 1
