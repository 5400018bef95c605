"""The bridge's state as Prometheus metrics."""

import collections
from collections.abc import Callable, Iterator

from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from channelsvc.bridge import protocol


class BridgeCollector(Collector):
    """No label names a guest, so the series do not grow with their number."""

    def __init__(self, state: Callable[[], protocol.State | None]) -> None:
        self._state = state

    def collect(self) -> Iterator[Metric]:
        return _families(self._state())


def _families(state: protocol.State | None) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "channelsvc_bridge_up",
        "Whether the bridge answers.",
        state is not None,
    )
    if state is None:
        return
    buses = GaugeMetricFamily(
        "channelsvc_rpc_bus_connected",
        "Whether the bridge is connected to a bus.",
        labels=["bus"],
    )
    for name, bus in state.buses.items():
        buses.add_metric([name], bus.connected)
    yield buses
    guests = GaugeMetricFamily(
        "channelsvc_rpc_guests",
        "Guests served, by whether an RPC server in them is listening.",
        labels=["state"],
    )
    counts = collections.Counter(x.listening for x in state.guests.values())
    guests.add_metric(["listening"], counts[True])
    guests.add_metric(["absent"], counts[False])
    yield guests
    yield _counter(
        "channelsvc_rpc_messages", "Messages passed.", "kind", state.messages
    )
    yield _counter(
        "channelsvc_rpc_faults",
        "Messages refused, and links that failed.",
        "reason",
        state.faults,
    )


def _counter(
    name: str, meaning: str, label: str, tally: dict[str, dict[str, int]]
) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=["channel_id", label])
    for channel_id, counts in tally.items():
        for value, count in counts.items():
            family.add_metric([channel_id, value], count)
    return family
