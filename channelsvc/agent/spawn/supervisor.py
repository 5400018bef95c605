"""Restarts a spawned process whenever it ends."""

from collections.abc import Callable
import contextlib
import logging
import os
import signal
import time

from channelsvc.agent.spawn.processes import Process
from channelsvc.background import Task

LOG = logging.getLogger(__name__)

# Seconds between starts. The first restart is immediate; a process that
# keeps ending within _HEALTHY seconds is tried less and less often.
_PAUSES = (0.0, 0.05, 0.1, 0.2, 0.2, 0.5, 0.5, 0.5, 1.0, 1.0, 2.0, 5.0)
_HEALTHY = 2.0


class Supervisor:
    """Calls ``launch``, in a thread, whenever the process is not running.

    ``launch`` should end in ``process.spawn`` or ``process.adopt``.
    """

    def __init__(self, process: Process, launch: Callable[[], None]) -> None:
        self._process = process
        self._launch = launch
        self._failures = 0
        self._interrupt: int | None = None
        self._task = Task(f"Supervising {process.name}", self._supervise)

    def start(self) -> None:
        self._interrupt = os.eventfd(0)
        self._task.start()

    def stop(self) -> None:
        """Stop watching. The process runs on."""
        if (interrupt := self._interrupt) is not None:
            self._task.stop(None, lambda: os.eventfd_write(interrupt, 1))
            self._interrupt = None
            os.close(interrupt)

    def _supervise(self) -> None:
        process, began = self._process, time.monotonic()
        try:
            if process.pid is None:
                LOG.info("Starting the %s process", process.name)
                self._launch()
            pid = process.pid
            if process.wait(None, self._interrupt):
                if pid is not None:
                    # A worker that hangs would keep its sockets for ever.
                    with contextlib.suppress(OSError):
                        os.killpg(pid, signal.SIGKILL)
                LOG.warning(
                    "The %s process ended; %s ends with %r",
                    process.name,
                    process.log,
                    process.last_log_line(),
                )
        except (OSError, ValueError) as error:
            LOG.error("Cannot start %s: %s", process.name, error)
        healthy = time.monotonic() - began > _HEALTHY
        self._failures = 0 if healthy else self._failures + 1
        self._task.trigger(_PAUSES[min(self._failures, len(_PAUSES) - 1)])
