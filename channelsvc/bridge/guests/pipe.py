"""A pipe into a guest. The bridge holds only the end that writes."""

import collections
import fcntl
import os
import select
import struct
import termios

from channelsvc.bridge.guests.guest import Guest, Parcel
from channelsvc.bridge.guests.write_buffer import Outbox

# A writer is told neither that a reader has come nor how much it has read.
_IDLE_CHECK = 0.25
_BUSY_CHECK = 0.01


class Pipe:
    """No receipt can come back, so leaving the pipe counts as one."""

    def __init__(self, guest: Guest, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._guest = guest
        self._descriptor = descriptor
        self._loop = guest.shared.loop
        self._outbox = Outbox(self._loop, descriptor)
        self._poller = select.poll()
        self._poller.register(descriptor, 0)
        #: Each with the count of bytes read at which it has left the pipe.
        self._parcels: collections.deque[tuple[int, Parcel]] = (
            collections.deque()
        )
        self._progress_at = 0.0
        self._timer = self._loop.call_later(0, self._check)

    def deliver(self, parcel: Parcel, data: bytes) -> None:
        if self._outbox.failed:  # Nothing may follow a gap.
            self._withdraw()
            return
        if not self._parcels:
            self._progress_at = self._loop.time()
            self._schedule(_BUSY_CHECK)
        end = self._outbox.written + len(self._outbox) + len(data)
        self._parcels.append((end, parcel))
        self._outbox.send(data)

    def close(self) -> None:
        self._timer.cancel()
        self._withdraw()
        os.close(self._descriptor)

    def _check(self) -> None:
        unread = self._acknowledge()
        waited = self._loop.time() - self._progress_at
        if self._outbox.failed or self._poller.poll(0):  # Nobody reads it.
            self._withdraw()
        elif self._parcels and waited > self._guest.shared.limits.patience:
            self._guest.count_fault("timeout")
            self._withdraw()
        elif not unread:
            self._guest.add_listener(self)
        self._schedule(_BUSY_CHECK if self._parcels else _IDLE_CHECK)

    def _acknowledge(self) -> int:
        """Settle what has been read, and return how many bytes have not."""
        packed = fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4))
        unread: int = struct.unpack("i", packed)[0]
        read = self._outbox.written - unread
        while self._parcels and self._parcels[0][0] <= read:
            self._parcels.popleft()[1].acknowledge()
            self._progress_at = self._loop.time()
            self._guest.count("cast")
        return unread

    def _withdraw(self) -> None:
        self._acknowledge()
        self._guest.remove_listener(self)
        self._parcels.clear()
        self._outbox.clear()

    def _schedule(self, delay: float) -> None:
        self._timer.cancel()
        self._timer = self._loop.call_later(delay, self._check)
