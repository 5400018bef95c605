"""The ceiling on what a worker's connections keep in buffers."""

import collections
from typing import Protocol

from channelsvc.relay.api.reasons import Reason

SMALL_BUFFER_BYTES = 128 * 1024
LARGE_BUFFERS_PER_GUEST = 16
#: A direction that carries this much in a second has its large buffers grown.
FAST_BYTES = 64 * 2**20
GROWTH = 8
#: The further large buffers that a grown connection counts as. They cover two
#: directions each, so a guest can hold no more than it could without growth.
GROWTH_COST = GROWTH // 2


class Buffering(Protocol):
    guest: str

    @property
    def network_id(self) -> str: ...

    def buffered_bytes(self) -> int: ...

    def close(self, reason: Reason) -> None: ...


class MemoryCeiling:
    """Measures the connections that may have bytes buffered.

    Reserving the worst case for every connection would admit too few idle
    ones, and measuring every connection would cost too much.
    """

    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self.tracked: set[Buffering] = set()
        #: What the last measurement found.
        self.used = 0
        #: Bytes of datagrams that wait for their caller to be identified.
        self.queued = 0
        #: The connections whose buffers have been grown.
        self.grown: set[Buffering] = set()

    def under_half_full(self) -> bool:
        return self.used < self._ceiling // 2

    def may_grow(self, size: int) -> bool:
        """Tell whether one more connection may grow to hold ``size``."""
        fits = (len(self.grown) + 1) * size <= self._ceiling // 4
        return fits and self.under_half_full()

    def may_queue(self, size: int) -> bool:
        return self.queued + size <= self._ceiling // 16

    def enforce(self) -> None:
        """When over it, reset the heaviest guests' fullest connections."""
        sizes = {
            each: size
            for each in self.tracked
            if (size := each.buffered_bytes())
        }
        self.tracked = set(sizes)
        self.used = self.queued + sum(sizes.values())
        if self.used <= self._ceiling:
            return
        # A guest did not ask for grown buffers, so they do not count against
        # it. Otherwise one download would be reset before many hoarders.
        weights = {
            each: size // GROWTH if each in self.grown else size
            for each, size in sizes.items()
        }
        # Rank each by what its guest and its network would still hold once
        # their fuller connections were gone.
        totals: collections.Counter[str] = collections.Counter()
        scores = {}
        for each in sorted(weights, key=weights.__getitem__):
            totals[each.guest] += weights[each]
            totals[each.network_id] += weights[each]
            scores[each] = totals[each.guest] + totals[each.network_id] // 16
        for each in sorted(scores, key=scores.__getitem__, reverse=True):
            if self.used <= self._ceiling:
                break
            self.used -= sizes[each]
            each.close("memory_ceiling")
