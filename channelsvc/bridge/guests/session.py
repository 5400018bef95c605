"""The bridge's side of the guest protocol, on one two-way connection."""

from collections.abc import Callable, Mapping
import socket

from channelguest import framing
from channelguest.framing import Frame
from channelsvc.bridge.guests.connection import Connection
from channelsvc.bridge.guests.guest import Guest, PendingDelivery
from channelsvc.bridge.guests.guest_calls import GuestCalls
from channelsvc.bridge.messages import policy
from channelsvc.bridge.messages.journal import Call
from channelsvc.bridge.messages.policy import Refused

_MAX_ID_LENGTH = 128
_PINGS_PER_TIMEOUT = 4


class Session:
    """Lasts from a guest's hello to its next, its silence or a close.

    A virtio-serial connection is QEMU's and not the guest agent's, so it
    sees many sessions, and is never closed over what the guest does.
    """

    def __init__(
        self,
        guest: Guest,
        sock: socket.socket,
        identity: Mapping[str, str],
        on_close: Callable[["Session"], None],
    ) -> None:
        self._guest = guest
        self._identity = identity
        self._on_close = on_close
        self._loop = guest.context.loop
        self._limits = guest.context.limits
        self._serial = guest.spec.link == "virtio_serial"
        self._established = False
        self._pongs_owed = 0
        #: Sent and awaiting a receipt. A broker can deliver one id twice.
        self._deliveries: dict[str, list[PendingDelivery]] = {}
        #: Received by the guest and awaiting its reply.
        self._calls: dict[str, Call] = {}
        self._last_frame_at = self._progress_at = self._loop.time()
        self._connection = Connection(
            self._loop,
            sock,
            guest.rate_limiter,
            self._limits.max_bytes,
            self,
            guest.tally,
        )
        self._guest_calls = GuestCalls(guest, identity, self._connection)
        self._schedule_check()
        if self._serial:
            self._connection.send(type="reset")

    @property
    def established(self) -> bool:
        """Tell whether a driver has said hello, and still answers."""
        return self._established

    def close(self, cause: str) -> None:
        if not self._connection.closed:
            self._end(cause)
            self._timer.cancel()
            self._connection.close()
            self._on_close(self)

    def ping(self) -> None:
        # A throttled guest must still get pings, or it would reconnect.
        if self._established and (
            self._connection.throttled or not self._pongs_owed
        ):
            self._pongs_owed += 1
            self._connection.send(type="ping")

    def deliver(self, delivery: PendingDelivery, data: bytes) -> None:
        if delivery.id in self._calls:  # The broker lost our acknowledgement.
            delivery.acknowledge()
        elif delivery.id in self._deliveries:
            self._deliveries[delivery.id].append(delivery)
        else:
            if not self._deliveries:
                self._progress_at = self._loop.time()
            self._deliveries[delivery.id] = [delivery]
            self._connection.write_buffer.send(data)

    def damaged(self) -> None:
        self._guest.count_fault("damaged")

    def received(self, frame: Frame) -> None:
        kind, given = frame["type"], frame.get("id")
        key = (
            given
            if type(given) is str and len(given) <= _MAX_ID_LENGTH
            else ""
        )
        if self._established:
            self._last_frame_at = self._loop.time()
        # Answers to our own frames are free. The rest count against its rate.
        if kind == "receipt" and key in self._deliveries:
            self._receipt(
                self._deliveries.pop(key), frame.get("repeat") is True
            )
        elif kind in ("reply", "failure") and key in self._calls:
            self._reply(self._calls.pop(key), frame)
        elif kind == "pong" and self._pongs_owed:
            self._pongs_owed -= 1
        else:
            self._guest.rate_limiter.spend(messages=1)
            self._unsolicited(kind, key, frame)

    def _unsolicited(self, kind: str, key: str, frame: Frame) -> None:
        if kind == "hello":
            self._hello(frame)
        elif not self._established:
            self._guest.count_fault("unexpected")
        elif kind == "listen" and frame.get("active") is True:
            self._guest.add_server_link(self)
        elif kind == "listen":
            self._stop_listening()
        elif kind == "heartbeat" and key in self._calls:
            self._guest.context.calls.heartbeat(self._calls[key])
        elif kind in ("cast", "notify") and key:
            self._publish(key, frame)
        elif kind == "call" and key:
            self._call(key, frame)
        else:
            self._guest.count_fault("unexpected")

    def _hello(self, frame: Frame) -> None:
        nonce, version = frame.get("nonce"), frame.get("version")
        if not (
            type(nonce) is str
            and len(nonce) <= _MAX_ID_LENGTH
            and type(version) is int
            and version >= 1
        ):
            self._guest.count_fault("malformed")
            return
        self._end("the guest's agent began a new session")
        self._established = True
        self._guest.tally.connections += 1
        self._last_frame_at = self._loop.time()
        self._connection.send(
            type="welcome",
            version=min(version, framing.VERSION),
            nonce=nonce,
            max_bytes=self._limits.max_bytes,
            patience=self._limits.timeout,
            takes_calls=True,
        )

    def _receipt(
        self, deliveries: list[PendingDelivery], repeat: bool
    ) -> None:
        self._progress_at = self._loop.time()
        call = deliveries[0].call
        if repeat:
            self._guest.count("repeat")
        else:
            self._guest.count("call" if call else "cast")
        if call is not None:
            # Journal the call before the broker is told to forget it.
            self._guest.context.calls.begin(call)
            if repeat:  # Its reply may have gone to an earlier session.
                self._fail(call, "the link to the guest was interrupted")
            else:
                self._calls[deliveries[0].id] = call
        for delivery in deliveries:
            delivery.acknowledge()

    def _reply(self, call: Call, frame: Frame) -> None:
        try:
            self._check_depth(frame)
            body = policy.answer(call.caller, frame)
        except Refused as refusal:
            self._guest.count_fault(refusal.reason)
            self._fail(call, f"the guest's reply was refused: {refusal}")
        else:
            self._guest.count(frame["type"])
            self._guest.context.calls.finish(call, body)

    def _publish(self, key: str, frame: Frame) -> None:
        kind = "guest_cast" if frame["type"] == "cast" else "notification"

        def done(taken: bool) -> None:
            if taken:
                self._guest.count(kind)
            self._connection.send(type="sent" if taken else "busy", id=key)

        try:
            self._check_depth(frame)
            message = policy.from_guest(
                self._guest.spec, self._identity, frame
            )
        except Refused as refusal:
            self._refuse(key, refusal)
        else:
            self._guest.publish(message, done)

    def _call(self, key: str, frame: Frame) -> None:
        try:
            self._check_depth(frame)
            self._guest_calls.begin(key, frame)
        except Refused as refusal:
            self._refuse(key, refusal)

    def _refuse(self, key: str, refusal: Refused) -> None:
        self._guest.count_fault(refusal.reason)
        self._connection.send(type="refused", id=key, reason=str(refusal))

    def _check_depth(self, frame: Frame) -> None:
        if framing.deeper_than(frame, self._limits.max_depth):
            raise Refused(
                "too_deep",
                f"it nests more than {self._limits.max_depth} levels deep",
            )

    def _schedule_check(self) -> None:
        self._timer = self._loop.call_later(
            self._limits.timeout / _PINGS_PER_TIMEOUT, self._check
        )

    def _check(self) -> None:
        self._schedule_check()
        for key, call in list(self._calls.items()):
            if self._guest.context.calls.expire(call):
                del self._calls[key]
        if self._established and self._connection.throttled:
            # Its answers may be queued behind data that we are not reading
            # yet.
            self._last_frame_at = self._progress_at = self._loop.time()
        since = self._last_frame_at
        if self._deliveries:
            since = min(since, self._progress_at)
        if self._loop.time() - since <= self._limits.timeout:
            self.ping()
            return
        cause = f"the guest has not answered for {self._limits.timeout:g} s"
        if self._established:
            self._guest.count_fault("timeout")
        if not self._serial:
            self.close(cause)
        elif self._established:
            self._end(cause)
            self._connection.send(type="reset")

    def _end(self, cause: str) -> None:
        self._established, self._pongs_owed = False, 0
        self._stop_listening()
        self._connection.write_buffer.clear()
        self._guest_calls.abandon()
        while self._calls:
            self._fail(self._calls.popitem()[1], cause)

    def _stop_listening(self) -> None:
        self._guest.remove_server_link(self)
        self._deliveries.clear()

    def _fail(self, call: Call, cause: str) -> None:
        self._guest.count_fault("call_failed")
        self._guest.context.calls.fail(call, cause, maybe_ran=True)
