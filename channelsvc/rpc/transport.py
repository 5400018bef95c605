"""The connection to the management bus, and what every message shares."""

import functools
import logging
from typing import Any

from oslo_config import cfg
from oslo_context import context
import oslo_messaging
from oslo_messaging._metrics import client as metrics

from channelsvc.rpc import backlog, memory, queue_names

EXCHANGE = "channelsvc"


class _NoMessageBodies(logging.Filter):
    """At debug level the driver logs a late reply whole, secrets and all."""

    def filter(self, record: logging.LogRecord) -> bool:
        return not (isinstance(record.args, dict) and "message" in record.args)


_NO_MESSAGE_BODIES = _NoMessageBodies()


def connect(
    conf: cfg.ConfigOpts, url: str | None = None
) -> oslo_messaging.Transport:
    """Return the bus at ``url`` or ``transport_url``, not yet connected."""
    memory.install()
    queue_names.install()
    # oslo.messaging 17 registers these only on the global object.
    conf.register_opts(
        metrics.oslo_messaging_metrics, "oslo_messaging_metrics"
    )
    driver_log = logging.getLogger("oslo_messaging._drivers.amqpdriver")
    driver_log.addFilter(_NO_MESSAGE_BODIES)
    try:
        transport = oslo_messaging.get_rpc_transport(conf, url)
    except (
        oslo_messaging.InvalidTransportURL,
        oslo_messaging.DriverLoadFailure,
    ):
        # The library's message would quote the password.
        raise ValueError(
            "[DEFAULT] transport_url names no messaging driver; write it "
            "like rabbit://USER:PASSWORD@HOST:5672/"
        ) from None
    if "oslo_messaging_rabbit" in conf:
        # The library backs off to 30 s between tries. A gateway that came
        # back so much later than the others would lose its ports.
        conf.set_default("rabbit_interval_max", 3, "oslo_messaging_rabbit")
        conf.set_default("hostname", conf.host, "oslo_messaging_rabbit")
    return transport


def request_ids() -> dict[str, str | None]:
    """Return all that travels of this thread's context: never its token."""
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
) -> oslo_messaging.MessageHandlingServer:
    """Return a server, not yet started, for an endpoint's public methods.

    :param ranking: picks and orders the calls that go through a backlog.
    """
    return oslo_messaging.get_rpc_server(
        transport,
        oslo_messaging.Target(exchange=EXCHANGE, topic=topic, server=host),
        [endpoint],
        executor="threading",
        serializer=_RequestIds(),
        server_cls=functools.partial(backlog.Server, ranking),
    )
