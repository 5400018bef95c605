"""The calls that a guest makes to servers on the bus."""

from collections.abc import Mapping

from channelguest import framing
from channelguest.framing import Frame
from channelsvc.bridge.guests.connection import Connection
from channelsvc.bridge.guests.guest import Guest
from channelsvc.bridge.messages import envelope, policy
from channelsvc.bridge.messages.policy import Refused

_BROKER_BUSY = "the broker has not confirmed it"
# More than the bytes of a reply that are not its result.
_ENVELOPE_BYTES = 1024
# How long an unanswered call keeps its place, however short its time-out. The
# server may still be working on it.
_LEAST_HOLD_SECONDS = 60


class GuestCalls:
    """Begins the calls that come over one connection."""

    def __init__(
        self, guest: Guest, identity: Mapping[str, str], connection: Connection
    ) -> None:
        self._guest = guest
        self._identity = identity
        self._connection = connection
        self._open: set[_OpenCall] = set()

    def begin(self, key: str, frame: Frame) -> None:
        """Publish a call, or tell the guest to wait, or raise ``Refused``."""
        guest, limits = self._guest, self._guest.context.limits
        replies = guest.context.reply_queues[guest.spec.bus]
        call = policy.call_from_guest(
            guest.spec,
            self._identity,
            frame,
            replies.name,
            limits.call_seconds,
        )
        if call.message_id in replies.waiters:
            raise Refused("unexpected", "a call with this id is under way")
        if guest.open_calls >= limits.calls:
            guest.count_fault("too_many_calls")
            reason = f"{limits.calls} calls already await their answers"
            self._connection.send(type="busy", id=key, reason=reason)
        elif not replies.ready:
            reason = "the bridge has no reply queue on the broker"
            self._connection.send(type="busy", id=key, reason=reason)
        else:
            opened = _OpenCall(guest, key, call, self._connection, self._open)
            guest.publish(call.message, opened.published)

    def abandon(self) -> None:
        """Drop the answers to the calls of a session that has ended.

        They still count as open, or a guest could shed its limit with a hello.
        """
        while self._open:
            self._open.pop().connection = None


class _OpenCall:
    """Lasts until its answer, its time-out or a failure to publish.

    It outlasts a time-out that is shorter than ``_LEAST_HOLD_SECONDS``.
    """

    def __init__(
        self,
        guest: Guest,
        key: str,
        call: policy.GuestCall,
        connection: Connection,
        of_session: set["_OpenCall"],
    ) -> None:
        self.connection: Connection | None = connection
        self._guest = guest
        self._key = key
        self._target = call.topic, call.method
        self._message_id = call.message_id
        self._of_session = of_session
        self._waiters = guest.context.reply_queues[guest.spec.bus].waiters
        self._timer = guest.context.loop.call_later(
            call.lifetime, self._expire, call.lifetime
        )
        self._waiters[call.message_id] = self
        of_session.add(self)
        guest.open_calls += 1

    def published(self, taken: bool) -> None:
        if taken:
            self._guest.count("guest_call")
        elif self._end():
            self._send(type="busy", reason=_BROKER_BUSY)

    def replied(self, reply: envelope.Reply) -> None:
        if not reply.ending:
            self._send(type="heartbeat")
        elif self._end() and self.connection and not self.connection.closed:
            try:
                data = self._encode(reply)
            except Refused as refusal:
                self._refuse(refusal)
            else:
                self._guest.count("guest_answer")
                self.connection.write_buffer.send(data)

    def decline(self, size: int) -> bool:
        limit = self._guest.context.limits.max_answer_bytes
        if self.connection and not self.connection.closed:
            # The envelope's escapes and spaces at most double a result.
            if size <= 2 * limit + _ENVELOPE_BYTES:
                return False
            self._refuse(_too_large(size, limit))
        self._end()
        return True

    def charge(self, size: int, seconds: float) -> None:
        self._guest.rate_limiter.spend(size=size, seconds=seconds)

    def _encode(self, reply: envelope.Reply) -> bytes:
        # The channel may have been narrowed since the call.
        policy.check_call(self._guest.spec.policy, *self._target)
        frame = policy.answer_to_guest(reply) | {"id": self._key}
        data = framing.encode(frame)
        limit = self._guest.context.limits.max_answer_bytes
        if len(data) > limit:
            raise _too_large(len(data), limit)
        return data

    def _refuse(self, refusal: Refused) -> None:
        self._guest.count_fault(refusal.reason)
        self._send(type="refused", reason=f"the method ran, but {refusal}")

    def _expire(self, lifetime: float) -> None:
        context = self._guest.context
        held = min(context.limits.call_seconds, _LEAST_HOLD_SECONDS)
        if (left := held - lifetime) > 0:
            self._timer = context.loop.call_later(left, self._end)
        else:
            self._end()
        self._guest.count_fault("unanswered")
        self._send(type="expired", reason=f"no answer in {lifetime:.3g} s")
        self.connection = None

    def _end(self) -> bool:
        """Free its place, and tell whether it was still open."""
        if self._waiters.get(self._message_id) is not self:
            return False
        del self._waiters[self._message_id]
        self._timer.cancel()
        self._of_session.discard(self)
        self._guest.open_calls -= 1
        return True

    def _send(self, **frame: object) -> None:
        if self.connection is not None:
            self.connection.send(id=self._key, **frame)


def _too_large(size: int, limit: int) -> Refused:
    return Refused(
        "answer_too_large",
        f"its answer is {size} bytes, and the bridge passes at most {limit}",
    )
