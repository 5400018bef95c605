"""How far a service's clocks are behind ours, by its ``Date`` headers."""

from collections.abc import Callable
from email import utils
import math
import threading
from typing import Any


class ClockLag:
    def __init__(self, path: str, clock: Callable[[], float]) -> None:
        """:param path: a part of that service's URLs, and not Keystone's."""
        self._path = path
        self._clock = clock
        self._lock = threading.Lock()
        self._worst = -math.inf

    def observe(self, response: Any, **_: object) -> None:
        """Take one answer. The signature is that of a hook of requests."""
        # A proxy's own error says nothing about the servers behind it.
        if not response.ok or self._path not in response.url:
            return
        sent_at = self._clock() - response.elapsed.total_seconds()
        date = utils.parsedate_tz(response.headers.get("Date"))
        lag = sent_at - utils.mktime_tz(date) if date else math.inf
        with self._lock:
            self._worst = max(self._worst, lag)

    def take(self) -> float:
        """Return the most seconds since the last call; infinity if unknown."""
        with self._lock:
            worst, self._worst = self._worst, -math.inf
        return worst
