"""Adding up the workers' traffic counters."""

from collections.abc import Iterable, Iterator, Mapping
import dataclasses
import functools
import marshal
import math
import operator
from typing import Any

from channelsvc.relay.api import catalogue, messages
from channelsvc.relay.api.messages import Usage

_Bindings = Mapping[str, messages.Binding]
_values = operator.attrgetter(*Usage.__dataclass_fields__)


class Reports:
    """One running worker's reports so far, merged."""

    def __init__(self) -> None:
        #: Without its ``bindings``.
        self.latest = messages.Counters()
        #: Packed, at a quarter of the size.
        self.bindings: dict[str, bytes] = {}
        #: The sums of those, kept up as they change.
        self.channels: dict[str, Usage] = {}

    def merge(
        self, bindings: _Bindings, used: list[str], page: Mapping[str, Usage]
    ) -> None:
        """Take bindings' latest usage, and add their ids to ``used``."""
        for binding_id, usage in page.items():
            binding = bindings[binding_id]
            _add(self.channels, binding.channel_id, usage)
            if old := self.bindings.get(binding_id):
                _add(self.channels, binding.channel_id, _unpack(old), -1)
            self.bindings[binding.id] = _pack(usage)
            used.append(binding.id)

    def forget(self, binding_ids: Iterable[str], bindings: _Bindings) -> None:
        for binding_id in binding_ids:
            if old := self.bindings.pop(binding_id, None):
                channel_id = bindings[binding_id].channel_id
                _add(self.channels, channel_id, _unpack(old), -1)
                if self.channels[channel_id] == Usage():
                    del self.channels[channel_id]

    def usage(self) -> Iterator[tuple[str, Usage]]:
        return ((key, _unpack(each)) for key, each in self.bindings.items())


class CounterTotals:
    """Stores counts that no running worker has, so that totals never fall.

    They come from removed bindings, crashed workers and the previous relay.
    """

    def __init__(self) -> None:
        self._bindings: dict[str, bytes] = {}
        self._channels: dict[str, Usage] = {}
        self.records_dropped = 0
        self.worker_restarts = 0

    def restore(self, counters: messages.Counters) -> None:
        """Start from the previous relay's totals."""
        self._bindings = {
            key: _pack(_closed(each))
            for key, each in counters.bindings.items()
        }
        self._channels = {k: _closed(v) for k, v in counters.channels.items()}
        self.records_dropped = counters.access_records_dropped
        self.worker_restarts = counters.worker_restarts

    def add_final(
        self, last: Iterable[tuple[str, Usage]], bindings: _Bindings
    ) -> None:
        """Store a worker's last usage of bindings that it stops counting."""
        for binding_id, usage in last:
            if binding := bindings.get(binding_id):
                closed = _closed(usage)
                _add(self._channels, binding.channel_id, closed)
                if _is_listed(binding):
                    if old := self._bindings.get(binding_id):
                        closed = _sum(closed, _unpack(old))
                    self._bindings[binding.id] = _pack(closed)

    def drop_removed(self, resolved: messages.RelayUpdate) -> None:
        for binding_id in resolved.removed_bindings:
            self._bindings.pop(binding_id, None)
        for channel_id in resolved.removed_channels:
            self._channels.pop(channel_id, None)

    def usage(
        self, reports: list[Reports], bindings: _Bindings, ids: Iterable[str]
    ) -> Iterator[tuple[str, Usage]]:
        """Yield the totals of those of some bindings that were ever used."""
        tables = self._bindings, *(each.bindings for each in reports)
        for key in ids:
            terms = [_unpack(table[key]) for table in tables if key in table]
            if terms and _is_listed(bindings[key]):
                yield key, functools.reduce(_sum, terms)

    def total(self, reports: Iterable[Reports]) -> messages.Counters:
        """Return the stored counts plus the workers', less ``bindings``."""
        by_channel = dict(self._channels)
        backends: dict[object, messages.BackendHealth] = {}
        refusing: list[str] = []
        dialled: dict[str, messages.Dialled] = {}
        buffered, dropped = 0, self.records_dropped
        for each in reports:
            for channel_id, usage in each.channels.items():
                _add(by_channel, channel_id, usage)
            report = each.latest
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
            {},
            by_channel,
            tuple(backends.values()),
            buffered,
            dropped,
            self.worker_restarts,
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


def _pack(usage: Usage) -> bytes:
    return marshal.dumps(_values(usage))


def _unpack(packed: bytes) -> Usage:
    return Usage(*marshal.loads(packed))


def _add(
    totals: dict[str, Usage], key: str, more: Usage, sign: int = 1
) -> None:
    """Add to an entry, without mutating either ``Usage``."""
    totals[key] = _sum(totals.get(key) or Usage(), more, sign)


def _sum(first: Usage, second: Usage, sign: int = 1) -> Usage:
    fields: list[Any] = []
    for ours, theirs in zip(_values(first), _values(second), strict=True):
        if isinstance(ours, dict):
            reasons = dict(ours)
            for reason, count in theirs.items():
                reasons[reason] = reasons.get(reason, 0) + sign * count
                if not reasons[reason]:
                    del reasons[reason]
            fields.append(reasons)
        else:
            fields.append(ours + sign * theirs)
    return Usage(*fields)
