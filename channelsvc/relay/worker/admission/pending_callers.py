"""Callers that wait while the agent asks for news of their network."""

from collections.abc import Callable
from typing import Protocol

from channelsvc.host.token_bucket import TokenBucket
from channelsvc.relay.api import messages
from channelsvc.relay.event_loop import Loop

MAX_HELD = 128
MAX_HELD_PER_ADDRESS = 64
#: A network may ask twice a second, after a short burst.
ASK_SECONDS = 0.5
ASK_BURST_SECONDS = 2.0


class Held(Protocol):
    source: bytes
    started_at: float

    def release(self, fresh: bool) -> None: ...


class WaitingRoom:
    """One network's held callers, oldest first."""

    __slots__ = ("_ask", "_asking", "_asks", "_held", "_loop", "_network_id")

    def __init__(
        self,
        network_id: str,
        loop: Loop,
        ask: Callable[[messages.RefreshRequest], None],
    ) -> None:
        self._network_id = network_id
        self._loop = loop
        self._ask = ask
        self._held: dict[Held, None] = {}
        self._asks = TokenBucket()
        self._asking = False

    def has_room(self, source: bytes) -> bool:
        same = sum(caller.source == source for caller in self._held)
        return len(self._held) < MAX_HELD and same < MAX_HELD_PER_ADDRESS

    def hold(self, caller: Held, seconds: float) -> None:
        def time_out() -> None:
            if caller in self._held:
                caller.release(False)

        self._held[caller] = None
        self._loop.later(seconds, time_out)

    def leave(self, caller: Held) -> None:
        self._held.pop(caller, None)

    def ask_for_news(self) -> None:
        """Ask as soon as the rate allows; one question covers all so far."""
        if not self._asking:
            self._asking = True
            now = self._loop.now
            wait = self._asks.reserve(ASK_SECONDS, now, ASK_BURST_SECONDS)
            self._loop.later(max(0, wait), self._send_question)

    def hear_news(self, asked_at: float) -> None:
        """Release those who came before the question was asked.

        For anyone later, the answer may be older than their port.
        """
        for caller in list(self._held):
            if caller.started_at <= asked_at:
                caller.release(True)

    def _send_question(self) -> None:
        self._asking = False
        self._ask(messages.RefreshRequest(self._network_id, self._loop.now))
