"""Looking at RabbitMQ's exchanges and queues without changing them.

An exchange or queue keeps the settings of whoever declares it first, and the
broker then refuses everyone whose settings differ. oslo.messaging declares
whatever it uses, so one service can stop another from starting. What is not
this service's own is therefore only ever declared passively.
"""

from collections.abc import Iterator
import contextlib
from typing import Any

import amqp
import oslo_messaging
from oslo_messaging._drivers import common, impl_rabbit

_OWN_PREFIX = "channelsvc"


def is_own(name: str) -> bool:
    """Tell whether an exchange or queue is named as this service's."""
    return name.startswith(_OWN_PREFIX)


def driver_of(transport: oslo_messaging.Transport) -> Any:
    """Return a transport's RabbitMQ driver, or None if it has another."""
    driver = transport._driver
    return driver if isinstance(driver, impl_rabbit.RabbitDriver) else None


@contextlib.contextmanager
def connection(driver: Any) -> Iterator[Any]:
    """Yield a ``kombu.Connection``, having tried each of the hosts once."""
    url = driver._url
    opened = impl_rabbit.Connection(
        driver.conf,
        url,
        common.PURPOSE_LISTEN,
        retry=max(len(url.hosts) - 1, 0),
    ).connection
    try:
        yield opened
    except BaseException:
        opened.collect()  # Saying goodbye could wait for a dead broker.
        raise
    opened.release()


def has_exchange(channel: Any, name: str) -> bool:
    try:
        channel.exchange_declare(name, "topic", passive=True)
    except amqp.ChannelError as error:
        if not _is_not_found(error):
            raise
        return False
    return True


def consumers(channel: Any, queue: str) -> int | None:
    """Return how many consumers a queue has, or None if it does not exist."""
    try:
        return int(channel.queue_declare(queue, passive=True).consumer_count)
    except amqp.ChannelError as error:
        if not _is_not_found(error):
            raise
        return None


def has_queue(channel: Any, name: str) -> bool:
    return consumers(channel, name) is not None


def _is_not_found(error: amqp.ChannelError) -> bool:
    # kombu's in-memory transport gives the code as text.
    return str(error.reply_code) == str(amqp.NotFound.code)
