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


class _Bell:
    def __init__(self) -> None:
        self._rung = threading.Condition()
        self.rings = 0

    def ring(self) -> None:
        with self._rung:
            self.rings += 1
            self._rung.notify_all()

    def wait(self, rings_heard: int) -> bool:
        with self._rung:
            return self._rung.wait_for(
                lambda: self.rings != rings_heard, _LONGEST_SLEEP
            )


_BELL = _Bell()


class _Channel(memory.Channel):
    def _put(self, *arguments: Any, **options: Any) -> None:
        super()._put(*arguments, **options)  # type: ignore[no-untyped-call]
        _BELL.ring()

    def _put_fanout(self, *arguments: Any, **options: Any) -> None:
        super()._put_fanout(*arguments, **options)  # type: ignore[no-untyped-call]
        _BELL.ring()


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
        rings_heard = _BELL.rings
        if self._delivered():
            return
        if not (_BELL.wait(rings_heard) and self._delivered()):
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
