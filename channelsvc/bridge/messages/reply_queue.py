"""The queue on which servers answer the calls of this bridge's guests."""

import logging
import time
from typing import Protocol
import uuid

from channelsvc.bridge.bus import base
from channelsvc.bridge.messages import envelope

LOG = logging.getLogger(__name__)


class Waiter(Protocol):
    """A call that awaits its answer."""

    def replied(self, reply: envelope.Reply) -> None: ...

    def decline(self, size: int) -> bool:
        """End the call if an answer of this size is of no use; tell if so."""

    def charge(self, size: int, seconds: float) -> None:
        """Count a reply's bytes, and the time it took, against the guest."""


class ReplyQueue:
    """One for each bus, however many guests call. No guest learns its name."""

    def __init__(self, bus: base.Bus) -> None:
        # Operators' broker policies know reply queues by this prefix.
        self.name = f"reply_{uuid.uuid4().hex}"
        #: By the id of the message that they await.
        self.waiters: dict[str, Waiter] = {}
        self._bus = bus
        self._declaration = base.QueueDeclaration((base.Queue(self.name, ""),))
        self._subscription: base.Subscription | None = None

    @property
    def ready(self) -> bool:
        """Whether it exists. A server spends a minute on one that does not."""
        return self._declaration.state == "declared"

    def open(self) -> None:
        """Declare it and read it, from now until the bridge stops."""
        if self._subscription is None:
            self._bus.declare(self._declaration)
            self._subscription = self._bus.subscribe(
                self._declaration.queues, self._deliver
            )

    def _deliver(self, delivery: base.Delivery) -> None:
        delivery.acknowledge()
        began, size = time.thread_time(), len(delivery.body)
        if message_id := envelope.answered_id(delivery.body):
            if not (waiter := self.waiters.get(message_id)):
                return
            if waiter.decline(size):
                waiter.charge(size, time.thread_time() - began)
                return
        try:
            reply = envelope.parse_reply(delivery.body)
        except ValueError as error:
            LOG.warning("Dropped a message from %s: %s", self.name, error)
            return
        if waiter := self.waiters.get(reply.message_id):
            waiter.replied(reply)
            waiter.charge(size, time.thread_time() - began)
