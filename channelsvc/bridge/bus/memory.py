"""kombu's in-memory transport, for callers in the bridge's own process."""

import asyncio
import collections
from collections.abc import Callable
import functools

from kombu import connection, messaging, transport

from channelsvc.bridge.bus import base

# The transport gives no event for a new message, so it is polled.
_POLL = 0.01


class MemoryBus:
    """A ``base.Bus`` whose messages end with the process."""

    connected = True

    def __init__(
        self, exchanges: tuple[str, ...], loop: asyncio.AbstractEventLoop
    ) -> None:
        self.exchanges = exchanges
        self.loop = loop
        # The same class as the callers', which the process may have replaced.
        chosen = transport.TRANSPORT_ALIASES["memory"]
        self._connection = connection.Connection(transport=chosen)
        self._channel = self._connection.channel()
        # The transport would put these at the tail of their queues.
        self.returned: dict[str, collections.deque[bytes]] = (
            collections.defaultdict(collections.deque)
        )

    def start(self) -> None:
        """There is nothing to connect to."""

    def stop(self) -> None:
        self._connection.release()

    def declare(self, declaration: base.QueueDeclaration) -> None:
        for queue in declaration.queues:
            self._channel.queue_declare(queue.name)
            if exchange := queue.exchange:
                self._declare_exchange(exchange, queue.fanout)
                self._channel.queue_bind(queue.name, exchange, queue.name)
        declaration.state = "declared"

    def forget(self, declaration: base.QueueDeclaration) -> None:
        """Nothing expires here, so nothing was being renewed."""

    def subscribe(
        self,
        queues: tuple[base.Queue, ...],
        deliver: Callable[[base.Delivery], None],
    ) -> base.Subscription:
        return _Subscription(self, queues, deliver)

    def publish(
        self, message: base.OutgoingMessage, done: Callable[[bool], None]
    ) -> None:
        if message.needs_queue:
            queue = base.Queue(message.key, message.exchange)
            self.declare(base.QueueDeclaration((queue,)))
        elif message.exchange:
            self._declare_exchange(message.exchange, fanout=False)
        messaging.Producer(self._channel).publish(
            message.body,
            routing_key=message.key,
            exchange=message.exchange,
            content_type="application/json",
            content_encoding="utf-8",
        )
        self.loop.call_soon(done, True)

    def take(self, queue: str) -> bytes | None:
        if self.returned.get(queue):
            return self.returned[queue].popleft()
        message = self._channel.basic_get(queue, no_ack=True)
        return None if message is None else bytes(message.body)

    def _declare_exchange(self, name: str, fanout: bool) -> None:
        if name not in self._channel.get_exchanges():
            self._channel.exchange_declare(
                name, "fanout" if fanout else "topic", auto_delete=fanout
            )


class _Subscription:
    def __init__(
        self,
        bus: MemoryBus,
        queues: tuple[base.Queue, ...],
        deliver: Callable[[base.Delivery], None],
    ) -> None:
        self._bus = bus
        self._queues = queues
        self._deliver = deliver
        self._unacknowledged: dict[object, tuple[str, bytes]] = {}
        self._timer = bus.loop.call_later(0, self._poll)

    def close(self) -> None:
        self._timer.cancel()
        while self._unacknowledged:
            queue, body = self._unacknowledged.popitem()[1]
            self._bus.returned[queue].appendleft(body)

    def _poll(self) -> None:
        self._timer = self._bus.loop.call_later(_POLL, self._poll)
        for queue in self._queues:
            for _ in range(base.WINDOW - len(self._unacknowledged)):
                if self._timer.cancelled():
                    return
                if (body := self._bus.take(queue.name)) is None:
                    break
                tag = object()
                self._unacknowledged[tag] = queue.name, body
                acknowledge = functools.partial(self._acknowledge, tag)
                self._deliver(base.Delivery(body, None, acknowledge))

    def _acknowledge(self, tag: object) -> None:
        self._unacknowledged.pop(tag, None)
