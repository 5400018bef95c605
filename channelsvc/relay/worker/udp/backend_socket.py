"""A flow's socket to its backend, and failing over to another backend."""

from collections.abc import Callable
import contextlib
from dataclasses import dataclass
import errno
import os
import socket
from socket import SocketType
import struct

from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.event_loop import FAILED, READABLE
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.listener import BATCH
from channelsvc.relay.worker.session import Session
from channelsvc.relay.worker.upstream import connector
from channelsvc.relay.worker.upstream.pool import Failure, Member

MAX_DATAGRAM = 65535
#: A flow that was never answered tries another backend this often.
UNANSWERED_SECONDS = 20
#: Probes further apart than this may take over 30 s to find a backend dead.
MAX_TIMELY_INTERVAL = 14
#: The last datagram is kept, to be sent again elsewhere, up to this size.
MAX_RESENT_BYTES = 1500

#: After a move, answers from the last few backends still pass for so long.
PREVIOUS_SECONDS = 5
MAX_PREVIOUS = 4

_DATAGRAM = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
# Without IP_RECVERR, Linux does not report "host unreachable".
_RECEIVE_ERRORS = {
    socket.AF_INET: (socket.IPPROTO_IP, 11),
    socket.AF_INET6: (socket.IPPROTO_IPV6, 25),
}


