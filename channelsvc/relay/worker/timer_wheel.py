"""Coarse timers that cost nothing until they are due."""

import collections
import math
from typing import Protocol

from channelsvc.relay.event_loop import EventLoop

TICK_SECONDS = 0.5


class Timed(Protocol):
    def on_tick(self, now: float) -> None: ...


class TimerWheel:
    """Calls ``on_tick`` when it is due. An idle connection uses no CPU."""

    def __init__(self, loop: EventLoop) -> None:
        self._loop = loop
        self._slots: dict[int, set[Timed]] = collections.defaultdict(set)
        self._scheduled: dict[Timed, int] = {}
        #: Those due at the next tick. Most are cancelled before it.
        self._soon: set[Timed] = set()
        #: Those that the tick under way has yet to call.
        self._due: set[Timed] = set()
        self._current = int(loop.now / TICK_SECONDS)

    def __len__(self) -> int:
        return len(self._soon | self._scheduled.keys())

    def soon(self, item: Timed) -> None:
        self._soon.add(item)

    def at(self, item: Timed, when: float) -> None:
        """Schedule a tick, unless an earlier one is scheduled."""
        slot = max(math.ceil(when / TICK_SECONDS), self._current + 1)
        if item in self._scheduled:
            if self._scheduled[item] <= slot:
                return
            self._unschedule(item)
        self._scheduled[item] = slot
        self._slots[slot].add(item)

    def cancel(self, item: Timed) -> None:
        self._soon.discard(item)
        self._due.discard(item)
        if item in self._scheduled:
            self._unschedule(item)

    def run(self) -> None:
        """Tick the items that are due. Each schedules its own next tick."""
        now = self._loop.now
        first, self._current = self._current + 1, int(now / TICK_SECONDS)
        due = self._due = self._due | self._soon
        self._soon = set()
        for slot in range(first, self._current + 1):
            due.update(self._slots.get(slot, ()))
        while due:
            item = due.pop()
            self.cancel(item)
            item.on_tick(now)

    def _unschedule(self, item: Timed) -> None:
        slot = self._scheduled.pop(item)
        self._slots[slot].remove(item)
        if not self._slots[slot]:
            del self._slots[slot]
