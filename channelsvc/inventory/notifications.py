"""Neutron's notifications, as hints of which networks to read again.

Their payloads are cut down by the policy of whoever made the change, so
nothing but an id is taken from them.
"""

from collections.abc import Callable, Iterator
import contextlib
import json
import logging
import re
from typing import Any, Protocol

import amqp
from kombu import entity, exceptions, messaging
from oslo_config import cfg
import oslo_messaging

from channelsvc import stuck_threads
from channelsvc.background import Task, TryAgain
from channelsvc.broker import passive
from channelsvc.broker.oslo_private import Rabbit
from channelsvc.model import text

LOG = logging.getLogger(__name__)

_STOP_CHECK = 0.5
_PREFETCH = 100
_OUTAGES = (
    OSError,
    amqp.AMQPError,
    exceptions.KombuError,
    oslo_messaging.MessagingException,
)

_EVENTS = (
    r"^(network|subnet|port|rbac_policy|tag|tags)\.\w+\.end$"
    r"|^router\.interface\."
)
_NETWORK_KEYS = ("network_id", "object_id", "parent_resource_id")

#: Begins the name in a request that is made only for its notification.
PROBE_PREFIX = "channelsvc-probe-"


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


def probe_token(event: str, payload: object) -> str | None:
    """Return the token of a probe. Any tenant can cause one of its own."""
    if event == "port.create.start" and isinstance(payload, dict):
        port = payload.get("port")
        name = port.get("name") if isinstance(port, dict) else None
        if found := re.fullmatch(PROBE_PREFIX + "([0-9a-f]{32})", str(name)):
            return found[1]
    return None


class Probe(Protocol):
    def arrived(self, token: str) -> None: ...

    def listener_connected(self) -> None: ...


class NotificationListener(Task):
    """Takes notifications from the configured topic, until it is stopped.

    On RabbitMQ, oslo.messaging's listener would declare Neutron's exchange and
    queue with our options, and so could stop Neutron from declaring them with
    its own. This one declares nothing, and works with any kind of queue.
    """

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        on_change: Callable[[set[str]], object],
        probe: Probe | None = None,
    ) -> None:
        name = "Taking Neutron's notifications"
        super().__init__(name, self._listen, expected=_OUTAGES)
        options = conf.inventory
        self._transport = oslo_messaging.get_notification_transport(
            conf, options.notification_transport_url or conf.transport_url
        )
        self._exchange = options.notification_exchange
        self._topic = options.notification_topic
        self._queue = f"{self._topic}.info"
        self._on_change = on_change
        self._probe = probe

    def info(
        self, context: object, publisher: str, event: str, payload: Any, _: Any
    ) -> None:
        """Take one notification. The signature is oslo.messaging's."""
        if re.match(_EVENTS, event):
            self._on_change(set(network_ids(payload)))
        elif self._probe and (token := probe_token(event, payload)):
            self._probe.arrived(token)

    def _listen(self) -> None:
        if (rabbit := Rabbit.of(self._transport)) is None:
            return self._listen_with_oslo()
        with rabbit.connection() as connection:
            channel = connection.channel()
            if passive.has_queue(channel, self._queue):
                return self._consume(connection, channel)
            has_exchange = passive.has_exchange(channel, self._exchange)
        if has_exchange:
            raise TryAgain(
                f"Neutron has not declared the queue {self._queue}. If that "
                "outlasts its next change, compare its "
                "[oslo_messaging_notifications] driver and topics with "
                "[inventory] notification_topic"
            )
        raise TryAgain(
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
        self.recovered()
        if self._probe:
            self._probe.listener_connected()
        LOG.info("Taking Neutron's notifications from %s", self._queue)
        while not self.stopping:
            with stuck_threads.watched(self.name, vital=False):
                with contextlib.suppress(TimeoutError):
                    connection.drain_events(timeout=_STOP_CHECK)
                connection.heartbeat_check()

    def _receive(self, message: Any) -> None:
        message.ack()
        try:
            fields = message.payload
            if "oslo.message" in fields:  # As the messagingv2 driver sends it.
                fields = json.loads(fields["oslo.message"])
            self.info(None, "", fields["event_type"], fields["payload"], None)
        except Exception as error:  # Each codec raises its own.
            LOG.warning(
                "Skipping a message in %s that is no notification: %s",
                self._queue,
                type(error).__name__,
            )

    def _listen_with_oslo(self) -> None:
        """For drivers such as Kafka's, where listening declares nothing."""
        target = oslo_messaging.Target(self._exchange, self._topic)
        server = oslo_messaging.get_notification_listener(
            self._transport, [target], [self]
        )
        server.start()
        if self._probe:
            self._probe.listener_connected()
        while not self.stopping:
            self.idle()
        server.stop()
        server.wait()
