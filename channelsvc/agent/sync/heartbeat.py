"""Shows that this host is alive while its reports are far apart."""

from collections.abc import Callable
import math

from channelsvc.background import Clock, Task
from channelsvc.rpc.calls import Unavailable


class Heartbeat:
    """Casts from a thread of its own, which no slow report holds up."""

    def __init__(self, cast: Callable[[], None], clock: Clock) -> None:
        self._cast = cast
        self._clock = clock
        self._interval, self._due, self._until = 0.0, math.inf, -math.inf
        self.task = Task(
            "Casting heartbeats",
            self._beat,
            clock=clock,
            expected=(Unavailable,),
        )

    def follow(self, sent_at: float, interval: float, seconds: float) -> None:
        """Beat at an interval after a report, for at most so many seconds.

        The limit keeps a host whose reports all fail from looking well, and
        the broker's queue from growing while no conductor runs.
        """
        self._interval, self._due = interval, sent_at + interval
        self._until = sent_at + seconds
        if self._due < self._until:
            self.task.trigger(self._due - self._clock())

    def _beat(self) -> None:
        now = self._clock()
        if now >= self._until:
            return
        if now >= self._due:
            self._cast()
            self._due = now + self._interval
        self.task.trigger(self._due - self._clock())
