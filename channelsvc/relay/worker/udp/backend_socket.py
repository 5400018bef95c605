"""A flow's socket to a backend, and when to move it to another."""

from collections.abc import Callable
import contextlib
import errno
import os
import socket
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
FORMER_SECONDS = 5
MAX_FORMER = 4

_DATAGRAM = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
# Without IP_RECVERR, Linux keeps "host unreachable" to itself.
_RECEIVE_ERRORS = {
    socket.AF_INET: (socket.IPPROTO_IP, 11),
    socket.AF_INET6: (socket.IPPROTO_IPV6, 25),
}


class Uplink:
    """Sends to the flow's ``member``, and hands its replies to a callback."""

    __slots__ = (
        "_flow",
        "_former",
        "_last",
        "_on_reply",
        "_silent_since",
        "socket",
    )

    def __init__(
        self, flow: Session, on_reply: Callable[[bytes], None]
    ) -> None:
        self._flow = flow
        self._on_reply = on_reply
        self._former: tuple[socket.SocketType, ...] = ()
        self._last: bytes | None = None
        #: None once the backend has answered.
        self._silent_since: float | None = None
        self.socket: socket.SocketType | None = None

    def choose(self) -> None:
        """Connect to the best backend, or end the flow if there is none."""
        self._move(self._order())

    def descriptors(self) -> list[int]:
        """Return the socket in use, if any, and then the former ones."""
        sockets = (self.socket, *self._former)
        return [each.fileno() for each in sockets if each is not None]

    def restore(
        self, sockets: list[socket.SocketType], answered: bool
    ) -> None:
        """Take up what ``descriptors`` returned in another process."""
        if sockets:
            self._attach(sockets[0])
        for sock in sockets[1:]:
            self._keep_former(sock)
        if answered:
            self._silent_since = None

    def close(self) -> None:
        if self.socket is not None:
            self._flow.context.loop.forget(self.socket.fileno())
            self.socket.close()
            self.socket = None
        for sock in self._former:
            self._close_former(sock)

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
        self._last = data if len(data) <= MAX_RESENT_BYTES else None
        return True

    def reconsider(self, now: float) -> None:
        """Leave a backend that is dead, or that may be."""
        member = self._flow.member
        channel = self._flow.binding.channel.settings
        assert member is not None
        rivals = []
        all_ail = self._flow.binding.channel.pool.all_ail()
        if member.ailment and not all_ail:
            rivals = self._usable()
        elif self._silent_since is not None and (
            now - self._silent_since >= UNANSWERED_SECONDS
        ):
            self._silent_since = now
            # A backend can die without a word. With nothing else to go by,
            # a one-way flow does not stay with one for long.
            check = channel.health_check
            timely = check and check.interval <= MAX_TIMELY_INTERVAL
            blind = (all_ail or not timely) and channel.balance != "source"
            if member.backend.backup or blind:
                rivals = [
                    each
                    for each in self._usable()
                    if each is not member and not each.backend.backup
                ]
        if rivals:
            self._move(rivals)

    def _on_ready(self, events: int) -> None:
        step = self._read_error if events & FAILED else self._read_replies
        self._flow.safely(step)

    def _read_replies(self) -> None:
        member = self._flow.member
        assert self.socket is not None and member is not None
        self._silent_since = self._last = None
        if member.failures:
            member.failures.pop(self._service(), None)
        self._drain(self.socket)

    def _drain(self, sock: socket.SocketType) -> None:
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
        self._blame(self._flow.member, code)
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
                sock = socket.SocketType(family, _DATAGRAM)
            except OSError as error:
                reason = connector.shortage(error)
                continue
            sock.setsockopt(*_RECEIVE_ERRORS[family], 1)
            if code := sock.connect_ex(address):
                sock.close()
                self._blame(member, code)
                continue
            self._flow.member = member
            self._attach(sock)
            return
        self._flow.close(reason)

    def _attach(self, sock: socket.SocketType) -> None:
        loop = self._flow.context.loop
        self.socket, self._silent_since = sock, loop.now
        loop.watch(sock.fileno(), READABLE, self._on_ready)

    def _detach(self) -> None:
        sock, self.socket = self.socket, None
        if sock is None:
            return
        context = self._flow.context
        context.loop.forget(sock.fileno())
        recent = context.loop.now - self._flow.active_at < FORMER_SECONDS
        if recent and min(context.descriptors.free, context.flows.free) > 0:
            self._keep_former(sock)
        else:
            sock.close()

    def _keep_former(self, sock: socket.SocketType) -> None:
        """Listen on for a while, since an answer may be on its way."""

        def on_ready(events: int) -> None:
            self._flow.safely(self._drain, sock)
            if events & FAILED:
                self._close_former(sock)

        if len(self._former) == MAX_FORMER:
            self._close_former(self._former[0])
        self._former += (sock,)
        context = self._flow.context
        context.descriptors.free -= 1
        context.flows.free -= 1
        context.loop.watch(sock.fileno(), READABLE, on_ready)
        context.loop.later(FORMER_SECONDS, lambda: self._close_former(sock))

    def _close_former(self, sock: socket.SocketType) -> None:
        if sock in self._former:
            self._former = tuple(s for s in self._former if s is not sock)
            context = self._flow.context
            context.descriptors.free += 1
            context.flows.free += 1
            context.loop.forget(sock.fileno())
            sock.close()

    def _service(self) -> tuple[str, int]:
        return "udp", self._flow.listener.port

    def _blame(self, member: Member, code: int) -> None:
        now = self._flow.context.loop.now
        member.failures[self._service()] = Failure(now, os.strerror(code))

    def _order(self) -> list[Member]:
        flow = self._flow
        pool, now = flow.binding.channel.pool, flow.context.loop.now
        return pool.order(flow.guest, self._service(), now)

    def _usable(self) -> list[Member]:
        service, now = self._service(), self._flow.context.loop.now
        all_ail = self._flow.binding.channel.pool.all_ail()
        return [
            each
            for each in self._order()
            if (all_ail or not each.ailment) and not each.avoided(service, now)
        ]


def _drop_reason(code: int | None) -> Reason:
    """Name a failure to send a datagram."""
    if code == errno.EMSGSIZE:
        return "too_large"
    if code in (errno.EAGAIN, errno.ENOBUFS, errno.ENOMEM):
        return "queue_full"
    return "backend_unreachable"
