"""A UDP flow: one guest socket's datagrams, and a socket to one backend."""

import contextlib
import errno
import os
import socket
import struct
from typing import Any

from channelsvc.relay import addresses, dial, listening, saved
from channelsvc.relay.backends import Failure, Member
from channelsvc.relay.limits import BANDWIDTH_BURST
from channelsvc.relay.listener import BATCH, Listener
from channelsvc.relay.loop import FAILED, READABLE
from channelsvc.relay.reasons import Reason
from channelsvc.relay.session import Session

MAX_DATAGRAM = 65535
IDLE_SECONDS = 60
#: A flow that was never answered tries another backend this often.
UNANSWERED_SECONDS = 20
MAX_HELD_DATAGRAMS = 64
#: The last datagram is kept, to be sent again elsewhere, up to this size.
MAX_RESENT_BYTES = 1500

_RECONSIDER_SECONDS = 1
_DATAGRAM = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
# Without IP_RECVERR, Linux keeps "host unreachable" to itself.
_RECEIVE_ERRORS = {
    socket.AF_INET: (socket.IPPROTO_IP, 11),
    socket.AF_INET6: (socket.IPPROTO_IPV6, 25),
}


class Flow(Session):
    """Passes datagrams unchanged, and drops those that cannot go at once."""

    TRANSPORT = "udp"
    DESCRIPTORS = 1

    __slots__ = (
        "_chosen_at",
        "_flows",
        "_held",
        "_key",
        "_last",
        "_prefix",
        "_received",
        "_sender",
        "_sent",
        "_upstream",
    )

    def __init__(
        self,
        listener: Listener,
        flows: dict[object, "Flow"],
        key: object,
        sender: tuple[Any, ...],
        destination: str,
    ) -> None:
        super().__init__(listener, sender[0], sender[1], destination, None)
        self._flows, self._key = flows, key
        flows[key] = self
        self._sender = sender
        self._upstream: socket.SocketType | None = None
        #: None once the backend has answered.
        self._chosen_at: float | None = None
        self._prefix = b""
        self._held: tuple[bytes, ...] = ()
        self._last: bytes | None = None
        self._received = self._sent = 0

    def from_guest(self, data: bytes) -> bool:
        """Take a datagram, and tell whether it is within the guest's rate."""
        if self.stage != "admitted":
            if self.stage == "held":
                self._keep(data)
            return True
        binding = self.binding
        limits = binding.channel.limits
        self.active_at = now = self.context.loop.now
        if not self.allowance.datagrams.take(limits.datagram_cost, now):
            binding.count_refused("rate_limit")
            return False
        if limits.bytes_per_second and not self._within_bandwidth(data, True):
            return True
        if self._send(data):
            self._received += len(data)
            binding.usage.bytes_from_guests += len(data)
            binding.usage.datagrams_from_guests += 1
        return True

    def review(self) -> None:
        super().review()
        if self.stage == "admitted":
            self._set_prefix()
            # A flow may never end, so it cannot wait out a removed backend.
            if self.member not in self.binding.channel.pool.members:
                self._move(self._order()[:1])

    def save(self) -> tuple[saved.Session, list[int]]:
        descriptors = [self._upstream.fileno()] if self._upstream else []
        state = self._saved(
            len(descriptors),
            scope=self._sender[3] if len(self._sender) > 2 else 0,
            bytes_from_guest=self._received,
            bytes_to_guest=self._sent,
            datagrams=self._held,
        )
        return state, descriptors

    def restore(
        self, state: saved.Session, upstream: socket.SocketType | None
    ) -> None:
        self._restore(state)
        self._received = state.bytes_from_guest
        self._sent = state.bytes_to_guest
        for data in state.datagrams:
            self._keep(data)
        self._set_prefix()
        if upstream is not None:
            self._attach(upstream)
            if self._sent:
                self._chosen_at = None

    def _tick(self, now: float) -> None:
        channel = self.binding.channel.settings
        limit = channel.idle_timeout
        limit = IDLE_SECONDS if limit is None else limit
        if limit and now - self.active_at >= limit:
            self.close("idle")
            return
        if limit:
            self.context.agenda.at(self, self.active_at + limit)
        if self.member and len(self.binding.channel.pool.members) > 1:
            self.context.agenda.at(self, now + _RECONSIDER_SECONDS)
            self._reconsider(self.member, now)

    def _over_limit(self) -> Reason | None:
        channel, flows = self.binding.channel, self.allowance.flows
        limits, now = channel.limits, self.context.loop.now
        if not self.allowance.arrivals.take(limits.connection_cost, now):
            return "rate_limit"
        if len(flows) >= limits.per_guest:
            if channel.settings.limits.connections_per_guest:
                return "guest_limit"
            # A resolver uses each flow once, and would soon be shut out by
            # a limit that nobody chose for it.
            oldest = next(iter(flows))
            assert isinstance(oldest, Flow)
            oldest.close("evicted")
        if self.binding.usage.open_flows >= limits.per_network:
            return "network_limit"
        guest = self.binding.network.guest(self.identity)
        if not self.context.flows.has_room(self.network_id, guest, 1):
            return "flow_ceiling"
        return None

    def _occupy(self, step: int) -> None:
        self.binding.usage.open_flows += step
        self.context.flows.charge(self.network_id, self.guest, step)
        if step > 0:
            self.allowance.flows[self] = None
        else:
            del self.allowance.flows[self]

    def _begin(self) -> None:
        self.binding.usage.flows += 1
        self._set_prefix()
        self._move(self._order())
        for data in self._take_held():
            self.from_guest(data)

    def _end(self, reason: Reason) -> tuple[int, int]:
        del self._flows[self._key]
        self._take_held()
        self._detach()
        return self._received, self._sent

    def _set_prefix(self) -> None:
        proxied = self.binding.channel.settings.proxy_protocol
        self._prefix = self._header() if proxied else b""

    def _keep(self, data: bytes) -> None:
        memory = self.context.memory
        if len(self._held) < MAX_HELD_DATAGRAMS and memory.may_hold(len(data)):
            memory.held += len(data)
            self._held += (data,)
        else:
            self.binding.count_refused("identity_unknown")

    def _take_held(self) -> tuple[bytes, ...]:
        held, self._held = self._held, ()
        self.context.memory.held -= sum(map(len, held))
        return held

    def _within_bandwidth(self, data: bytes, from_guest: bool) -> bool:
        rate = self.binding.channel.limits.bytes_per_second
        bucket = self.allowance.bandwidth[from_guest]
        now = self.context.loop.now
        if not rate or bucket.take(len(data) / rate, now, BANDWIDTH_BURST):
            return True
        self.binding.count_refused("bandwidth_limit")
        return False

    def _send(self, data: bytes, again: bool = True) -> bool:
        assert self._upstream is not None
        try:
            self._upstream.send(self._prefix + data)
        except OSError as error:
            reason = _drop_reason(error.errno)
            if reason == "backend_unreachable" and again:
                # The error is about an earlier datagram.
                self._backend_failed(error.errno or 0)
                return self.stage != "closed" and self._send(data, False)
            self.binding.count_refused(reason)
            return False
        self._last = data if len(data) <= MAX_RESENT_BYTES else None
        return True

    def _on_upstream(self, events: int) -> None:
        try:
            if events & FAILED:
                self._read_errors()
            else:
                self._read_replies()
        except Exception:
            self.context.loop.report_bug()
            self.close("internal_error")

    def _read_replies(self) -> None:
        assert self._upstream is not None and self.member is not None
        usage = self.binding.usage
        paced = self.binding.channel.limits.bytes_per_second
        self.active_at = self.context.loop.now
        self._chosen_at = self._last = None
        if self.member.failures:
            self.member.failures.pop(("udp", self.listener.port), None)
        for _ in range(BATCH):
            try:
                data = self._upstream.recv(MAX_DATAGRAM)
            except OSError:  # A real error is in the error queue too.
                return
            if paced and not self._within_bandwidth(data, False):
                continue
            try:
                self._reply(data)
            except OSError as error:
                too_large = error.errno == errno.EMSGSIZE
                self.binding.count_refused(
                    "too_large" if too_large else "queue_full"
                )
            else:
                self._sent += len(data)
                usage.bytes_to_guests += len(data)
                usage.datagrams_to_guests += 1

    def _reply(self, data: bytes) -> None:
        """Send from the address that the guest dialled."""
        sock = self.listener.socket
        if self.listener.address:
            sock.sendto(data, self._sender)
            return
        packed = addresses.pack(self.destination)
        if len(packed) == 4:
            kind = (socket.IPPROTO_IP, listening.IP_PKTINFO)
            pktinfo = bytes(4) + packed + bytes(4)
        else:
            kind = (socket.IPPROTO_IPV6, socket.IPV6_PKTINFO)
            pktinfo = packed + bytes(4)
        sock.sendmsg([data], [(*kind, pktinfo)], 0, self._sender)

    def _read_errors(self) -> None:
        sock = self._upstream
        assert sock is not None
        code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        with contextlib.suppress(BlockingIOError):
            extras = sock.recvmsg(0, 256, socket.MSG_ERRQUEUE)[1]
            (code,) = struct.unpack_from("I", extras[0][2])
        if code and _drop_reason(code) == "backend_unreachable":
            self._backend_failed(code)

    def _backend_failed(self, code: int) -> None:
        assert self.member is not None
        self._blame(self.member, code)
        last, self._last = self._last, None
        if self._move_if_better() and last is not None:
            self._send(last, again=False)
        else:
            self.binding.count_refused("backend_unreachable")

    def _blame(self, member: Member, code: int) -> None:
        failure = Failure(self.context.loop.now, os.strerror(code))
        member.failures["udp", self.listener.port] = failure

    def _reconsider(self, member: Member, now: float) -> None:
        channel = self.binding.channel.settings
        if member.ailment:
            self._move_if_better()
        elif self._chosen_at and now - self._chosen_at >= UNANSWERED_SECONDS:
            self._chosen_at = now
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

    def _order(self) -> list[Member]:
        service, now = ("udp", self.listener.port), self.context.loop.now
        return self.binding.channel.pool.order(self.guest, service, now)

    def _usable(self) -> list[Member]:
        service, now = ("udp", self.listener.port), self.context.loop.now
        return [each for each in self._order() if each.usable(service, now)]

    def _move_if_better(self) -> bool:
        usable = self._usable()
        if usable:
            self._move(usable)
        return bool(usable) and self.stage != "closed"

    def _move(self, order: list[Member]) -> None:
        """Connect to the first that has a route, or else end the flow."""
        self._detach()
        reason: Reason = "backend_unreachable"
        for member in order:
            address = member.address(self.listener.port)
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
            self.member = member
            self._attach(sock)
            return
        self.close(reason)

    def _attach(self, sock: socket.SocketType) -> None:
        self._upstream = sock
        self._chosen_at = self.context.loop.now
        self.context.loop.watch(sock.fileno(), READABLE, self._on_upstream)

    def _detach(self) -> None:
        if self._upstream is not None:
            self.context.loop.forget(self._upstream.fileno())
            self._upstream.close()
            self._upstream = None


def _drop_reason(code: int | None) -> Reason:
    if code == errno.EMSGSIZE:
        return "too_large"
    if code in (errno.EAGAIN, errno.ENOBUFS, errno.ENOMEM):
        return "queue_full"
    return "backend_unreachable"
