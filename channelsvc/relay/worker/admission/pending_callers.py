"""Callers that wait while the agent refreshes their network's inventory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from channelsvc.host.token_bucket import TokenBucket
from channelsvc.relay.api import messages
from channelsvc.relay.event_loop import EventLoop

MAX_PENDING = 128
MAX_PENDING_PER_ADDRESS = 64
#: A network may request a refresh twice a second, after a short burst.
_INTERVAL = 0.5
_BURST = 2.0


class Waiter(NamedTuple):
    source: bytes
    arrived_at: float
    #: Called with True after a refresh, or with False on a time-out.
    release: Callable[[bool], None]


@dataclass(slots=True)
class PendingCallers:
    """One network's waiting sessions, oldest first."""

    _network_id: str
    _loop: EventLoop
    _send: Callable[[messages.RefreshRequest], None]
    _waiters: dict[object, Waiter] = field(default_factory=dict)
    _rate: TokenBucket = field(default_factory=TokenBucket)
    _scheduled: bool = False

    def has_room(self, source: bytes) -> bool:
        waiters = self._waiters.values()
        same = sum(each.source == source for each in waiters)
        return len(waiters) < MAX_PENDING and same < MAX_PENDING_PER_ADDRESS

    def add(self, session: object, waiter: Waiter, timeout: float) -> None:
        def time_out() -> None:
            if session in self._waiters:
                waiter.release(False)

        self._waiters[session] = waiter
        self._loop.call_later(timeout, time_out)

    def remove(self, session: object) -> None:
        self._waiters.pop(session, None)

    def request_refresh(self) -> None:
        """Ask as soon as the rate allows, once for all callers so far."""
        if not self._scheduled:
            self._scheduled = True
            wait = self._rate.reserve(_INTERVAL, self._loop.now, _BURST)
            self._loop.call_later(max(0, wait), self._send_request)

    def refresh_done(self, asked_at: float) -> None:
        """Release the callers that arrived before the refresh was requested.

        A later caller's port may be newer than what the agent read.
        """
        for waiter in list(self._waiters.values()):
            if waiter.arrived_at <= asked_at:
                waiter.release(True)

    def _send_request(self) -> None:
        self._scheduled = False
        self._send(messages.RefreshRequest(self._network_id, self._loop.now))
