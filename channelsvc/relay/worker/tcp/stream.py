"""Forwarding between two sockets: half-close, resets and bandwidth limits."""

from collections.abc import Callable
import contextlib
import errno
import functools
import socket
from socket import SocketType
from typing import Protocol

from channelsvc.relay import event_loop
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.api.socket_options import CLOSE_FINISHES, CLOSE_RESETS
from channelsvc.relay.event_loop import FAILED, PEER_CLOSED, READABLE, WRITABLE
from channelsvc.relay.worker.context import PIPE_BYTES, Pipe
from channelsvc.relay.worker.limits import socket_queues
from channelsvc.relay.worker.limits.accounting import (
    BANDWIDTH_BURST,
    GuestLimiter,
)
from channelsvc.relay.worker.tcp.half_stream import (
    COPY_BYTES,
    FinObserver,
    HalfStream,
    SocketFailed,
)

#: Under a bandwidth limit, one read is this many seconds' worth.
SLICE_SECONDS = 0.05

#: A pipe's size counts pages, and a socket's pages are often large ones.
_READ_BYTES = 4 * PIPE_BYTES
_INPUT = READABLE | PEER_CLOSED
_MORE = int(socket.MSG_MORE)


class Shared(Protocol):
    """What all the streams of one thread share."""

    loop: event_loop.EventLoop
    pipe: Pipe


class Owner(FinObserver, Protocol):
    """The connection that a stream belongs to, in the relay or the proxy."""

    limiter: GuestLimiter

    @property
    def context(self) -> Shared: ...

    def close(self, reason: Reason) -> None: ...

    def fail(self) -> None: ...

    def bytes_per_second(self) -> int | None: ...

    def count(self, side: HalfStream, size: int) -> None: ...

    def tick_soon(self) -> None: ...


