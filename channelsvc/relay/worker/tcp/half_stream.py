"""One socket of a stream, and the bytes on their way from it to the other.

::

    reading --the other is full--> blocked --it has room--> reading
    reading --end of file--------> finished
    either  --the other is deaf--> finished, or discarding --EOF--> finished

A side reads only when it has nothing pending. That is all of back-pressure,
and why an end of file can be passed on at once.
"""

import contextlib
import fcntl
import os
import socket
from typing import Literal

from channelsvc.relay.worker.limits import socket_queues

State = Literal["reading", "blocked", "discarding", "finished"]

COPY_BYTES = 64 * 1024
PIPE_BYTES = 1024 * 1024
#: Below this, two splices cost more than a copy.
SPLICE_FROM_BYTES = 32 * 1024


class Pipe:
    """The one pipe that a worker splices through. It is always left empty."""

    def __init__(self) -> None:
        self.reader, self.writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        with contextlib.suppress(PermissionError):  # fs.pipe-max-size
            fcntl.fcntl(self.writer, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


class Failed(Exception):
    """A side's socket gave an error."""

    def __init__(self, side: "Side", code: int | None) -> None:
        self.side = side
        self.code = code


class Side:
    """Moves bytes from its socket to ``other``'s, and knows no more."""

    __slots__ = (
        "bulk",
        "carried",
        "events",
        "other",
        "paused",
        "pending",
        "prepaid",
        "socket",
        "state",
    )

    other: "Side"

    def __init__(self, sock: socket.SocketType) -> None:
        self.socket = sock
        self.state: State = "reading"
        #: Read from this socket, and not yet taken by the other.
        self.pending = b""
        self.carried = 0
        self.bulk = False
        #: Waiting for its turn under a bandwidth limit, and what it paid.
        self.paused = False
        self.prepaid = 0.0
        #: What the loop watches the socket for.
        self.events = 0

    def begin(self, preamble: bytes, eager: bool) -> int:
        """Send a preamble, and if ``eager`` what has arrived, as one."""
        try:
            data = self.socket.recv(SPLICE_FROM_BYTES) if eager else b""
        except BlockingIOError:
            data = b""
        except OSError as error:
            raise Failed(self, error.errno) from error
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
            raise Failed(self, error.errno) from error
        if not data:
            self.state = "finished"
            try:
                self.other.socket.shutdown(socket.SHUT_WR)
            except OSError:  # If it has been reset, its own event says so.
                return 0
        elif self.state == "discarding":
            return 0
        else:
            self.bulk = len(data) >= SPLICE_FROM_BYTES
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
            raise Failed(self.other, error.errno) from error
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
        queued = socket_queues.measure(sink)
        room = (queued.unsent_limit - queued.unsent) * 7 // 8
        size = min(most, max(room, COPY_BYTES))
        try:
            count = os.splice(self.socket.fileno(), pipe.writer, size)
        except BlockingIOError:
            # Urgent data looks like this, or like an end of file. Only
            # recv gets past it, so recv has the last word on both.
            return 0
        except OSError as error:
            raise Failed(self, error.errno) from error
        sent = 0
        try:
            if count:
                sent = os.splice(pipe.reader, sink.fileno(), count)
        except BlockingIOError:
            pass
        except OSError as error:
            raise Failed(self.other, error.errno) from error
        finally:
            if sent < count:
                self.pending = os.read(pipe.reader, count - sent)
        if count and (self.pending or room - sent < COPY_BYTES):
            self.state = "blocked"
        self.bulk = count >= SPLICE_FROM_BYTES // 8
        return count
