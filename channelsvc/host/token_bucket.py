"""The token bucket behind every rate limit."""

_ROUNDING = 1e-6


class TokenBucket:
    """A token bucket, stored as the time at which it will be full again.

    All amounts are in seconds. A cost is a quantity divided by its rate
    limit, and ``burst`` is the bucket's size.
    """

    __slots__ = ("full_at",)

    def __init__(self) -> None:
        self.full_at = 0.0

    def take(self, cost: float, now: float, burst: float = 1.0) -> bool:
        """Spend if there is enough. A full bucket covers any cost."""
        if self.full_at <= now:
            self.full_at = now + cost
        elif self.full_at + cost <= now + burst + _ROUNDING:
            self.full_at += cost
        else:
            return False
        return True

    def reserve(self, cost: float, now: float, burst: float) -> float:
        """Spend, even into debt; return how long earlier debt will last.

        That is negative if there was none. Add ``cost`` to include this one.
        """
        start = max(self.full_at, now)
        self.full_at = start + cost
        return start - now - burst

    def refund(self, cost: float) -> None:
        self.full_at -= cost
