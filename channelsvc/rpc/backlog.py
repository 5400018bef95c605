"""An RPC server that keeps answering in time when it is overloaded.

oslo.messaging takes every call from the broker at once and serves them in
order. Once that queue is longer than callers wait, every answer comes too
late, and the retries keep it so. Here the newest call goes first, whose caller
is surely still there, and a call is dropped when its caller has given up, as
the broker would have dropped it.
"""

import collections
from collections.abc import Callable, Mapping
from concurrent import futures
import dataclasses
import functools
import logging
import math
import threading
import time
from typing import Any

from channelsvc.broker import oslo_private

LOG = logging.getLogger(__name__)

#: Calls served at once. They share the interpreter with the listening thread,
#: which with eight falls behind and leaves calls to expire in the broker.
MAX_CONCURRENT = 3
#: Seconds after which a call is taken to be stuck, and holds up no other.
STUCK = 0.5
#: The released key in a call's context for the seconds that its caller waits.
TIMEOUT_KEY = "patience"

# The share of a caller's time-out that its call may spend in the backlog.
_WAITING_SHARE = 0.8
_THREADS = 64
_WARNING_INTERVAL = 60.0

#: Takes a method and its arguments, and returns the call's rank. The lowest
#: goes first, and a call with None bypasses the backlog.
Ranking = Callable[[str, Mapping[str, Any]], int | None]


@dataclasses.dataclass(frozen=True)
class _Call:
    work: Callable[[], None]
    expires_at: float


class Backlog:
    """A queue of calls, by rank and age. It has no threads of its own."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._turn_ended = threading.Condition()
        #: By rank, oldest first. None is empty.
        self._waiting: dict[int, collections.deque[_Call]] = {}
        self._began: list[float] = []
        self._warned_at = -math.inf

    def add(self, work: Callable[[], None], timeout: float, rank: int) -> None:
        """Queue a call. Each needs one :meth:`serve` afterwards."""
        with self._turn_ended:
            now = self._clock()
            calls = self._waiting.setdefault(rank, collections.deque())
            calls.append(_Call(work, now + timeout))
            # In a lasting overload, serving never gets down to these.
            while calls[0].expires_at < now:
                calls.popleft()
                self._warn(now)

    def serve(self) -> None:
        """Wait for a turn, and spend it on the next call, if one is left."""
        with self._turn_ended:
            while self._waiting and (delay := self._until_turn()) > 0:
                self._turn_ended.wait(delay)
            now = self._clock()
            if (call := self._next(now)) is None:
                return
            self._began.append(now)
        try:
            call.work()
        finally:
            with self._turn_ended:
                self._began.remove(now)
                self._turn_ended.notify()

    def _until_turn(self) -> float:
        if len(self._began) < MAX_CONCURRENT:
            return 0
        return self._began[-MAX_CONCURRENT] + STUCK - self._clock()

    def _next(self, now: float) -> _Call | None:
        while self._waiting:
            rank = min(self._waiting)
            call = self._waiting[rank].pop()
            if not self._waiting[rank]:
                del self._waiting[rank]
            if call.expires_at >= now:
                return call
            self._warn(now)
        return None

    def _warn(self, now: float) -> None:
        if now - self._warned_at >= _WARNING_INTERVAL:
            self._warned_at = now
            LOG.warning(
                "Calls come faster than they can be answered, so some are "
                "dropped and will be made again. If this lasts, check the "
                "database or add a conductor"
            )


class Server(oslo_private.RPCServer):
    """Puts through a :class:`Backlog` the calls that have a rank."""

    def __init__(self, ranking: Ranking, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._ranking = ranking
        self._backlog = Backlog()
        # Apart from the library's, so that other calls never queue behind.
        self._threads = futures.ThreadPoolExecutor(_THREADS, "backlog")

    # The library orders start, stop and wait by an attribute on each method.
    @functools.wraps(oslo_private.RPCServer.wait)
    def wait(self, **options: Any) -> None:
        super().wait(**options)
        self._threads.shutdown()

    def defer(self, call: Any, serve: Callable[[], None]) -> bool:
        method, args = call.message.get("method"), call.message.get("args")
        timeout = call.ctxt.get(TIMEOUT_KEY)
        if not (isinstance(method, str) and isinstance(args, dict)):
            return False
        rank = self._ranking(method, args)
        if rank is None or not (
            isinstance(timeout, int | float) and timeout > 0
        ):
            return False
        self._backlog.add(serve, timeout * _WAITING_SHARE, rank)
        self._threads.submit(self._backlog.serve)
        return True
