"""The ceiling on what a worker's connections keep in buffers."""

import collections
from typing import Protocol

from channelsvc.relay.api.reasons import Reason

SMALL_BUFFER_BYTES = 128 * 1024
LARGE_BUFFERS_PER_GUEST = 16


class Buffering(Protocol):
    guest: str

    @property
    def network_id(self) -> str: ...

    def buffered_bytes(self) -> int: ...

    def close(self, reason: Reason) -> None: ...


class MemoryCeiling:
    """Measures the connections that may be holding something.

    Reserving every connection's worst case would admit few idle ones, and
    measuring all would cost too much.
    """

    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self.suspects: set[Buffering] = set()
        #: What the last measurement found.
        self.used = 0
        #: Datagrams of held callers.
        self.held = 0

    def is_roomy(self) -> bool:
        return self.used < self._ceiling // 2

    def may_hold(self, size: int) -> bool:
        return self.held + size <= self._ceiling // 16

    def enforce(self) -> None:
        """Reset the fullest connections of the guests that hold most."""
        sizes = {
            each: size
            for each in self.suspects
            if (size := each.buffered_bytes())
        }
        self.suspects = set(sizes)
        self.used = self.held + sum(sizes.values())
        if self.used <= self._ceiling:
            return
        # Rank each by what its guest and its network would still hold once
        # their fuller connections were gone.
        totals: collections.Counter[str] = collections.Counter()
        blame = {}
        for each in sorted(sizes, key=sizes.__getitem__):
            totals[each.guest] += sizes[each]
            totals[each.network_id] += sizes[each]
            blame[each] = totals[each.guest] + totals[each.network_id] // 16
        for each in sorted(blame, key=blame.__getitem__, reverse=True):
            if self.used <= self._ceiling:
                break
            self.used -= sizes[each]
            each.close("memory_ceiling")
