"""Background threads: one that repeats and retries a job, and its helpers."""

from collections.abc import Callable, Iterable
import dataclasses
import logging
import math
import random
import threading
import time
from typing import Generic, TypeVar

LOG = logging.getLogger(__name__)

Clock = Callable[[], float]
Key = TypeVar("Key")

_FIRST_RETRY = 0.25
_LONGEST_RETRY = 5.0


class TryAgain(Exception):
    """An expected failure, which a :class:`Task` logs with no traceback."""

    def __init__(self, cause: object, after: float = 0) -> None:
        """:param after: seconds in which no trigger is to start a run."""
        super().__init__(cause)
        self.after = after


class DirtySet(Generic[Key]):
    """Keys that have changed. Any thread adds, and one thread takes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._keys: set[Key] = set()

    def add(self, keys: Iterable[Key]) -> None:
        with self._lock:
            self._keys.update(keys)

    def take(self) -> set[Key]:
        with self._lock:
            keys, self._keys = self._keys, set()
        return keys


@dataclasses.dataclass(eq=False, repr=False)
class Task:
    """Runs ``work`` in a thread. Triggers that pile up become one run.

    It also runs at the start, ``period`` seconds after the last run, at once
    if ``work`` returns true, and with a growing pause after a failure. Runs
    are at least ``spacing`` seconds apart. A failure that repeats is logged
    once, with a traceback unless it is :class:`TryAgain` or ``expected``.
    """

    name: str
    _work: Callable[[], bool | None]
    period: float = math.inf
    spacing: float = 0
    clock: Clock = time.monotonic
    expected: tuple[type[Exception], ...] = ()

    def __post_init__(self) -> None:
        self.stopping = False
        self._changed = threading.Condition()
        self._due = self._earliest = self.clock()
        self._retry = 0.0
        self._last_error: str | None = None
        self._thread = threading.Thread(
            target=self._run, name=self.name, daemon=True
        )

    def start(self) -> None:
        """Start the thread, unless that has been done."""
        with self._changed:
            if self._thread.ident is None:
                self._thread.start()

    def stop(
        self,
        timeout: float | None = 10,
        interrupt: Callable[[], object] = lambda: None,
    ) -> bool:
        """Start no more runs, and say whether the thread ended in time.

        :param interrupt: ends a run that blocks.
        """
        with self._changed:
            self.stopping = True
            self._changed.notify()
        if self._thread.is_alive():
            interrupt()
            self._thread.join(timeout)
        return not self._thread.is_alive()

    def trigger(self, delay: float = 0) -> None:
        """Ask for a run that starts after now, and within ``delay``."""
        with self._changed:
            self._due = min(self._due, self.clock() + delay)
            self._changed.notify()

    def run_if_due(self) -> bool:
        """Do the work in the calling thread if its time has come."""
        with self._changed:
            if self.remaining() > 0:
                return False
            self._due = math.inf
        pause = self._attempt()
        with self._changed:
            now = self.clock()
            self._earliest = now + max(self.spacing, pause)
            # Jitter keeps a cloud's hosts from retrying in step.
            retry = self._retry * random.uniform(0.75, 1)
            self._due = min(self._due, now + (retry or self.period))
        return True

    def remaining(self) -> float:
        """Return the seconds until the next run."""
        return max(self._due, self._earliest) - self.clock()

    def idle(self) -> None:
        """Wait for a trigger or the next run. It may return early."""
        with self._changed:
            if not self.stopping:
                seconds = min(self.remaining(), threading.TIMEOUT_MAX)
                self._changed.wait(seconds)

    def recovered(self) -> None:
        """Forget past failures. A long run calls this once it is working."""
        if self._retry:
            LOG.info("%s works again", self.name)
        self._retry, self._last_error = 0, None

    def _attempt(self) -> float:
        """Do the work, and return the pause that its failure asks for."""
        try:
            if self._work():
                self.trigger()
        except Exception as error:
            failure = error
        else:
            self.recovered()
            return 0
        # Outside the handler, or oslo.log would repeat the error.
        if first_line(failure) != self._last_error and not self.stopping:
            expected = isinstance(failure, (TryAgain, *self.expected))
            LOG.warning(
                "%s failed and will be retried: %s",
                self.name,
                first_line(failure),
                exc_info=None if expected else failure,
            )
        self._retry = min(self._retry * 2 or _FIRST_RETRY, _LONGEST_RETRY)
        self._last_error = first_line(failure)
        return failure.after if isinstance(failure, TryAgain) else 0

    def _run(self) -> None:
        while not self.stopping:
            if not self.run_if_due():
                self.idle()


def first_line(error: BaseException) -> str:
    """Return an error's cause, without the SQL or traceback that follows."""
    return str(error).partition("\n")[0] or type(error).__name__


def run_briefly(job: Callable[[], object], timeout: float = 5) -> bool:
    """Run a job that a dead server could block; say if it ended in time."""
    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    thread.join(timeout)
    return not thread.is_alive()
