"""Whether the broker works for this service, and a conductor listens on it."""

from collections.abc import Callable
import dataclasses
import logging
import math
import threading
import time
from typing import Any, Literal
import uuid

import amqp
import oslo_messaging

from channelsvc.background import run_briefly
from channelsvc.broker import passive
from channelsvc.broker.oslo_private import Rabbit
from channelsvc.broker.queue_options import QueueOptions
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
    rabbit = Rabbit.of(transport)
    if rabbit is None:
        return Health("unknown")
    if rabbit.in_memory:
        return Health("up")
    options = QueueOptions(rabbit.options)
    try:
        with rabbit.connection() as connection:
            channel = connection.channel()
            if not (options.durable and options.fanout_durable):
                _try_transient_queue(channel)
            # Durable classic queues fall back to the durability they find.
            if rabbit.options.rabbit_quorum_queue or not options.durable:
                _compare(channel, options)
            listening = passive.has_consumer(channel, conductor.TOPIC)
    except _Mismatch as error:
        return Health("mismatched", cause=f"{error} {_ADVICE}")
    except Exception as error:  # Drivers raise their libraries' own.
        return Health("down", cause=f"Cannot use the broker: {error}")
    return Health("up", "up" if listening else "down")


def _try_transient_queue(channel: Any) -> None:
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


def _compare(channel: Any, options: QueueOptions) -> None:
    """Declare again what exists, which fails if the options now differ."""
    fanout = f"{agent.TOPIC}_fanout"
    try:
        if passive.has_exchange(channel, bus.EXCHANGE):
            options.declare_exchange(channel, bus.EXCHANGE)
        if passive.has_queue(channel, conductor.TOPIC):
            options.declare_queue(channel, conductor.TOPIC)
        if passive.has_exchange(channel, fanout):
            channel.exchange_declare(
                fanout,
                "fanout",
                durable=options.fanout_durable,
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
        self._running = False

    def current(self) -> Health:
        """Return the newest result.

        Only the caller who starts a check waits for it, and for a second at
        most, so a hung broker cannot use up the API's threads.
        """
        with self._lock:
            if self._clock() - self._began < INTERVAL:
                return self._last
            if self._running:
                self._keep(Health("down", cause="The broker does not answer"))
                return self._last
            self._began, self._running = self._clock(), True
        run_briefly(self._run, _WAIT)
        return self._last

    def _run(self) -> None:
        result = self._check()
        with self._lock:
            self._keep(result)
            self._running = False

    def _keep(self, result: Health) -> None:
        if result.cause and result != self._last:
            LOG.warning("%s", result.cause)
        self._last = result
