"""Limits the requests that wait, lest they block all API threads."""

import collections
from collections.abc import Iterator
import contextlib
import threading

from channelsvc.model import errors


class RequestLimiter:
    """Admits ``limit`` requests at once, half of those for one project.

    :param what: the requests, as a refusal names them.
    """

    def __init__(self, limit: int, what: str) -> None:
        self._limit, self._what = max(1, limit), what
        self._project_limit = max(1, self._limit // 2)
        self._lock = threading.Lock()
        self._running = collections.Counter[str | None]()

    @contextlib.contextmanager
    def acquire(
        self, project_id: str | None, admin: bool = False
    ) -> Iterator[None]:
        """:param admin: allow one more, so that tenants cannot take all."""
        with self._lock:
            if (
                self._running.total() >= self._limit + admin
                or self._running[project_id] >= self._project_limit
            ):
                raise errors.Unavailable(
                    f"too many {self._what} are under way; try again in a "
                    "few seconds"
                )
            self._running[project_id] += 1
        try:
            yield
        finally:
            with self._lock:
                self._running -= collections.Counter([project_id])
