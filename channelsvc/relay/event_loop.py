"""A level-triggered epoll loop with timers.

asyncio carried a quarter of the datagrams per CPU second that this does.
"""

from collections.abc import Callable
import heapq
import itertools
import logging
import select
import socket
import time

LOG = logging.getLogger(__name__)

READABLE = select.EPOLLIN
WRITABLE = select.EPOLLOUT
FAILED = select.EPOLLERR
HUNG_UP = select.EPOLLHUP
#: The peer has sent its FIN, perhaps after bytes that are still unread.
PEER_CLOSED = select.EPOLLRDHUP
#: epoll always reports failures and hang-ups. A socket that waits for nothing
#: else is edge-triggered, so that it gets them once and does not spin.
ERRORS_ONLY = select.EPOLLET


class EventLoop:
    """Calls back when a descriptor is ready or a time has come."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        #: When the current iteration began.
        self.now = clock()
        self._epoll = select.epoll()
        self._callbacks: dict[int, Callable[[int], None]] = {}
        self._unregistered: set[int] = set()
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._serial = itertools.count()
        self._next_log_at = 0.0

    def fileno(self) -> int:
        """Return a descriptor that is readable while a callback is due."""
        return self._epoll.fileno()

    def register(
        self, descriptor: int, events: int, callback: Callable[[int], None]
    ) -> None:
        self._epoll.register(descriptor, events)
        self._callbacks[descriptor] = callback

    def watch(
        self, descriptor: int, events: int, callback: Callable[[int], None]
    ) -> None:
        """Register a descriptor, or take it over from its last callback."""
        if descriptor in self._callbacks:
            self._epoll.modify(descriptor, events)
        else:
            self._epoll.register(descriptor, events)
        self._callbacks[descriptor] = callback

    def modify(self, descriptor: int, events: int) -> None:
        self._epoll.modify(descriptor, events)

    def unregister(self, descriptor: int) -> None:
        """Stop watching. Closing is not enough while a copy is open."""
        if self._callbacks.pop(descriptor, None):
            self._epoll.unregister(descriptor)
            self._unregistered.add(descriptor)

    def close_socket(self, sock: socket.SocketType) -> None:
        self.unregister(sock.fileno())
        sock.close()

    def call_later(self, delay: float, callback: Callable[[], None]) -> None:
        """Call back once. Nothing cancels it, so it must check its state."""
        entry = (self.now + delay, next(self._serial), callback)
        heapq.heappush(self._timers, entry)

    def run_once(self, timeout: float = 3600) -> int:
        """Wait for work and do it. Return how many descriptors were ready."""
        timers, callbacks = self._timers, self._callbacks
        if timers:
            timeout = max(0, min(timeout, timers[0][0] - self.clock()))
        ready = self._epoll.poll(timeout, 256)
        self.now = self.clock()
        # A number that is closed and reused within one iteration must not
        # get the events of its last owner.
        unregistered = self._unregistered
        unregistered.clear()
        for descriptor, events in ready:
            if descriptor not in unregistered:
                try:
                    callbacks[descriptor](events)
                except Exception:
                    self.log_exception()
        while timers and timers[0][0] <= self.now:
            try:
                heapq.heappop(timers)[2]()
            except Exception:
                self.log_exception()
        return len(ready)

    def log_exception(self) -> None:
        """Log the current exception, but never flood the log."""
        if self.now >= self._next_log_at:
            self._next_log_at = self.now + 1
            LOG.exception("Unexpected error")  # noqa: LOG004

    def close(self) -> None:
        self._epoll.close()
