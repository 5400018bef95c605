"""Prometheus metrics of one host, read from its data plane at each scrape.

Labels hold channel ids and words from fixed lists, and nothing else. The
number of series grows with neither networks, bindings nor guests.
"""

from collections.abc import Callable, Iterator, Mapping
import contextlib
import threading
from wsgiref.simple_server import WSGIServer

from oslo_config import cfg
import prometheus_client
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from channelsvc.agent.haproxy.statistics import Statistics
from channelsvc.background import TryAgain
from channelsvc.bridge import protocol
from channelsvc.relay.api.messages import Counters

#: A figure, or figures by the value of the first label that remains.
_Samples = float | Mapping[str, "_Samples"]


class Exporter(Collector):
    """Serves ``/metrics`` where the [metrics] options say."""

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        relay_counters: Callable[[], Counters],
        haproxy_statistics: Callable[[], Statistics],
        bridge_state: Callable[[], protocol.State | None],
    ) -> None:
        """The first two callables raise ``OSError`` without their process."""
        self._options = conf.metrics
        self._relay_counters = relay_counters
        self._haproxy_statistics = haproxy_statistics
        self._bridge_state = bridge_state
        self.registry = prometheus_client.CollectorRegistry()
        prometheus_client.ProcessCollector(registry=self.registry)
        self.registry.register(self)
        self._running: tuple[WSGIServer, threading.Thread] | None = None

    @property
    def port(self) -> int | None:
        """The port that it listens on, if it does."""
        return self._running[0].server_port if self._running else None

    def start(self) -> None:
        """:raises TryAgain: if the address is taken, or not this host's."""
        host, port = self._options.host, self._options.port
        if not self._options.enabled:
            return
        try:
            self._running = prometheus_client.start_http_server(
                port, host, self.registry
            )
        except OSError as error:
            raise TryAgain(
                f"cannot listen on {host} port {port}: {error}. Give each "
                "agent on a machine its own [metrics] port."
            ) from None

    def stop(self) -> None:
        if self._running:
            (server, thread), self._running = self._running, None
            server.shutdown()
            server.server_close()
            thread.join()

    def collect(self) -> Iterator[Metric]:
        up = {"relay": 0, "haproxy": 0}
        with contextlib.suppress(OSError):
            yield from _relay(self._relay_counters())
            up["relay"] = 1
        with contextlib.suppress(OSError):
            yield from _haproxy(self._haproxy_statistics())
            up["haproxy"] = 1
        yield _metric("up", "Whether the process answered.", ["process"], up)
        yield from _bridge(self._bridge_state())


def _relay(counters: Counters) -> Iterator[Metric]:
    def by_channel(name: str, text: str, label: str, **fields: str) -> Metric:
        samples = {
            channel_id: {
                value: getattr(usage, field) for value, field in fields.items()
            }
            for channel_id, usage in counters.channels.items()
        }
        return _metric(name, text, ["channel_id", label], samples)

    yield by_channel(
        "open_sessions",
        "Connections and UDP flows that are open.",
        "transport",
        tcp="open_connections",
        udp="open_flows",
    )
    yield by_channel(
        "sessions_total",
        "Connections and UDP flows that were admitted.",
        "transport",
        tcp="connections",
        udp="flows",
    )
    for unit in "bytes", "datagrams":
        yield by_channel(
            f"{unit}_total",
            f"The {unit} that were carried.",
            "direction",
            from_guest=f"{unit}_from_guests",
            to_guest=f"{unit}_to_guests",
        )
    usages = counters.channels.items()
    yield _metric(
        "refused_total",
        "Connections and datagrams that were turned away.",
        ["channel_id", "reason"],
        {channel_id: usage.refused for channel_id, usage in usages},
    )
    yield _metric(
        "sessions_ended_total",
        "Connections and UDP flows that ended.",
        ["channel_id", "reason"],
        {channel_id: usage.ended for channel_id, usage in usages},
    )
    health: dict[str, list[bool]] = {}
    for backend in counters.backends:
        health.setdefault(backend.channel_id, []).append(backend.healthy)
    yield _backends("backends", "TCP and UDP", health)
    yield _metric(
        "relay_buffered_bytes",
        "Memory that connections hold.",
        [],
        counters.buffered_bytes,
    )
    yield _metric(
        "relay_access_records_dropped_total",
        "Access records that the relay could not write.",
        [],
        counters.access_records_dropped,
    )
    yield _metric(
        "relay_worker_restarts_total",
        "Relay workers that crashed and were replaced.",
        [],
        counters.worker_restarts,
    )


def _haproxy(statistics: Statistics) -> Iterator[Metric]:
    channels = statistics.channels.items()
    yield _metric(
        "http_active_requests",
        "Requests under way, and open WebSockets.",
        ["channel_id"],
        {channel_id: each.active_requests for channel_id, each in channels},
    )
    for field, text, label in (
        ("responses", "Responses, refusals included.", "status"),
        ("refused", "Requests that were turned away.", "reason"),
        ("backend_errors", "Failures towards backends.", "kind"),
    ):
        yield _metric(
            f"http_{field}_total",
            text,
            ["channel_id", label],
            {
                channel_id: getattr(each, field)
                for channel_id, each in channels
            },
        )
    yield _backends(
        "http_backends",
        "HTTP",
        {
            channel_id: [backend.healthy for backend in each.backends]
            for channel_id, each in channels
        },
    )
    yield _metric(
        "haproxy_reloads_total", "HAProxy's reloads.", [], statistics.reloads
    )
    yield _metric(
        "haproxy_old_workers",
        "HAProxy workers that are finishing their connections.",
        [],
        statistics.old_workers,
    )


def _bridge(state: protocol.State | None) -> Iterator[Metric]:
    yield _metric("bridge_up", "Whether the bridge answers.", [], bool(state))
    if state is None:
        return
    yield _metric(
        "rpc_bus_connected",
        "Whether the bridge is connected to a bus.",
        ["bus"],
        {name: bus.connected for name, bus in state.buses.items()},
    )
    listening = sum(each.listening for each in state.guests.values())
    yield _metric(
        "rpc_guests",
        "Guests served, by whether an RPC server in them is listening.",
        ["state"],
        {"listening": listening, "absent": len(state.guests) - listening},
    )
    yield _metric(
        "rpc_messages_total",
        "Messages passed.",
        ["channel_id", "kind"],
        state.messages,
    )
    yield _metric(
        "rpc_faults_total",
        "Messages refused, and links that failed.",
        ["channel_id", "reason"],
        state.faults,
    )


def _backends(
    name: str, protocols: str, health: Mapping[str, list[bool]]
) -> Metric:
    return _metric(
        name,
        f"Backends of {protocols} channels, as this host sees them.",
        ["channel_id", "state"],
        {
            channel_id: {"up": each.count(True), "down": each.count(False)}
            for channel_id, each in health.items()
        },
    )


def _metric(
    name: str, text: str, labels: list[str], samples: _Samples
) -> Metric:
    """Return a counter if the name ends in ``_total``, and else a gauge."""
    kind = (
        CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    )
    metric = kind(f"channelsvc_{name}", text, labels=labels)

    def add(values: list[str], below: _Samples) -> None:
        if isinstance(below, Mapping):
            for value, each in below.items():
                add([*values, value], each)
        else:
            metric.add_metric(values, below)

    add([], samples)
    return metric
