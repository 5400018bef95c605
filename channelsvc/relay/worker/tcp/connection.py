"""A guest's TCP connection: a session, then a dial, then a stream."""

import socket

from channelsvc.host import proxy_v2
from channelsvc.relay.api import reasons, snapshot, socket_options
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker.limits import memory, socket_queues
from channelsvc.relay.worker.listener import Listener
from channelsvc.relay.worker.session import Session
from channelsvc.relay.worker.tcp.half_stream import COPY_BYTES, Side
from channelsvc.relay.worker.tcp.stream import Stream
from channelsvc.relay.worker.upstream.connector import (
    BackendDial,
    LocalDial,
    acknowledge,
)

#: HTTP callers that are being told no: how many a guest, and for how long.
MAX_REFUSALS = 256
REFUSAL_SECONDS = 15
#: How long a stream may stand still once one side has stopped listening.
DEAF_SECONDS = 10


class Connection(Session):
    """Joins a guest to a backend, to HAProxy or to the bridge."""

    TRANSPORT = "tcp"
    DESCRIPTORS = 2

    __slots__ = (
        "_buffered",
        "_dial",
        "_large",
        "_socket",
        "_stream",
        "_young",
    )

    def __init__(
        self,
        listener: Listener,
        sock: socket.SocketType,
        source: tuple[str, int],
        destination: str,
        mac: bytes | None,
    ) -> None:
        super().__init__(listener, source[0], source[1], destination, mac)
        self._socket = sock
        self._dial: BackendDial | LocalDial | None = None
        self._stream: Stream | None = None
        self._young = True
        self._large = False
        self._buffered = 0

    def connected(self, sock: socket.SocketType) -> None:
        if isinstance(self._dial, BackendDial):
            self.member = self._dial.member
        self._dial = None
        local = self.binding.channel.local
        stream = Stream(self, Side(self._socket), Side(sock), local)
        self._stream = stream
        self.active_at = self.context.loop.now
        stream.start(self._preamble())
        if stream.open and not local:
            acknowledge(sock)

    def bytes_per_second(self) -> int | None:
        return self.binding.channel.limits.bytes_per_second

    def count(self, side: Side, size: int) -> None:
        """Note that bytes were read, or with none that the side paused."""
        self.active_at = self.context.loop.now
        if side.socket is self._socket:
            self.binding.usage.bytes_from_guests += size
        else:
            self.binding.usage.bytes_to_guests += size
        # Most connections are short, and never pay for what follows.
        before = side.carried // COPY_BYTES
        side.carried += size
        if before != side.carried // COPY_BYTES:
            if not before:
                self._cap_queues(side)
            self.context.memory.suspects.add(self)
        elif side.pending or side.paused:
            self.context.memory.suspects.add(self)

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
                    side.state, side.pending, side.carried, side is stream.deaf
                )
                for side in (stream.guest, stream.upstream)
            ]
        elif isinstance(self._dial, BackendDial) and self._dial.socket:
            sockets.append(self._dial.socket)
            self.member = self._dial.member
        state = self._saved(
            len(sockets), sides=tuple(sides), large_buffers=self._large
        )
        return state, [sock.fileno() for sock in sockets]

    def restore(
        self, state: snapshot.Session, upstream: socket.SocketType | None
    ) -> None:
        self._restore(state)
        if state.held:
            return
        if upstream is not None and state.sides:
            self._restore_stream(state, upstream)
            return
        self._dial = dial = self._new_dial()
        if upstream is None:
            self.context.loop.later(0, lambda: self.safely(dial.start))
        else:
            assert isinstance(dial, BackendDial) and self.member is not None
            dial.wait(self.member, upstream)

    def _restore_stream(
        self, state: snapshot.Session, upstream: socket.SocketType
    ) -> None:
        sides = Side(self._socket), Side(upstream)
        self._stream = Stream(self, *sides, self.binding.channel.local)
        for side, each in zip(sides, state.sides, strict=True):
            side.state, side.pending = each.state, each.pending
            side.carried = each.carried
            if each.deaf:
                self._stream.deaf = side
        self._large = state.large_buffers
        self.allowance.large_buffers += self._large
        self.context.memory.suspects.add(self)
        self._stream.watch()

    def _over_limit(self) -> Reason | None:
        limits = self.binding.channel.limits
        if self.allowance.connections >= limits.per_guest:
            return "guest_limit"
        if self.binding.usage.open_connections >= limits.per_network:
            return "network_limit"
        now = self.context.loop.now
        if not self.allowance.arrivals.take(limits.connection_cost, now):
            return "rate_limit"
        return None

    def _is_answered(self) -> bool:
        is_http = self.binding.channel.settings.protocol == "http"
        return is_http and self.allowance.refusals < MAX_REFUSALS

    def _occupy(self, step: int) -> None:
        if self.refusal:
            self.allowance.refusals += step
        else:
            self.allowance.connections += step
            self.binding.usage.open_connections += step

    def _begin(self) -> None:
        if not self.refusal:
            self.binding.usage.connections += 1
        self._dial = self._new_dial()
        self._dial.start()

    def _new_dial(self) -> BackendDial | LocalDial:
        channel, port = self.binding.channel, self.listener.port
        if channel.local:
            return LocalDial(self, channel.settings.protocol)
        now = self.context.loop.now
        order = channel.pool.order(self.guest, ("tcp", port), now)
        return BackendDial(self, order, port)

    def _preamble(self) -> bytes:
        channel = self.binding.channel.settings
        if channel.protocol == "http":
            return self._header(
                proxy_v2.for_haproxy(
                    reasons.verdict(self.refusal),
                    channel.id,
                    self.network_id,
                    self.identity,
                    self.guest,
                )
            )
        if channel.proxy_protocol or channel.protocol == "rpc":
            return self._header()
        return b""

    def _cap_queues(self, side: Side) -> None:
        """Give a guest's first few busy connections room for speed."""
        if (
            not self._large
            and self.allowance.large_buffers < memory.LARGE_BUFFERS_PER_GUEST
            and self.context.memory.is_roomy()
        ):
            self._large = True
            self.allowance.large_buffers += 1
        large = self.context.settings.socket_buffer_kib * 1024
        size = large if self._large else memory.SMALL_BUFFER_BYTES
        socket_queues.cap(side.socket, side.other.socket, size)

    def _tick(self, now: float) -> None:
        stream = self._stream
        if self.refusal and now > self.started_at + REFUSAL_SECONDS:
            self.close("idle")
        elif self._dial is not None:
            self._dial.tick(now)
        elif stream is not None:
            if self._young and not stream.local:
                # Five system calls that a short connection is spared.
                socket_options.enable_keepalive(stream.upstream.socket)
            self._young = False
            stream.settle()
            if stream.open:
                self._check_quiet(stream, now - self.active_at)
        if self.stage == "closed":
            return
        if self.refusal or stream is None or stream.is_ending():
            self.tick_soon()
        elif limit := self.binding.channel.settings.idle_timeout:
            self.context.agenda.at(self, self.active_at + limit)

    def _check_quiet(self, stream: Stream, quiet: float) -> None:
        if stream.guest.paused or stream.upstream.paused:
            return
        if stream.deaf and quiet >= DEAF_SECONDS:
            # Only a whole answer from HAProxy is worth waiting longer for.
            ending = stream.ending()
            if ending != "finished" or stream.answered():
                self.close(ending)
        limit = self.binding.channel.settings.idle_timeout
        if limit and quiet >= limit:
            self.close("idle")

    def _end(self, reason: Reason) -> tuple[int, int]:
        self.context.memory.suspects.discard(self)
        if self._large:
            self.allowance.large_buffers -= 1
        dial, stream = self._dial, self._stream
        self._dial = self._stream = None
        if stream is not None:
            # HTTP clients expect an idle connection to be closed politely,
            # and can tell when that cuts a message short.
            polite = reason == "idle" and stream.local and stream.drained()
            stream.close(cleanly=polite or reason == "finished")
            return stream.guest.carried, stream.upstream.carried
        if dial is not None:
            dial.cancel()
        self._socket.close()  # A reset, by the listener's SO_LINGER.
        return 0, 0
