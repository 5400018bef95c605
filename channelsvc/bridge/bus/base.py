"""The interface that the bridge uses for any kind of broker."""

from collections.abc import Callable
import dataclasses
from typing import Literal, Protocol

#: The most messages from one queue that a guest may leave unacknowledged.
WINDOW = 16


@dataclasses.dataclass(frozen=True, slots=True)
class Queue:
    """A queue, bound to an exchange by its own name.

    One on the empty exchange is a reply queue, which expires when unread.
    """

    name: str
    exchange: str
    fanout: bool = False


@dataclasses.dataclass(frozen=True, slots=True)
class OutgoingMessage:
    """A message to publish. The empty exchange leads to reply queues."""

    exchange: str
    key: str
    body: str
    #: A notification: it counts as taken only if a queue holds it.
    needs_queue: bool = False
    #: Seconds after which the broker drops it from its queue.
    lifetime: float | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Delivery:
    """A message that goes back to its queue unless it is acknowledged."""

    body: bytes
    #: Seconds after which its sender will have given up.
    lifetime: float | None
    acknowledge: Callable[[], None]


@dataclasses.dataclass(eq=False, slots=True)
class QueueDeclaration:
    """A guest's queues, and how far the bus has got with declaring them."""

    queues: tuple[Queue, ...]
    state: Literal["pending", "declared", "refused", "no_exchange"] = "pending"


class Subscription(Protocol):
    def close(self) -> None:
        """Deliver no more, and put back in order what is unacknowledged."""


class Bus(Protocol):
    """No method blocks. All calls and callbacks are on the event loop."""

    #: Those that channels may use.
    exchanges: tuple[str, ...]

    @property
    def connected(self) -> bool: ...

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def declare(self, declaration: QueueDeclaration) -> None:
        """Keep the queues declared, and their state up to date."""

    def forget(self, declaration: QueueDeclaration) -> None:
        """Stop renewing the queues. They stay on the broker."""

    def subscribe(
        self, queues: tuple[Queue, ...], deliver: Callable[[Delivery], None]
    ) -> Subscription: ...

    def publish(
        self, message: OutgoingMessage, done: Callable[[bool], None]
    ) -> None:
        """Try once, and tell ``done`` whether the broker has taken it."""
