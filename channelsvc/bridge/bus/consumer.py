"""The connection that declares guests' queues and takes from them."""

from collections.abc import Callable
import dataclasses
import functools
import logging
from typing import Any

import amqp
from kombu import compression

from channelsvc.bridge.bus.base import (
    WINDOW,
    Delivery,
    Queue,
    QueueDeclaration,
)
from channelsvc.bridge.bus.topology import NoExchange
from channelsvc.bridge.bus.worker import Worker

LOG = logging.getLogger(__name__)

_RETRY = 2.0
# Declaring a queue counts as using it, so under an "expires" policy the
# broker removes only those that no host serves any more.
_RENEWAL = 300.0
_REFUSALS = (amqp.ChannelError, amqp.ResourceError)


@dataclasses.dataclass(eq=False, slots=True)
class Subscription:
    """One guest's consumers, on an AMQP channel of their own.

    Closing a channel puts its messages back at the head of their queues,
    where rejecting them may put them at the tail of a quorum queue. And a
    channel that the broker closes takes no other guest along.
    """

    consumer: "Consumer"
    queues: tuple[Queue, ...]
    deliver: Callable[[Delivery], None]
    channel: Any = None
    closed: bool = False

    def close(self) -> None:
        self.closed = True
        self.consumer.submit(self.consumer.cancel, self)

    def offer(self, delivery: Delivery) -> None:
        if not self.closed:
            self.deliver(delivery)


class Consumer(Worker):
    """Restores its declarations and subscriptions on each new connection."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.declarations: set[QueueDeclaration] = set()
        self._subscriptions: set[Subscription] = set()

    def keep(self, declaration: QueueDeclaration) -> None:
        self.declarations.add(declaration)
        if self.connection:
            self.later(0, self._declare, declaration)

    def consume(self, subscription: Subscription) -> None:
        self._subscriptions.add(subscription)
        if self.connection:
            self.later(0, self._consume, subscription)

    def cancel(self, subscription: Subscription) -> None:
        self._subscriptions.discard(subscription)
        self._close_channel(subscription)

    def on_connect(self) -> None:
        for declaration in self.declarations:
            self.keep(declaration)
        for subscription in self._subscriptions:
            self.consume(subscription)

    def on_disconnect(self) -> None:
        for declaration in self.declarations:
            if declaration.state == "declared":
                declaration.state = "pending"
        for subscription in self._subscriptions:
            subscription.channel = None

    def _declare(self, declaration: QueueDeclaration) -> None:
        if declaration not in self.declarations:
            return
        before, queues, pause = declaration.state, declaration.queues, _RETRY
        if before == "declared":
            # A fanout queue that nobody reads should expire, not grow.
            queues = tuple(queue for queue in queues if not queue.fanout)
        try:
            self._topology.declare_queues(self._declare_channel, queues)
        except NoExchange as error:
            if before != "no_exchange":
                LOG.warning("Waiting to declare %s: %s", queues[0].name, error)
            declaration.state = "no_exchange"
        except _REFUSALS as error:
            if before != "refused":
                LOG.error("Cannot declare %s: %s", queues[0].name, error)
            declaration.state = "refused"
        else:
            declaration.state, pause = "declared", _RENEWAL
        self.later(pause, self._declare, declaration)

    def _consume(self, subscription: Subscription) -> None:
        if subscription not in self._subscriptions or subscription.channel:
            return

        def lost(*_: object) -> None:
            self.later(_RETRY, self._renew, subscription, channel)

        channel = None
        try:
            self._topology.declare_queues(
                self._declare_channel, subscription.queues
            )
            channel = subscription.channel = self.open_channel(lost)
            channel.basic_qos(0, WINDOW, False)
            for queue in subscription.queues:
                channel.basic_consume(
                    queue.name,
                    callback=functools.partial(self._receive, subscription),
                    on_cancel=lost,
                )
        except NoExchange:
            lost()  # The guest's declaration reports it, once.
        except _REFUSALS as error:
            LOG.warning(
                "Cannot consume %s: %s", subscription.queues[0].name, error
            )
            lost()

    def _renew(self, subscription: Subscription, channel: Any) -> None:
        if subscription.channel is channel:
            self._close_channel(subscription)
            self._consume(subscription)

    def _close_channel(self, subscription: Subscription) -> None:
        channel, subscription.channel = subscription.channel, None
        if channel is not None:
            channel.close()

    def _receive(self, subscription: Subscription, message: Any) -> None:
        channel, tag = message.channel, message.delivery_tag

        def acknowledge() -> None:
            if subscription.channel is channel:
                channel.basic_ack(tag)

        milliseconds = message.properties.get("expiration")
        self._loop.call_soon_threadsafe(
            subscription.offer,
            Delivery(
                read_body(message),
                int(milliseconds) / 1000 if milliseconds else None,
                functools.partial(self.submit, acknowledge),
            ),
        )


def read_body(message: Any) -> bytes:
    """Return a message's body, decompressed if that can be done.

    It must not raise. The connection that all guests share would close, and
    the next one would be given the same message.
    """
    body = bytes(message.body or b"")  # An empty one comes as text.
    if method := (message.headers or {}).get("compression"):
        try:
            body = compression.decompress(body, method)
        except Exception as error:  # Each codec raises its own.
            LOG.warning("Cannot decompress a message: %r", error)
    return body
