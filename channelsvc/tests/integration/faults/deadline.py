"""A time limit that a busy machine does not use up."""

import contextlib
import pathlib
import re
import time

#: What the threat model allows, with the default time-outs.
PROMISED_SECONDS = 30


class Deadline:
    """Counts only the time in which no task waited for a CPU.

    The promise is of a host that has one to spare.
    """

    def __init__(self):
        self._started = self._now()

    @property
    def used(self):
        return self._now() - self._started

    def is_past(self):
        return self.used > PROMISED_SECONDS

    @staticmethod
    def _now():
        contended = 0
        with contextlib.suppress(OSError):  # Not every kernel says.
            text = pathlib.Path("/proc/pressure/cpu").read_text()
            contended = int(re.search(r"some .*total=(\d+)", text)[1]) / 1e6
        return time.monotonic() - contended
