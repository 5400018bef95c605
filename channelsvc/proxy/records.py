"""What the proxy tells of its work: access records and metrics."""

import dataclasses
import os
import time

import prometheus_client

from channelsvc.host.token_bucket import TokenBucket
from channelsvc.relay.worker.access_log import AccessLog

#: Records a second of requests that name no user; the rest are only counted.
ANONYMOUS_RATE = 20
_OPEN_BUCKETS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 1, 2.5, 5


@dataclasses.dataclass(eq=False)
class Record:
    """One request for a connection, filled in as it goes."""

    source: str
    source_port: int
    #: ``connect``, ``forward``, ``discovery``, or ``other`` if it is none.
    kind: str = "other"
    user_id: str | None = None
    #: The caller's project; ``project_id`` is the guest's.
    caller_project_id: str | None = None
    #: The name that the caller dialled, and the port.
    target: str | None = None
    port: int | None = None
    channel_id: str | None = None
    binding_id: str | None = None
    network_id: str | None = None
    project_id: str | None = None
    instance_id: str | None = None
    port_id: str | None = None
    ip_address: str | None = None
    #: The host that carried it.
    host: str | None = None
    #: What the client was answered.
    status: int | None = None
    reason: str = "finished"
    bytes_to_guest: int = 0
    bytes_from_guest: int = 0
    started_at: float = dataclasses.field(default_factory=time.monotonic)


class Recorder:
    """Counts every request, and writes its record if there is a log."""

    def __init__(self) -> None:
        self._log: AccessLog | None = None
        self._anonymous = TokenBucket()
        self.registry = registry = prometheus_client.CollectorRegistry()
        prometheus_client.ProcessCollector(registry=registry)
        self._requests = prometheus_client.Counter(
            "channelsvc_proxy_requests_total",
            "Requests that have ended, by kind and by how they ended.",
            ["kind", "reason"],
            registry=registry,
        )
        passed = prometheus_client.Counter(
            "channelsvc_proxy_bytes_total",
            "Bytes carried by connections that have ended.",
            ["direction"],
            registry=registry,
        )
        self._to_guests = passed.labels("to_guests")
        self._from_guests = passed.labels("from_guests")
        self.opening = prometheus_client.Histogram(
            "channelsvc_proxy_open_seconds",
            "Time from a request until its guest had accepted.",
            buckets=_OPEN_BUCKETS,
            registry=registry,
        )
        self.dropped_clients = prometheus_client.Counter(
            "channelsvc_proxy_dropped_clients_total",
            "Clients closed because they sent no request or no PROXY header, "
            "or to make room.",
            ["reason"],
            registry=registry,
        )
        self.clients = prometheus_client.Gauge(
            "channelsvc_proxy_clients",
            "Connected clients.",
            registry=registry,
        )
        self.connections = prometheus_client.Gauge(
            "channelsvc_proxy_open_connections",
            "Open connections to guests.",
            registry=registry,
        )
        self.database_up = prometheus_client.Gauge(
            "channelsvc_proxy_database_up",
            "Whether the database has answered lately.",
            registry=registry,
        )
        prometheus_client.Gauge(
            "channelsvc_proxy_access_records_dropped",
            "Access records left out since the proxy started.",
            registry=registry,
        ).set_function(lambda: self._log.dropped if self._log else 0)

    def open_log(self, path: str) -> None:
        # Read and write, so that opening a FIFO does not wait for a reader.
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND
        try:
            descriptor = 2 if path == "-" else os.open(path, flags, 0o640)
        except OSError as error:
            raise ValueError(f"[proxy] access_log: {error}") from None
        self._log = AccessLog(descriptor)

    def add(self, record: Record) -> None:
        self._requests.labels(record.kind, record.reason).inc()
        self._to_guests.inc(record.bytes_to_guest)
        self._from_guests.inc(record.bytes_from_guest)
        if self._log is None:
            return
        now = time.monotonic()
        if record.user_id or self._anonymous.take(1 / ANONYMOUS_RATE, now):
            fields = dict(vars(record))
            fields["duration"] = round(now - fields.pop("started_at"), 3)
            self._log.add(fields)
        else:
            self._log.skip()

    def flush(self) -> None:
        if self._log:
            self._log.flush(1)
