"""Two sockets joined: half-close, resets, pacing and the right way to end."""

import contextlib
import errno
import functools
import socket
from typing import Protocol

from channelsvc.relay.api import socket_options
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.event_loop import (
    FAILED,
    FINISHING,
    HUNG_UP,
    NOTHING,
    READABLE,
    WRITABLE,
)
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.limits import socket_queues
from channelsvc.relay.worker.limits.accounting import (
    BANDWIDTH_BURST,
    Allowance,
)
from channelsvc.relay.worker.tcp.half_stream import (
    COPY_BYTES,
    PIPE_BYTES,
    Failed,
    Side,
)

#: Under a bandwidth limit, a turn is this many seconds' worth.
TURN_SECONDS = 0.05

_INPUT = READABLE | FINISHING
_MORE = int(socket.MSG_MORE)


class Owner(Protocol):
    """The connection that a stream belongs to."""

    context: Context
    allowance: Allowance

    def bytes_per_second(self) -> int | None: ...

    def count(self, side: Side, size: int) -> None: ...

    def tick_soon(self) -> None: ...

    def close(self, reason: Reason) -> None: ...


class Stream:
    """Carries bytes between a guest and its upstream until both finish."""

    __slots__ = ("deaf", "guest", "local", "open", "owner", "upstream")

    def __init__(
        self, owner: Owner, guest: Side, upstream: Side, local: bool
    ) -> None:
        self.owner = owner
        self.guest, self.upstream = guest, upstream
        guest.other, upstream.other = upstream, guest
        #: The upstream is a unix socket, to HAProxy or the bridge.
        self.local = local
        #: A side that sent all it had, and then stopped taking bytes.
        self.deaf: Side | None = None
        self.open = True

    def start(self, preamble: bytes) -> None:
        """Send a preamble to the upstream, and begin."""
        guest, owner = self.guest, self.owner
        try:
            if size := guest.begin(preamble, not owner.bytes_per_second()):
                owner.count(guest, size)
        except Failed as failure:
            self._recover(failure.side, failure.code)
        if self.open:
            self.watch()

    def watch(self) -> None:
        loop = self.owner.context.loop
        for side in (self.guest, self.upstream):
            side.events = _wanted(side)
            callback = functools.partial(self.on_ready, side)
            loop.watch(side.socket.fileno(), side.events, callback)

    def on_ready(self, side: Side, events: int) -> None:
        owner = self.owner
        try:
            try:
                if (
                    events & ~_INPUT
                    or side.state != "reading"
                    or owner.bytes_per_second()
                ):
                    self._serve(side, events)
                elif events & FINISHING:
                    self._carry_last(side)
                else:
                    # Nearly every event: bytes pass, and no state changes.
                    if size := side.advance(PIPE_BYTES, owner.context.pipe):
                        owner.count(side, size)
                    if side.state == "reading":
                        return
            except Failed as failure:
                self._recover(failure.side, failure.code)
            self.settle()
        except Exception:
            owner.context.loop.report_bug()
            owner.close("internal_error")

    def settle(self) -> None:
        """End if all is done, or else wait for what each side needs."""
        if not self.open:
            return
        guest, upstream = self.guest, self.upstream
        if guest.state == upstream.state == "finished" and self.delivered():
            self.owner.close(self.ending())
            return
        if self.is_ending():
            self.owner.tick_soon()
        for side in (guest, upstream):
            wanted = _wanted(side)
            if wanted != side.events:
                side.events = wanted
                self.owner.context.loop.change(side.socket.fileno(), wanted)

    def is_ending(self) -> bool:
        """Tell whether it waits for something that raises no event."""
        return self.deaf is not None or (
            self.guest.state == self.upstream.state == "finished"
        )

    def delivered(self) -> bool:
        """Tell whether closing would lose nothing and hide nothing.

        A reset discards what is queued. A plain close leaves it in the
        kernel, beyond the reach of revocation and of the memory ceiling.
        """
        sides = (self.guest,) if self.local else (self.guest, self.upstream)
        for side in sides:
            at_stake = self.deaf or side.other.carried > COPY_BYTES
            if at_stake and socket_queues.measure(side.socket).unsent:
                return False
        return True

    def drained(self) -> bool:
        """Tell whether the guest has been given all that was read for it."""
        unsent = socket_queues.measure(self.guest.socket).unsent
        return not (unsent or self.upstream.pending)

    def answered(self) -> bool:
        return self.upstream.state == "finished" and self.drained()

    def ending(self) -> Reason:
        """Name the end of a stream whose sides have both finished."""
        if self.deaf is self.guest:
            return "guest_reset"
        return "backend_reset" if self.deaf and not self.local else "finished"

    def buffered_bytes(self) -> int:
        total = 0
        for side in (self.guest, self.upstream):
            queued = socket_queues.measure(side.socket)
            total += len(side.pending) + queued.unread + queued.unsent
        return total

    def close(self, cleanly: bool) -> None:
        """Close both sockets, with a FIN or with a reset."""
        self.open = False
        linger = (
            socket_options.CLOSE_FINISHES
            if cleanly
            else socket_options.CLOSE_RESETS
        )
        for side in (self.guest, self.upstream):
            self.owner.context.loop.forget(side.socket.fileno())
            side.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            side.socket.close()
            del side.other  # Spares the garbage collector a cycle.

    def _serve(self, side: Side, events: int) -> None:
        if side.other.state == "blocked" and events & ~_INPUT:
            side.other.flush()
        if side.events & READABLE and events & ~WRITABLE:
            # An error comes out of recv, after the bytes that preceded it.
            if side.state in ("reading", "discarding"):
                self._carry(side)
        elif events & FAILED:
            code = side.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if code:
                raise Failed(side, code)
        elif events & HUNG_UP and self.local and side is self.upstream:
            raise Failed(side, errno.EPIPE)

    def _carry(self, side: Side) -> None:
        owner = self.owner
        if rate := owner.bytes_per_second():
            size = self._carry_paced(side, rate)
        else:
            size = side.advance(PIPE_BYTES, owner.context.pipe)
        if size:
            owner.count(side, size)

    def _carry_last(self, side: Side) -> None:
        """Let the last bytes and the FIN leave in one packet."""
        for flags in (_MORE, 0):
            if size := side.advance(
                PIPE_BYTES, self.owner.context.pipe, flags
            ):
                self.owner.count(side, size)
            if side.state != "reading":
                break

    def _carry_paced(self, side: Side, rate: int) -> int:
        """Queue for a turn, so that a guest's connections share evenly."""
        context = self.owner.context
        bucket = self.owner.allowance.bandwidth[side is self.guest]
        most = max(1, min(PIPE_BYTES, int(rate * TURN_SECONDS)))
        if not side.prepaid:
            side.prepaid = most / rate
            now = context.loop.now
            wait = bucket.reserve(side.prepaid, now, BANDWIDTH_BURST)
            if wait > 0:
                side.paused = True
                context.loop.later(wait, lambda: self._resume(side))
                self.owner.count(side, 0)
                return 0
        size = side.advance(most, context.pipe)
        bucket.refund(side.prepaid - size / rate)
        side.prepaid = 0.0
        return size

    def _resume(self, side: Side) -> None:
        side.paused = False
        self.settle()

    def _recover(self, side: Side, code: int | None) -> None:
        if self.local and side is self.upstream:
            # HAProxy may answer and hang up in mid-upload. Swallow the rest,
            # since a reset could cost the guest that answer.
            self.deaf = self.deaf or side
            self.guest.abandon("discarding")
        elif code == errno.EPIPE:
            # Its FIN came before its reset, so what it sent is whole.
            self.deaf = side
            side.other.abandon("finished")
        else:
            self._pass_last_words(side)
            is_guest = side is self.guest
            self.owner.close("guest_reset" if is_guest else "backend_reset")

    def _pass_last_words(self, side: Side) -> None:
        """Pass on what came just before a reset, such as its explanation."""
        if side.state == "reading" and not side.paused:
            with contextlib.suppress(OSError):
                side.other.socket.send(side.socket.recv(COPY_BYTES))


def _wanted(side: Side) -> int:
    events = WRITABLE if side.other.state == "blocked" else 0
    if side.state in ("reading", "discarding") and not side.paused:
        events |= _INPUT
    return events or NOTHING
