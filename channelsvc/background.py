"""Running one piece of work whenever it is asked for, and no more often."""

from collections.abc import Callable, Iterable
import logging
import math
import random
import threading
import time

LOG = logging.getLogger(__name__)

Clock = Callable[[], float]

_FIRST_RETRY = 0.25
_LAST_RETRY = 5.0


class TryAgain(Exception):
    """The work failed for a reason that needs no traceback."""

    def __init__(self, cause: object, after: float = 0) -> None:
        """:param after: seconds in which no trigger is to start a run."""
        super().__init__(cause)
        self.after = after


class Marks:
    """Keys that need attention. Any thread adds; one thread takes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._keys: set[str] = set()

    def add(self, keys: Iterable[str]) -> None:
        with self._lock:
            self._keys.update(keys)

    def take(self) -> set[str]:
        with self._lock:
            keys, self._keys = self._keys, set()
        return keys


class Runner:
    """Runs ``work`` in a thread. Triggers that pile up become one run.

    It also runs at the start, ``period`` seconds after the last run, and
    again after a failure. Runs are at least ``spacing`` seconds apart.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[], None],
        period: float = math.inf,
        spacing: float = 0,
        clock: Clock = time.monotonic,
    ) -> None:
        self._name = name
        self._work = work
        self._period = period
        self._spacing = spacing
        self._clock = clock
        self._changed = threading.Condition()
        self._due = self._earliest = clock()
        self._retry = 0.0
        self._complaint: str | None = None
        self._stopping = False
        self._thread = threading.Thread(
            target=self._run, name=name, daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def stop(self, patience: float = 10) -> None:
        """Start no more runs, and wait a while for one that is under way."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join(patience)

    def trigger(self, delay: float = 0) -> None:
        """Ask for a run that starts after now, and within ``delay``."""
        with self._changed:
            self._due = min(self._due, self._clock() + delay)
            self._changed.notify()

    def run_if_due(self) -> bool:
        """Do the work in the calling thread if its time has come."""
        with self._changed:
            if self._remaining() > 0:
                return False
            self._due = math.inf
        pause = self._attempt()
        with self._changed:
            now = self._clock()
            self._earliest = now + max(self._spacing, pause)
            # Jitter keeps a cloud's agents from retrying in step.
            retry = self._retry * random.uniform(0.75, 1)
            self._due = min(self._due, now + (retry or self._period))
        return True

    def _attempt(self) -> float:
        """Do the work, and return the pause that its failure asks for."""
        try:
            self._work()
        except Exception as error:
            failure = error
        else:
            if self._retry:
                LOG.info("%s works again", self._name)
            self._retry, self._complaint = 0, None
            return 0
        # Outside the handler, or oslo.log would repeat the error.
        if str(failure) != self._complaint and not self._stopping:
            LOG.warning(
                "%s failed and will be retried: %s",
                self._name,
                failure,
                exc_info=None if isinstance(failure, TryAgain) else failure,
            )
        self._retry = min(self._retry * 2 or _FIRST_RETRY, _LAST_RETRY)
        self._complaint = str(failure)
        return failure.after if isinstance(failure, TryAgain) else 0

    def _remaining(self) -> float:
        return max(self._due, self._earliest) - self._clock()

    def _run(self) -> None:
        while True:
            with self._changed:
                while not self._stopping and (left := self._remaining()) > 0:
                    self._changed.wait(min(left, threading.TIMEOUT_MAX))
                if self._stopping:
                    return
            self.run_if_due()
