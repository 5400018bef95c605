"""A thread that repeats one step, and survives its failures."""

from collections.abc import Callable
import logging
import threading

from channelsvc.db import engine
from channelsvc.db.keys import KeysError
from channelsvc.inventory.source import InventoryError

LOG = logging.getLogger(__name__)


class Unreachable(Exception):
    """The broker is down, or refuses what is asked of it."""


#: Failures of what the conductor depends on, as opposed to bugs.
OUTAGES = (InventoryError, KeysError, Unreachable, *engine.FAILURES)

_LONGEST_PAUSE = 5.0


def first_line(error: Exception) -> str:
    """Return an error's cause without the statement that follows it."""
    return str(error).partition("\n")[0] or type(error).__name__


class Loop:
    """Calls ``step`` every ``interval``, or at once if it returns true."""

    def __init__(
        self, job: str, step: Callable[[], bool | None], interval: float
    ) -> None:
        self._job = job
        self._step = step
        self._interval = interval
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=self._run, name=job, daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """End the loop. A step that hangs on a dead server is left behind."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_LONGEST_PAUSE)

    def _run(self) -> None:
        pause, failure = 0.0, ""
        while not self._stopping.wait(pause):
            try:
                more = self._step()
            except Exception as error:
                # An outage is logged once, not at every try.
                if first_line(error) != failure:
                    failure = first_line(error)
                    LOG.error(
                        "Cannot %s, and will keep trying: %s",
                        self._job,
                        failure,
                        exc_info=not isinstance(error, OUTAGES),
                    )
                pause = min(max(2 * pause, self._interval), _LONGEST_PAUSE)
            else:
                if failure:
                    LOG.info("Able to %s again", self._job)
                pause, failure = 0 if more else self._interval, ""
