"""The connection to the management bus, and what every message shares."""

import functools
from typing import Any, cast

from oslo_config import cfg
from oslo_context import context
import oslo_messaging

from channelsvc.broker import memory, oslo_private
from channelsvc.broker.queue_options import QueueOptions
from channelsvc.rpc import backlog

EXCHANGE = "channelsvc"


def connect(
    conf: cfg.ConfigOpts, url: str | None = None
) -> oslo_messaging.Transport:
    """Return the bus at ``url`` or ``transport_url``, not yet connected."""
    memory.install()
    oslo_private.prepare(conf)
    # The library backs off to 30 s between tries. A gateway that came back so
    # much later than the others would lose its ports.
    conf.set_default("rabbit_interval_max", 3, "oslo_messaging_rabbit")
    conf.set_default("hostname", conf.host, "oslo_messaging_rabbit")
    try:
        transport = oslo_messaging.get_rpc_transport(conf, url)
    except (
        oslo_messaging.InvalidTransportURL,
        oslo_messaging.DriverLoadFailure,
    ) as error:
        cause = getattr(error, "ex", None)
        if type(cause) is RuntimeError:  # The driver refuses its options.
            raise ValueError(f"[oslo_messaging_rabbit] {cause}") from None
        # The library's message would quote the password.
        raise ValueError(
            "[DEFAULT] transport_url names no messaging driver; write it "
            "like rabbit://USER:PASSWORD@HOST:5672/"
        ) from None
    if rabbit := oslo_private.Rabbit.of(transport):
        _refuse_conflicts(rabbit.options)
    return transport


def _refuse_conflicts(options: Any) -> None:
    """Fail now on what the library would refuse at each connection."""
    try:
        QueueOptions(options)
    except ValueError as error:
        raise ValueError(f"[oslo_messaging_rabbit] {error}") from None
    if options.rabbit_stream_fanout and not (
        options.rabbit_transient_quorum_queue
        and options.rabbit_qos_prefetch_count > 0
    ):
        raise ValueError(
            "[oslo_messaging_rabbit] rabbit_stream_fanout needs "
            "rabbit_transient_quorum_queue, and a rabbit_qos_prefetch_count "
            "above 0"
        )


def request_ids() -> dict[str, str | None]:
    """Return the part of this thread's context that is sent: no token."""
    current = context.get_current()
    if current is None:
        return {}
    return {
        "request_id": current.request_id,
        "global_request_id": current.global_request_id,
    }


class _RequestIds(oslo_messaging.NoOpSerializer):
    def deserialize_context(self, ids: dict[str, Any]) -> Any:
        # Making a context also makes it the thread's, so logs show the id.
        return context.RequestContext(
            request_id=ids.get("request_id"),
            global_request_id=ids.get("global_request_id"),
        )


def server(
    transport: oslo_messaging.Transport,
    topic: str,
    host: str,
    endpoint: object,
    ranking: backlog.Ranking = lambda *_: None,
) -> backlog.Server:
    """Return a server, not yet started, for an endpoint's public methods.

    :param ranking: picks and orders the calls that go through a backlog.
    """
    made = oslo_messaging.get_rpc_server(
        transport,
        oslo_messaging.Target(exchange=EXCHANGE, topic=topic, server=host),
        [endpoint],
        executor="threading",
        serializer=_RequestIds(),
        server_cls=functools.partial(backlog.Server, ranking),
    )
    return cast(backlog.Server, made)
