"""Totals that outlive bindings, workers and upgrades."""

import collections
from collections.abc import Container, Iterable, Mapping, Sequence
import dataclasses
import operator

from channelsvc.relay.api import messages
from channelsvc.relay.api.messages import Usage


class Ledger:
    """Keeps the past; workers count only what they have carried."""

    def __init__(self) -> None:
        self._bindings: dict[str, Usage] = {}
        self._channels: dict[str, Usage] = {}
        self._records_dropped = 0
        self.worker_restarts = 0

    def inherit(self, counters: messages.Counters) -> None:
        """Start from the last relay's totals."""
        for ours, theirs in (
            (self._bindings, counters.bindings),
            (self._channels, counters.channels),
        ):
            for key, usage in theirs.items():
                _add(ours, key, _closed(usage))
        self._records_dropped = counters.access_records_dropped
        self.worker_restarts = counters.worker_restarts

    def keep(
        self,
        last: messages.Counters,
        bindings: Mapping[str, messages.Binding],
    ) -> None:
        """Keep the last word on bindings that a worker counts no longer."""
        for binding_id, usage in last.bindings.items():
            if binding := bindings.get(binding_id):
                _add(self._bindings, binding_id, _closed(usage))
                _add(self._channels, binding.channel_id, _closed(usage))
        self._records_dropped += last.access_records_dropped

    def forget(self, exact: messages.RelayUpdate) -> None:
        for binding_id in exact.removed_bindings:
            self._bindings.pop(binding_id, None)
        for channel_id in exact.removed_channels:
            self._channels.pop(channel_id, None)

    def total(
        self,
        reports: Iterable[messages.Counters],
        bindings: Mapping[str, messages.Binding],
        only: Container[str] | None,
    ) -> messages.Counters:
        """Add the workers' present reports to the past.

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
        buffered, dropped = 0, self._records_dropped
        for report in reports:
            for binding_id, usage in report.bindings.items():
                if only is None or binding_id in only:
                    _add(by_binding, binding_id, usage)
                by_channel[bindings[binding_id].channel_id].append(usage)
            for health in report.backends:
                key = (health.channel_id, health.address, health.port)
                if key not in backends or not health.healthy:
                    backends[key] = health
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
        )


def _closed(usage: Usage) -> Usage:
    return dataclasses.replace(usage, open_connections=0, open_flows=0)


def _add(totals: dict[str, Usage], key: str, more: Usage) -> None:
    """Replace an entry by a sum, and alter neither of its terms."""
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
