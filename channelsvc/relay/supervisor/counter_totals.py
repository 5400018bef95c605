"""Adding up the workers' traffic counters."""

import collections
from collections.abc import Container, Iterable, Mapping, Sequence
import dataclasses
import math
import operator

from channelsvc.relay.api import catalogue, messages
from channelsvc.relay.api.messages import Usage


class CounterTotals:
    """Stores counts that no running worker has, so that totals never fall.

    They come from removed bindings, crashed workers and the previous relay.
    """

    def __init__(self) -> None:
        self._bindings: dict[str, Usage] = {}
        self._channels: dict[str, Usage] = {}
        self._records_dropped = 0
        self.worker_restarts = 0

    def restore(self, counters: messages.Counters) -> None:
        """Start from the previous relay's totals."""
        self._bindings = {k: _closed(v) for k, v in counters.bindings.items()}
        self._channels = {k: _closed(v) for k, v in counters.channels.items()}
        self._records_dropped = counters.access_records_dropped
        self.worker_restarts = counters.worker_restarts

    def add_final(
        self,
        report: messages.Counters,
        bindings: Mapping[str, messages.Binding],
    ) -> None:
        """Store a worker's last report on bindings that it stops counting."""
        for binding_id, usage in report.bindings.items():
            if binding := bindings.get(binding_id):
                if _is_listed(binding):
                    _add(self._bindings, binding_id, _closed(usage))
                _add(self._channels, binding.channel_id, _closed(usage))
        self._records_dropped += report.access_records_dropped

    def drop_removed(self, resolved: messages.RelayUpdate) -> None:
        for binding_id in resolved.removed_bindings:
            self._bindings.pop(binding_id, None)
        for channel_id in resolved.removed_channels:
            self._channels.pop(channel_id, None)

    def total(
        self,
        reports: Iterable[messages.Counters],
        bindings: Mapping[str, messages.Binding],
        only: Container[str] | None,
    ) -> messages.Counters:
        """Return the stored counts plus the running workers' reports.

        :param only: the bindings to list, if not all.
        """
        by_binding = {
            key: usage
            for key, usage in self._bindings.items()
            if only is None or key in only
        }
        by_channel = collections.defaultdict(
            list, {key: [usage] for key, usage in self._channels.items()}
        )
        backends: dict[object, messages.BackendHealth] = {}
        refusing: list[str] = []
        dialled: dict[str, messages.Dialled] = {}
        buffered, dropped = 0, self._records_dropped
        for report in reports:
            for binding_id, usage in report.bindings.items():
                binding = bindings[binding_id]
                if (only is None or binding_id in only) and _is_listed(
                    binding
                ):
                    _add(by_binding, binding_id, usage)
                by_channel[binding.channel_id].append(usage)
            for health in report.backends:
                key = (
                    health.channel_id,
                    health.address,
                    health.port,
                    health.port_id,
                )
                backends[key] = _merge(backends.get(key), health)
            refusing += report.refusing or ()
            dialled |= report.dialled or {}
            buffered += report.buffered_bytes
            dropped += report.access_records_dropped
        return messages.Counters(
            by_binding,
            {key: _sum(terms) for key, terms in by_channel.items()},
            tuple(backends.values()),
            buffered,
            dropped,
            self.worker_restarts,
            partial=only is not None,
            refusing=tuple(refusing),
            dialled=dialled,
        )


def _is_listed(binding: messages.Binding) -> bool:
    """The catalogue's bindings are no user's, so only their sum is kept."""
    return binding.channel_id != catalogue.CHANNEL.id


def _merge(
    known: messages.BackendHealth | None, more: messages.BackendHealth
) -> messages.BackendHealth:
    """Combine two workers' views of a backend."""
    if known is None:
        return more
    worst = known if more.healthy else more
    both = [each.observed for each in (known, more) if each.observed]
    answered_at = _latest((each.answered_at for each in both), -math.inf)
    # An answer to one worker puts right the failures that another has seen.
    after = -math.inf if answered_at is None else answered_at
    observed = messages.Observed(
        answered_at,
        _latest((each.down_at for each in both), after),
        {k: at for x in both for k, at in x.failed_at.items() if at > after},
        _latest((each.doubted_at for each in both), after),
        any(each.check_passes for each in both),
        any(each.check_fails for each in both),
    )
    return dataclasses.replace(worst, observed=observed)


def _latest(times: Iterable[float | None], after: float) -> float | None:
    return max((x for x in times if x is not None and x > after), default=None)


def _closed(usage: Usage) -> Usage:
    return dataclasses.replace(usage, open_connections=0, open_flows=0)


def _add(totals: dict[str, Usage], key: str, more: Usage) -> None:
    """Add to an entry, without mutating either ``Usage``."""
    totals[key] = _sum([totals[key], more]) if key in totals else more


def _sum(terms: Sequence[Usage]) -> Usage:
    total = Usage()
    for name in Usage.__dataclass_fields__:
        values = map(operator.attrgetter(name), terms)
        if isinstance(reasons := getattr(total, name), dict):
            for each in filter(None, values):
                for reason, count in each.items():
                    reasons[reason] = reasons.get(reason, 0) + count
        else:
            setattr(total, name, sum(values))
    return total
