"""Samples the data plane, for operating statuses, limits hit and usage."""

import collections
from collections.abc import Callable, Mapping
import contextlib
import dataclasses
import itertools

from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.agent.haproxy.statistics import ChannelStatistics, Statistics
from channelsvc.agent.monitoring.limit_hits import REASONS, LimitHits
from channelsvc.agent.monitoring.operation import OperationTracker
from channelsvc.agent.sync import traffic
from channelsvc.agent.sync.reporter import Reporter
from channelsvc.background import Task
from channelsvc.host import heap
from channelsvc.model import operating_status
from channelsvc.model.intent import kinds
from channelsvc.model.wire.operation import Operation, Presence
from channelsvc.relay.api.messages import Counters, Usage
from channelsvc.relay.api.usage_pages import Reducer

SAMPLES_PER_INTERVAL = 5

_NO_REASONS: dict[str, int] = {}


@dataclasses.dataclass(eq=False, repr=False)
class OperationSampler:
    """The callables for counters may raise ``OSError``.

    It has its own thread: a hung process must not stop heartbeats.
    """

    _reporter: Reporter
    _channels: Callable[[], Mapping[str, ResolvedChannel]]
    _relay_counters: Callable[[float, Reducer], Counters]
    _haproxy_statistics: Callable[[], Statistics]
    _limits: LimitHits
    _rpc_guests: Callable[[], Mapping[str, Presence]] = dict

    def __post_init__(self) -> None:
        self.task = Task("Sampling traffic", self._sample)
        self._tracker = OperationTracker()
        self._sampled_at = 0.0
        self._turn = itertools.cycle(range(SAMPLES_PER_INTERVAL))
        self._http: dict[str, ChannelStatistics] = {}
        # What ``_http_state`` gave at the last sample, and whether at the one
        # before too.
        self._last_state: object = None
        self._http_idle = False
        # What the reporter has yet to be given.
        self._traffic = traffic.Traffic({}, {}, partial=True)

    def counts(self) -> dict[str, collections.Counter[str]]:
        """Count each channel's bindings by status, and those ``refusing``."""
        channels = self._channels()
        found = collections.defaultdict[str, collections.Counter[str]](
            collections.Counter
        )
        for status in self._reporter.statuses():
            if channel := channels.get(status.channel_id):
                report = self._reporter.describe(status)
                operating = operating_status.of_report(report, channel.plan)
                count = found[status.channel_id]
                count[operating.status] += 1
                count["refusing"] += Operation.from_cause(
                    report.cause
                ).refusing
        return found

    def _sample(self) -> None:
        reporting = next(self._turn) == 0
        if (channels := list(self._channels().values())) or reporting:
            self._observe(channels, reporting)
        if reporting:
            self._reporter.update_traffic(self._traffic)
            self._traffic = traffic.Traffic({}, {}, partial=True)
            heap.trim()  # Of what plans, reports and samples have left.
        self.task.trigger(self._reporter.interval / SAMPLES_PER_INTERVAL)

    def _observe(self, channels: list[ResolvedChannel], whole: bool) -> None:
        try:
            counters = self._read(channels, whole)
        except OSError:
            counters, self._http_idle = Counters(), False
            found = traffic.Operations({}, {}, default="unmeasured")
        else:
            self._limits.observe(channels, counters, self._http)
            found = traffic.Operations({}, {})
            if channels:
                found = self._tracker.observe(
                    channels, self._channel_of, counters, self._http
                )
        # The tracker's first sample must be a whole one.
        self._sampled_at = counters.taken_at if channels else 0.0
        backends = {key: each.backends for key, each in self._http.items()}
        now = traffic.summarise(channels, counters, backends)
        if now.partial:
            self._traffic.usage.update(now.usage)
            now = self._traffic._replace(health=now.health)
        self._traffic = now
        found = found._replace(guests=self._rpc_guests())
        self._reporter.update_operations(found, now.health)

    def _read(self, channels: list[ResolvedChannel], whole: bool) -> Counters:
        """Read HAProxy, unless it can have nothing new, and then the relay."""
        http = [each for each in channels if each.plan.protocol == "http"]
        if self._http_idle and not whole:
            counters = self._read_counters()
            if self._http_state(http, counters) == self._last_state:
                return counters
        self._http = {}
        if http:
            with contextlib.suppress(OSError):
                self._http = self._haproxy_statistics().channels
        counters = self._read_counters()
        state = self._http_state(http, counters)
        self._http_idle = state is not None and state == self._last_state
        self._last_state = state
        return counters

    def _http_state(
        self, http: list[ResolvedChannel], counters: Counters
    ) -> object:
        """Return all that moves HAProxy's figures; None if more may."""
        usage = [counters.channels.get(each.plan.id) for each in http]
        if any(each and each.open_connections for each in usage):
            return None
        for plan in (each.plan for each in http):
            found = self._http.get(plan.id)
            # A channel's only server is probed only if the channel says so.
            if found is None or sum(map(len, found.observations)) > 1:
                return None
            if isinstance(plan.kind, kinds.Proxied) and plan.kind.health_check:
                return None
        return http, usage

    def _read_counters(self) -> Counters:
        return self._relay_counters(self._sampled_at, self._reduce)

    def _reduce(self, page: dict[str, Usage]) -> dict[str, Usage]:
        """Keep no second copy of an id, and no reason that nothing reads."""
        kept = {}
        for binding_id, usage in page.items():
            usage.refused = usage.refused or _NO_REASONS
            if REASONS.isdisjoint(usage.ended):
                usage.ended = _NO_REASONS
            status = self._reporter.status(binding_id)
            kept[status.id if status else binding_id] = usage
        return kept

    def _channel_of(self, binding_id: str) -> str | None:
        status = self._reporter.status(binding_id)
        return status.channel_id if status else None
