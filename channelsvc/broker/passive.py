"""Looks at RabbitMQ's exchanges and queues without changing them.

An exchange or queue keeps the settings of whoever declares it first, and the
broker then refuses everyone whose settings differ. oslo.messaging declares
whatever it uses, so one service can stop another from starting. What is not
this service's own is therefore only ever declared passively.
"""

from collections.abc import Callable
from typing import Any

import amqp

#: Starts the name of every exchange and queue that this service owns.
OWN_PREFIX = "channelsvc"

_ABSENT = object()


def has_exchange(channel: Any, name: str) -> bool:
    return _find(channel.exchange_declare, name, "topic") is not _ABSENT


def has_queue(channel: Any, name: str) -> bool:
    return _find(channel.queue_declare, name) is not _ABSENT


def has_consumer(channel: Any, queue: str) -> bool:
    found = _find(channel.queue_declare, queue)
    return found is not _ABSENT and found.consumer_count > 0


def route(channel: Any, exchange: str, queue: str) -> str:
    """Return the exchange to publish to, with the queue bound if it exists."""
    if not has_exchange(channel, exchange):
        return ""  # The default exchange reaches any queue by its name.
    if has_queue(channel, queue):
        channel.queue_bind(queue, exchange, queue)
    return exchange


def _find(declare: Callable[..., Any], *arguments: str) -> Any:
    try:
        return declare(*arguments, passive=True)
    except amqp.ChannelError as error:
        # kombu's in-memory transport gives the code as text.
        if str(error.reply_code) != str(amqp.NotFound.code):
            raise
        return _ABSENT
