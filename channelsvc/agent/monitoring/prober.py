"""Answers the API's probes, which are this host's part of a diagnosis.

Anyone who uses a channel can ask for one. So a channel is probed at most
once in ``MIN_INTERVAL`` seconds, and only a few channels at a time.
"""

from collections.abc import Callable, Mapping
import contextlib
import dataclasses
import threading
import time
from typing import NamedTuple

from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.agent.haproxy.statistics import ChannelStatistics, Statistics
from channelsvc.agent.monitoring import backend_check
from channelsvc.agent.monitoring.limit_hits import MISNAMED, LimitHits
from channelsvc.agent.sync import traffic
from channelsvc.background import Clock
from channelsvc.bridge.protocol import State
from channelsvc.model.intent import kinds
from channelsvc.model.wire.probe import Attempt, Probe
from channelsvc.model.wire.report import BackendHealth
from channelsvc.relay.api.messages import Counters

MIN_INTERVAL = 2.0
MAX_CONCURRENT = 4


class _CachedProbe(NamedTuple):
    channel: ResolvedChannel
    at: float
    probe: Probe


@dataclasses.dataclass(eq=False, repr=False)
class Prober:
    """Probes channels. The callables for counters may raise ``OSError``."""

    _channels: Callable[[], Mapping[str, ResolvedChannel]]
    _networks_of: Callable[[list[str]], set[str]]
    _relay_counters: Callable[[], Counters]
    _haproxy_statistics: Callable[[], Statistics]
    _clock: Clock = time.monotonic
    bridge_state: Callable[[], State | None] = lambda: None

    def __post_init__(self) -> None:
        self.limits = LimitHits(self._clock)
        self._changed = threading.Condition()
        self._busy: set[str] = set()
        self._cache: dict[str, _CachedProbe] = {}

    def probe(self, channel_id: str, binding_id: str) -> Probe | None:
        """Return None if the channel is not served here, or when too busy."""
        channel = self._channels().get(channel_id)
        if channel is None or (probe := self._cached_probe(channel)) is None:
            return None
        if state := self.bridge_state():
            faults = sorted(state.recent_faults(binding_id))
            probe = probe.model_copy(update={"rpc_faults": faults})
        own = self.limits.recent(binding_id, channel_id)
        # HAProxy counts by channel, whichever network a request came from.
        nearby = self.limits.recent(channel_id, channel_id)
        if probe.limits_hit is None or own is None or nearby is None:
            return probe.model_copy(update={"limits_hit": None})
        if len(self._networks_of([channel_id])) == 1:
            own |= nearby
        return probe.model_copy(
            update={
                "limits_hit": sorted(own - MISNAMED),
                "names_refused": sorted(own & MISNAMED),
                "limits_hit_nearby": sorted(nearby - own),
            }
        )

    def _cached_probe(self, channel: ResolvedChannel) -> Probe | None:
        key = channel.plan.id
        with self._changed:
            self._changed.wait_for(
                lambda: key not in self._busy, 2 * backend_check.TIMEOUT
            )
            now = self._clock()
            self._cache = {
                each: cached
                for each, cached in self._cache.items()
                if now - cached.at < MIN_INTERVAL
            }
            if (cached := self._cache.get(key)) and cached.channel == channel:
                return cached.probe
            if key in self._busy or len(self._busy) >= MAX_CONCURRENT:
                return None
            self._busy.add(key)
        try:
            probe = self._run_probe(channel)
            with self._changed:
                self._cache[key] = _CachedProbe(channel, self._clock(), probe)
            return probe
        finally:
            with self._changed:
                self._busy.remove(key)
                self._changed.notify_all()

    def _run_probe(self, channel: ResolvedChannel) -> Probe:
        plan = channel.plan
        counted, health = False, list[BackendHealth]()
        with contextlib.suppress(OSError):
            counters, http = self._relay_counters(), self._http(channel)
            self.limits.observe([*self._channels().values()], counters, http)
            backends = {key: each.backends for key, each in http.items()}
            summary = traffic.summarise([channel], counters, backends)
            counted, health = True, summary.health[plan.id]
        every = backend_check.targets(channel)
        chosen = every[: backend_check.MAX_TARGETS]
        if plan.protocol == "udp":
            # Any datagram would be data, so only real traffic can tell.
            attempts = [target.attempt for target in chosen]
        else:
            attempts = backend_check.check(channel, chosen)
        kind = plan.kind
        checked = isinstance(kind, kinds.Proxied) and kind.health_check
        if checked or plan.protocol == "udp":
            attempts = [_fail_if_marked_down(x, health) for x in attempts]
        return Probe(
            limits_hit=[] if counted else None,
            unresolved=channel.errors,
            resolving=channel.pending,
            attempts=attempts,
            untried=len(every) - len(chosen),
        )

    def _http(
        self, channel: ResolvedChannel
    ) -> Mapping[str, ChannelStatistics]:
        try:
            return self._haproxy_statistics().channels
        except OSError:
            if channel.plan.protocol == "http":
                raise
            return {}


def _fail_if_marked_down(
    attempt: Attempt, health: list[BackendHealth]
) -> Attempt:
    """Fail an attempt whose backend connects but is marked as down."""
    for each in health:
        same = each.host == attempt.host and each.port in (None, attempt.port)
        if same and not (attempt.failed or each.healthy):
            detail = f"it is marked as down: {each.detail}"
            return backend_check.failed(attempt, "connection", detail)
    return attempt
