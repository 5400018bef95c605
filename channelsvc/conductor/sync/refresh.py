"""Reads networks on demand, for an unknown caller or a new binding.

A guest can cause these, so they are merged and rate limited. However many
hosts ask, one read answers all who asked before it began.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
import dataclasses
import logging
import threading
import time

from channelsvc import stuck_threads
from channelsvc.background import first_line
from channelsvc.conductor.sync.inventory_sync import OUTAGES
from channelsvc.host.token_bucket import TokenBucket

LOG = logging.getLogger(__name__)

#: A network may be read this many times in a row, then once an INTERVAL.
BURST = 10
INTERVAL = 1.0

_READERS = 3
_BATCH = 20
#: Well under the RPC server's threads, so a hung Neutron blocks no report.
_WAITERS = 32


@dataclasses.dataclass
class _Request:
    not_before: float
    done: threading.Event = dataclasses.field(default_factory=threading.Event)
    awaited: bool = False
    answered: bool = False


class Refresher:
    def __init__(
        self,
        copy: Callable[[Sequence[str]], Collection[str]],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """:param copy: copies networks into SQL; returns those it read."""
        self._copy = copy
        self._clock = clock
        self._changed = threading.Condition()
        self._queued: dict[str, _Request] = {}
        self._reading: set[str] = set()
        self._buckets: dict[str, TokenBucket] = {}
        self._waiters = threading.Semaphore(_WAITERS)
        self._stopping = False

    def start(self) -> None:
        for _ in range(_READERS):
            threading.Thread(
                target=self._work, name="refresh", daemon=True
            ).start()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()

    def refresh(
        self,
        network_ids: Iterable[str],
        timeout: float,
        rate_limited: bool = True,
    ) -> list[str]:
        """Return the networks that were read after this call began.

        Those that take longer than ``timeout`` are still read, later.

        :param rate_limited: false for a user, who could as well call Neutron.
        """
        with self._changed:
            requests = {key: self._request(key) for key in network_ids}
            for request in requests.values():
                request.awaited |= timeout > 0
                if not rate_limited:
                    request.not_before = self._clock()
            self._changed.notify_all()
        if requests and self._waiters.acquire(blocking=False):
            deadline = time.monotonic() + timeout
            for request in requests.values():
                request.done.wait(deadline - time.monotonic())
            self._waiters.release()
        return [key for key, request in requests.items() if request.answered]

    def _request(self, network_id: str) -> _Request:
        if network_id not in self._queued:
            now = self._clock()
            bucket = self._buckets.setdefault(network_id, TokenBucket())
            debt = bucket.reserve(INTERVAL, now, BURST * INTERVAL)
            # Earlier debt is forgiven, so no read waits over an INTERVAL.
            bucket.refund(max(debt, 0))
            self._queued[network_id] = _Request(now + min(debt, 0) + INTERVAL)
        return self._queued[network_id]

    def _work(self) -> None:
        while batch := self._next_batch():
            answered: Collection[str] = ()
            try:
                with stuck_threads.watched("Reading networks on demand"):
                    answered = self._copy(list(batch))
            except Exception as error:
                LOG.warning(
                    "Cannot read network %s: %s",
                    ", ".join(batch),
                    first_line(error),
                    exc_info=not isinstance(error, OUTAGES),
                )
            with self._changed:
                self._reading.difference_update(batch)
                self._changed.notify_all()
            for network_id, request in batch.items():
                request.answered = network_id in answered
                request.done.set()

    def _next_batch(self) -> dict[str, _Request]:
        """Wait for work; return nothing when it is time to stop."""
        with self._changed:
            while not self._stopping:
                now = self._clock()
                delays = {
                    key: request.not_before - now
                    for key, request in self._queued.items()
                    if key not in self._reading
                }
                due = [key for key in delays if delays[key] <= 0]
                awaited = [key for key in due if self._queued[key].awaited]
                if due := (awaited or due)[:_BATCH]:
                    self._reading.update(due)
                    self._buckets = {
                        key: bucket
                        for key, bucket in self._buckets.items()
                        if bucket.full_at > now
                    }
                    return {key: self._queued.pop(key) for key in due}
                self._changed.wait(min(delays.values(), default=None))
        return {}
