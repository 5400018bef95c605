"""Every use of oslo.messaging's private parts, each with its reason.

The library may change these in any release. The tests in ``test_backlog`` and
``integration/broker`` then fail.
"""

from collections.abc import Callable, Iterator
import contextlib
import logging
import threading
import time
from typing import Any

from kombu import messaging
from oslo_config import cfg
import oslo_messaging
from oslo_messaging._drivers import amqpdriver, common, impl_rabbit
from oslo_messaging._metrics import client as metrics
from oslo_messaging.rpc import server

from channelsvc.broker import passive
from channelsvc.broker.queue_names import QueueNames

LOG = logging.getLogger(__name__)

_QUEUE_CHECK = 1.0


def prepare(conf: cfg.ConfigOpts) -> None:
    """Adapt the library to this process. Call it before making a transport."""
    # No option replaces the queue manager; ``queue_names`` says why it must.
    amqpdriver.QManager = QueueNames
    # The driver reads some as it registers them, too soon to set a default.
    conf.register_opts(impl_rabbit.rabbit_opts, "oslo_messaging_rabbit")
    # oslo.messaging 17 registers these only on the global object.
    conf.register_opts(
        metrics.oslo_messaging_metrics, "oslo_messaging_metrics"
    )
    amqpdriver.LOG.addFilter(_has_no_message_body)


def _has_no_message_body(record: logging.LogRecord) -> bool:
    """At debug level the driver logs a late reply whole, secrets and all."""
    return not (isinstance(record.args, dict) and "message" in record.args)


class Rabbit:
    """A transport's RabbitMQ driver, used for plain AMQP connections.

    Only its connection class applies the options for TLS, log-in and failover.
    """

    def __init__(self, transport: oslo_messaging.Transport) -> None:
        self._driver: Any = transport._driver
        #: [oslo_messaging_rabbit], with the overrides in the URL's query.
        self.options = self._driver.conf.oslo_messaging_rabbit
        self.in_memory: bool = self._driver._url.transport == "kombu+memory"

    @classmethod
    def of(cls, transport: oslo_messaging.Transport) -> "Rabbit | None":
        """Return None if the transport has another driver."""
        is_rabbit = isinstance(transport._driver, impl_rabbit.RabbitDriver)
        return cls(transport) if is_rabbit else None

    def connect(self) -> Any:
        """Return a ``kombu.Connection``, having tried each host once."""
        conf, url = self._driver.conf, self._driver._url
        return impl_rabbit.Connection(
            conf, url, common.PURPOSE_LISTEN, retry=max(len(url.hosts) - 1, 0)
        ).connection

    @contextlib.contextmanager
    def connection(self) -> Iterator[Any]:
        opened = self.connect()
        try:
            yield opened
        except BaseException:
            opened.collect()  # An orderly close could wait for a dead broker.
            raise
        opened.release()

    def notify_passively(self) -> None:
        """Make notifications wait for other services' exchanges and queues.

        The library always declares both, and has no option against that.
        """
        if not self.in_memory:
            self._driver._connection_pool.connection_cls = _PassiveNotifier


class SendFailures:
    """Notes the notifications that a transport fails to send, by thread.

    The library's notifier logs each failure, and tells its caller nothing.
    """

    def __init__(self, transport: oslo_messaging.Transport) -> None:
        self._local = threading.local()
        send = transport._send_notification

        def send_and_note(*arguments: Any, **keywords: Any) -> None:
            try:
                send(*arguments, **keywords)
            except Exception as error:
                self._local.failure = error
                raise

        transport._send_notification = send_and_note

    def take(self) -> Exception | None:
        """Return and forget this thread's latest failure."""
        failure: Exception | None = vars(self._local).pop("failure", None)
        return failure


class _PassiveNotifier(impl_rabbit.Connection):
    def notify_send(
        self,
        exchange_name: str,
        topic: str,
        msg: Any,
        retry: int | None = None,
        **_: Any,
    ) -> None:
        """Return once a queue holds the notification."""
        own = passive.OWN_PREFIX
        if exchange_name.startswith(own) and topic.startswith(own):
            super().notify_send(exchange_name, topic, msg, retry)
        elif not self._delivered(exchange_name, topic, msg, retry):
            LOG.warning(
                "Notifications wait until a listener or another service "
                "declares the queue %s",
                topic,
            )
            # The library would drop the notification on an exception.
            while not self._delivered(exchange_name, topic, msg, retry):
                time.sleep(_QUEUE_CHECK)
            LOG.info("Notifications reach %s now", topic)

    def _delivered(
        self, exchange: str, topic: str, message: Any, retry: int | None
    ) -> bool:
        def publish() -> None:
            # A returned message upsets its channel's count of confirmations.
            with self.connection.channel() as channel:
                messaging.Producer(channel, on_return=self.on_return).publish(
                    message,
                    exchange=passive.route(channel, exchange, topic),
                    routing_key=topic,
                    mandatory=True,
                    compression=self.kombu_compression,
                )

        try:
            with self._connection_lock:
                self.ensure(publish, retry=retry)
        except oslo_messaging.MessageUndeliverable:
            return False
        return True


class RPCServer(server.RPCServer):
    """Adds what the library's server has no public way to do."""

    @property
    def listening(self) -> bool:
        """Whether a server that has started takes from its queues just now.

        The RabbitMQ driver lists each consumer that it has yet to set up,
        and lists them all again when it loses the broker.
        """
        source = getattr(self.listener, "_poll_style_listener", None)
        connection = getattr(source, "conn", None)
        return connection is None or not connection._new_tags

    def defer(self, call: Any, serve: Callable[[], None]) -> bool:
        """Return true to take over when, and whether, ``serve`` is called.

        Behind the public hooks each waiting call would need a thread, and
        each dropped call a reply. This runs in the only thread that listens,
        so it must not raise.
        """
        return False

    @staticmethod
    def answer(call: Any, result: object) -> None:
        """Reply to a call that :meth:`defer` took over, without serving it."""
        try:
            call.reply(result)
        except Exception as error:  # Drivers raise their libraries' own.
            LOG.warning("Could not answer a call: %s", error)

    def pause_when_drained(self, seconds: float) -> None:
        """Have a server that has started take its messages in bursts.

        After each message the RabbitMQ driver waits 1 ms for the next, then
        2 ms, and so on, which costs more than the message did. With a limit
        on prefetching, an empty socket does not mean an empty queue.
        """
        source = getattr(self.listener, "_poll_style_listener", None)
        connection = getattr(source, "conn", None)
        if connection is None or connection.rabbit_qos_prefetch_count > 0:
            return
        consume = connection.consume

        def consume_or_pause(timeout: float | None = None) -> None:
            try:
                consume(timeout=timeout)
            except common.Timeout:
                time.sleep(seconds)
                raise

        connection.consume = consume_or_pause

    def _on_incoming(self, incoming: list[Any]) -> None:
        process = self._process_incoming
        if not self.defer(incoming[0], lambda: process(incoming)):
            super()._on_incoming(incoming)
