"""HAProxy's way to a port backend: a unix socket that leads to a tunnel."""

import contextlib
import select
import socket
from socket import SocketType

from channelsvc.host import ticket
from channelsvc.relay.api import port_backends
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker.admission import policy
from channelsvc.relay.worker.limits import socket_queues
from channelsvc.relay.worker.session import Session
from channelsvc.relay.worker.tcp.connection import Connection
from channelsvc.relay.worker.tcp.listener import TcpListener

_NO_ADDRESS = "0.0.0.0"


class _Anonymous:
    """Admits all. The socket's mode says who may connect."""

    def identify(self, session: Session) -> None:
        session.admit(policy.NETWORK_ONLY, None)

    def release(self, session: Session, refreshed: bool) -> None:
        self.identify(session)

    def review(self, session: Session) -> None:
        pass


class HaproxyConnection(Connection):
    """One of HAProxy's connections, which any guest's requests may use."""

    __slots__ = ()

    def caller(self) -> ticket.Caller:
        return ticket.Caller()

    def before_first_fin(self) -> None:
        super().before_first_fin()
        self.tick_soon()

    def _tick(self, now: float) -> None:
        super()._tick(now)
        stream = self._stream
        if stream is None or stream.guest.state != "finished":
            return
        # A unix socket has no reset, so a backend that ignores a FIN would
        # never learn that HAProxy has given up on it.
        sent = not socket_queues.measure(stream.upstream.socket).unsent
        if sent and stream.upstream.state != "finished" and self._hung_up():
            self.close("guest_reset")
        else:
            self.tick_soon()

    def _hung_up(self) -> bool:
        poller = select.poll()
        poller.register(self._socket, select.POLLHUP)
        return bool(poller.poll(0))

    def _log_access(self, reason: Reason, received: int, sent: int) -> None:
        """Write none: the guest's own connection has its record."""


class ProbeConnection(HaproxyConnection):
    """Tells HAProxy that the backend accepted a connection, and no more."""

    __slots__ = ()

    def connected(self, sock: SocketType) -> None:
        # It closes first, and must not keep its port in TIME_WAIT.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, -1)
        sock.close()
        with contextlib.suppress(OSError):
            self._socket.send(port_backends.PROBE_ANSWER)
        self.close("finished")


class UnixListener(TcpListener):
    """Accepts HAProxy's connections to one port backend."""

    __slots__ = ()

    CONNECTION = HaproxyConnection

    def _address(self) -> tuple[str, int]:
        return _NO_ADDRESS, 0

    def _identify(self, sock: SocketType, source: tuple[str, int]) -> None:
        self._connection(self._address(), _NO_ADDRESS, None, sock).identify()

    def _connection(
        self,
        source: tuple[str, int],
        dialled: str,
        mac: bytes | None,
        sock: SocketType,
    ) -> Connection:
        return self.CONNECTION(self, _Anonymous(), source, dialled, mac, sock)


class ProbeListener(UnixListener):
    """Accepts HAProxy's TCP health checks of one port backend."""

    __slots__ = ()

    CONNECTION = ProbeConnection
