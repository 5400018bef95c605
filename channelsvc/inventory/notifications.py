"""Neutron's notifications, as hints of which networks to read again.

Their payloads are cut down by the policy of whoever made the change, so
nothing but an id is taken from them.
"""

from collections.abc import Callable, Iterator
import contextlib
import logging
import re
import threading
from typing import Any, Protocol

import amqp
from kombu import entity, exceptions, messaging
from oslo_config import cfg
import oslo_messaging
from oslo_messaging._drivers import common

from channelsvc import broker
from channelsvc.inventory.source import InventoryError
from channelsvc.model import text

LOG = logging.getLogger(__name__)

# Seconds. The broker logs an error for each look at a queue that is absent.
_FIRST_PAUSE = 0.25
_PAUSE_GROWTH = 1.1
_LONGEST_PAUSE = 10.0
_STOP_CHECK = 0.5
_PREFETCH = 100

_EVENTS = (
    r"^(network|subnet|port|rbac_policy|tag|tags)\.\w+\.end$"
    r"|^router\.interface\."
)
_NETWORK_KEYS = ("network_id", "object_id", "parent_resource_id")


def network_ids(payload: object, kind: str = "") -> Iterator[str]:
    """Yield the networks that a payload names, a bulk request's included."""
    if isinstance(payload, list):
        for item in payload:
            yield from network_ids(item, kind)
    elif isinstance(payload, dict):
        # These two can also be about things other than networks.
        about = payload.get("object_type") or payload.get("parent_resource")
        if about not in (None, "network", "networks"):
            return
        is_network = kind in ("network", "networks")
        for key, value in payload.items():
            if key in _NETWORK_KEYS or (is_network and key == "id"):
                with contextlib.suppress(ValueError):
                    yield text.uuid(str(value))
            elif not kind:
                yield from network_ids(value, key)


class _Endpoint:
    filter_rule = oslo_messaging.NotificationFilter(event_type=_EVENTS)

    def __init__(self, on_change: Callable[[set[str]], None]) -> None:
        self._on_change = on_change

    def info(
        self,
        context: object,
        publisher_id: str,
        event_type: str,
        payload: object,
        metadata: object,
    ) -> None:
        self._on_change(set(network_ids(payload)))


class Listener(Protocol):
    def listen(self) -> None:
        """Take notifications until stopped. After an error, call it again.

        :raises InventoryError: if the broker cannot be used.
        """

    def stop(self) -> None: ...


def listener(
    conf: cfg.ConfigOpts, on_change: Callable[[set[str]], None]
) -> Listener:
    """Return a listener, not yet listening, on the configured topic."""
    options = conf.inventory
    transport = oslo_messaging.get_notification_transport(
        conf, options.notification_transport_url or conf.transport_url
    )
    target = oslo_messaging.Target(
        exchange=options.notification_exchange,
        topic=options.notification_topic,
    )
    if driver := broker.driver_of(transport):
        return _QueueListener(driver, target, on_change)
    return _StockListener(transport, target, on_change)


class _QueueListener:
    """Takes from the queue that Neutron declares with its first notification.

    oslo.messaging's listener would declare that queue and Neutron's exchange
    with our options, and so could stop Neutron from declaring them with its
    own. This one declares nothing, and works with any kind of queue.
    """

    def __init__(
        self,
        driver: Any,
        target: oslo_messaging.Target,
        on_change: Callable[[set[str]], None],
    ) -> None:
        self._driver = driver
        self._exchange = str(target.exchange)
        self._queue = f"{target.topic}.info"
        self._on_change = on_change
        self._stopping = threading.Event()

    def listen(self) -> None:
        try:
            with broker.connection(self._driver) as connection:
                channel = connection.channel()
                if self._await_queue(channel):
                    self._consume(connection, channel)
        except (OSError, amqp.AMQPError, exceptions.KombuError) as error:
            raise InventoryError(f"the broker failed: {error}") from None

    def stop(self) -> None:
        self._stopping.set()

    def _await_queue(self, channel: Any) -> bool:
        """Return true once the queue exists, or false once stopped."""
        said, pause = "", _FIRST_PAUSE
        while not broker.has_queue(channel, self._queue):
            if (reason := self._why_absent(channel)) != said:
                LOG.warning("Only polling Neutron for now: %s", reason)
                said = reason
            if self._stopping.wait(pause):
                return False
            pause = min(_PAUSE_GROWTH * pause, _LONGEST_PAUSE)
        return True

    def _why_absent(self, channel: Any) -> str:
        if broker.has_exchange(channel, self._exchange):
            return (
                f"it has not declared the queue {self._queue}. If that "
                "outlasts its next change, compare its "
                "[oslo_messaging_notifications] driver and topics with "
                "[inventory] notification_topic"
            )
        return (
            f"the broker has no exchange {self._exchange}. If Neutron runs, "
            "check [inventory] notification_transport_url and "
            "notification_exchange"
        )

    def _consume(self, connection: Any, channel: Any) -> None:
        messaging.Consumer(
            channel,
            entity.Queue(self._queue),
            auto_declare=False,
            on_message=self._receive,
            prefetch_count=_PREFETCH,
        ).consume()
        LOG.info("Taking Neutron's notifications from %s", self._queue)
        while not self._stopping.is_set():
            with contextlib.suppress(TimeoutError):
                connection.drain_events(timeout=_STOP_CHECK)
            connection.heartbeat_check()

    def _receive(self, message: Any) -> None:
        message.ack()
        try:
            notification = common.deserialize_msg(message.payload)
            if re.match(_EVENTS, notification["event_type"]):
                self._on_change(set(network_ids(notification["payload"])))
        except Exception as error:  # Each codec raises its own.
            LOG.warning(
                "Skipping a message in %s that is no notification: %s",
                self._queue,
                type(error).__name__,
            )


class _StockListener:
    """For drivers such as Kafka's, where listening declares nothing."""

    def __init__(
        self,
        transport: oslo_messaging.Transport,
        target: oslo_messaging.Target,
        on_change: Callable[[set[str]], None],
    ) -> None:
        self._arguments = transport, [target], [_Endpoint(on_change)]
        self._stopping = threading.Event()

    def listen(self) -> None:
        server = oslo_messaging.get_notification_listener(*self._arguments)
        server.start()
        self._stopping.wait()
        server.stop()
        server.wait()

    def stop(self) -> None:
        self._stopping.set()
