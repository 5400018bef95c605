"""Networks whose last read failed, and when to try each of them again."""

from collections.abc import Callable, Collection, Mapping
import threading
from typing import NamedTuple

from channelsvc.inventory.source import InventoryError

#: Seconds before a network is tried again. Each failure doubles them.
_FIRST_PAUSE = 5.0
_LONGEST_PAUSE = 60.0
#: One read tries no more of these networks once this many have failed again.
_FAILURES_PER_READ = 3
#: Seconds after which a network that nobody asks for is forgotten.
_KEEP = 3600.0


class _Failure(NamedTuple):
    retry_at: float
    pause: float
    cause: str


class FailingNetworks:
    """Each attempt may cost a time-out, for which healthy networks wait."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._failures: dict[str, _Failure] = {}

    def among(self, network_ids: Collection[str]) -> set[str]:
        with self._lock:
            return self._failures.keys() & network_ids

    def add(self, errors: Mapping[str, Exception]) -> None:
        with self._lock:
            now = self._clock()
            for key, error in errors.items():
                last = self._failures.get(key)
                pause = last.pause * 2 if last else _FIRST_PAUSE
                pause = min(pause, _LONGEST_PAUSE)
                self._failures[key] = _Failure(now + pause, pause, str(error))
            self._failures = {
                key: failure
                for key, failure in self._failures.items()
                if now - failure.retry_at < _KEEP
            }

    def retry(
        self, network_ids: Collection[str], read: Callable[[list[str]], None]
    ) -> dict[str, Exception]:
        """Read those that are due, each alone and the most overdue first.

        Return the ones that failed or were not tried, each with its error.
        """
        with self._lock:
            known = {key: self._failures.get(key) for key in network_ids}
        now = self._clock()
        # Another thread may have mended some, which are then due at once.
        queue = sorted(
            (failure or _Failure(0, 0, "an earlier read failed"), key)
            for key, failure in known.items()
        )
        failed: dict[str, Exception] = {}
        skipped: dict[str, Exception] = {}
        for failure, key in queue:
            if failure.retry_at > now or len(failed) >= _FAILURES_PER_READ:
                skipped[key] = InventoryError(failure.cause)
                continue
            try:
                read([key])
            except Exception as error:
                failed[key] = error
            else:
                with self._lock:
                    self._failures.pop(key, None)
        self.add(failed)
        return failed | skipped
