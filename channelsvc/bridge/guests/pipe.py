"""The one-way ``pipe`` link. The bridge holds only the end that writes."""

import collections
import fcntl
import os
import select
import struct
import termios

from channelsvc.bridge.guests.guest import Guest, PendingDelivery
from channelsvc.bridge.guests.write_buffer import WriteBuffer

# A writer is told neither that a reader has come nor how much it has read.
_IDLE_CHECK = 0.25
_BUSY_CHECK = 0.01


class Pipe:
    """A message is acknowledged once it has been read from the pipe."""

    def __init__(self, guest: Guest, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._guest = guest
        self._descriptor = descriptor
        self._loop = guest.context.loop
        self._write_buffer = WriteBuffer(self._loop, descriptor, guest.tally)
        self._poller = select.poll()
        self._poller.register(descriptor, 0)
        #: Each with the count of bytes read at which it has left the pipe.
        self._deliveries: collections.deque[tuple[int, PendingDelivery]] = (
            collections.deque()
        )
        self._progress_at = 0.0
        self._timer = self._loop.call_later(0, self._check)

    def deliver(self, delivery: PendingDelivery, data: bytes) -> None:
        if self._write_buffer.failed:  # Nothing may follow a gap.
            self._stop_listening()
            return
        if not self._deliveries:
            self._progress_at = self._loop.time()
            self._schedule(_BUSY_CHECK)
        end = self._write_buffer.written + len(self._write_buffer) + len(data)
        self._deliveries.append((end, delivery))
        self._write_buffer.send(data)

    def close(self) -> None:
        self._timer.cancel()
        self._stop_listening()
        os.close(self._descriptor)

    def _check(self) -> None:
        unread = self._acknowledge()
        waited = self._loop.time() - self._progress_at
        has_no_reader = self._poller.poll(0)
        if has_no_reader or self._write_buffer.failed:
            self._stop_listening()
        elif self._deliveries and waited > self._guest.context.limits.timeout:
            self._guest.count_fault("timeout")
            self._stop_listening()
        elif not unread:
            self._guest.add_server_link(self)
        self._schedule(_BUSY_CHECK if self._deliveries else _IDLE_CHECK)

    def _acknowledge(self) -> int:
        """Acknowledge what has been read; return how many bytes have not."""
        packed = fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4))
        unread: int = struct.unpack("i", packed)[0]
        read = self._write_buffer.written - unread
        while self._deliveries and self._deliveries[0][0] <= read:
            self._deliveries.popleft()[1].acknowledge()
            self._progress_at = self._loop.time()
            self._guest.count("cast")
        return unread

    def _stop_listening(self) -> None:
        self._acknowledge()
        self._guest.remove_server_link(self)
        self._deliveries.clear()
        self._write_buffer.clear()

    def _schedule(self, delay: float) -> None:
        self._timer.cancel()
        self._timer = self._loop.call_later(delay, self._check)
