"""Samples the data plane for operating statuses, between heartbeats."""

import collections
from collections.abc import Callable, Mapping
import contextlib
import dataclasses

from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.agent.haproxy.statistics import ChannelStatistics, Statistics
from channelsvc.agent.monitoring.operation import OperationTracker
from channelsvc.agent.sync import traffic
from channelsvc.agent.sync.reporter import Reporter
from channelsvc.background import Task
from channelsvc.model import operating_status
from channelsvc.model.wire.operation import Operation, Presence
from channelsvc.relay.api.messages import Counters

SAMPLES_PER_INTERVAL = 5


@dataclasses.dataclass(eq=False, repr=False)
class OperationSampler:
    """The callables for counters may raise ``OSError``."""

    _reporter: Reporter
    _channels: Callable[[], Mapping[str, ResolvedChannel]]
    _relay_counters: Callable[[float], Counters]
    _haproxy_statistics: Callable[[], Statistics]
    _rpc_guests: Callable[[], Mapping[str, Presence]] = dict

    def __post_init__(self) -> None:
        self.task = Task("Sampling operating statuses", self._sample)
        self._tracker = OperationTracker()
        self._sampled_at = 0.0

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
        if channels := list(self._channels().values()):
            self._observe(channels)
        self.task.trigger(self._reporter.interval / SAMPLES_PER_INTERVAL)

    def _observe(self, channels: list[ResolvedChannel]) -> None:
        http: dict[str, ChannelStatistics] = {}
        if any(channel.plan.protocol == "http" for channel in channels):
            with contextlib.suppress(OSError):
                http = self._haproxy_statistics().channels
        try:
            counters = self._relay_counters(self._sampled_at)
        except OSError:
            counters = Counters()
            found = traffic.Operations({}, {}, default="unmeasured")
        else:
            channel_of = {
                each.id: each.channel_id for each in self._reporter.statuses()
            }
            found = self._tracker.observe(channels, channel_of, counters, http)
        self._sampled_at = counters.taken_at
        backends = {key: each.backends for key, each in http.items()}
        health = traffic.summarise(channels, counters, backends).health
        found = found._replace(guests=self._rpc_guests())
        self._reporter.update_operations(found, health)
