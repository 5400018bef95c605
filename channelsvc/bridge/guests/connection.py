"""Reads and writes frames on one guest connection, within its rate limit."""

import asyncio
import logging
import socket
import time
from typing import Protocol

from channelguest import framing
from channelsvc.bridge.guests.rate_limit import RateLimiter
from channelsvc.bridge.guests.write_buffer import WriteBuffer
from channelsvc.host.meter import Tally

LOG = logging.getLogger(__name__)

_READ_BYTES = 2**16
# Stop reading while this much is unsent, so a guest cannot make us buffer
# more.
_CONGESTED_BYTES = 2**16


class Reader(Protocol):
    """Gets the frames and events of a connection."""

    def received(self, frame: framing.Frame) -> None: ...

    def damaged(self) -> None: ...

    def close(self, cause: str) -> None: ...


class Connection:
    """Owns a connected socket."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        sock: socket.socket,
        rate_limiter: RateLimiter,
        max_bytes: int,
        reader: Reader,
        tally: Tally,
    ) -> None:
        sock.setblocking(False)
        self._loop = loop
        self._socket = sock
        self._rate_limiter = rate_limiter
        self._reader = reader
        self._tally = tally
        self._decoder = framing.Decoder(max_bytes)
        self.write_buffer = WriteBuffer(
            loop, sock.fileno(), tally, self._process
        )
        self._reading = False
        self._timer: asyncio.TimerHandle | None = None
        self._set_reading(True)

    @property
    def closed(self) -> bool:
        return self._socket.fileno() < 0

    @property
    def throttled(self) -> bool:
        """Whether reading is paused by the guest's rate limit."""
        return self._timer is not None

    def send(self, **frame: object) -> None:
        if not self.closed:
            self.write_buffer.send(framing.encode(frame))

    def close(self) -> None:
        if not self.closed:
            self._set_reading(False)
            self.write_buffer.clear()
            self._socket.close()

    def _read(self) -> None:
        try:
            data = self._socket.recv(_READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._reader.close("the link to the guest was lost")
            return
        self._tally.bytes_from_guests += len(data)
        self._rate_limiter.spend(size=len(data))
        self._decoder.feed(data)
        self._process()

    def _process(self) -> None:
        while not self.closed:
            delay = self._rate_limiter.delay()
            if delay and self._timer is None:
                self._timer = self._loop.call_later(delay, self._resume)
            if delay or len(self.write_buffer) > _CONGESTED_BYTES:
                self._set_reading(False)
                return
            if not self._decoder.waiting:
                self._set_reading(True)
                return
            try:
                self._take_frame()
            except Exception:
                LOG.exception("Closing a guest's link after an error")
                self._reader.close("the bridge failed on the guest's message")

    def _take_frame(self) -> None:
        began = time.thread_time()
        damage = self._decoder.damage
        frame = self._decoder.take()
        if self._decoder.damage != damage:
            self._reader.damaged()
        if frame is not None:
            self._reader.received(frame)
        self._rate_limiter.spend(seconds=time.thread_time() - began)

    def _resume(self) -> None:
        self._timer = None
        self._process()

    def _set_reading(self, wanted: bool) -> None:
        if wanted and not self._reading:
            self._loop.add_reader(self._socket.fileno(), self._read)
        elif self._reading and not wanted:
            self._loop.remove_reader(self._socket.fileno())
        self._reading = wanted
