"""A flow's socket to a backend, and when to move it to another."""

from collections.abc import Callable
import contextlib
import errno
import os
import socket
import struct

from channelsvc.relay import addresses, dial
from channelsvc.relay.backends import Failure, Member
from channelsvc.relay.listener import BATCH
from channelsvc.relay.loop import FAILED, READABLE
from channelsvc.relay.reasons import Reason
from channelsvc.relay.session import Session

MAX_DATAGRAM = 65535
#: A flow that was never answered tries another backend this often.
UNANSWERED_SECONDS = 20
#: The last datagram is kept, to be sent again elsewhere, up to this size.
MAX_RESENT_BYTES = 1500

_DATAGRAM = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
# Without IP_RECVERR, Linux keeps "host unreachable" to itself.
_RECEIVE_ERRORS = {
    socket.AF_INET: (socket.IPPROTO_IP, 11),
    socket.AF_INET6: (socket.IPPROTO_IPV6, 25),
}


class Uplink:
    """Sends to the flow's ``member``, and hands its replies to a callback."""

    __slots__ = ("_flow", "_last", "_on_reply", "_silent_since", "socket")

    def __init__(
        self, flow: Session, on_reply: Callable[[bytes], None]
    ) -> None:
        self._flow = flow
        self._on_reply = on_reply
        self._last: bytes | None = None
        #: None once the backend has answered.
        self._silent_since: float | None = None
        self.socket: socket.SocketType | None = None

    def choose(self) -> None:
        """Connect to the best backend, or end the flow if there is none."""
        self._move(self._order())

    def attach(self, sock: socket.SocketType, answered: bool = False) -> None:
        loop = self._flow.context.loop
        self.socket = sock
        self._silent_since = None if answered else loop.now
        loop.watch(sock.fileno(), READABLE, self._on_ready)

    def close(self) -> None:
        if self.socket is not None:
            self._flow.context.loop.forget(self.socket.fileno())
            self.socket.close()
            self.socket = None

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
        if member.ailment:
            rivals = self._usable()
        elif self._silent_since is not None and (
            now - self._silent_since >= UNANSWERED_SECONDS
        ):
            self._silent_since = now
            # A backend can die without a word. With nothing else to go by,
            # a one-way flow does not stay with one for long.
            blind = not channel.health_check and channel.balance != "source"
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
        for _ in range(BATCH):
            try:
                data = self.socket.recv(MAX_DATAGRAM)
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
        self.close()
        reason: Reason = "backend_unreachable"
        for member in order:
            address = member.address(self._flow.listener.port)
            family = addresses.family(address[0])
            try:
                sock = socket.SocketType(family, _DATAGRAM)
            except OSError as error:
                reason = dial.shortage(error)
                continue
            sock.setsockopt(*_RECEIVE_ERRORS[family], 1)
            if code := sock.connect_ex(address):
                sock.close()
                self._blame(member, code)
                continue
            self._flow.member = member
            self.attach(sock)
            return
        self._flow.close(reason)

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
        return [each for each in self._order() if each.usable(service, now)]


def _drop_reason(code: int | None) -> Reason:
    """Name a failure to send a datagram."""
    if code == errno.EMSGSIZE:
        return "too_large"
    if code in (errno.EAGAIN, errno.ENOBUFS, errno.ENOMEM):
        return "queue_full"
    return "backend_unreachable"
