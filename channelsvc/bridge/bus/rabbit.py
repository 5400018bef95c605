"""RabbitMQ, over two connections however many guests there are."""

import asyncio
from collections.abc import Callable
import encodings.idna  # noqa: F401

# Like the codec above, it would otherwise be imported on first connecting,
# when privileges are gone and the interpreter's files may be out of reach.
import kombu.transport.pyamqp  # noqa: F401

from channelsvc.bridge.bus import base, consumer, publisher
from channelsvc.broker.oslo_private import Rabbit


class RabbitBus:
    """A ``base.Bus`` with one connection to consume, and one to publish."""

    def __init__(
        self,
        name: str,
        rabbit: Rabbit,
        exchanges: tuple[str, ...],
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        self.exchanges = exchanges
        self._consumer = consumer.Consumer(name, rabbit, loop)
        self._publisher = publisher.Publisher(name, rabbit, loop)

    @property
    def connected(self) -> bool:
        return bool(self._consumer.connection and self._publisher.connection)

    def start(self) -> None:
        self._consumer.start()
        self._publisher.start()

    def stop(self) -> None:
        self._consumer.close()
        self._publisher.close()

    def declare(self, declaration: base.QueueDeclaration) -> None:
        self._consumer.submit(self._consumer.keep, declaration)

    def forget(self, declaration: base.QueueDeclaration) -> None:
        self._consumer.submit(self._consumer.declarations.discard, declaration)

    def subscribe(
        self,
        queues: tuple[base.Queue, ...],
        deliver: Callable[[base.Delivery], None],
    ) -> base.Subscription:
        subscription = consumer.Subscription(self._consumer, queues, deliver)
        self._consumer.submit(self._consumer.consume, subscription)
        return subscription

    def publish(
        self, message: base.OutgoingMessage, done: Callable[[bool], None]
    ) -> None:
        self._publisher.submit(self._publisher.publish, message, done)
