"""Works out from the refusal counters which limits were hit lately. No I/O."""

import collections
from collections.abc import Iterable, Mapping
import math
import threading
import time
from typing import NamedTuple, get_args

from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.agent.haproxy.statistics import ChannelStatistics
from channelsvc.background import Clock
from channelsvc.model.intent.channel import Limits
from channelsvc.relay.api import reasons
from channelsvc.relay.api.messages import Counters

#: Seconds for which a refusal counts as recent.
WINDOW = 60

#: The reasons that are no limits, but are followed in the same way.
MISNAMED = frozenset(get_args(reasons.Misnamed))
REASONS = MISNAMED.union(get_args(reasons.Limit))


class _Count(NamedTuple):
    total: int = 0
    grew_at: float = -math.inf


class LimitHits:
    """Follows the relay's refusals by binding, and HAProxy's by channel."""

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._counts: dict[tuple[str, str], _Count] = {}
        # Each channel's limits, and since when it has had them.
        self._limits: dict[str, tuple[Limits, float]] = {}
        self._began_at: float | None = None

    def observe(
        self,
        channels: Iterable[ResolvedChannel],
        counters: Counters,
        http: Mapping[str, ChannelStatistics],
    ) -> None:
        """Take a sample. ``http`` is empty when HAProxy did not answer."""
        # The memory ceiling refuses nothing: it ends admitted connections.
        refused: dict[str, Mapping[str, int]] = {
            key: collections.Counter(each.refused)
            + collections.Counter(each.ended)
            for key, each in counters.bindings.items()
            if not REASONS.isdisjoint([*each.refused, *each.ended])
        }
        refused |= {key: each.refused for key, each in http.items()}
        with self._lock:
            now = self._clock()
            if self._began_at is None:
                self._began_at = now
            earlier, self._limits = self._limits, {}
            for plan in (each.plan for each in channels):
                limits, since = earlier.get(plan.id, (None, now))
                since = since if limits == plan.limits else now
                self._limits[plan.id] = plan.limits, since
            self._counts = {
                key: count
                for key, count in self._counts.items()
                if counters.partial
                or key[0] in refused
                or key[0] in self._limits
            }
            for subject, totals in refused.items():
                for reason in REASONS.intersection(totals):
                    old = self._counts.get((subject, reason), _Count())
                    self._counts[subject, reason] = _Count(
                        totals[reason],
                        now if totals[reason] > old.total else old.grew_at,
                    )

    def recent(self, subject: str, channel_id: str) -> set[str] | None:
        """Return the reasons of recent refusals under today's limits.

        None means that it is not known: the relay outlives the agent, so
        the totals of the first sample may be of any age.
        """
        with self._lock:
            _, since = self._limits.get(channel_id, (None, -math.inf))
            since = max(since, self._clock() - WINDOW)
            found = {
                reason: count.grew_at
                for reason in REASONS
                if (count := self._counts.get((subject, reason)))
                and count.grew_at >= since
            }
            dated = {key for key, at in found.items() if at != self._began_at}
            return dated if dated or not found else None
