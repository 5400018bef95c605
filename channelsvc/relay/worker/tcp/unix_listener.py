"""HAProxy's way to a port backend: a unix socket that leads to a tunnel."""

from collections.abc import Container
import contextlib
import dataclasses
import select
import socket
from socket import SocketType

from channelsvc.host import proxy_v2, ticket
from channelsvc.relay.api import port_backends, snapshot
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.event_loop import READABLE
from channelsvc.relay.worker.admission import policy
from channelsvc.relay.worker.limits import socket_queues
from channelsvc.relay.worker.session import Session
from channelsvc.relay.worker.tcp.connection import (
    Connection,
    connect_to_service,
)
from channelsvc.relay.worker.tcp.listener import TcpListener
from channelsvc.relay.worker.upstream.connector import Connector

_NO_ADDRESS = "0.0.0.0"
_MAX_HEADER_BYTES = 512


class _Anonymous:
    """Admits all. The socket's mode says who may connect."""

    def identify(self, session: Session) -> None:
        session.admit(policy.NETWORK_ONLY, None)

    def release(self, session: Session, refreshed: bool) -> None:
        self.identify(session)

    def review(self, session: Session) -> None:
        pass


class HaproxyConnection(Connection):
    """One of HAProxy's connections, for a guest's or for a health check.

    It begins with a PROXY header. That stays in the socket until the tunnel is
    open, so a relay that takes over meanwhile can read it too.
    """

    __slots__ = ("_caller", "_header_bytes", "_on_behalf_of")

    def __init__(self, listener: TcpListener, sock: SocketType) -> None:
        self._caller = ticket.Caller()
        self._header_bytes, self._on_behalf_of = 0, ""
        peer = _NO_ADDRESS, 0
        super().__init__(
            listener, _Anonymous(), peer, _NO_ADDRESS, None, sock, _AfterHeader
        )

    def caller(self) -> ticket.Caller:
        return self._caller

    def read_header(self) -> bool:
        """Tell whether it has come. HAProxy sends it in one write.

        :raises OSError: if HAProxy has closed, or has sent something else.
        """
        try:
            start = self._socket.recv(_MAX_HEADER_BYTES, socket.MSG_PEEK)
        except BlockingIOError:
            return False
        self._header_bytes = size = proxy_v2.length(start)
        if len(start) < size:
            raise ConnectionResetError
        project_id, port_id, instance_id, self._on_behalf_of = (
            proxy_v2.parse_from_haproxy(start[:size])
        )
        self._caller = ticket.Caller("", project_id, "", port_id, instance_id)
        return True

    def connected(self, sock: SocketType) -> None:
        with contextlib.suppress(OSError):  # The stream finds that too.
            self._socket.recv(self._header_bytes)
        super().connected(sock)

    def end_if_for(self, names: Container[str]) -> None:
        """Hang up on HAProxy. What it has written still goes to the VM."""
        if self._stream is not None and self._on_behalf_of in names:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def save(self) -> tuple[snapshot.Session, list[int]]:
        state, descriptors = super().save()
        name = self._on_behalf_of or None
        return dataclasses.replace(state, on_behalf_of=name), descriptors

    def restore(
        self, state: snapshot.Session, upstream: SocketType | None
    ) -> None:
        self._on_behalf_of = state.on_behalf_of or ""
        super().restore(state, upstream)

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


class _AfterHeader(Connector):
    """Opens the tunnel once HAProxy has said whom it is for."""

    def __init__(self, client: Connection) -> None:
        assert isinstance(client, HaproxyConnection)
        self._client, self._loop = client, client.context.loop
        self._descriptor = client._socket.fileno()

    def start(self) -> None:
        client = self._client
        self.cancel()
        try:
            has_header = client.read_header()
        except OSError:
            client.close("guest_reset")
            return
        if has_header:
            client._connector = connect_to_service(client)
            client._connector.start()
        else:
            self._loop.register(
                self._descriptor,
                READABLE,
                lambda _: client.guarded(self.start),
            )

    def tick(self, now: float) -> None:
        """HAProxy has a time-out of its own, and then closes."""

    def cancel(self) -> None:
        self._loop.unregister(self._descriptor)


class ProbeConnection(HaproxyConnection):
    """Tells HAProxy that the backend accepted a connection, and no more."""

    __slots__ = ()

    def read_header(self) -> bool:
        return True  # It has none.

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
        return self.CONNECTION(self, sock)


class ProbeListener(UnixListener):
    """Accepts HAProxy's TCP health checks of one port backend."""

    __slots__ = ()

    CONNECTION = ProbeConnection
