"""Prometheus metrics of one host, read from its data plane at each scrape.

Labels hold channel ids and words from fixed lists, and nothing else. The
number of series grows with neither networks, bindings nor guests.
"""

from collections.abc import Callable, Iterator, Mapping
import contextlib
import dataclasses
from typing import get_args

from oslo_config import cfg
import prometheus_client
from prometheus_client import core
from prometheus_client.registry import Collector

from channelsvc.agent.haproxy.statistics import Statistics
from channelsvc.agent.spawn import watchdog
from channelsvc.agent.sync.usage_sender import UsageSender
from channelsvc.background import TryAgain
from channelsvc.bridge import protocol
from channelsvc.model.operating_status import OperatingStatus
from channelsvc.relay.api.messages import Counters
from channelsvc.relay.api.reasons import TunnelRefusal
from channelsvc.web import server as web

#: A figure, or figures by the value of the first label that remains.
_Samples = float | Mapping[str, "_Samples"]

# A name that ends in "_total" is a counter's, and any other is a gauge's.
_HELP = {
    "up": "Whether the process answered.",
    "hung_processes_killed_total": "Processes that the agent killed as hung.",
    "open_sessions": "Connections and UDP flows that are open.",
    "sessions_total": "Connections and UDP flows that were admitted.",
    "sessions_ended_total": "Connections and UDP flows that ended.",
    "bytes_total": "The bytes that were carried.",
    "datagrams_total": "The datagrams that were carried.",
    "refused_total": "Connections and datagrams that were turned away.",
    "backends": "Backends of TCP and UDP channels, as this host sees them.",
    "draining_connections": "Connections, UDP flows and HTTP requests that "
    "drained backends still have.",
    "operating_bindings": "Bindings, by their operating status on this host.",
    "refusing_bindings": "Bindings that refuse guests for their identity.",
    "holder_addresses": "Addresses that a channel names by their holder, "
    "where strict identity would not.",
    "metadata_networks": "Networks whose metadata port this host should plug.",
    "relay_buffered_bytes": "Memory that connections hold.",
    "relay_access_records_dropped_total": "Access records that the relay "
    "could not write.",
    "relay_tunnels_refused_total": "Connections that the tunnel listener "
    "turned away.",
    "relay_worker_restarts_total": "Relay workers that crashed and were "
    "replaced.",
    "http_active_requests": "Requests under way, and open WebSockets.",
    "http_responses_total": "Responses, refusals included.",
    "http_refused_total": "Requests that were turned away.",
    "http_backend_errors_total": "Failures towards backends.",
    "http_backends": "Backends of HTTP channels, as this host sees them.",
    "haproxy_reloads_total": "HAProxy's reloads.",
    "haproxy_old_workers": "HAProxy workers that are finishing their "
    "connections.",
    "usage_delay_seconds": "How long usage has waited on this host because "
    "it could not be reported.",
    "usage_unreadable_files": "Usage files that are damaged, and not counted.",
    "postponed_calls_total": "Calls that a busy conductor told the agent to "
    "make again later.",
    "bridge_up": "Whether the bridge answers.",
    "rpc_bus_connected": "Whether the bridge is connected to a bus.",
    "rpc_guests": "Guests served, by whether an RPC server in them is "
    "listening.",
    "rpc_messages_total": "Messages passed.",
    "rpc_faults_total": "Messages refused, and links that failed.",
}


@dataclasses.dataclass(eq=False, repr=False)
class Exporter(Collector):
    """Serves ``/metrics`` where the [metrics] options say."""

    _conf: cfg.ConfigOpts
    #: These two raise ``OSError`` without their process.
    _relay_counters: Callable[[], Counters]
    _haproxy_statistics: Callable[[], Statistics]
    _bridge_state: Callable[[], protocol.State | None]
    #: By channel: its bindings by operating status, and those ``refusing``.
    _binding_counts: Callable[[], Mapping[str, Mapping[str, int]]] = dict
    #: By channel: what its drained backends still have.
    _draining: Callable[[], Mapping[str, int]] = dict
    #: By state; empty without ``serve_metadata``.
    _metadata_counts: Callable[[], Mapping[str, int]] = dict
    #: By channel, for those with ``identity: holder``.
    _holder_counts: Callable[[], Mapping[str, int]] = dict
    usage: UsageSender | None = None
    postponed_calls: Callable[[], int] = int

    def __post_init__(self) -> None:
        self._options = self._conf.metrics
        self.registry = prometheus_client.CollectorRegistry()
        prometheus_client.ProcessCollector(registry=self.registry)
        self.registry.register(self)
        self.server: web.WebServer | None = None

    def start(self) -> None:
        """:raises TryAgain: if the address is taken, or not this host's."""
        host, port = self._options.host, self._options.port
        if not self._options.enabled:
            return
        try:
            self.server = web.serve_metrics(host, port, self.registry)
        except OSError as error:
            raise TryAgain(
                f"cannot listen on {host} port {port}: {error}. Give each "
                "agent on a machine its own [metrics] port."
            ) from None

    def stop(self) -> None:
        if self.server:
            self.server.close()
            self.server = None

    def collect(self) -> Iterator[core.Metric]:
        up = {"relay": 0, "haproxy": 0}
        with contextlib.suppress(OSError):
            yield from _relay(self._relay_counters())
            up["relay"] = 1
        with contextlib.suppress(OSError):
            yield from _haproxy(self._haproxy_statistics())
            up["haproxy"] = 1
        yield _metric("up", up, "process")
        yield _metric("hung_processes_killed_total", watchdog.KILLS, "process")
        yield from _bridge(self._bridge_state())
        yield from _bindings(self._binding_counts())
        yield _metric("draining_connections", self._draining(), "channel_id")
        if self.usage:
            yield _metric("usage_delay_seconds", self.usage.delay)
            yield _metric("usage_unreadable_files", self.usage.unreadable)
        yield _metric("postponed_calls_total", self.postponed_calls())
        yield _metric("metadata_networks", self._metadata_counts(), "state")
        yield _metric("holder_addresses", self._holder_counts(), "channel_id")


