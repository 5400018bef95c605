"""Sending notifications on RabbitMQ without shaping what others share."""

import logging
import time
from typing import Any

from kombu import messaging
import oslo_messaging
from oslo_messaging._drivers import impl_rabbit

from channelsvc import broker

LOG = logging.getLogger(__name__)

_RETRY_INTERVAL = 1.0


def declare_passively(transport: oslo_messaging.Transport) -> None:
    """Make a notification transport wait for others' exchanges and queues."""
    driver = broker.driver_of(transport)
    if driver is not None and driver._url.transport != "kombu+memory":
        driver._connection_pool.connection_cls = _Connection


class _Connection(impl_rabbit.Connection):
    def notify_send(
        self,
        exchange_name: str,
        topic: str,
        msg: Any,
        retry: int | None = None,
        **_: Any,
    ) -> None:
        """Return once a queue holds the notification."""
        if broker.is_own(exchange_name) and broker.is_own(topic):
            super().notify_send(exchange_name, topic, msg, retry)
        elif not self._delivered(exchange_name, topic, msg, retry):
            LOG.warning(
                "Notifications wait until a listener or another service "
                "declares the queue %s",
                topic,
            )
            while not self._delivered(exchange_name, topic, msg, retry):
                time.sleep(_RETRY_INTERVAL)
            LOG.info("Notifications reach %s now", topic)

    def _delivered(
        self, exchange: str, topic: str, message: Any, retry: int | None
    ) -> bool:
        def publish() -> None:
            # A returned message leaves its channel's confirmations astray.
            with self.connection.channel() as channel:
                messaging.Producer(channel, on_return=self.on_return).publish(
                    message,
                    exchange=_route(channel, exchange, topic),
                    routing_key=topic,
                    mandatory=True,
                    compression=self.kombu_compression,
                )

        try:
            with self._connection_lock:
                self.ensure(publish, retry=retry)
        except oslo_messaging.MessageUndeliverable:
            return False
        return True


def _route(channel: Any, exchange: str, queue: str) -> str:
    """Return the exchange to publish to, with the queue bound if it exists."""
    if not broker.has_exchange(channel, exchange):
        return ""  # The default exchange reaches any queue by its name.
    if broker.has_queue(channel, queue):
        channel.queue_bind(queue, exchange, queue)
    return exchange
