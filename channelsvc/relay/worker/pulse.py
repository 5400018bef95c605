"""What the supervisor can see of a worker without waking it."""

import math
import mmap

_BEAT, _QUIET = range(2)


class Pulse:
    """Two times in shared memory. Only the worker writes them."""

    def __init__(self) -> None:
        self._times = memoryview(mmap.mmap(-1, 16)).cast("d")
        self._times[_QUIET] = math.inf

    @property
    def beat_at(self) -> float:
        """When its event loop last ran its periodic work."""
        return self._times[_BEAT]

    @beat_at.setter
    def beat_at(self, now: float) -> None:
        self._times[_BEAT] = now

    @property
    def quiet_since(self) -> float:
        """When it last had news, if it has given all of it; else infinity."""
        return self._times[_QUIET]

    @quiet_since.setter
    def quiet_since(self, when: float) -> None:
        self._times[_QUIET] = when
