"""Keeping diagnoses, which wait on the bus, from taking every thread."""

import collections
from collections.abc import Iterator
import contextlib
import threading

from channelsvc.model import errors


class Turns:
    """A quarter of the threads may diagnose, half of those for one project."""

    def __init__(self, threads: int) -> None:
        self._most = max(1, threads // 4)
        self._most_each = max(1, self._most // 2)
        self._lock = threading.Lock()
        self._taken = collections.Counter[str | None]()

    @contextlib.contextmanager
    def take(self, project_id: str | None) -> Iterator[None]:
        with self._lock:
            if (
                self._taken.total() >= self._most
                or self._taken[project_id] >= self._most_each
            ):
                raise errors.Unavailable(
                    "too many diagnoses are under way; try again in a few "
                    "seconds"
                )
            self._taken[project_id] += 1
        try:
            yield
        finally:
            with self._lock:
                self._taken -= collections.Counter([project_id])
