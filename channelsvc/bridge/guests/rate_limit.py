"""How fast one guest may send, over all of its connections."""

from collections.abc import Callable
import time

# Enough for a greeting, however low the rate.
_LEAST_BURST = 4
# Bytes are a poor measure of work: a megabyte of empty lists takes far
# longer than one of text. So no guest gets over a fifth of the loop.
_WORK_MILLISECONDS_A_SECOND = 200


class _Bucket:
    """Holds a second's worth. It may be overdrawn, and is then waited for."""

    def __init__(self, rate: float, now: float) -> None:
        self.rate = rate
        self._level = self._size
        self._time = now

    @property
    def _size(self) -> float:
        return max(self.rate, _LEAST_BURST)

    def spend(self, amount: float, now: float) -> float:
        """Return the seconds until the debt, if any, is paid off."""
        earned = (now - self._time) * self.rate
        self._level = min(self._level + earned, self._size) - amount
        self._time = now
        return max(-self._level, 0) / self.rate


class Allowance:
    """A guest over its rate is not read for a while, so nothing is lost."""

    def __init__(
        self,
        messages: int,
        size: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock = clock
        self._messages = _Bucket(messages, clock())
        self._bytes = _Bucket(size, clock())
        self._work = _Bucket(_WORK_MILLISECONDS_A_SECOND, clock())
        self._resume = 0.0

    def set_rates(self, messages: int, size: int) -> None:
        self._messages.rate, self._bytes.rate = messages, size
        self.spend()

    def spend(
        self, messages: int = 0, size: int = 0, seconds: float = 0
    ) -> None:
        now = self._clock()
        self._resume = now + max(
            self._messages.spend(messages, now),
            self._bytes.spend(size, now),
            self._work.spend(seconds * 1000, now),
        )

    def delay(self) -> float:
        """Return the seconds to wait before reading on."""
        return max(self._resume - self._clock(), 0)
