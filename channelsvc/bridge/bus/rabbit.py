"""RabbitMQ, over two connections however many guests there are."""

import asyncio
from collections.abc import Callable
import encodings.idna  # noqa: F401
import functools
from typing import Any

# Like the codec above, it would otherwise be imported on first connecting,
# when privileges are gone and the interpreter's files may be out of reach.
import kombu.transport.pyamqp  # noqa: F401
from oslo_config import cfg
import oslo_messaging
from oslo_messaging._drivers import common, impl_rabbit

from channelsvc.bridge.bus import base, consumer, publisher
from channelsvc.bridge.bus.topology import Topology
from channelsvc.bridge.bus.worker import Broker


class RabbitBus:
    """A ``base.Bus`` with one connection to consume, and one to publish."""

    def __init__(
        self,
        name: str,
        conf: cfg.ConfigOpts,
        url: oslo_messaging.TransportURL,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        # The transport's view of the options includes the URL's overrides.
        self._conf = oslo_messaging.get_rpc_transport(conf, url).conf
        self._url = url
        topology = Topology(self._conf.oslo_messaging_rabbit)
        broker = Broker(name, self._connect, topology, loop)
        self._consumer = consumer.Consumer(broker)
        self._publisher = publisher.Publisher(broker)

    @property
    def connected(self) -> bool:
        return bool(self._consumer.connection and self._publisher.connection)

    def start(self) -> None:
        self._consumer.start()
        self._publisher.start()

    def stop(self) -> None:
        self._consumer.close()
        self._publisher.close()

    def declare(self, queues: tuple[base.Queue, ...]) -> base.QueueDeclaration:
        lease = consumer.QueueDeclaration(self._consumer, queues)
        self._consumer.submit(functools.partial(self._consumer.keep, lease))
        return lease

    def subscribe(
        self,
        queues: tuple[base.Queue, ...],
        deliver: Callable[[base.Delivery], None],
    ) -> base.Subscription:
        subscription = consumer.Subscription(self._consumer, queues, deliver)
        self._consumer.submit(
            functools.partial(self._consumer.consume, subscription)
        )
        return subscription

    def publish(
        self, letter: base.OutgoingMessage, done: Callable[[bool], None]
    ) -> None:
        self._publisher.submit(
            functools.partial(self._publisher.publish, letter, done)
        )

    def _connect(self) -> Any:
        """Let oslo.messaging handle TLS, log-in and the choice of a host.

        This class of the library's is private, and has no public equivalent.
        """
        return impl_rabbit.Connection(
            self._conf, self._url, common.PURPOSE_LISTEN, retry=0
        ).connection
