"""Opening a tunnel to a port backend, through each of its hosts in turn."""

from collections.abc import Callable
import errno
import os
import socket
from socket import SocketType
from typing import NamedTuple

from channelsvc.host import ticket
from channelsvc.host.ticket import Result
from channelsvc.relay.api import messages
from channelsvc.relay.event_loop import READABLE
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.upstream.pool import Member

#: The least time between refreshes for one backend, when guests are failing.
REFRESH_SECONDS = 1
#: The same for health checks, which go on failing while a VM is shut off.
CHECK_REFRESH_SECONDS = 15
#: A VM that has moved is silent, so a tunnel this slow asks for a refresh too.
SLOW_SECONDS = 1
#: Added to the other host's time-outs, which are taken to be like ours.
_SLACK_SECONDS = 1
_STREAM = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
_NO_ROUTE = "no host is known that takes tunnels to it"
#: The right host was reached, so neither another nor a refresh would help.
_FINAL = (Result.REFUSED, Result.OVER_LIMIT)
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL)


class Failed(NamedTuple):
    """Why no tunnel opened."""

    detail: str
    #: An errno if this host ran short, which says nothing of the backend.
    shortage: int | None = None


class TunnelOpener:
    """Calls back once, with an open tunnel or with ``Failed``.

    None of the guest's bytes is sent before the tunnel is open, so it can be
    abandoned at any point and begun again.
    """

    def __init__(
        self,
        context: Context,
        member: Member,
        port: int,
        caller: ticket.Caller,
        done: Callable[[SocketType | Failed], None],
        refresh_seconds: float = REFRESH_SECONDS,
    ) -> None:
        self._context, self._loop = context, context.loop
        self._member, self._caller, self._done = member, caller, done
        self._refresh_seconds = refresh_seconds
        backend = member.backend
        self._target = ticket.Target(
            member.scope_id,
            backend.network_id or "",
            backend.port_id or "",
            *member.address(port),
        )
        #: The route being tried is the last.
        self._tried: list[messages.Route] = []
        self._socket: SocketType | None = None
        self._greeting = b""
        self._failure = Failed(_NO_ROUTE)

    def start(self) -> None:
        # The routes are read each time, since a refresh may have added one.
        while route := self._next_route():
            self._tried.append(route)
            if code := self._connect(route):
                self._drop_route(os.strerror(code), code)
            else:
                return
        if not self._failure.shortage:
            self.request_refresh()
        self._done(self._failure)

    def cancel(self) -> None:
        if self._socket is not None and not self._greeting:
            # Or a short time-out would never get past a dead host.
            self._member.demote(self._tried[-1])
        self._close_socket()

    def _next_route(self) -> messages.Route | None:
        routes = self._member.routes(self._target.port)
        return next((x for x in routes if x not in self._tried), None)

    def _connect(self, route: messages.Route) -> int | None:
        """Begin an attempt; return an errno if it has failed already."""
        try:
            sock = SocketType(addresses.family(route.address), _STREAM)
        except OSError as error:
            return error.errno
        self._socket, self._greeting = sock, b""
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        code = sock.connect_ex((route.address, route.port))
        if code not in (0, errno.EINPROGRESS):
            return code
        self._loop.register(sock.fileno(), READABLE, self._on_ready)
        self._expect(sock, self._context.settings.connect_timeout)

        def suspect() -> None:
            if self._socket is sock:
                self.request_refresh()

        self._loop.call_later(SLOW_SECONDS, suspect)
        return None

    def _expect(self, sock: SocketType, seconds: float) -> None:
        """Give the listener some time for its greeting, or for its result."""
        greeted = self._greeted()

        def time_out() -> None:
            if self._socket is sock and self._greeted() == greeted:
                self._drop_route("no answer in time")
                self.start()

        self._loop.call_later(seconds, time_out)

    def _greeted(self) -> bool:
        return len(self._greeting) == ticket.GREETING_BYTES

    def _on_ready(self, events: int) -> None:
        sock = self._socket
        assert sock is not None
        try:
            if not self._greeted():
                self._read_greeting(sock)
                return
            result = ticket.parse_result(sock.recv(ticket.RESULT_BYTES))
        except BlockingIOError:
            return
        except OSError as error:
            self._drop_route(error.strerror or "")
        except ticket.Invalid as error:
            self._drop_route(str(error))
        else:
            if result is Result.OK:
                self._loop.unregister(sock.fileno())
                self._socket = None
                self._done(sock)
                return
            if result in _FINAL:
                self._close_socket()
                self._done(Failed(result.text))
                return
            self._drop_route(result.text)
        self.start()

    def _read_greeting(self, sock: SocketType) -> None:
        part = sock.recv(ticket.GREETING_BYTES - len(self._greeting))
        if not part:
            raise ticket.Invalid("the peer closed the connection")
        self._greeting += part
        if self._greeted():
            key, settings = self._tried[-1].key, self._context.settings
            data = ticket.build(
                self._greeting, key, self._target, self._caller
            )
            if sock.send(data) < len(data):
                raise ticket.Invalid("the ticket could not be sent")
            waits = settings.hold_timeout + settings.connect_timeout
            self._expect(sock, waits + _SLACK_SECONDS)

    def _drop_route(self, detail: str, code: int | None = None) -> None:
        self._close_socket()
        shortage = code if code in _SHORTAGES else None
        # A tenant reads this, so it does not name the host.
        self._failure = Failed(f"tunnel: {detail}", shortage)
        if not shortage:
            self._member.demote(self._tried[-1])

    def request_refresh(self) -> None:
        """Ask where the backend is now, unless that was lately asked."""
        member, now = self._member, self._loop.now
        if now >= member.refreshed_at + self._refresh_seconds:
            member.refreshed_at = now
            request = messages.RefreshRequest(self._target.network_id, now)
            self._context.request_refresh(request)

    def _close_socket(self) -> None:
        if self._socket is not None:
            self._loop.close_socket(self._socket)
            self._socket = None
