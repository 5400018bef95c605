"""Makes sure that each call gets exactly one reply, or a failure."""

import asyncio
from collections.abc import Mapping
import dataclasses
import logging
import time

from channelsvc.bridge.bus.base import Bus, OutgoingMessage
from channelsvc.bridge.messages import envelope
from channelsvc.bridge.messages.journal import Call, Journal

LOG = logging.getLogger(__name__)

#: For a caller that does not say how long it will wait.
_DEFAULT_LIFETIME = 3600.0
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 5.0


@dataclasses.dataclass(eq=False, repr=False)
class CallTracker:
    """Sends replies, and retries while their callers may be waiting.

    After the broker restarts, a reply queue is missing until its caller has
    reconnected.
    """

    _loop: asyncio.AbstractEventLoop
    _buses: Mapping[str, Bus]
    _journal: Journal

    def __post_init__(self) -> None:
        #: Replies that the broker has yet to take.
        self.unsent = 0

    def recover(self) -> None:
        """Fail the calls that the previous bridge process left unanswered."""
        for call in self._journal.unfinished():
            if call.bus in self._buses:
                self.fail(call, "the bridge restarted", maybe_ran=True)
            else:
                self._journal.end(call.caller)

    @staticmethod
    def of(
        request: envelope.Request, bus: str, lifetime: float | None
    ) -> Call | None:
        """Return the call that a request is, or None for a cast."""
        if request.caller is None:
            return None
        deadline = time.time() + (lifetime or _DEFAULT_LIFETIME)
        return Call(bus, request.caller, deadline, bool(request.heartbeat))

    def begin(self, call: Call) -> None:
        self._journal.begin(call)

    def expire(self, call: Call) -> bool:
        """Forget a call if its caller has given up, and say so."""
        expired = time.time() > call.deadline
        if expired:
            self._journal.end(call.caller)
        return expired

    def heartbeat(self, call: Call) -> None:
        def done(taken: bool) -> None:
            call.wants_heartbeat = True

        if call.wants_heartbeat:
            call.wants_heartbeat = False  # One at a time, if the bus stalls.
            body = envelope.heartbeat(call.caller)
            self._buses[call.bus].publish(
                OutgoingMessage("", call.caller.queue, body), done
            )

    def fail(self, call: Call, cause: str, maybe_ran: bool) -> None:
        outcome = "may or may not have run" if maybe_ran else "did not run"
        text = f"{cause}; the method {outcome}"
        self.finish(
            call,
            envelope.failure(call.caller, "MessageDeliveryFailure", text, []),
        )

    def finish(self, call: Call, body: str) -> None:
        self.unsent += 1
        reply = OutgoingMessage("", call.caller.queue, body)
        self._send(call, reply, _FIRST_PAUSE)

    def _send(self, call: Call, reply: OutgoingMessage, pause: float) -> None:
        def done(taken: bool) -> None:
            if taken or self.expire(call):
                self.unsent -= 1
                self._journal.end(call.caller)
                if not taken:
                    LOG.warning("Dropping a reply to %s", reply.key)
            else:
                longer = min(pause * 2, _LONGEST_PAUSE)
                self._loop.call_later(pause, self._send, call, reply, longer)

        self._buses[call.bus].publish(reply, done)
