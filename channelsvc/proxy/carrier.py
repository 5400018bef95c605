"""Carrying a CONNECT's bytes, with the relay's stream."""

import asyncio
import dataclasses
import os
import socket

from channelsvc.proxy.records import Record
from channelsvc.proxy.tls import TlsSocket
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.event_loop import EventLoop
from channelsvc.relay.worker.context import Pipe
from channelsvc.relay.worker.limits.accounting import GuestLimiter
from channelsvc.relay.worker.tcp.half_stream import HalfStream
from channelsvc.relay.worker.tcp.stream import Stream

_POLL_SECONDS = 0.1
#: How long a stream may be idle once one side takes no more bytes.
_UNWRITABLE_SECONDS = 10
#: A stream calls whoever dialled its guest. Here that is the client.
_REASONS = {"guest_reset": "client_reset", "backend_reset": "guest_reset"}


class Carrier:
    """The relay's event loop, run by asyncio's whenever it has work."""

    def __init__(self) -> None:
        self.loop = EventLoop()
        self.pipe = Pipe()
        asyncio.get_running_loop().add_reader(
            self.loop.fileno(), self.loop.run_once, 0
        )

    async def carry(
        self,
        client: socket.socket,
        tunnel: socket.socket,
        early: bytes,
        record: Record,
    ) -> None:
        """Forward until both sides finish, and close both sockets.

        :param early: what the client sent along with its request.
        """
        connection = _Connection(self, record)
        connection.stream = stream = Stream(connection, client, tunnel, False)
        if isinstance(client, TlsSocket):
            stream.guest.may_splice = stream.upstream.may_splice = False
        record.bytes_to_guest += len(early)
        try:
            stream.start(early)
            await connection.ended.wait()
        finally:
            if stream.open:
                stream.close(cleanly=False)
            del connection.stream  # Spares the garbage collector a cycle.

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self.loop.fileno())
        self.loop.close()
        os.close(self.pipe.reader)
        os.close(self.pipe.writer)


@dataclasses.dataclass(eq=False)
class _Connection:
    """A stream's owner. Bandwidth and idleness are the relay's to limit."""

    context: Carrier
    record: Record
    stream: Stream = dataclasses.field(init=False)
    limiter: GuestLimiter = dataclasses.field(default_factory=GuestLimiter)
    ended: asyncio.Event = dataclasses.field(default_factory=asyncio.Event)
    _polling: bool = False
    _quiet_seconds: float = 0

    def bytes_per_second(self) -> None:
        return None

    def count(self, side: HalfStream, size: int) -> None:
        self._quiet_seconds = 0
        side.bytes_read += size
        if side is self.stream.guest:
            self.record.bytes_to_guest += size
        else:
            self.record.bytes_from_guest += size

    def before_first_fin(self) -> None:
        """The proxy need not prepare for a half-close."""

    def tick_soon(self) -> None:
        if not self._polling:
            self._polling = True
            asyncio.get_running_loop().call_later(
                _POLL_SECONDS, self._tick, self.stream
            )

    def close(self, reason: Reason) -> None:
        self._end(_REASONS.get(reason, reason))

    def fail(self) -> None:
        self.context.loop.log_exception()
        self._end("internal_error")

    def _tick(self, stream: Stream) -> None:
        self._polling = False
        self._quiet_seconds += _POLL_SECONDS
        stream.update_state()
        if (
            stream.open
            and stream.unwritable
            and self._quiet_seconds >= _UNWRITABLE_SECONDS
        ):
            self.close(stream.end_reason())

    def _end(self, reason: str) -> None:
        if self.stream.open:
            self.record.reason = reason
            self.stream.close(cleanly=reason == "finished")
            self.ended.set()
