"""The connection that carries what guests send.

It is not the consumer's, because a broker that is short of memory stops
reading from publishers, and only acknowledgements can relieve it.
"""

from collections.abc import Callable
import functools
import itertools
import logging
import math
from typing import Any

import amqp

from channelsvc.bridge.bus.base import OutgoingMessage
from channelsvc.bridge.bus.topology import NoExchange
from channelsvc.bridge.bus.worker import Worker
from channelsvc.broker import passive

LOG = logging.getLogger(__name__)

Done = Callable[[bool], None]

_PERSISTENT = 2


class _ExchangeChannel:
    """A channel to one exchange, so that a refusal there stops no other."""

    def __init__(self, worker: Worker) -> None:
        self.broken = False
        #: The exchange ("") and the queues that are known to exist.
        self.declared: set[str] = set()
        self._numbers = itertools.count(1)
        self._unconfirmed: dict[int, Done] = {}
        self.amqp = worker.open_channel(self.fail)
        events = self.amqp.events
        events["basic_ack"].add(functools.partial(self._settle, True))
        events["basic_nack"].add(functools.partial(self._settle, False))
        events["basic_return"].add(self._returned)
        self.amqp.confirm_select()

    def publish(self, message: OutgoingMessage, done: Done) -> None:
        number = next(self._numbers)
        self._unconfirmed[number] = done
        packed = amqp.Message(
            message.body.encode(),
            content_type="application/json",
            content_encoding="utf-8",
            delivery_mode=_PERSISTENT,
            message_id=str(number),
        )
        if message.lifetime is not None:
            milliseconds = math.ceil(message.lifetime * 1000)
            packed.properties["expiration"] = str(milliseconds)
        # As in oslo.messaging, a cast that finds no queue is dropped.
        self.amqp.basic_publish(
            packed,
            message.exchange,
            message.key,
            mandatory=message.needs_queue or not message.exchange,
        )

    def fail(self) -> None:
        self.broken = True
        while self._unconfirmed:
            self._unconfirmed.popitem()[1](False)

    def _settle(self, taken: bool, number: int, and_earlier: bool) -> None:
        numbers = [number]
        if and_earlier:
            numbers = [each for each in self._unconfirmed if each <= number]
        for each in numbers:
            if done := self._unconfirmed.pop(each, None):
                done(taken)

    def _returned(self, *details: Any) -> None:
        self.declared.discard(details[-2])  # Its routing key.
        self._settle(False, int(details[-1].message_id), False)


class Publisher(Worker):
    """Publishes without waiting, and reports each confirmation."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._channels: dict[str, _ExchangeChannel] = {}
        self._awaited: set[str] = set()

    def publish(self, message: OutgoingMessage, done: Done) -> None:
        told = False

        def tell(taken: bool) -> None:
            nonlocal told
            if not told:
                told = True
                self._loop.call_soon_threadsafe(done, taken)

        if not self.connection:
            tell(False)
            return
        try:
            self._prepare(message).publish(message, tell)
        except NoExchange:
            tell(False)  # The guest's declaration reports it, once.
        except amqp.ChannelError as error:
            LOG.warning("Cannot publish to %s: %s", message.key, error)
            # It may be another channel's error, met in passing, which would
            # leave this channel's count of messages ahead of the broker's.
            if channel := self._channels.get(message.exchange):
                channel.fail()
            tell(False)
        except Exception:
            tell(False)
            raise

    def on_disconnect(self) -> None:
        while self._channels:
            self._channels.popitem()[1].fail()

    def _prepare(self, message: OutgoingMessage) -> _ExchangeChannel:
        exchange = message.exchange
        if exchange in self._channels and self._channels[exchange].broken:
            self._channels.pop(exchange).amqp.close()
        if exchange not in self._channels:
            self._channels[exchange] = _ExchangeChannel(self)
        channel = self._channels[exchange]
        if exchange and "" not in channel.declared:
            self._topology.check_exchange(self._declare_channel, exchange)
            channel.declared.add("")
        if message.needs_queue and message.key not in channel.declared:
            # The queue is its listener's, whose options may not be ours.
            if passive.has_queue(self._declare_channel, message.key):
                self._declare_channel.queue_bind(
                    message.key, exchange, message.key
                )
                channel.declared.add(message.key)
            elif message.key not in self._awaited:
                self._awaited.add(message.key)
                LOG.warning(
                    "Guests' notifications wait until a listener or another "
                    "service declares the queue %s",
                    message.key,
                )
        return channel
