"""Queues and exchanges, declared as oslo.messaging's rabbit driver does.

The broker refuses a declaration that differs from an earlier one, and stock
clients and servers declare the same objects. The topic exchange is their
service's, so it is awaited and never created. The rest is declared only once
that exchange shows that the service's options agree with ours.
"""

from collections.abc import Sequence
import logging
from typing import Any

import amqp

from channelsvc.bridge.bus.base import Queue
from channelsvc.broker import passive
from channelsvc.broker.queue_options import QueueOptions

LOG = logging.getLogger(__name__)


class NoExchange(Exception):
    """The service has not declared its exchange yet."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"the broker has no exchange {name}; start the service that owns "
            "it, or check the bus's transport_url"
        )


class Topology:
    """Declarations under one set of [oslo_messaging_rabbit] options."""

    def __init__(self, options: Any) -> None:
        self._options = QueueOptions(options)
        self._warned_of: set[str] = set()

    def check_exchange(self, channel: Any, name: str) -> bool:
        """Tell whether a service's exchange is as durable as ours would be.

        :raises NoExchange: if there is none.
        :raises amqp.PreconditionFailed: naming what differs, unless it is
            only that the exchange is transient, which oslo.messaging accepts.
        """
        if not passive.has_exchange(channel, name):
            raise NoExchange(name)
        try:
            # It exists, so this only compares.
            self._options.declare_exchange(channel, name)
        except amqp.PreconditionFailed as error:
            if not self._options.durable or "arg 'durable'" not in str(error):
                raise
            return False
        return True

    def declare_queues(self, channel: Any, queues: Sequence[Queue]) -> None:
        """Declare a reply queue, or declare and bind a guest's queues.

        The first is not a fanout's.
        """
        if not queues[0].exchange:
            self._declare_transient(channel, queues[0])
            return
        agrees = self.check_exchange(channel, queues[0].exchange)
        if not agrees and queues[0].exchange not in self._warned_of:
            self._warned_of.add(queues[0].exchange)
            LOG.warning(
                "The exchange %s is transient, but [oslo_messaging_rabbit] "
                "asks for durable queues; give the bus its service's options",
                queues[0].exchange,
            )
        for queue in queues:
            if queue.fanout:
                self._declare_fanout(channel, queue, agrees)
            else:
                self._options.declare_queue(channel, queue.name)
            channel.queue_bind(queue.name, queue.exchange, queue.name)

    def _declare_fanout(
        self, channel: Any, queue: Queue, agrees: bool
    ) -> None:
        # A topic's servers make this exchange, and here those are guests.
        # Waiting for a caller to make it would lose the first cast.
        if not passive.has_exchange(channel, queue.exchange):
            channel.exchange_declare(
                queue.exchange,
                "fanout",
                durable=self._options.fanout_durable and agrees,
                auto_delete=True,
            )
        self._declare_transient(channel, queue)

    def _declare_transient(self, channel: Any, queue: Queue) -> None:
        channel.queue_declare(
            queue.name,
            durable=self._options.fanout_durable,
            auto_delete=False,
            arguments=self._options.fanout_arguments,
        )
