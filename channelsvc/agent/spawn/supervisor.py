"""Keeping a spawned process alive."""

from collections.abc import Callable
import logging
import os
import threading
import time

from channelsvc.agent.spawn.processes import Process

LOG = logging.getLogger(__name__)

# Seconds between starts. Most crashes are mended at once; a process that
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
        self._stopping = threading.Event()
        self._interrupt = -1
        self._thread = threading.Thread(
            target=self._run, name=f"supervise-{process.name}", daemon=True
        )

    def start(self) -> None:
        self._interrupt = os.eventfd(0)
        self._thread.start()

    def stop(self) -> None:
        """Stop watching. The process runs on."""
        if self._thread.is_alive():
            self._stopping.set()
            os.eventfd_write(self._interrupt, 1)
            self._thread.join()
            os.close(self._interrupt)

    def _run(self) -> None:
        process, failures = self._process, 0
        while not self._stopping.wait(_PAUSES[failures]):
            began = time.monotonic()
            try:
                if process.pid is None:
                    LOG.info("Starting the %s process", process.name)
                    self._launch()
                if process.wait(None, self._interrupt):
                    LOG.warning(
                        "The %s process ended; %s ends with %r",
                        process.name,
                        process.log,
                        process.last_words(),
                    )
            except (OSError, ValueError) as error:
                LOG.error("Cannot start %s: %s", process.name, error)
            if time.monotonic() - began > _HEALTHY:
                failures = 0
            else:
                failures = min(failures + 1, len(_PAUSES) - 1)
