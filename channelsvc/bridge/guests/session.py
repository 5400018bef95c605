"""The bridge's side of the conversation on one two-way connection."""

from collections.abc import Callable, Mapping
import socket

from channelguest import framing
from channelguest.framing import Frame
from channelsvc.bridge.guests.connection import Wire
from channelsvc.bridge.guests.guest import Guest, Parcel
from channelsvc.bridge.messages import policy
from channelsvc.bridge.messages.calls import Call
from channelsvc.bridge.messages.policy import Refused

_LONGEST_ID = 128
_PINGS_PER_PATIENCE = 4


class Session:
    """Lasts from a guest's hello to its next, its silence or a close.

    A virtio-serial connection is QEMU's and not the guest agent's, so it
    sees many sessions, and is never closed over what the guest does.
    """

    def __init__(
        self,
        guest: Guest,
        sock: socket.socket,
        witnessed: Mapping[str, str],
        on_close: Callable[["Session"], None],
    ) -> None:
        self._guest = guest
        self._witnessed = witnessed
        self._on_close = on_close
        self._loop = guest.shared.loop
        self._limits = guest.shared.limits
        self._serial = guest.spec.link == "virtio_serial"
        self._greeted = False
        self._pongs_owed = 0
        #: Sent and awaiting a receipt. A broker can deliver one id twice.
        self._parcels: dict[str, list[Parcel]] = {}
        #: Received by the guest and awaiting its reply.
        self._calls: dict[str, Call] = {}
        self._heard_at = self._progress_at = self._loop.time()
        self._wire = Wire(
            self._loop, sock, guest.allowance, self._limits.max_bytes, self
        )
        self._schedule_check()
        if self._serial:
            self._wire.send(type="reset")

    def close(self, cause: str) -> None:
        if not self._wire.closed:
            self._end(cause)
            self._timer.cancel()
            self._wire.close()
            self._on_close(self)

    def ping(self) -> None:
        # A guest that is held back must hear from us, or it dials again.
        if self._greeted and (self._wire.held_back or not self._pongs_owed):
            self._pongs_owed += 1
            self._wire.send(type="ping")

    def deliver(self, parcel: Parcel, data: bytes) -> None:
        if parcel.id in self._calls:  # The broker lost our acknowledgement.
            parcel.acknowledge()
        elif parcel.id in self._parcels:
            self._parcels[parcel.id].append(parcel)
        else:
            if not self._parcels:
                self._progress_at = self._loop.time()
            self._parcels[parcel.id] = [parcel]
            self._wire.outbox.send(data)

    def damaged(self) -> None:
        self._guest.count_fault("damaged")

    def received(self, frame: Frame) -> None:
        kind, given = frame["type"], frame.get("id")
        key = given if type(given) is str and len(given) <= _LONGEST_ID else ""
        if self._greeted:
            self._heard_at = self._loop.time()
        # What we asked for is free. All else counts against the guest's rate.
        if kind == "receipt" and key in self._parcels:
            self._receipt(self._parcels.pop(key), frame.get("repeat") is True)
        elif kind in ("reply", "failure") and key in self._calls:
            self._reply(self._calls.pop(key), frame)
        elif kind == "pong" and self._pongs_owed:
            self._pongs_owed -= 1
        else:
            self._guest.allowance.spend(messages=1)
            self._unasked(kind, key, frame)

    def _unasked(self, kind: str, key: str, frame: Frame) -> None:
        if kind == "hello":
            self._hello(frame)
        elif not self._greeted:
            self._guest.count_fault("unexpected")
        elif kind == "listen" and frame.get("active") is True:
            self._guest.add_listener(self)
        elif kind == "listen":
            self._stop_listening()
        elif kind == "heartbeat" and key in self._calls:
            self._guest.shared.calls.heartbeat(self._calls[key])
        elif kind in ("cast", "notify") and key:
            self._publish(key, frame)
        else:
            self._guest.count_fault("unexpected")

    def _hello(self, frame: Frame) -> None:
        nonce, version = frame.get("nonce"), frame.get("version")
        if not (
            type(nonce) is str
            and len(nonce) <= _LONGEST_ID
            and type(version) is int
            and version >= 1
        ):
            self._guest.count_fault("malformed")
            return
        self._end("the guest's agent began a new session")
        self._greeted = True
        self._heard_at = self._loop.time()
        self._wire.send(
            type="welcome",
            version=min(version, framing.VERSION),
            nonce=nonce,
            max_bytes=self._limits.max_bytes,
            patience=self._limits.patience,
        )

    def _receipt(self, parcels: list[Parcel], repeat: bool) -> None:
        self._progress_at = self._loop.time()
        call = parcels[0].call
        if repeat:
            self._guest.count("repeat")
        else:
            self._guest.count("call" if call else "cast")
        if call is not None:
            # Written down before the broker is told to forget it.
            self._guest.shared.calls.begin(call)
            if repeat:  # Its reply may have gone to an earlier session.
                self._fail(call, "the link to the guest was interrupted")
            else:
                self._calls[parcels[0].id] = call
        for parcel in parcels:
            parcel.acknowledge()

    def _reply(self, call: Call, frame: Frame) -> None:
        try:
            self._check_depth(frame)
            body = policy.answer(call.entry.caller, frame)
        except Refused as refusal:
            self._guest.count_fault(refusal.reason)
            self._fail(call, f"the guest's reply was refused: {refusal}")
        else:
            self._guest.count(frame["type"])
            self._guest.shared.calls.finish(call, body)

    def _publish(self, key: str, frame: Frame) -> None:
        kind = "guest_cast" if frame["type"] == "cast" else "notification"

        def done(taken: bool) -> None:
            if taken:
                self._guest.count(kind)
            self._wire.send(type="sent" if taken else "busy", id=key)

        try:
            self._check_depth(frame)
            letter = policy.from_guest(
                self._guest.spec, self._witnessed, frame
            )
        except Refused as refusal:
            self._guest.count_fault(refusal.reason)
            self._wire.send(type="refused", id=key, reason=str(refusal))
        else:
            self._guest.publish(letter, done)

    def _check_depth(self, frame: Frame) -> None:
        if framing.deeper_than(frame, self._limits.max_depth):
            raise Refused(
                "too_deep",
                f"it nests more than {self._limits.max_depth} levels deep",
            )

    def _schedule_check(self) -> None:
        self._timer = self._loop.call_later(
            self._limits.patience / _PINGS_PER_PATIENCE, self._check
        )

    def _check(self) -> None:
        self._schedule_check()
        for key, call in list(self._calls.items()):
            if self._guest.shared.calls.expire(call):
                del self._calls[key]
        if self._greeted and self._wire.held_back:
            # Its answers may lie behind what we are choosing not to read.
            self._heard_at = self._progress_at = self._loop.time()
        since = self._heard_at
        if self._parcels:
            since = min(since, self._progress_at)
        if self._loop.time() - since <= self._limits.patience:
            self.ping()
            return
        cause = f"the guest has not answered for {self._limits.patience:g} s"
        if self._greeted:
            self._guest.count_fault("timeout")
        if not self._serial:
            self.close(cause)
        elif self._greeted:
            self._end(cause)
            self._wire.send(type="reset")

    def _end(self, cause: str) -> None:
        self._greeted, self._pongs_owed = False, 0
        self._stop_listening()
        self._wire.outbox.clear()
        while self._calls:
            self._fail(self._calls.popitem()[1], cause)

    def _stop_listening(self) -> None:
        self._guest.remove_listener(self)
        self._parcels.clear()

    def _fail(self, call: Call, cause: str) -> None:
        self._guest.count_fault("call_failed")
        self._guest.shared.calls.fail(call, cause, maybe_ran=True)
