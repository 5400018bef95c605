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
        self._current = int(loop.now / TICK_SECONDS)

    def soon(self, item: Timed) -> None:
        self._schedule(item, self._current + 1)

    def at(self, item: Timed, when: float) -> None:
        """Schedule a tick, unless an earlier one is scheduled."""
        slot = math.ceil(when / TICK_SECONDS)
        self._schedule(item, max(slot, self._current + 1))

    def cancel(self, item: Timed) -> None:
        slot = self._scheduled.pop(item, None)
        if slot is not None:
            self._slots[slot].remove(item)
            if not self._slots[slot]:
                del self._slots[slot]

    def run(self) -> None:
        """Tick the items that are due. Each schedules its own next tick."""
        now = self._loop.now
        first, self._current = self._current + 1, int(now / TICK_SECONDS)
        for slot in range(first, self._current + 1):
            for item in list(self._slots.get(slot, ())):
                if self._scheduled.get(item) == slot:
                    self.cancel(item)
                    item.on_tick(now)

    def _schedule(self, item: Timed, slot: int) -> None:
        if item in self._scheduled:
            if self._scheduled[item] <= slot:
                return
            self.cancel(item)
        self._scheduled[item] = slot
        self._slots[slot].add(item)
