"""Shows that this host is alive while it has nothing to report."""

from collections.abc import Callable
import math
import threading
from typing import NamedTuple

from channelsvc.background import Clock, Task
from channelsvc.rpc.calls import Unavailable


class Schedule(NamedTuple):
    """When heartbeats are sent, in seconds."""

    interval: float
    #: Between the heartbeats that are checks.
    check_interval: float
    #: They end this long after the last receipt or passed check. That keeps a
    #: host whose reports all fail from looking well, and the broker's queue
    #: from growing while no conductor runs.
    duration: float


class Heartbeat:
    """Has a thread of its own, which no slow report or plan holds up."""

    def __init__(
        self, cast: Callable[[], None], check: Callable[[], bool], clock: Clock
    ) -> None:
        """:param check: tells whether the conductors have every report."""
        self._cast = cast
        self._check = check
        self._clock = clock
        self._lock = threading.Lock()
        self._schedule: Schedule | None = None
        self._cast_at = self._check_at = self._until = math.inf
        self.task = Task(
            "Sending heartbeats",
            self._beat,
            clock=clock,
            expected=(Unavailable,),
        )

    @property
    def beating(self) -> bool:
        return self._schedule is not None

    def follow(self, sent_at: float, schedule: Schedule | None) -> None:
        """Beat after a report that was sent at some time; or stop."""
        with self._lock:
            self._schedule = schedule
            if schedule is None:
                self._check_at = math.inf
                return
            self._cast_at = sent_at + schedule.interval
            self._until = sent_at + schedule.duration
            check_at = sent_at + schedule.check_interval
            self._check_at = min(self._check_at, check_at)
        self._wake_for_next()

    def check_in(self, seconds: float) -> None:
        """Move the next check, and the casts that lead up to it."""
        with self._lock:
            if self._schedule:
                self._check_at = self._clock() + seconds
                first = self._clock() + seconds % self._schedule.interval
                self._cast_at = first
        self._wake_for_next()

    def _beat(self) -> None:
        now = self._clock()
        with self._lock:
            schedule = self._schedule
            if schedule is None or now >= self._until:
                return
            if checking := now >= self._check_at:
                self._check_at = now + schedule.check_interval
        if checking or now >= self._cast_at:
            passed = False
            if checking:
                passed = self._check()
            else:
                self._cast()
            with self._lock:
                self._cast_at = now + schedule.interval
                if passed:
                    self._until = now + schedule.duration
        self._wake_for_next()

    def _wake_for_next(self) -> None:
        self.task.trigger(min(self._cast_at, self._check_at) - self._clock())
