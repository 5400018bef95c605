"""Frames to and from one connection of a guest, at the pace it is allowed."""

import asyncio
import logging
import socket
import time
from typing import Protocol

from channelguest import framing
from channelsvc.bridge.guests.rate_limit import Allowance
from channelsvc.bridge.guests.write_buffer import Outbox

LOG = logging.getLogger(__name__)

_READ_BYTES = 2**16
# With this much unread, a guest cannot make us hold more by asking for it.
_CONGESTED_BYTES = 2**16


class Reader(Protocol):
    def received(self, frame: framing.Frame) -> None: ...

    def damaged(self) -> None: ...

    def close(self, cause: str) -> None: ...


class Wire:
    """Owns a connected socket."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        sock: socket.socket,
        allowance: Allowance,
        max_bytes: int,
        reader: Reader,
    ) -> None:
        sock.setblocking(False)
        self._loop = loop
        self._socket = sock
        self._allowance = allowance
        self._reader = reader
        self._decoder = framing.Decoder(max_bytes)
        self.outbox = Outbox(loop, sock.fileno(), self._work)
        self._reading = False
        self._timer: asyncio.TimerHandle | None = None
        self._read_on(True)

    @property
    def closed(self) -> bool:
        return self._socket.fileno() < 0

    @property
    def held_back(self) -> bool:
        """Whether it waits for the guest's allowance before reading on."""
        return self._timer is not None

    def send(self, **frame: object) -> None:
        if not self.closed:
            self.outbox.send(framing.encode(frame))

    def close(self) -> None:
        if not self.closed:
            self._read_on(False)
            self.outbox.clear()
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
        self._allowance.spend(size=len(data))
        self._decoder.feed(data)
        self._work()

    def _work(self) -> None:
        while not self.closed:
            delay = self._allowance.delay()
            if delay and self._timer is None:
                self._timer = self._loop.call_later(delay, self._resume)
            if delay or len(self.outbox) > _CONGESTED_BYTES:
                self._read_on(False)
                return
            if not self._decoder.waiting:
                self._read_on(True)
                return
            try:
                self._take()
            except Exception:
                LOG.exception("Closing a guest's link after an error")
                self._reader.close("the bridge failed on the guest's message")

    def _take(self) -> None:
        began = time.thread_time()
        damage = self._decoder.damage
        frame = self._decoder.take()
        if self._decoder.damage != damage:
            self._reader.damaged()
        if frame is not None:
            self._reader.received(frame)
        self._allowance.spend(seconds=time.thread_time() - began)

    def _resume(self) -> None:
        self._timer = None
        self._work()

    def _read_on(self, wanted: bool) -> None:
        if wanted and not self._reading:
            self._loop.add_reader(self._socket.fileno(), self._read)
        elif self._reading and not wanted:
            self._loop.remove_reader(self._socket.fileno())
        self._reading = wanted
