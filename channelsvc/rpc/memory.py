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


class _Wakeup:
    """Counts published messages, and wakes the consumers that wait for one."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.count = 0

    def notify(self) -> None:
        with self._changed:
            self.count += 1
            self._changed.notify_all()

    def wait(self, seen: int) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: self.count != seen, _LONGEST_SLEEP
            )


_WAKEUP = _Wakeup()


class _Channel(memory.Channel):
    def _put(self, *arguments: Any, **options: Any) -> None:
        super()._put(*arguments, **options)  # type: ignore[no-untyped-call]
        _WAKEUP.notify()

    def _put_fanout(self, *arguments: Any, **options: Any) -> None:
        super()._put_fanout(*arguments, **options)  # type: ignore[no-untyped-call]
        _WAKEUP.notify()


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
        seen = _WAKEUP.count
        if self._delivered():
            return
        if not (_WAKEUP.wait(seen) and self._delivered()):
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
