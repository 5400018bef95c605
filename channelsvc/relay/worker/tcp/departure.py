"""Finding out that an HTTP guest has gone, and waiting for HAProxy to follow.

A close and a half-close both arrive as a FIN, so HAProxy aborts on neither.
Only a closed socket answers what it is sent with a reset.
"""

import contextlib
import socket
from typing import Protocol

from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.event_loop import READABLE
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.tcp.half_stream import COPY_BYTES
from channelsvc.relay.worker.tcp.stream import Stream

#: Every answer of HAProxy's begins with this.
_FIRST_BYTE = b"H"
#: More often than other connections, but a silent guest gets as long.
KEEPALIVE_SECONDS = 5
_KEEPALIVE_COUNT = 24
#: How long, and how much of, an answer to a guest that has gone is discarded.
DISCARD_SECONDS = 5
_DISCARD_BYTES = 4 * COPY_BYTES
_LONGEST_REPORT_PAUSE = 30


class Owner(Protocol):
    """The connection that a stream belongs to."""

    context: Context

    def close(self, reason: Reason) -> None: ...


class Probe:
    """Draws a reset from a guest that sent a FIN, if it has really closed."""

    def __init__(self, owner: Owner, stream: Stream, name: str) -> None:
        self._owner, self._stream, self._name = owner, stream, name
        self.started = False
        #: The guest has the answer's first byte, and HAProxy has not sent it.
        self.early_byte = False

    def start(self) -> None:
        self.started = True
        guest, haproxy = self._stream.guest, self._stream.upstream
        # A closed socket resets these only once its kernel has forgotten it.
        for option, value in (
            (socket.TCP_KEEPCNT, _KEEPALIVE_COUNT),
            (socket.TCP_KEEPINTVL, KEEPALIVE_SECONDS),
            (socket.TCP_KEEPIDLE, KEEPALIVE_SECONDS),
        ):
            guest.socket.setsockopt(socket.IPPROTO_TCP, option, value)
        if self.early_byte or not guest.bytes_read:
            return
        if haproxy.bytes_read:
            # Only HAProxy knows whether its last answer is over.
            self._owner.context.departures.add_half_closed(
                self._name, haproxy.bytes_read, self._on_unanswered
            )
        else:
            self._send_first_byte()

    def _on_unanswered(self, bytes_read: int) -> None:
        """Go ahead if the guest has been sent all that HAProxy has written."""
        stream, haproxy = self._stream, self._stream.upstream
        if (
            stream.open
            and (haproxy.state, haproxy.bytes_read) == ("reading", bytes_read)
            and not haproxy.paused
            and _has_nothing_to_read(haproxy.socket)
        ):
            self._send_first_byte()

    def _send_first_byte(self) -> None:
        try:
            self._stream.guest.socket.send(_FIRST_BYTE)
        except BlockingIOError:
            return  # What fills its queue draws the reset just as well.
        except OSError:
            self._owner.close("guest_reset")
        else:
            self.expect_first_byte()

    def expect_first_byte(self) -> None:
        """Drop HAProxy's first byte, since the guest already has it."""
        self.early_byte = True
        self._stream.watch(self._stream.upstream, self._drop_first_byte)

    def _drop_first_byte(self, events: int) -> None:
        stream, first = self._stream, b""
        try:
            first = stream.upstream.socket.recv(1)
        except BlockingIOError:
            return
        except OSError:
            pass
        if first == _FIRST_BYTE:
            self.early_byte = False
            stream.owner.count(stream.upstream, 1)
            stream.watch(stream.upstream)
        else:
            self._owner.close("backend_reset")


class Abandoned:
    """Keeps the connection of a guest that has gone until HAProxy closes it.

    Until then it takes one of HAProxy's slots, so it must stay charged.
    """

    def __init__(self, owner: Owner, stream: Stream, name: str) -> None:
        self._owner, self._name = owner, name
        self._haproxy = stream.upstream.socket
        loop = owner.context.loop
        self._since = self._report_at = loop.now
        self._discarded = 0
        # A relay that takes over finds a reset guest here, and ends up here.
        stream.open, stream.unwritable = False, stream.guest
        for side in (stream.guest, stream.upstream):
            side.abandon("finished")
            loop.unregister(side.socket.fileno())
        with contextlib.suppress(OSError):
            self._haproxy.shutdown(socket.SHUT_WR)
        loop.register(self._haproxy.fileno(), READABLE, self._discard)

    def report(self, now: float) -> float:
        """Tell the agent, ever less often. Return when that is next due."""
        if now >= self._report_at:
            self._owner.context.departures.add_abandoned(self._name)
            pause = min(max(now - self._since, 1), _LONGEST_REPORT_PAUSE)
            self._report_at = now + pause
        return self._report_at

    def _discard(self, events: int) -> None:
        try:
            size = len(self._haproxy.recv(COPY_BYTES))
        except BlockingIOError:
            return
        except OSError:
            size = 0
        self._discarded += size
        late = self._owner.context.loop.now > self._since + DISCARD_SECONDS
        # An answer that keeps coming needs no agent: its next write fails.
        if not size or late or self._discarded > _DISCARD_BYTES:
            self._owner.close("guest_reset")


def _has_nothing_to_read(sock: socket.SocketType) -> bool:
    try:
        sock.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