@dataclass(slots=True)
class BackendSocket:
    """Sends to the flow's ``member``, and hands its replies to a callback."""

    _flow: Session
    _on_reply: Callable[[bytes], None]
    _previous: tuple[SocketType, ...] = ()
    _last: bytes | None = None
    #: None once the backend has answered.
    _silent_since: float | None = None
    socket: SocketType | None = None

    def choose(self) -> None:
        """Connect to the best backend, or end the flow if there is none."""
        self._move(self._order())

    def descriptors(self) -> list[int]:
        """Return the socket in use, if any, and then the previous ones."""
        sockets = (self.socket, *self._previous)
        return [each.fileno() for each in sockets if each is not None]

    def restore(self, sockets: list[SocketType], answered: bool) -> None:
        """Restore what ``descriptors`` returned in another process."""
        if sockets:
            self._attach(sockets[0])
        for sock in sockets[1:]:
            self._keep_previous(sock)
        if answered:
            self._silent_since = None

    def close(self) -> None:
        if self.socket is not None:
            self._flow.context.loop.close_socket(self.socket)
            self.socket = None
        for sock in self._previous:
            self._close_previous(sock)

    def send(self, data: bytes, again: bool = True) -> bool:
        """Send a datagram, or count why it is dropped."""
        if self.socket is None:
            return False
        try:
            self.socket.send(data)
        except OSError as error:
            reason = _drop_reason(error.errno)
            if reason == "backend_unreachable" and again:
                # The error is about an earlier datagram.
                self._backend_failed(error.errno or 0)
                return self.send(data, again=False)
            self._flow.binding.count_refused(reason)
            return False
        flow = self._flow
        assert flow.member is not None
        flow.member.observed.sent(
            flow.listener.port, flow.binding.id, flow.active_at
        )
        self._last = data if len(data) <= MAX_RESENT_BYTES else None
        return True

    def check_failover(self, now: float) -> None:
        """Move to another backend if this one is unhealthy or silent."""
        member = self._flow.member
        channel = self._flow.binding.channel.settings
        assert member is not None
        candidates = []
        all_unhealthy = self._flow.binding.channel.pool.all_unhealthy()
        if member.health_error and not all_unhealthy:
            candidates = self._usable()
        elif self._silent_since is not None and (
            now - self._silent_since >= UNANSWERED_SECONDS
        ):
            self._silent_since = now
            # A backend can die without an ICMP error. Unless a health check
            # would show that, a flow with no replies keeps moving on.
            check = channel.health_check
            timely = check and check.interval <= MAX_TIMELY_INTERVAL
            unchecked = (
                all_unhealthy or not timely
            ) and channel.balance != "source"
            if member.backend.drain:
                # Nothing is lost, and a one-way flow might never end.
                candidates = self._usable()
            elif member.backend.backup or unchecked:
                candidates = [
                    each
                    for each in self._usable()
                    if each is not member and not each.backend.backup
                ]
        if candidates:
            self._move(candidates)

    def _on_ready(self, events: int) -> None:
        step = self._read_error if events & FAILED else self._read_replies
        self._flow.guarded(step)

    def _read_replies(self) -> None:
        member = self._flow.member
        assert self.socket is not None and member is not None
        self._silent_since = self._last = None
        now = self._flow.context.loop.now
        member.observed.replied(self._flow.listener.port, now)
        if member.failures:
            member.failures.pop(self._service(), None)
        self._drain(self.socket)

    def _drain(self, sock: SocketType) -> None:
        for _ in range(BATCH):
            try:
                data = sock.recv(MAX_DATAGRAM)
            except OSError:  # A real error is in the error queue too.
                return
            self._on_reply(data)

    def _read_error(self) -> None:
        assert self.socket is not None
        code = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        with contextlib.suppress(BlockingIOError):
            extras = self.socket.recvmsg(0, 256, socket.MSG_ERRQUEUE)[1]
            (code,) = struct.unpack_from("I", extras[0][2])
        if code and _drop_reason(code) == "backend_unreachable":
            self._backend_failed(code)

    def _backend_failed(self, code: int) -> None:
        assert self._flow.member is not None
        self._record_failure(self._flow.member, code)
        last, self._last = self._last, None
        if usable := self._usable():
            self._move(usable)
        if usable and last is not None:
            self.send(last, again=False)
        else:
            self._flow.binding.count_refused("backend_unreachable")

    def _move(self, order: list[Member]) -> None:
        """Connect to the first that has a route, or else end the flow."""
        self._detach()
        reason: Reason = "backend_unreachable"
        for member in order:
            address = member.address(self._flow.listener.port)
            family = addresses.family(address[0])
            try:
                sock = SocketType(family, _DATAGRAM)
            except OSError as error:
                reason = connector.socket_error_reason(error)
                continue
            sock.setsockopt(*_RECEIVE_ERRORS[family], 1)
            if code := sock.connect_ex(address):
                sock.close()
                self._record_failure(member, code)
                continue
            self._flow.member = member
            self._attach(sock)
            return
        self._flow.close(reason)

    def _attach(self, sock: SocketType) -> None:
        loop = self._flow.context.loop
        self.socket, self._silent_since = sock, loop.now
        loop.register(sock.fileno(), READABLE, self._on_ready)

    def _detach(self) -> None:
        sock, self.socket = self.socket, None
        if sock is None:
            return
        context = self._flow.context
        context.loop.unregister(sock.fileno())
        recent = context.loop.now - self._flow.active_at < PREVIOUS_SECONDS
        if recent and min(context.descriptors.free, context.flows.free) > 0:
            self._keep_previous(sock)
        else:
            sock.close()

    def _keep_previous(self, sock: SocketType) -> None:
        """Keep reading an old socket for a while, for replies under way."""

        def on_ready(events: int) -> None:
            self._flow.guarded(self._drain, sock)
            if events & FAILED:
                self._close_previous(sock)

        if len(self._previous) == MAX_PREVIOUS:
            self._close_previous(self._previous[0])
        self._previous += (sock,)
        context = self._flow.context
        context.descriptors.free -= 1
        context.flows.free -= 1
        context.loop.register(sock.fileno(), READABLE, on_ready)
        context.loop.call_later(
            PREVIOUS_SECONDS, lambda: self._close_previous(sock)
        )

    def _close_previous(self, sock: SocketType) -> None:
        if sock in self._previous:
            self._previous = tuple(s for s in self._previous if s is not sock)
            context = self._flow.context
            context.descriptors.free += 1
            context.flows.free += 1
            context.loop.close_socket(sock)

    def _service(self) -> tuple[str, int]:
        return "udp", self._flow.listener.port

    def _record_failure(self, member: Member, code: int) -> None:
        now = self._flow.context.loop.now
        member.failures[self._service()] = Failure(now, os.strerror(code))
        if code not in (errno.EAGAIN, errno.EADDRNOTAVAIL):  # Out of ports.
            member.observed.failed(self._service(), self._flow.binding.id, now)

    def _order(self) -> list[Member]:
        flow = self._flow
        pool, now = flow.binding.channel.pool, flow.context.loop.now
        return pool.order(flow.guest, self._service(), now)

    def _usable(self) -> list[Member]:
        service, now = self._service(), self._flow.context.loop.now
        all_unhealthy = self._flow.binding.channel.pool.all_unhealthy()
        return [
            each
            for each in self._order()
            if (all_unhealthy or not each.health_error)
            and not each.avoided(service, now)
        ]


def _drop_reason(code: int | None) -> Reason:
    """Return the reason to count for a datagram that could not be sent."""
    if code == errno.EMSGSIZE:
        return "too_large"
    if code in (errno.EAGAIN, errno.ENOBUFS, errno.ENOMEM):
        return "queue_full"
    return "backend_unreachable"
