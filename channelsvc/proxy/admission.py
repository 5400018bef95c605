"""Bounds on clients that have proved nothing, and on each caller."""

import collections
from collections.abc import Callable, Iterator
import contextlib
import ipaddress
import time

import cachetools
from oslo_config import cfg

from channelsvc.host.token_bucket import TokenBucket
from channelsvc.proxy import refusals
from channelsvc.proxy.credentials import Caller

#: Closes a client.
Evict = Callable[[], object]
_Key = tuple[str, ...]


def source_group(source: str) -> str:
    """Return what an address shares its limits with: for IPv6, its /64."""
    if ":" not in source:
        return source
    address = ipaddress.IPv6Address(source)
    return str(address.ipv4_mapped or address.packed[:8].hex())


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


class Limits:
    """How many requests callers have under way, and how fast they come.

    A user gets at most half of what others leave free, and a project three
    quarters. So the next user finds room, in that project or another.
    """

    def __init__(
        self, capacity: int, options: cfg.ConfigOpts.GroupAttr
    ) -> None:
        """:param capacity: what all callers together may have."""
        self._free = capacity
        self._per_user: int = options.max_connections_per_user
        self._per_project: int = options.max_connections_per_project
        self._user_cost = 1 / options.connections_per_second_per_user
        self._project_cost = 1 / options.connections_per_second_per_project
        self._open: collections.Counter[_Key] = collections.Counter()
        self._rates = cachetools.LRUCache[_Key, TokenBucket](2 * capacity)

    @contextlib.contextmanager
    def admit(self, caller: Caller) -> Iterator[None]:
        user, project = _keys(caller)
        if self._user_room(user) <= 0:
            raise refusals.over_limit("max_connections_per_user")
        if self._project_room(project) <= 0:
            raise refusals.project_over_limit("max_connections_per_project")
        if not self._take(user, self._user_cost):
            raise refusals.over_limit("connections_per_second_per_user")
        if not self._take(project, self._project_cost):
            raise refusals.project_over_limit(
                "connections_per_second_per_project"
            )
        self._free -= 1
        try:
            with self._counted(user), self._counted(project):
                yield
        finally:
            self._free += 1

    @contextlib.contextmanager
    def admit_guest(self, caller: Caller, project_id: str) -> Iterator[None]:
        """Within ``admit``, keep another project's guests to half its room."""
        user, project = _keys(caller)
        key = "guests", caller.user_id, project_id
        room = max(0, min(self._user_room(user), self._project_room(project)))
        if project_id != caller.project_id and self._open[key] > room:
            raise refusals.over_share()
        with self._counted(key):
            yield

    def _user_room(self, user: _Key) -> float:
        held = self._open[user]
        return min(self._per_user - held, (self._free - held) / 2)

    def _project_room(self, project: _Key) -> float:
        held = self._open[project]
        return min(self._per_project - held, (3 * self._free - held) / 4)

    def _take(self, key: _Key, cost: float) -> bool:
        rate = self._rates.setdefault(key, TokenBucket())
        return rate.take(cost, time.monotonic())

    @contextlib.contextmanager
    def _counted(self, key: _Key) -> Iterator[None]:
        self._open[key] += 1
        try:
            yield
        finally:
            self._open[key] -= 1
            if not self._open[key]:
                del self._open[key]


def _keys(caller: Caller) -> tuple[_Key, _Key]:
    """A user with no project counts as a project of one."""
    project = caller.project_id or caller.user_id
    return ("user", caller.user_id), ("project", project)
