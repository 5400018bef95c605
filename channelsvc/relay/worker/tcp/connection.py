"""A TCP connection, from its admission to its close."""

from collections.abc import Callable
import contextlib
from dataclasses import dataclass
import hashlib
import socket

from channelsvc.host import proxy_v2, ticket
from channelsvc.relay.api import reasons, snapshot, socket_options
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.catalogue.responder import Responder
from channelsvc.relay.worker.limits import memory, socket_queues
from channelsvc.relay.worker.limits.time_wait import HalfClosed
from channelsvc.relay.worker.session import Session
from channelsvc.relay.worker.tcp.departure import Abandoned, Probe
from channelsvc.relay.worker.tcp.half_stream import COPY_BYTES, HalfStream
from channelsvc.relay.worker.tcp.stream import Stream
from channelsvc.relay.worker.upstream.connector import (
    BackendConnector,
    Connector,
    LocalConnector,
    acknowledge,
)
from channelsvc.relay.worker.upstream.pool import Member

#: Refused HTTP callers that HAProxy answers: how many a guest, and how long.
MAX_REFUSALS = 256
REFUSAL_SECONDS = 15
#: How long a stream may be idle once one side takes no more bytes.
UNWRITABLE_SECONDS = 10


def connect_to_service(connection: "Connection") -> Connector:
    """Return a connector to the channel's backends, HAProxy or the bridge."""
    channel, port = connection.binding.channel, connection.listener.port
    if channel.settings.catalogue:
        return Responder(connection, connection._socket)
    if channel.local_socket:
        return LocalConnector(connection, channel.local_socket)
    now = connection.context.loop.now
    order = channel.pool.order(connection.guest, ("tcp", port), now)
    return BackendConnector(connection, order, port, connection.binding.id)


