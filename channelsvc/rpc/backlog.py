"""An RPC server that keeps answering in time when it is overloaded.

oslo.messaging takes every call from the broker at once and serves them in
order. Once that queue is longer than callers wait, every answer comes too
late, and the retries keep it so. Here the newest call goes first, whose caller
is surely still there, and a call is dropped when its caller has given up, as
the broker would have dropped it. A caller that can be told to come back later
is told so before it would give up, and is given a time that no other has.
"""

import collections
from collections.abc import Callable, Mapping
from concurrent import futures
import dataclasses
import functools
import logging
import math
import random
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
#: The key in a call's context, true if its caller takes ``{LATER: seconds}``
#: for an answer and then calls again.
LATER = "call_later"
#: A call is postponed when it has waited so many seconds, or when so many
#: newer ones of its rank wait.
LONGEST_WAIT = 1.0
MAX_WAITING = 50
#: The most seconds for which a call is postponed at a time.
LONGEST_DELAY = 30.0

# The share of a caller's time-out that its call may spend in the backlog.
_WAITING_SHARE = 0.8
# Callers come back this much faster than calls have been served. One that is
# early costs a short reply, but one that is late leaves the server idle.
_OVERBOOKING = 1.2
# What a call is taken to need until some have been served: a host's plan.
_USUAL_SECONDS = 0.025
_THREADS = 64
_WARNING_INTERVAL = 60.0

#: Takes a method and its arguments, and returns the call's rank. The lowest
#: goes first, and a call with None bypasses the backlog.
Ranking = Callable[[str, Mapping[str, Any]], int | None]


@dataclasses.dataclass(frozen=True)
class _Call:
    work: Callable[[], None]
    rank: int
    expires_at: float
    postpone: Callable[[float], None] | None


class Backlog:
    """A queue of calls, by rank and age. It has no threads of its own."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._turn_ended = threading.Condition()
        #: By rank and whether they can be postponed; oldest first. None is
        #: empty.
        self._waiting: dict[tuple[int, bool], collections.deque[_Call]] = {}
        self._began: list[float] = []
        #: By rank: a call's recent share of the server's time, and when the
        #: last of the postponed callers comes back.
        self._seconds: dict[int, float] = {}
        self._booked_until: dict[int, float] = {}
        self._warned_at = -math.inf

    def add(
        self,
        work: Callable[[], None],
        timeout: float,
        rank: int,
        postpone: Callable[[float], None] | None = None,
    ) -> None:
        """Queue a call. Each needs one :meth:`serve` afterwards.

        :param postpone: tells the caller to call again in so many seconds.
        """
        with self._turn_ended:
            now = self._clock()
            key = rank, postpone is not None
            calls = self._waiting.setdefault(key, collections.deque())
            wait = min(timeout, LONGEST_WAIT) if postpone else timeout
            calls.append(_Call(work, rank, now + wait, postpone))
            # In a lasting overload, serving never gets down to these.
            while not postpone and calls[0].expires_at < now:
                calls.popleft()
                self._warn(now)

    def serve(self) -> None:
        """Wait for a turn, and spend it on the next call, if one is left."""
        with self._turn_ended:
            while self._waiting and (delay := self._until_turn()) > 0:
                self._turn_ended.wait(delay)
            now = self._clock()
            call = None
            if (work := self._next_postponement(now)) is None:
                if (call := self._next(now)) is None:
                    return
                work = call.work
            self._began.append(now)
        try:
            work()
        finally:
            with self._turn_ended:
                if call:
                    self._note_duration(call.rank, self._clock() - now)
                self._began.remove(now)
                self._turn_ended.notify()

    def _until_turn(self) -> float:
        if len(self._began) < MAX_CONCURRENT:
            return 0
        return self._began[-MAX_CONCURRENT] + STUCK - self._clock()

    def _next_postponement(self, now: float) -> Callable[[], None] | None:
        for key, calls in self._waiting.items():
            oldest = calls[0]
            if oldest.postpone and (
                oldest.expires_at < now or len(calls) > MAX_WAITING
            ):
                calls.popleft()
                if not calls:
                    del self._waiting[key]
                self._warn(now)
                delay = self._book(oldest.rank, now)
                return functools.partial(oldest.postpone, delay)
        return None

    def _book(self, rank: int, now: float) -> float:
        """Return the seconds until those that go before a call are served."""
        ahead = (at for x, at in self._booked_until.items() if x <= rank)
        seconds = self._seconds.get(rank, _USUAL_SECONDS) / _OVERBOOKING
        at = max([now + LONGEST_WAIT, *ahead]) + seconds
        if at - now > LONGEST_DELAY:
            return random.uniform(LONGEST_DELAY / 2, LONGEST_DELAY)
        self._booked_until[rank] = at
        return at - now

    def _note_duration(self, rank: int, seconds: float) -> None:
        share = min(seconds, STUCK) / MAX_CONCURRENT
        mean = self._seconds.get(rank, _USUAL_SECONDS)
        self._seconds[rank] = mean + (share - mean) / 16

    def _next(self, now: float) -> _Call | None:
        while self._waiting:
            key = min(self._waiting)
            call = self._waiting[key].pop()
            if not self._waiting[key]:
                del self._waiting[key]
            if call.expires_at >= now:
                return call
            self._warn(now)
        return None

    def _warn(self, now: float) -> None:
        if now - self._warned_at >= _WARNING_INTERVAL:
            self._warned_at = now
            LOG.warning(
                "Calls come faster than they can be answered, so some are "
                "postponed or dropped and will be made again. If this lasts, "
                "check the database or add a conductor"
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
        postpone = None
        if call.ctxt.get(LATER):
            postpone = functools.partial(self._postpone, call)
        self._backlog.add(serve, timeout * _WAITING_SHARE, rank, postpone)
        self._threads.submit(self._backlog.serve)
        return True

    def _postpone(self, call: Any, seconds: float) -> None:
        self.answer(call, {LATER: seconds})
