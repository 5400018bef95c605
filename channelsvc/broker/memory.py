"""kombu's in-memory transport, made to sleep while there is no message.

oslo.messaging has the original poll with no pause, which costs an idle
``channelsvc-standalone`` a tenth of a core for each consumer.
"""

import queue
import threading
from typing import Any, cast

from kombu import transport
from kombu.transport import memory

#: Seconds. A consumer notices only this often that it should stop.
_LONGEST_SLEEP = 0.5
_PUBLISHED = threading.Condition()


def _wake_consumers() -> None:
    with _PUBLISHED:
        _PUBLISHED.notify_all()


class _Channel(memory.Channel):
    def _put(self, *arguments: Any, **options: Any) -> None:
        super()._put(*arguments, **options)  # type: ignore[no-untyped-call]
        _wake_consumers()

    def _put_fanout(self, *arguments: Any, **options: Any) -> None:
        super()._put_fanout(*arguments, **options)  # type: ignore[no-untyped-call]
        _wake_consumers()


class Transport(memory.Transport):
    Channel = _Channel

    @property
    def default_connection_params(self) -> dict[str, Any]:
        """There is no broker, so kombu need not warn that none is named."""
        return {}

    def drain_events(
        self, connection: object, timeout: float | None = None, **_: Any
    ) -> None:
        """Deliver one message. Callers loop, so ``timeout`` is not kept to."""
        with _PUBLISHED:
            if not _PUBLISHED.wait_for(self._delivered, _LONGEST_SLEEP):
                raise TimeoutError

    def _delivered(self) -> bool:
        try:
            cast(Any, self.cycle).get(self._deliver, timeout=0)
        except queue.Empty:
            return False
        return True


def install() -> None:
    """Make ``kombu+memory:///`` use this transport."""
    transport.TRANSPORT_ALIASES["memory"] = f"{__name__}:Transport"
