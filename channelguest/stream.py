"""A stream of frames that opens itself again whenever it breaks."""

import io
import logging
import os
import selectors
import threading
import time
from typing import Protocol

from channelguest import framing
from channelguest.address import Address

LOG = logging.getLogger(__name__)

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0
_READ_BYTES = 2**16


class Peer(Protocol):
    """The callbacks of a stream's owner, called with the lock held."""

    #: Seconds of silence after which a two-way stream is given up.
    patience: float

    def wants_pipe(self) -> bool:
        """Tell whether to open a pipe, which consumes its messages."""

    def opened(self) -> None: ...

    def received(self, frame: framing.Frame) -> None: ...

    def damaged(self) -> None: ...

    def closed(self) -> None: ...


class Stream:
    """A connection, with a thread that reads it and flushes its writes."""

    def __init__(
        self, address: Address, lock: threading.Condition, peer: Peer
    ) -> None:
        self._address = address
        self._lock = lock
        self._peer = peer
        self._file: io.FileIO | None = None
        self._unsent = bytearray()
        self._stopping = False
        #: Why it was last not open.
        self.fault = "it has not answered yet"
        reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._wakeup_reader = io.FileIO(reading, "r")
        self._wakeup_writer = io.FileIO(writing, "w")
        self._thread = threading.Thread(
            target=self._run, name="channelguest", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def write(self, data: bytes) -> None:
        """Send without blocking, if it is open. The caller holds the lock."""
        if self._file is None or not self._file.writable():
            return
        idle = not self._unsent
        self._unsent += data
        if idle:
            try:
                self._flush(self._file)
            except OSError:
                LOG.debug("Leaving a failed write to the reading thread")
            if self._unsent:
                self.wake()

    def wake(self) -> None:
        """Have the thread look at its state again."""
        self._wakeup_writer.write(b"!")

    def stop(self, grace: float) -> None:
        """Give last replies ``grace`` seconds to leave, then close."""
        with self._lock:
            self._lock.wait_for(lambda: not self._unsent, grace)
            self._stopping = True
            self._lock.notify_all()
            self.wake()
        self._thread.join()
        self.abandon()

    def abandon(self) -> None:
        """Close the descriptors of a stream that has no thread."""
        for file in (self._file, self._wakeup_reader, self._wakeup_writer):
            if file is not None:
                file.close()

    def _run(self) -> None:
        pause = _FIRST_PAUSE
        while not self._stopping:
            began = time.monotonic()
            try:
                if self._peer.wants_pipe() or not self._address.is_pipe():
                    self._use(self._address.open())
            except OSError as error:
                self._log_fault(error.strerror or str(error))
            except Exception:
                LOG.exception("The link at %s failed", self._address)
            if time.monotonic() - began > _LONGEST_PAUSE:
                pause = _FIRST_PAUSE
            with self._lock:
                self._lock.wait_for(lambda: self._stopping, pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    def _log_fault(self, fault: str) -> None:
        level = logging.DEBUG if fault == self.fault else logging.WARNING
        self.fault = fault
        LOG.log(level, "No bridge at %s: %s; retrying", self._address, fault)

    def _use(self, file: io.FileIO) -> None:
        try:
            with self._lock:
                self._file = file
                self._peer.opened()
            # Not epoll, whose registrations a forked child would share.
            choice = getattr(
                selectors, "PollSelector", selectors.SelectSelector
            )
            with choice() as selector:
                selector.register(self._wakeup_reader, selectors.EVENT_READ)
                selector.register(file, selectors.EVENT_READ)
                self._read_and_write(file, selector)
        finally:
            with self._lock:
                self._file = None
                self._unsent.clear()
                file.close()
                self._peer.closed()
                self._lock.notify_all()

    def _read_and_write(
        self, file: io.FileIO, selector: selectors.BaseSelector
    ) -> None:
        decoder = framing.Decoder(framing.MAX_BYTES_TO_GUEST)
        one_way = not file.writable()
        last_read_at = time.monotonic()
        # Read before waiting: a pipe that has no writer is never readable.
        wait: float | None = 0
        while True:
            writing = selectors.EVENT_WRITE if self._unsent else 0
            selector.modify(file, selectors.EVENT_READ | writing)
            for key, _ in selector.select(wait):
                if key.fileobj is self._wakeup_reader:
                    self._wakeup_reader.read(_READ_BYTES)
            with self._lock:
                if self._stopping or (one_way and not self._peer.wants_pipe()):
                    return
                if self._unsent:
                    self._flush(file)
                    self._lock.notify_all()
                data = file.read(_READ_BYTES)
                if data == b"":
                    raise OSError("the other end is closed")
                if data:
                    last_read_at = time.monotonic()
                    self._decode(decoder, data)
                left = last_read_at + self._peer.patience - time.monotonic()
                if left <= 0 and not (one_way or data):
                    raise OSError("the other end is silent")
                wait = None if one_way else max(left, 0)

    def _decode(self, decoder: framing.Decoder, data: bytes) -> None:
        decoder.feed(data)
        while decoder.waiting:
            damage = decoder.damage
            frame = decoder.take()
            if decoder.damage != damage:
                self._peer.damaged()
            if frame is not None:
                self._peer.received(frame)

    def _flush(self, file: io.FileIO) -> None:
        while self._unsent and (sent := file.write(self._unsent)):
            del self._unsent[:sent]
