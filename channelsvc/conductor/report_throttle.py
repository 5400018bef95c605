"""Slows agents' reports down to the rate that one conductor can store."""

from collections.abc import Callable
import math
import threading
import time

from channelsvc.db.engine import Database
from channelsvc.db.observed import agents
from channelsvc.host.token_bucket import TokenBucket
from channelsvc.model.wire.report import Receipt, Report

#: For each conductor. A report costs it about 5 ms.
REPORTS_PER_SECOND = 25
#: After an outage every host must send one. Those that are not asked now are
#: asked at a later heartbeat.
FULL_REPORTS_PER_SECOND = 20

_RECOUNT_SECONDS = 5


class ReportThrottle:
    """Tells each agent, in its receipt, how often to report. Thread-safe."""

    def __init__(
        self,
        database: Database,
        clock: Callable[[], float] = time.monotonic,
        offer_heartbeats: Callable[[int], bool] = lambda _: False,
        conductors: Callable[[], int] = lambda: 1,
    ) -> None:
        self._conductors = conductors
        self._offer_heartbeats = offer_heartbeats
        self._database = database
        self._clock = clock
        self._lock = threading.Lock()
        # One each: a shared bucket would allow twice as many in one second.
        self._buckets = [TokenBucket() for _ in range(FULL_REPORTS_PER_SECOND)]
        self._hosts, self._recount_at = 0, -math.inf

    def receipt(self, report: Report, needs_full: bool) -> Receipt:
        # Gateways are not slowed, since failover waits for their silence.
        hosts = 0 if report.gateway else self._count_hosts()
        least = hosts // (REPORTS_PER_SECOND * max(1, self._conductors()))
        send_full = needs_full and self._may_ask()
        return Receipt(
            send_full=send_full,
            behind=needs_full and not send_full,
            least_interval=least,
            takes_heartbeats=not report.gateway
            and self._offer_heartbeats(hosts),
        )

    def _may_ask(self) -> bool:
        with self._lock:
            now = self._clock()
            return any(bucket.take(1, now) for bucket in self._buckets)

    def _count_hosts(self) -> int:
        if (now := self._clock()) >= self._recount_at:
            self._recount_at = now + _RECOUNT_SECONDS
            with self._database.reading() as connection:
                self._hosts = agents.count(connection)
        return self._hosts
