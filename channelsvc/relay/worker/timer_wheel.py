"""Coarse deadlines that cost nothing until they are due."""

import collections
import math
from typing import Protocol

from channelsvc.relay.event_loop import Loop

TICK_SECONDS = 0.5


class Ticking(Protocol):
    def on_tick(self, now: float) -> None: ...


class Agenda:
    """A timing wheel, so that an idle connection or network uses no CPU."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._slots: dict[int, set[Ticking]] = collections.defaultdict(set)
        self._booked: dict[Ticking, int] = {}
        self._current = int(loop.now / TICK_SECONDS)

    def __len__(self) -> int:
        return len(self._booked)

    def soon(self, item: Ticking) -> None:
        self._book(item, self._current + 1)

    def at(self, item: Ticking, when: float) -> None:
        """Book a tick, unless an earlier one is booked."""
        slot = math.ceil(when / TICK_SECONDS)
        self._book(item, max(slot, self._current + 1))

    def cancel(self, item: Ticking) -> None:
        slot = self._booked.pop(item, None)
        if slot is not None:
            self._slots[slot].remove(item)
            if not self._slots[slot]:
                del self._slots[slot]

    def run(self) -> None:
        """Tick what is due. Each books its own next tick."""
        now = self._loop.now
        first, self._current = self._current + 1, int(now / TICK_SECONDS)
        for slot in range(first, self._current + 1):
            for item in list(self._slots.get(slot, ())):
                if self._booked.get(item) == slot:
                    self.cancel(item)
                    item.on_tick(now)

    def _book(self, item: Ticking, slot: int) -> None:
        if item in self._booked:
            if self._booked[item] <= slot:
                return
            self.cancel(item)
        self._booked[item] = slot
        self._slots[slot].add(item)
