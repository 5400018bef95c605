"""Limits how fast one guest may send, over all of its connections."""

from collections.abc import Callable
import time

from channelsvc.host.token_bucket import TokenBucket

# Enough for the opening handshake, however low the rate.
_MIN_BURST = 4
# Bytes are a poor measure of work: a megabyte of empty lists takes far
# longer than one of text. So no guest gets over a fifth of the loop.
_WORK_MILLISECONDS_A_SECOND = 200


class RateLimiter:
    """Says how long to pause reading from a guest, so nothing is dropped."""

    def __init__(
        self,
        messages: int,
        size: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock = clock
        self._rates = messages, size, _WORK_MILLISECONDS_A_SECOND
        self._buckets = [TokenBucket() for _ in self._rates]
        self._resume = 0.0

    def set_rates(self, messages: int, size: int) -> None:
        """Change the rates. Any debt is paid off at the new ones."""
        now, before = self._clock(), self._rates
        self._rates = messages, size, _WORK_MILLISECONDS_A_SECOND
        for bucket, old, new in zip(
            self._buckets, before, self._rates, strict=True
        ):
            debt = bucket.reserve(0, now, _burst(old)) * old
            bucket.full_at = now + _burst(new) + debt / new
        self.spend()

    def spend(
        self, messages: int = 0, size: int = 0, seconds: float = 0
    ) -> None:
        now, amounts = self._clock(), (messages, size, seconds * 1000)
        self._resume = now + max(
            bucket.reserve(amount / rate, now, _burst(rate)) + amount / rate
            for bucket, rate, amount in zip(
                self._buckets, self._rates, amounts, strict=True
            )
        )

    def delay(self) -> float:
        """Return the seconds to wait before reading on."""
        return max(self._resume - self._clock(), 0)


def _burst(rate: int) -> float:
    """Return how many seconds' worth a guest can save up."""
    return max(1, _MIN_BURST / rate)