@dataclass(slots=True, eq=False, repr=False)
class Connection(Session):
    """Joins an accepted socket to the one that its connector makes.

    It is told how to identify the caller and where to connect, so it does not
    depend on which way the connection runs.
    """

    TRANSPORT = "tcp"
    DESCRIPTORS = 2

    _socket: socket.SocketType
    _new_connector: Callable[["Connection"], Connector] = connect_to_service
    _connector: Connector | None = None
    _stream: Stream | None = None
    _needs_keepalive: bool = True
    _large: bool = False
    _grown: bool = False
    #: When a direction last passed a multiple of ``memory.FAST_BYTES``.
    _lapped_at: float = 0.0
    _buffered: int = 0
    _half_closed: HalfClosed | None = None
    _probe: Probe | None = None
    _abandoned: Abandoned | None = None
    #: The names by which it may have come. It ends when one is removed.
    hostnames: tuple[str, ...] = ()

    def review(self) -> None:
        offered = self.binding.channel.settings.hostnames or ()
        if all(name in offered for name in self.hostnames):
            Session.review(self)
        else:
            self.guarded(self.close, "name_removed")

    def close(self, reason: Reason) -> None:
        stream = self._stream
        if (
            reason == "guest_reset"
            and stream is not None
            and self._abandoned is None
            and self._is_served_http()
        ):
            self._probe = None
            self._abandoned = Abandoned(self, stream, self.name())
            self.tick_soon()
        else:
            Session.close(self, reason)

    def connected(self, sock: socket.SocketType) -> None:
        assert self._connector is not None
        self.member, self._connector = self._connector.member, None
        local = self.binding.channel.local
        self._stream = stream = self._new_stream(sock)
        if self.member is not None and not self.member.backend.port_id:
            stream.lingers = False
        self.active_at = self.context.loop.now
        self._log_opening()
        stream.start(self._preamble())
        if stream.open and not local:
            acknowledge(sock)

    def caller(self) -> ticket.Caller:
        """Return whom a tunnel to a port backend is opened for."""
        project_id, port_id, instance_id = self.identity
        address = addresses.unpack(self.source)
        return ticket.Caller("", project_id, address, port_id, instance_id)

    def name(self) -> str:
        """Return what HAProxy knows it by. A handover does not change it."""
        caller = self.source, self.source_port, self.destination
        text = repr((self.listener.tag, caller, self.started_at))
        return hashlib.blake2s(text.encode(), digest_size=8).hexdigest()

    def chosen_member(self) -> Member | None:
        return self._connector.member if self._connector else self.member

    def bytes_carried(self) -> tuple[int, int]:
        if (stream := self._stream) is None:
            return 0, 0
        return stream.guest.bytes_read, stream.upstream.bytes_read

    def bytes_per_second(self) -> int | None:
        return self.binding.channel.limits.bytes_per_second

    def count(self, side: HalfStream, size: int) -> None:
        """Count bytes read from a side. A size of 0 means that it paused."""
        self.active_at = self.context.loop.now
        if side.socket is self._socket:
            self.binding.usage.bytes_from_guests += size
            self.tally.bytes_from_guests += size
        else:
            self.binding.usage.bytes_to_guests += size
            self.tally.bytes_to_guests += size
        # Most connections are short, and skip what follows.
        before = side.bytes_read
        side.bytes_read = after = before + size
        if before // COPY_BYTES != after // COPY_BYTES:
            if before < COPY_BYTES:
                self._cap_queues(side)
            elif before // memory.FAST_BYTES != after // memory.FAST_BYTES:
                self._grow_queues_if_fast(side)
            self.context.memory.tracked.add(self)
        elif side.pending or side.paused:
            self.context.memory.tracked.add(self)

    def before_first_fin(self) -> None:
        assert self._stream is not None
        if self.member is not None:
            sock = self._stream.upstream.socket
            peer = self.member.address(self.listener.port)
            with contextlib.suppress(OSError):  # It has been reset.
                if self.member.backend.port_id:
                    peer = sock.getpeername()[:2]
                self._half_closed = self.context.time_wait.prepare(sock, peer)
        else:
            self.tick_soon()

    def buffered_bytes(self) -> int:
        assert self._stream is not None
        buffered = self._stream.buffered_bytes()
        if buffered != self._buffered:
            # A slow reader is draining the kernel's queue: that is not idle.
            self._buffered = buffered
            self.active_at = self.context.loop.now
        return buffered

    def save(self) -> tuple[snapshot.Session, list[int]]:
        sockets, sides = [self._socket], []
        if stream := self._stream:
            sockets.append(stream.upstream.socket)
            sides = [
                snapshot.HalfStream(
                    side.state,
                    side.pending,
                    side.bytes_read,
                    side is stream.unwritable,
                )
                for side in (stream.guest, stream.upstream)
            ]
        elif self._connector and self._connector.socket:
            sockets.append(self._connector.socket)
            self.member = self._connector.member
        state = self._snapshot(
            len(sockets),
            sides=tuple(sides),
            large_buffers=self._large,
            early_byte=self._sent_early_byte() or None,
            hostnames=self.hostnames or None,
        )
        return state, [sock.fileno() for sock in sockets]

    def restore(
        self, state: snapshot.Session, upstream: socket.SocketType | None
    ) -> None:
        self.hostnames = state.hostnames or ()
        self._restore(state)
        if state.pending:
            return
        if upstream is not None and state.sides:
            self._restore_stream(state, upstream)
            return
        self._connector = connector = self._new_connector(self)
        if upstream is None:
            self.context.loop.call_later(
                0, lambda: self.guarded(connector.start)
            )
        else:
            assert isinstance(connector, BackendConnector) and self.member
            connector.wait(self.member, upstream)

    def _new_stream(self, upstream: socket.SocketType) -> Stream:
        return Stream(self, self._socket, upstream, self.binding.channel.local)

    def _restore_stream(
        self, state: snapshot.Session, upstream: socket.SocketType
    ) -> None:
        self._stream = stream = self._new_stream(upstream)
        sides = stream.guest, stream.upstream
        for side, each in zip(sides, state.sides, strict=True):
            side.state, side.pending = each.state, each.pending
            side.bytes_read = each.bytes_read
            if each.unwritable:
                stream.unwritable = side
        self._large = state.large_buffers
        self.limiter.large_buffers += self._large
        for side in sides:
            self._charge_if_grown(side)
        self.context.memory.tracked.add(self)
        stream.register()
        if state.early_byte:
            self._probe = Probe(self, stream, self.name())
            self._probe.expect_first_byte()

    def _is_served_http(self) -> bool:
        protocol = self.binding.channel.settings.protocol
        return protocol == "http" and self.stage == "admitted"

    def _sent_early_byte(self) -> bool:
        return self._probe is not None and self._probe.early_byte

    def _over_limit(self, guest: str) -> Reason | None:
        limits = self.binding.channel.limits
        if self.limiter.connections >= limits.per_guest:
            return "guest_limit"
        if self.binding.usage.open_connections >= limits.per_network:
            return "network_limit"
        context = self.context
        now = context.loop.now
        if self.binding.channel.settings.protocol == "http":
            context.haproxy.refresh(now)
            if not context.haproxy.admitted.has_room(self.share, guest, 1):
                return "http_ceiling"
        elif context.time_wait.held and not self._has_ports(guest):
            return "port_ceiling"
        if not self.limiter.new_sessions.take(limits.connection_cost, now):
            return "rate_limit"
        return None

    def _has_ports(self, guest: str) -> bool:
        time_wait, port = self.context.time_wait, self.listener.port
        return all(
            time_wait.has_room(peer, self.share, guest)
            for member in self.binding.channel.pool.undrained
            for peer in member.peers(port)
        )

    def _explains_refusal(self, guest: str) -> bool:
        if self.binding.channel.settings.protocol != "http":
            return False
        channel, now = self.binding.channel, self.context.loop.now
        # A handshake is too dear to give to a guest that is over its rate.
        if channel.settings.tls and not self.limiter.new_sessions.take(
            channel.limits.connection_cost, now
        ):
            return False
        slots = self.context.haproxy
        slots.refresh(now)
        return self.limiter.refusals < MAX_REFUSALS and slots.refused.has_room(
            self.share, guest, 1
        )

    def _count_open(self, step: int) -> None:
        if self.binding.channel.settings.protocol == "http":
            slots = self.context.haproxy
            ceiling = slots.refused if self.refusal else slots.admitted
            ceiling.charge(self.share, self.guest, step)
        if self.refusal:
            self.limiter.refusals += step
        else:
            self.limiter.connections += step
            self.binding.usage.open_connections += step

    def _connect(self) -> None:
        if not self.refusal:
            self.binding.usage.connections += 1
            self.tally.connections += 1
        self._connector = self._new_connector(self)
        self._connector.start()

    def _preamble(self) -> bytes:
        channel = self.binding.channel.settings
        if channel.protocol == "http":
            action = reasons.http_action(self.refusal)
            values = proxy_v2.for_haproxy(
                action,
                channel.id,
                self.network_id,
                self.identity,
                self.guest,
                self.name(),
            )
            return self._header(values)
        if channel.proxy_protocol or channel.protocol == "rpc":
            return self._header()
        return b""

    def _cap_queues(self, side: HalfStream) -> None:
        """Cap the kernel's queues; a guest's first few get large ones."""
        if (
            not self._large
            and self.limiter.large_buffers < memory.LARGE_BUFFERS_PER_GUEST
            and self.context.memory.under_half_full()
        ):
            self._large = True
            self.limiter.large_buffers += 1
        size = (
            self._large_bytes() if self._large else memory.SMALL_BUFFER_BYTES
        )
        socket_queues.cap(side.socket, side.other.socket, size)

    def _grow_queues_if_fast(self, side: HalfStream) -> None:
        """Let one stream of a guest's move more at each turn of the loop."""
        now, size = self.context.loop.now, memory.GROWTH * self._large_bytes()
        lap = now - (self._lapped_at or self.started_at)
        self._lapped_at = now
        buffers = self.limiter.large_buffers + memory.GROWTH_COST
        if (
            lap <= 1
            and self._large
            and not self._grown
            and buffers <= memory.LARGE_BUFFERS_PER_GUEST // 2
            and self.context.memory.may_grow(2 * size)
        ):
            socket_queues.cap(side.socket, side.other.socket, size)
            self._charge_if_grown(side)

    def _charge_if_grown(self, side: HalfStream) -> None:
        """Ask the kernel, which may have refused, and outlives a handover."""
        if (
            self._large
            and not self._grown
            and side.bytes_read >= memory.FAST_BYTES
        ):
            source = socket_queues.measure(side.socket).unread_limit
            sink = socket_queues.measure(side.other.socket).unsent_limit
            if max(source, sink) > self._large_bytes():
                self._grown = True
                self.limiter.large_buffers += memory.GROWTH_COST
                self.context.memory.grown.add(self)

    def _large_bytes(self) -> int:
        return self.context.settings.socket_buffer_kib * 1024

    def _tick(self, now: float) -> None:
        stream = self._stream
        if self.refusal and now > self.started_at + REFUSAL_SECONDS:
            self.close("idle")
        elif self._connector is not None:
            self._connector.tick(now)
        elif self._abandoned is not None:
            limit = self.binding.channel.settings.idle_timeout
            if limit and now - self.active_at >= limit:
                self.close("guest_reset")
            else:
                self.context.timers.at(self, self._abandoned.report(now))
        elif stream is not None:
            if self._needs_keepalive and not stream.local:
                # Five system calls that a short connection is spared.
                stream.lingers = True
                socket_options.enable_keepalive(stream.upstream.socket)
            self._needs_keepalive = False
            stream.update_state()
            if stream.open:
                self._check_timeouts(stream, now - self.active_at)
            if stream.open and not stream.is_ending():
                self._probe_after_fin(stream)
        if self.stage == "closed":
            return
        if (
            self.refusal
            or stream is None
            or (stream.open and stream.is_ending())
        ):
            self.tick_soon()
        elif limit := self.binding.channel.settings.idle_timeout:
            self.context.timers.at(self, self.active_at + limit)

    def _probe_after_fin(self, stream: Stream) -> None:
        """Give the answer one whole tick, and then probe the guest."""
        if stream.guest.state != "finished" or not self._is_served_http():
            return
        if self._probe is None:
            self._probe = Probe(self, stream, self.name())
            self.tick_soon()
        elif not self.binding.channel.plain_http:
            # An early byte would corrupt TLS or HTTP/2, whose clients do not
            # half-close anyway.
            self.close("guest_reset")
        elif not self._probe.started:
            self._probe.start()

    def _check_timeouts(self, stream: Stream, quiet: float) -> None:
        if stream.guest.paused or stream.upstream.paused:
            return
        if stream.unwritable and quiet >= UNWRITABLE_SECONDS:
            # Only a whole answer from HAProxy is worth waiting longer for.
            end_reason = stream.end_reason()
            if end_reason != "finished" or stream.answered():
                self.close(end_reason)
        limit = self.binding.channel.settings.idle_timeout
        if stream.open and limit and quiet >= limit:
            self.close("idle")

    def _release_port(
        self, stream: Stream, half_closed: HalfClosed, reason: Reason
    ) -> None:
        guest = self.binding.network.guest(self.identity)
        self.context.time_wait.release(
            stream.upstream.socket, half_closed, reason, self.share, guest
        )

    def _close_sockets(self, reason: Reason) -> tuple[int, int]:
        self.context.memory.tracked.discard(self)
        if self._large:
            self.limiter.large_buffers -= 1
        if self._grown:
            self.limiter.large_buffers -= memory.GROWTH_COST
            self.context.memory.grown.remove(self)
        connector, stream = self._connector, self._stream
        unanswered = self._sent_early_byte()
        if self._abandoned or self._probe:
            self.context.departures.forget(self.name())
        self._connector = self._stream = self._probe = self._abandoned = None
        if stream is not None:
            if self._half_closed is not None:
                self._release_port(stream, self._half_closed, reason)
            # HTTP clients expect an idle connection to be closed with a FIN,
            # and can tell when that cuts a message short.
            graceful = reason == "idle" and stream.local and stream.drained()
            cleanly = graceful or reason == "finished"
            stream.close(cleanly and not unanswered)
            return stream.guest.bytes_read, stream.upstream.bytes_read
        if connector is not None:
            connector.cancel()
        self._socket.close()  # A reset, by the listener's SO_LINGER.
        return 0, 0
