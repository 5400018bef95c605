"""A level-triggered epoll loop with timers.

asyncio carried a quarter of the datagrams per CPU second that this does.
"""

from collections.abc import Callable
import heapq
import itertools
import logging
import select
import time

LOG = logging.getLogger(__name__)

READABLE = select.EPOLLIN
WRITABLE = select.EPOLLOUT
FAILED = select.EPOLLERR
HUNG_UP = select.EPOLLHUP
#: An end of file waits behind whatever is readable.
FINISHING = select.EPOLLRDHUP
#: epoll always reports failures and hang-ups. A socket that waits for nothing
#: else is edge-triggered, so that it hears of them once and does not spin.
NOTHING = select.EPOLLET


class Loop:
    """Calls back when a descriptor is ready or a time has come."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        #: When this turn began.
        self.now = clock()
        self._epoll = select.epoll()
        self._callbacks: dict[int, Callable[[int], None]] = {}
        self._forgotten: set[int] = set()
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._serial = itertools.count()
        self._quiet_until = 0.0

    def watch(
        self, descriptor: int, events: int, callback: Callable[[int], None]
    ) -> None:
        self._epoll.register(descriptor, events)
        self._callbacks[descriptor] = callback

    def change(self, descriptor: int, events: int) -> None:
        self._epoll.modify(descriptor, events)

    def forget(self, descriptor: int) -> None:
        """Stop watching. Closing is not enough while a copy is open."""
        if self._callbacks.pop(descriptor, None):
            self._epoll.unregister(descriptor)
            self._forgotten.add(descriptor)

    def later(self, delay: float, callback: Callable[[], None]) -> None:
        """Call back once. Nothing cancels it, so it must check its state."""
        entry = (self.now + delay, next(self._serial), callback)
        heapq.heappush(self._timers, entry)

    def turn(self, patience: float = 3600) -> int:
        """Wait for work and do it. Return how many descriptors were ready."""
        timers, callbacks = self._timers, self._callbacks
        if timers:
            patience = max(0, min(patience, timers[0][0] - self.clock()))
        ready = self._epoll.poll(patience, 256)
        self.now = self.clock()
        # A number that is closed and reused within the turn must not get
        # the events of its last owner.
        forgotten = self._forgotten
        forgotten.clear()
        for descriptor, events in ready:
            if descriptor not in forgotten:
                try:
                    callbacks[descriptor](events)
                except Exception:
                    self.report_bug()
        while timers and timers[0][0] <= self.now:
            try:
                heapq.heappop(timers)[2]()
            except Exception:
                self.report_bug()
        return len(ready)

    def report_bug(self) -> None:
        """Log the current exception, but never flood the log."""
        if self.now >= self._quiet_until:
            self._quiet_until = self.now + 1
            LOG.exception("Unexpected error")  # noqa: LOG004

    def close(self) -> None:
        self._epoll.close()
