"""A UDP flow: the datagrams between one socket of a guest and a backend."""

from dataclasses import dataclass, field
import errno
import socket
from typing import Any

from channelsvc.relay.api import snapshot, socket_options
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.admission.policy import Identity
from channelsvc.relay.worker.limits.accounting import BANDWIDTH_BURST
from channelsvc.relay.worker.session import Session
from channelsvc.relay.worker.udp.backend_socket import BackendSocket

IDLE_SECONDS = 60
MAX_QUEUED_DATAGRAMS = 64
_FAILOVER_CHECK_SECONDS = 1


@dataclass(slots=True, eq=False, repr=False)
class Flow(Session):
    """Passes datagrams unchanged, and drops those that cannot go at once."""

    TRANSPORT = "udp"
    DESCRIPTORS = 1

    #: Its listener's flows, and its own key in them.
    _flows: dict[object, "Flow"]
    _key: object
    _sender: tuple[Any, ...] = field(init=False)
    _backend: BackendSocket = field(init=False)
    _prefix: bytes = b""
    _queued: tuple[bytes, ...] = ()
    _received: int = 0
    _sent: int = 0

    def __post_init__(self, peer: tuple[Any, ...]) -> None:
        # A bare super() does not work in a dataclass that has slots.
        Session.__post_init__(self, peer)
        self._flows[self._key] = self
        self._sender = peer
        self._backend = BackendSocket(self, self._to_guest)

    def from_guest(self, data: bytes) -> bool:
        """Take a datagram, and tell whether it is within the guest's rate."""
        if self.stage != "admitted":
            if self.stage == "pending":
                self._enqueue(data)
            return True
        binding = self.binding
        limits = binding.channel.limits
        self.active_at = now = self.context.loop.now
        if not self.limiter.datagrams.take(limits.datagram_cost, now):
            binding.count_refused("rate_limit")
            return False
        if limits.bytes_per_second and not self._within_bandwidth(data, True):
            return True
        if self._backend.send(self._prefix + data):
            self._received += len(data)
            self.tally.bytes_from_guests += len(data)
            binding.usage.bytes_from_guests += len(data)
            binding.usage.datagrams_from_guests += 1
        return True

    def review(self) -> None:
        Session.review(self)
        if self.stage == "admitted":
            self.guarded(self._reconfigure)

    def refine(self, identity: Identity) -> None:
        self._rename(identity)  # Each datagram has a header of its own.

    def bytes_carried(self) -> tuple[int, int]:
        return self._received, self._sent

    def save(self) -> tuple[snapshot.Session, list[int]]:
        descriptors = self._backend.descriptors()
        state = self._snapshot(
            len(descriptors),
            scope=self._sender[3] if len(self._sender) > 2 else 0,
            bytes_from_guest=self._received,
            bytes_to_guest=self._sent,
            datagrams=self._queued,
        )
        return state, descriptors

    def restore(
        self, state: snapshot.Session, upstreams: list[socket.SocketType]
    ) -> None:
        self._restore(state)
        self._received = state.bytes_from_guest
        self._sent = state.bytes_to_guest
        for data in state.datagrams:
            self._enqueue(data)
        self._set_prefix()
        self._backend.restore(upstreams, answered=self._sent > 0)

    def _reconfigure(self) -> None:
        self._set_prefix()
        # A flow may never end, so it must leave a removed backend now.
        if self.member not in self.binding.channel.pool.members:
            self._backend.choose()

    def _tick(self, now: float) -> None:
        channel = self.binding.channel.settings
        limit = channel.idle_timeout
        limit = IDLE_SECONDS if limit is None else limit
        if limit and now - self.active_at >= limit:
            self.close("idle")
            return
        if limit:
            self.context.timers.at(self, self.active_at + limit)
        if len(self.binding.channel.pool.members) > 1:
            self.context.timers.at(self, now + _FAILOVER_CHECK_SECONDS)
            self._backend.check_failover(now)

    def _over_limit(self, guest: str) -> Reason | None:
        channel, flows = self.binding.channel, self.limiter.flows
        limits, now = channel.limits, self.context.loop.now
        if not self.limiter.new_sessions.take(limits.connection_cost, now):
            return "rate_limit"
        if len(flows) >= limits.per_guest:
            if channel.settings.limits.connections_per_guest:
                return "guest_limit"
            # A resolver uses each flow once, and would soon be shut out by
            # a limit that nobody chose for it.
            idlest = self.limiter.idlest_flow()
            assert isinstance(idlest, Flow)
            idlest.close("evicted")
        if self.binding.usage.open_flows >= limits.per_network:
            return "network_limit"
        if not self.context.flows.has_room(self.share, guest, 1):
            return "flow_ceiling"
        return None

    def _count_open(self, step: int) -> None:
        self.binding.usage.open_flows += step
        self.context.flows.charge(self.share, self.guest, step)
        if step > 0:
            self.limiter.flows[self] = None
        else:
            del self.limiter.flows[self]

    def _connect(self) -> None:
        self.binding.usage.flows += 1
        self.tally.connections += 1
        self._set_prefix()
        self._backend.choose()
        self._log_opening()
        for data in self._dequeue():
            self.from_guest(data)

    def _close_sockets(self, reason: Reason) -> tuple[int, int]:
        del self._flows[self._key]
        self._dequeue()
        self._backend.close()
        return self._received, self._sent

    def _set_prefix(self) -> None:
        proxied = self.binding.channel.settings.proxy_protocol
        self._prefix = self._header() if proxied else b""

    def _enqueue(self, data: bytes) -> None:
        memory, size = self.context.memory, len(data)
        if len(self._queued) < MAX_QUEUED_DATAGRAMS and memory.may_queue(size):
            memory.queued += size
            self._queued += (data,)
        else:
            self.binding.count_refused("identity_unknown")

    def _dequeue(self) -> tuple[bytes, ...]:
        queued, self._queued = self._queued, ()
        self.context.memory.queued -= sum(map(len, queued))
        return queued

    def _within_bandwidth(self, data: bytes, from_guest: bool) -> bool:
        rate = self.binding.channel.limits.bytes_per_second
        bucket = self.limiter.bandwidth[from_guest]
        now = self.context.loop.now
        if not rate or bucket.take(len(data) / rate, now, BANDWIDTH_BURST):
            return True
        self.binding.count_refused("bandwidth_limit")
        return False

    def _to_guest(self, data: bytes) -> None:
        binding = self.binding
        self.active_at = self.context.loop.now
        paced = binding.channel.limits.bytes_per_second
        if paced and not self._within_bandwidth(data, False):
            return
        try:
            self._reply(data)
        except OSError as error:
            too_large = error.errno == errno.EMSGSIZE
            binding.count_refused("too_large" if too_large else "queue_full")
        else:
            self._sent += len(data)
            self.tally.bytes_to_guests += len(data)
            binding.usage.bytes_to_guests += len(data)
            binding.usage.datagrams_to_guests += 1

    def _reply(self, data: bytes) -> None:
        """Send from the address that the guest dialled."""
        sock = self.listener.socket
        if self.listener.address:
            sock.sendto(data, self._sender)
            return
        packed = addresses.pack(self.destination)
        if len(packed) == 4:
            kind = (socket.IPPROTO_IP, socket_options.IP_PKTINFO)
            pktinfo = bytes(4) + packed + bytes(4)
        else:
            kind = (socket.IPPROTO_IPV6, socket.IPV6_PKTINFO)
            pktinfo = packed + bytes(4)
        sock.sendmsg([data], [(*kind, pktinfo)], 0, self._sender)
