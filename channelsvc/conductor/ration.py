"""Letting only so much happen in a second."""

import collections
from collections.abc import Callable
import threading
import time


class Ration:
    """Grants at most ``per_second`` requests in any second, to any thread."""

    def __init__(
        self, per_second: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._granted = collections.deque[float](maxlen=per_second)

    def take(self) -> bool:
        with self._lock:
            now, granted = self._clock(), self._granted
            if len(granted) == granted.maxlen and now - granted[0] < 1:
                return False
            granted.append(now)
            return True
