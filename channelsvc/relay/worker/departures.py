"""What a worker tells the agent of HTTP guests that have gone, or may have."""

from collections.abc import Callable
import itertools
from typing import TypeVar

from channelsvc.relay.api import messages

#: They must fit the 4 KiB that the supervisor reads of an event.
NAMES_PER_REPORT = 100

_Value = TypeVar("_Value")


class Departures:
    """Connections that await a report or a reply, by name and in order."""

    def __init__(self, notify: Callable[[messages.Event], None]) -> None:
        self._notify = notify
        self._abandoned: dict[str, None] = {}
        self._half_closed: dict[str, int] = {}
        self._waiting: dict[str, Callable[[int], None]] = {}

    def add_abandoned(self, name: str) -> None:
        self._abandoned[name] = None

    def add_half_closed(
        self, name: str, bytes_read: int, if_unanswered: Callable[[int], None]
    ) -> None:
        """:param if_unanswered: gets the ``bytes_read`` that was asked of."""
        self._half_closed[name] = bytes_read
        self._waiting[name] = if_unanswered

    def forget(self, name: str) -> None:
        for each in self._abandoned, self._half_closed, self._waiting:
            each.pop(name, None)

    def report(self) -> None:
        """Name to the agent the connections that have waited longest."""
        if gone := _take(self._abandoned):
            self._notify(messages.Abandoned(tuple(gone)))
        if doubtful := _take(self._half_closed):
            self._notify(messages.HalfClosed(doubtful))

    def on_unanswered(self, reply: messages.Unanswered) -> None:
        for name, bytes_read in reply.bytes_read.items():
            if callback := self._waiting.pop(name, None):
                callback(bytes_read)


def _take(queue: dict[str, _Value]) -> dict[str, _Value]:
    names = list(itertools.islice(queue, NAMES_PER_REPORT))
    return {name: queue.pop(name) for name in names}
