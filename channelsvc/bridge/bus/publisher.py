"""The connection that carries what guests send.

It is not the consumer's, because a broker that is short of memory stops
reading from publishers, and only acknowledgements can relieve it.
"""

from collections.abc import Callable
import functools
import itertools
import logging
from typing import Any

import amqp

from channelsvc.bridge.bus.base import OutgoingMessage, Queue
from channelsvc.bridge.bus.topology import NoExchange
from channelsvc.bridge.bus.worker import Broker, Worker

LOG = logging.getLogger(__name__)

Done = Callable[[bool], None]

_PERSISTENT = 2


class _Lane:
    """A channel to one exchange, so that a refusal there stops no other."""

    def __init__(self, worker: Worker) -> None:
        self.broken = False
        #: The exchange ("") and the queues that are known to exist.
        self.declared: set[str] = set()
        self._numbers = itertools.count(1)
        self._unconfirmed: dict[int, Done] = {}
        self.channel = worker.open_channel(self.fail)
        events = self.channel.events
        events["basic_ack"].add(functools.partial(self._settle, True))
        events["basic_nack"].add(functools.partial(self._settle, False))
        events["basic_return"].add(self._returned)
        self.channel.confirm_select()

    def publish(self, letter: OutgoingMessage, done: Done) -> None:
        number = next(self._numbers)
        self._unconfirmed[number] = done
        message = amqp.Message(
            letter.body.encode(),
            content_type="application/json",
            content_encoding="utf-8",
            delivery_mode=_PERSISTENT,
            message_id=str(number),
        )
        # As in oslo.messaging, a cast that finds no queue is dropped.
        self.channel.basic_publish(
            message,
            letter.exchange,
            letter.key,
            mandatory=letter.needs_queue or not letter.exchange,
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

    def __init__(self, broker: Broker) -> None:
        super().__init__(f"The publisher of bus {broker.name}", broker)
        self._lanes: dict[str, _Lane] = {}
        self._awaited: set[str] = set()

    def publish(self, letter: OutgoingMessage, done: Done) -> None:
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
            self._prepare(letter).publish(letter, tell)
        except NoExchange:
            tell(False)  # The guest's lease says so, once.
        except amqp.ChannelError as error:
            LOG.warning("Cannot publish to %s: %s", letter.key, error)
            # It may be another lane's error, met in passing, which would
            # leave this lane's count of messages ahead of the broker's.
            if lane := self._lanes.get(letter.exchange):
                lane.fail()
            tell(False)
        except Exception:
            tell(False)
            raise

    def on_disconnect(self) -> None:
        while self._lanes:
            self._lanes.popitem()[1].fail()

    def _prepare(self, letter: OutgoingMessage) -> _Lane:
        exchange = letter.exchange
        if exchange in self._lanes and self._lanes[exchange].broken:
            self._lanes.pop(exchange).channel.close()
        if exchange not in self._lanes:
            self._lanes[exchange] = _Lane(self)
        lane = self._lanes[exchange]
        if exchange and "" not in lane.declared:
            self._topology.check_exchange(self._declaring, exchange)
            lane.declared.add("")
        if letter.needs_queue and letter.key not in lane.declared:
            queue = Queue(letter.key, exchange)
            if self._topology.route_notifications(self._declaring, queue):
                lane.declared.add(letter.key)
            elif letter.key not in self._awaited:
                self._awaited.add(letter.key)
                LOG.warning(
                    "Guests' notifications wait until a listener or another "
                    "service declares the queue %s",
                    letter.key,
                )
        return lane
