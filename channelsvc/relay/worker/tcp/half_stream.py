"""One direction of a TCP stream: a socket, and the bytes read from it.

::

    reading --the other is full-------> blocked --it has room--> reading
    reading --end of file-------------> finished
    either  --the other is unwritable-> finished, or discarding until EOF

A half reads only when it has nothing pending. That gives back-pressure, and
lets an end of file be passed on at once.
"""

from dataclasses import dataclass, field
import os
from socket import SHUT_WR, SocketType
from typing import Literal, Protocol

from channelsvc.relay.api.snapshot import StreamState
from channelsvc.relay.worker.context import Pipe
from channelsvc.relay.worker.limits import socket_queues

COPY_BYTES = 64 * 1024
#: Below this, two splices cost more than a copy.
SPLICE_FROM_BYTES = 32 * 1024


class SocketFailed(Exception):
    """A read or a write on one side's socket failed."""

    def __init__(self, side: "HalfStream", code: int | None) -> None:
        self.side = side
        self.code = code


class FinObserver(Protocol):
    def before_first_fin(self) -> None:
        """Hear that an end of file is passed to a side that has sent none."""


@dataclass(slots=True, eq=False)
class HalfStream:
    """Moves bytes from its own socket to that of ``other``."""

    socket: SocketType
    other: "HalfStream" = field(init=False, repr=False)
    state: StreamState = "reading"
    #: Read from this socket, and not yet taken by the other.
    pending: bytes = b""
    bytes_read: int = 0
    #: The last read was large, so the next is spliced.
    bulk: bool = False
    #: False if the bytes must go through ``recv`` and ``send``, as for TLS.
    may_splice: bool = True
    #: Waiting under a bandwidth limit, and what it took from the bucket.
    paused: bool = False
    reserved: float = 0.0
    #: What the loop watches the socket for.
    events: int = 0
    observer: FinObserver | None = None

    def begin(self, preamble: bytes, eager: bool) -> int:
        """Send a preamble. If ``eager``, add any bytes already received."""
        try:
            data = self.socket.recv(SPLICE_FROM_BYTES) if eager else b""
        except BlockingIOError:
            data = b""
        except OSError as error:
            raise SocketFailed(self, error.errno) from error
        self.pending = preamble + data
        self.flush()
        return len(data)

    def advance(self, most: int, pipe: Pipe, flags: int = 0) -> int:
        """Read once, pass on what fits, and return how much was read."""
        if self.bulk and (count := self._splice(most, pipe)):
            return count
        try:
            data = self.socket.recv(most if most < COPY_BYTES else COPY_BYTES)
        except BlockingIOError:
            return 0
        except OSError as error:
            raise SocketFailed(self, error.errno) from error
        if not data:
            self.state = "finished"
            if self.observer and self.other.state != "finished":
                self.observer.before_first_fin()
            try:
                self.other.socket.shutdown(SHUT_WR)
            except OSError:  # If it has been reset, its own event says so.
                return 0
        elif self.state == "discarding":
            return 0
        else:
            self.bulk = len(data) >= SPLICE_FROM_BYTES and self.may_splice
            self.pending = data
            self.flush(flags)
        return len(data)

    def flush(self, flags: int = 0) -> None:
        """Pass on what is pending, and read again once it is all gone."""
        data = self.pending
        try:
            sent = self.other.socket.send(data, flags) if data else 0
        except BlockingIOError:
            sent = 0
        except OSError as error:
            raise SocketFailed(self.other, error.errno) from error
        self.pending = data = data[sent:]
        self.state = "blocked" if data else "reading"

    def abandon(self, state: Literal["discarding", "finished"]) -> None:
        """Stop passing bytes on, since the other side takes no more."""
        self.pending, self.bulk = b"", False
        if self.state != "finished":
            self.state = state

    def _splice(self, most: int, pipe: Pipe) -> int:
        # What the other side refuses has to be copied out of the pipe, so
        # take little more than it has room for.
        sink = self.other.socket
        room = socket_queues.room(sink) * 7 // 8
        size = min(most, max(room, COPY_BYTES))
        try:
            count = os.splice(self.socket.fileno(), pipe.writer, size)
        except BlockingIOError:
            # Urgent data looks like this, or like an end of file. Only
            # recv gets past it, so let recv tell which it is.
            return 0
        except OSError as error:
            raise SocketFailed(self, error.errno) from error
        sent = 0
        try:
            if count:
                sent = os.splice(pipe.reader, sink.fileno(), count)
        except BlockingIOError:
            pass
        except OSError as error:
            raise SocketFailed(self.other, error.errno) from error
        finally:
            if sent < count:
                self.pending = os.read(pipe.reader, count - sent)
        if count and (self.pending or room - sent < COPY_BYTES):
            self.state = "blocked"
        self.bulk = count >= SPLICE_FROM_BYTES // 8
        return count
