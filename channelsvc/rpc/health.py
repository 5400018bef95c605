"""Whether the broker works for this service, and a conductor listens on it."""

from collections.abc import Callable
from concurrent import futures
import dataclasses
import logging
import math
import threading
import time
from typing import Any, Literal
import uuid

import amqp
import oslo_messaging
from oslo_messaging._drivers import impl_rabbit

from channelsvc import broker
from channelsvc.rpc import agent, conductor
from channelsvc.rpc import transport as bus

LOG = logging.getLogger(__name__)

BrokerState = Literal["up", "down", "mismatched", "unknown"]
ConductorState = Literal["up", "down", "unknown"]

#: Seconds for which a result is reused, and that a check may take.
INTERVAL = 10.0
_WAIT = 1.0
_ADVICE = "See 'The message broker' in the installation guide."


@dataclasses.dataclass(frozen=True)
class Health:
    broker: BrokerState
    conductor: ConductorState = "unknown"
    #: What is wrong with the broker. It may name hosts and queues.
    cause: str = ""


class _Mismatch(Exception):
    """The broker will not accept what the options would have us declare."""


def check(transport: oslo_messaging.Transport) -> Health:
    """Ask the broker, on a new connection, and leave nothing behind there."""
    driver = broker.driver_of(transport)
    if driver is None:
        return Health("unknown")
    if driver._url.transport == "kombu+memory":
        return Health("up")
    options = driver.conf.oslo_messaging_rabbit
    try:
        with broker.connection(driver) as connection:
            channel = connection.channel()
            _try_transient_queue(channel, options)
            _compare(channel, options)
            listening = broker.consumers(channel, conductor.TOPIC)
    except _Mismatch as error:
        return Health("mismatched", cause=f"{error} {_ADVICE}")
    except Exception as error:  # Drivers raise their libraries' own.
        return Health("down", cause=f"Cannot use the broker: {error}")
    return Health("up", "up" if listening else "down")


def _try_transient_queue(channel: Any, options: Any) -> None:
    durable = options.rabbit_quorum_queue or options.amqp_durable_queues
    if durable and options.rabbit_transient_quorum_queue:
        return
    name = f"{bus.EXCHANGE}-check.{uuid.uuid4().hex}"
    try:
        channel.queue_declare(name, arguments={"x-expires": 60_000})
    except amqp.InternalError as error:
        if "transient_nonexcl_queues" not in str(error):
            raise
        raise _Mismatch(
            "The broker refuses transient queues. Set rabbit_quorum_queue and "
            "rabbit_transient_quorum_queue in [oslo_messaging_rabbit]."
        ) from None
    channel.queue_delete(name)


def _compare(channel: Any, options: Any) -> None:
    """Declare again what exists, which fails if the options now differ."""
    quorum = options.rabbit_quorum_queue
    if options.amqp_durable_queues and not quorum:
        return  # The library falls back to whatever durability it finds.
    fanout = f"{agent.TOPIC}_fanout"
    arguments = impl_rabbit._get_queue_arguments(
        options.rabbit_ha_queues,
        0,
        quorum,
        impl_rabbit.QuorumMemConfig(
            options.rabbit_quorum_delivery_limit,
            options.rabbit_quorum_max_memory_length,
            options.rabbit_quorum_max_memory_bytes,
        ),
        False,
    )
    shape = {"durable": quorum, "auto_delete": options.amqp_auto_delete}
    try:
        if broker.has_exchange(channel, bus.EXCHANGE):
            channel.exchange_declare(bus.EXCHANGE, "topic", **shape)
        if broker.has_queue(channel, conductor.TOPIC):
            channel.queue_declare(
                conductor.TOPIC, arguments=arguments, **shape
            )
        if broker.has_exchange(channel, fanout):
            channel.exchange_declare(
                fanout,
                "fanout",
                durable=options.rabbit_transient_quorum_queue,
                auto_delete=True,
            )
    except amqp.PreconditionFailed as error:
        raise _Mismatch(
            "[oslo_messaging_rabbit] does not match what is on the broker: "
            f"{error.reply_text}."
        ) from None


class Monitor:
    """Checks when asked, but at most once in each ``INTERVAL``."""

    def __init__(
        self,
        run_check: Callable[[], Health],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._check = run_check
        self._clock = clock
        self._lock = threading.Lock()
        self._last = Health("unknown")
        self._began = -math.inf
        self._running: futures.Future[None] | None = None

    def current(self) -> Health:
        """Return the newest result.

        Only the caller who starts a check waits for it, and for a second at
        most, so a hung broker cannot use up the API's threads.
        """
        started = None
        with self._lock:
            if self._clock() - self._began >= INTERVAL:
                if self._running is None:
                    self._began = self._clock()
                    started = self._running = futures.Future()
                else:
                    self._keep(
                        Health("down", cause="The broker does not answer")
                    )
        if started:
            threading.Thread(
                target=self._run, args=[started], name="health", daemon=True
            ).start()
            futures.wait([started], _WAIT)
        return self._last

    def _run(self, done: futures.Future[None]) -> None:
        result = self._check()
        with self._lock:
            self._keep(result)
            self._running = None
        done.set_result(None)

    def _keep(self, result: Health) -> None:
        if result.cause and result != self._last:
            LOG.warning("%s", result.cause)
        self._last = result