class Stream:
    """Carries bytes between a guest and its upstream until both finish."""

    __slots__ = (
        "guest",
        "lingers",
        "local",
        "open",
        "owner",
        "unwritable",
        "upstream",
    )

    def __init__(
        self, owner: Owner, guest: SocketType, server: SocketType, local: bool
    ) -> None:
        self.owner = owner
        self.guest, self.upstream = HalfStream(guest), HalfStream(server)
        self.guest.other, self.upstream.other = self.upstream, self.guest
        #: The upstream is a unix socket, to HAProxy or the bridge.
        self.local = local
        self.guest.observer = owner
        #: A side that sent all it had, and then stopped taking bytes.
        self.unwritable: HalfStream | None = None
        self.open = True
        #: False if the upstream has never had ``SO_LINGER``, which is slow to
        #: set from Python.
        self.lingers = True

    def start(self, preamble: bytes) -> None:
        """Send a preamble to the upstream, and begin."""
        guest, owner = self.guest, self.owner
        try:
            if size := guest.begin(preamble, not owner.bytes_per_second()):
                owner.count(guest, size)
        except SocketFailed as failure:
            self._recover(failure.side, failure.code)
        if self.open:
            self.register()

    def register(self) -> None:
        loop = self.owner.context.loop
        for side in (self.guest, self.upstream):
            side.events = _wanted_events(side)
            callback = functools.partial(self.on_ready, side)
            loop.watch(side.socket.fileno(), side.events, callback)

    def watch(
        self, side: HalfStream, callback: Callable[[int], None] | None = None
    ) -> None:
        """Divert a side's events to a callback, or take them back."""
        loop, descriptor = self.owner.context.loop, side.socket.fileno()
        loop.unregister(descriptor)
        callback = callback or functools.partial(self.on_ready, side)
        loop.register(descriptor, side.events, callback)

    def on_ready(self, side: HalfStream, events: int) -> None:
        owner = self.owner
        try:
            try:
                if (
                    events & ~_INPUT
                    or side.state != "reading"
                    or owner.bytes_per_second()
                ):
                    self._serve(side, events)
                elif events & PEER_CLOSED:
                    self._forward_last(side)
                else:
                    # Nearly every event: bytes pass, and no state changes.
                    if size := side.advance(_READ_BYTES, owner.context.pipe):
                        owner.count(side, size)
                        if size >= PIPE_BYTES:
                            self._forward_more(side, _READ_BYTES - size)
                    if side.state == "reading":
                        return
            except SocketFailed as failure:
                self._recover(failure.side, failure.code)
            self.update_state()
        except Exception:
            owner.fail()

    def update_state(self) -> None:
        """Close if both directions are done; else update the epoll events."""
        if not self.open:
            return
        guest, upstream = self.guest, self.upstream
        if guest.state == upstream.state == "finished" and self.delivered():
            self.owner.close(self.end_reason())
            return
        if self.is_ending():
            self.owner.tick_soon()
        for side in (guest, upstream):
            wanted = _wanted_events(side)
            if wanted != side.events:
                side.events = wanted
                self.owner.context.loop.modify(side.socket.fileno(), wanted)

    def is_ending(self) -> bool:
        """Tell whether it must be polled, as no event announces its end."""
        return self.unwritable is not None or (
            self.guest.state == self.upstream.state == "finished"
        )

    def delivered(self) -> bool:
        """Tell whether the kernel has sent enough for it to be closed.

        A reset discards what is queued. A plain close leaves it in the kernel,
        beyond the reach of revocation and of the memory ceiling.
        """
        sides = (self.guest,) if self.local else (self.guest, self.upstream)
        for side in sides:
            must_wait = self.unwritable or side.other.bytes_read > COPY_BYTES
            if must_wait and socket_queues.measure(side.socket).unsent:
                return False
        return True

    def drained(self) -> bool:
        """Tell whether the guest has been given all that was read for it."""
        unsent = socket_queues.measure(self.guest.socket).unsent
        return not (unsent or self.upstream.pending)

    def answered(self) -> bool:
        return self.upstream.state == "finished" and self.drained()

    def end_reason(self) -> Reason:
        """Return the reason to report once both directions have finished."""
        if self.unwritable is self.guest:
            return "guest_reset"
        if self.unwritable and not self.local:
            return "backend_reset"
        return "finished"

    def buffered_bytes(self) -> int:
        total = 0
        for side in (self.guest, self.upstream):
            queued = socket_queues.measure(side.socket)
            total += len(side.pending) + queued.unread + queued.unsent
        return total

    def close(self, cleanly: bool) -> None:
        """Close both sockets, with a FIN or with a reset."""
        self.open = False
        linger = CLOSE_FINISHES if cleanly else CLOSE_RESETS
        guest, upstream = self.guest.socket, self.upstream.socket
        guest.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        if self.lingers or not cleanly:
            upstream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        loop = self.owner.context.loop
        loop.close_socket(guest)
        loop.close_socket(upstream)
        # Spares the garbage collector a cycle.
        del self.guest.other, self.upstream.other

    def _serve(self, side: HalfStream, events: int) -> None:
        if side.other.state == "blocked" and events & ~_INPUT:
            self._unblock(side.other)
        if side.events & READABLE and events & ~WRITABLE:
            # An error comes out of recv, after the bytes that preceded it.
            if side.state in ("reading", "discarding"):
                self._forward(side)
        elif events & FAILED:
            code = side.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if code:
                raise SocketFailed(side, code)
        elif (
            events & event_loop.HUNG_UP
            and self.local
            and side is self.upstream
        ):
            raise SocketFailed(side, errno.EPIPE)

    def _unblock(self, side: HalfStream) -> None:
        side.flush()
        if side.bulk and side.state == "reading":
            # More is likely to be waiting. If that blocks it again, the
            # loop's events need not change at all.
            self._forward(side)

    def _forward(self, side: HalfStream) -> None:
        owner = self.owner
        if rate := owner.bytes_per_second():
            size = self._forward_paced(side, rate)
        else:
            size = side.advance(_READ_BYTES, owner.context.pipe)
        if size:
            owner.count(side, size)

    def _forward_more(self, side: HalfStream, most: int) -> None:
        """Go on while it is the pipe, and not the socket, that ends a read."""
        owner = self.owner
        while most > 0 and side.state == "reading":
            if size := side.advance(most, owner.context.pipe):
                owner.count(side, size)
            most = most - size if size >= PIPE_BYTES else 0

    def _forward_last(self, side: HalfStream) -> None:
        """Let the last bytes and the FIN leave in one packet."""
        owner = self.owner
        for flags in (_MORE, 0):
            if size := side.advance(_READ_BYTES, owner.context.pipe, flags):
                owner.count(side, size)
            if side.state != "reading":
                break

    def _forward_paced(self, side: HalfStream, rate: int) -> int:
        """Reserve bandwidth first, so that a guest's connections share it."""
        context = self.owner.context
        bucket = self.owner.limiter.bandwidth[side is self.guest]
        limit = max(1, min(PIPE_BYTES, int(rate * SLICE_SECONDS)))
        if not side.reserved:
            side.reserved = limit / rate
            now = context.loop.now
            wait = bucket.reserve(side.reserved, now, BANDWIDTH_BURST)
            if wait > 0:
                side.paused = True
                context.loop.call_later(wait, lambda: self._resume(side))
                self.owner.count(side, 0)
                return 0
        size = side.advance(limit, context.pipe)
        bucket.refund(side.reserved - size / rate)
        side.reserved = 0.0
        return size

    def _resume(self, side: HalfStream) -> None:
        side.paused = False
        self.update_state()

    def _recover(self, side: HalfStream, code: int | None) -> None:
        if self.local and side is self.upstream:
            # HAProxy may answer and hang up in mid-upload. Discard the rest,
            # since a reset could cost the guest that answer.
            self.unwritable = self.unwritable or side
            self.guest.abandon("discarding")
        elif code == errno.EPIPE:
            # Its FIN came before its reset, so what it sent is whole.
            self.unwritable = side
            side.other.abandon("finished")
        else:
            self._forward_remainder(side)
            is_guest = side is self.guest
            self.owner.close("guest_reset" if is_guest else "backend_reset")

    def _forward_remainder(self, side: HalfStream) -> None:
        """Pass on what came just before a reset, such as its explanation."""
        if side.state == "reading" and not side.paused:
            with contextlib.suppress(OSError):
                side.other.socket.send(side.socket.recv(COPY_BYTES))


def _wanted_events(side: HalfStream) -> int:
    events = WRITABLE if side.other.state == "blocked" else 0
    if side.state in ("reading", "discarding") and not side.paused:
        events |= _INPUT
    return events or event_loop.ERRORS_ONLY
