"""Connecting upstream: to each backend in turn, or to a local service."""

import abc
import errno
import os
import socket
from socket import SOL_SOCKET, SocketType
from typing import Protocol

from channelsvc.host import ticket
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.event_loop import WRITABLE
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.upstream.pool import Failure, Member
from channelsvc.relay.worker.upstream.tunnel import Failed, TunnelOpener

_STREAM = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
_LOCAL_RETRY_SECONDS = 0.05


class Client(Protocol):
    """The connection that is waiting for an upstream."""

    context: Context

    def connected(self, sock: SocketType) -> None:
        """Take the socket, which the loop may still be watching."""

    def close(self, reason: Reason) -> None: ...

    def fail(self) -> None: ...


class BackendClient(Client, Protocol):
    """A client whose upstream may be at the end of a tunnel."""

    def caller(self) -> ticket.Caller: ...


class Connector(abc.ABC):
    """Makes one upstream connection, and then tells its client."""

    #: The backend being tried, and the socket that is connecting to it.
    member: Member | None = None
    socket: SocketType | None = None

    @abc.abstractmethod
    def start(self) -> None:
        """Begin. It ends in the client's ``connected`` or ``close``."""

    @abc.abstractmethod
    def tick(self, now: float) -> None:
        """Give up an attempt that has timed out."""

    @abc.abstractmethod
    def cancel(self) -> None:
        """Stop, because the client has closed."""


def socket_error_reason(error: OSError) -> Reason:
    """Return the reason to report when a socket cannot be created."""
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return "descriptor_ceiling"
    return "backend_unreachable"


def acknowledge(sock: SocketType) -> None:
    """Send the last ACK of a backend's handshake, if no data has carried it.

    Otherwise a backend that speaks first would wait 200 ms for it, and one
    that answers in two writes 40 ms for a delayed acknowledgement.
    """
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


class BackendConnector(Connector):
    """Tries backends until one accepts."""

    def __init__(
        self,
        client: BackendClient,
        order: list[Member],
        port: int,
        binding_id: str,
    ) -> None:
        self._binding_id = binding_id
        self._client = client
        self._untried = order
        self._port = port
        self._deadline = 0.0
        #: Not in ``socket``, so a handover begins the tunnel anew.
        self._tunnel: TunnelOpener | None = None

    def start(self, reason: Reason = "backend_unreachable") -> None:
        while self._untried:
            self.member = member = self._untried.pop(0)
            if member.backend.drain:  # While another was being tried.
                continue
            if member.backend.port_id:
                self._open_tunnel(member)
                return
            address = member.address(self._port)
            try:
                sock = SocketType(addresses.family(address[0]), _STREAM)
            except OSError as error:
                reason = socket_error_reason(error)
                continue
            self.socket = sock
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # The first bytes can carry the handshake's last packet.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
            code = sock.connect_ex(address)
            if code == errno.EINPROGRESS:
                self.wait(member, sock)
                return
            if self._finish_attempt(code):
                return
        self._client.close(reason)

    def wait(self, member: Member, sock: SocketType) -> None:
        """Wait for a connect that is under way."""
        context = self._client.context
        self.member, self.socket = member, sock
        self._deadline = context.loop.now + context.settings.connect_timeout
        context.loop.register(sock.fileno(), WRITABLE, self._on_ready)

    def tick(self, now: float) -> None:
        if self.socket is not None and now >= self._deadline:
            self._finish_attempt(errno.ETIMEDOUT)
            self.start()

    def cancel(self) -> None:
        self._untried = []
        if self._tunnel is not None:
            self._tunnel.cancel()
        self._close_socket()

    def _open_tunnel(self, member: Member) -> None:
        client = self._client
        self._tunnel = TunnelOpener(
            client.context,
            member,
            self._port,
            client.caller(),
            self._on_tunnel,
        )
        self._tunnel.start()

    def _on_tunnel(self, outcome: SocketType | Failed) -> None:
        self._tunnel = None
        try:
            if not isinstance(outcome, Failed):
                self.socket = outcome
                self._finish_attempt(0)
            elif outcome.shortage:
                self.start(socket_error_reason(OSError(outcome.shortage, "")))
            else:
                self._note_failure(outcome.detail)
                self.start()
        except Exception:
            self._client.fail()

    def _on_ready(self, events: int) -> None:
        assert self.socket is not None
        try:
            code = 0
            if events != WRITABLE:
                code = self.socket.getsockopt(SOL_SOCKET, socket.SO_ERROR)
            if not self._finish_attempt(code):
                self.start()
        except Exception:
            self._client.fail()

    def _finish_attempt(self, code: int) -> bool:
        """Act on an attempt's outcome, and tell whether it was the last."""
        assert self.member is not None and self.socket is not None
        service, now = ("tcp", self._port), self._client.context.loop.now
        if code in (0, errno.ECONNRESET, errno.EPIPE):
            self.member.observed.answered(now)
        if code == 0:
            self.member.failures.pop(service, None)
            sock, self.socket = self.socket, None
            self._client.connected(sock)
            return True
        if code in (errno.ECONNRESET, errno.EPIPE):
            # It accepted and then reset. It is alive, so try no other.
            self._client.close("backend_reset")
            return True
        if code != errno.EADDRNOTAVAIL:  # We ran out of ports; not its fault.
            self._note_failure(os.strerror(code))
        self._close_socket()
        return False

    def _note_failure(self, detail: str) -> None:
        assert self.member is not None
        service, now = ("tcp", self._port), self._client.context.loop.now
        self.member.failures[service] = Failure(now, detail)
        self.member.observed.failed(service, self._binding_id, now)

    def _close_socket(self) -> None:
        if self.socket is not None:
            self._client.context.loop.close_socket(self.socket)
            self.socket = None


class LocalConnector(Connector):
    """Connects to HAProxy or the bridge, retrying while they restart."""

    def __init__(self, client: Client, path: str) -> None:
        context = client.context
        self._client: Client | None = client
        self._path = path
        self._deadline = context.loop.now + context.settings.connect_timeout

    def start(self) -> None:
        client = self._client
        if client is None:
            return
        try:
            sock = SocketType(socket.AF_UNIX, _STREAM)
        except OSError as error:
            client.close(socket_error_reason(error))
            return
        if sock.connect_ex(self._path) == 0:
            client.connected(sock)
        else:
            sock.close()
            client.context.loop.call_later(_LOCAL_RETRY_SECONDS, self.start)

    def tick(self, now: float) -> None:
        if self._client is not None and now >= self._deadline:
            self._client.close("backend_unreachable")

    def cancel(self) -> None:
        self._client = None
