"""Bounds on clients that have proved nothing, and on each user."""

import collections
from collections.abc import Callable, Iterator
import contextlib
import time

import cachetools

from channelsvc.host.token_bucket import TokenBucket
from channelsvc.proxy import refusals

#: Closes a client.
Evict = Callable[[], object]


class Waiting:
    """The clients that have no authenticated request under way.

    When the proxy is full, they make room: the oldest of the address that
    has the most. So silent clients cost only their own address its places.
    """

    def __init__(self) -> None:
        self._by_source: dict[str, dict[Evict, None]] = {}

    def add(self, source: str, evict: Evict) -> None:
        self._by_source.setdefault(source, {})[evict] = None

    def discard(self, source: str, evict: Evict) -> None:
        clients = self._by_source.get(source, {})
        clients.pop(evict, None)
        if not clients:
            self._by_source.pop(source, None)

    def evict_one(self) -> bool:
        """Close one, and tell whether there was one to close."""
        if not self._by_source:
            return False
        source = max(self._by_source, key=lambda x: len(self._by_source[x]))
        evict = next(iter(self._by_source[source]))
        self.discard(source, evict)
        evict()
        return True

    def evict_all(self) -> None:
        everyone, self._by_source = self._by_source, {}
        for clients in everyone.values():
            for evict in clients:
                evict()


class UserLimits:
    """How many requests each user has under way, and how fast they come."""

    def __init__(self, capacity: int, most: int, per_second: int) -> None:
        """:param capacity: what all users together may have."""
        self._free = capacity
        self._most = most
        self._cost = 1 / per_second
        self._open: collections.Counter[str] = collections.Counter()
        self._rates = cachetools.LRUCache[str, TokenBucket](capacity)

    @contextlib.contextmanager
    def admit(self, user_id: str) -> Iterator[None]:
        # Nobody takes more than is then left, so the next user finds room.
        if self._open[user_id] >= min(self._most, self._free):
            raise refusals.over_limit("max_connections_per_user")
        rate = self._rates.setdefault(user_id, TokenBucket())
        if not rate.take(self._cost, time.monotonic()):
            raise refusals.over_limit("connections_per_second_per_user")
        self._open[user_id] += 1
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1
            self._open[user_id] -= 1
            if not self._open[user_id]:
                del self._open[user_id]