def _bindings(
    counts: Mapping[str, Mapping[str, int]],
) -> Iterator[core.Metric]:
    by_status = {
        key: {x: each.get(x, 0) for x in get_args(OperatingStatus)}
        for key, each in counts.items()
    }
    yield _metric(
        "operating_bindings", by_status, "channel_id", "operating_status"
    )
    refusing = {key: each.get("refusing", 0) for key, each in counts.items()}
    yield _metric("refusing_bindings", refusing, "channel_id")


def _relay(counters: Counters) -> Iterator[core.Metric]:
    usage = counters.channels
    for name, tcp, udp in (
        ("open_sessions", "open_connections", "open_flows"),
        ("sessions_total", "connections", "flows"),
    ):
        yield _by_channel(name, usage, {"tcp": tcp, "udp": udp}, "transport")
    for unit in "bytes", "datagrams":
        ways = {f"{x}_guest": f"{unit}_{x}_guests" for x in ("from", "to")}
        yield _by_channel(f"{unit}_total", usage, ways, "direction")
    yield _by_channel("refused_total", usage, "refused", "reason")
    yield _by_channel("sessions_ended_total", usage, "ended", "reason")
    health: dict[str, list[bool]] = {}
    for backend in counters.backends:
        health.setdefault(backend.channel_id, []).append(backend.healthy)
    yield _backends("backends", health)
    dropped = counters.access_records_dropped
    yield _metric("relay_buffered_bytes", counters.buffered_bytes)
    yield _metric("relay_access_records_dropped_total", dropped)
    yield _metric("relay_worker_restarts_total", counters.worker_restarts)
    refused = counters.tunnels_refused or {}
    by_reason = {x: refused.get(x, 0) for x in get_args(TunnelRefusal)}
    yield _metric("relay_tunnels_refused_total", by_reason, "reason")


def _haproxy(statistics: Statistics) -> Iterator[core.Metric]:
    channels = statistics.channels
    yield _by_channel("http_active_requests", channels, "active_requests")
    for field, label in (
        ("responses", "status"),
        ("refused", "reason"),
        ("backend_errors", "kind"),
    ):
        yield _by_channel(f"http_{field}_total", channels, field, label)
    health = {k: [x.healthy for x in v.backends] for k, v in channels.items()}
    yield _backends("http_backends", health)
    yield _metric("haproxy_reloads_total", statistics.reloads)
    yield _metric("haproxy_old_workers", statistics.old_workers)


def _bridge(state: protocol.State | None) -> Iterator[core.Metric]:
    yield _metric("bridge_up", bool(state))
    if state is None:
        return
    connected = {name: bus.connected for name, bus in state.buses.items()}
    yield _metric("rpc_bus_connected", connected, "bus")
    listening = sum(each.listening for each in state.guests.values())
    guests = {"listening": listening, "absent": len(state.guests) - listening}
    yield _metric("rpc_guests", guests, "state")
    yield _metric("rpc_messages_total", state.messages, "channel_id", "kind")
    yield _metric("rpc_faults_total", state.faults, "channel_id", "reason")


def _by_channel(
    name: str,
    records: Mapping[str, object],
    field: str | dict[str, str],
    *labels: str,
) -> core.Metric:
    """Export a field of each channel's record, or one for each label value."""
    samples = {
        channel_id: getattr(record, field)
        if isinstance(field, str)
        else {value: getattr(record, each) for value, each in field.items()}
        for channel_id, record in records.items()
    }
    return _metric(name, samples, "channel_id", *labels)


def _backends(name: str, health: Mapping[str, list[bool]]) -> core.Metric:
    samples = {
        channel_id: {"up": each.count(True), "down": each.count(False)}
        for channel_id, each in health.items()
    }
    return _metric(name, samples, "channel_id", "state")


def _metric(name: str, samples: _Samples, *labels: str) -> core.Metric:
    counter = name.endswith("_total")
    kind = core.CounterMetricFamily if counter else core.GaugeMetricFamily
    metric = kind(f"channelsvc_{name}", _HELP[name], labels=labels)

    def add(values: list[str], below: _Samples) -> None:
        if isinstance(below, Mapping):
            for value, each in below.items():
                add([*values, value], each)
        else:
            metric.add_metric(values, below)

    add([], samples)
    return metric
