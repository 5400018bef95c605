"""The guest's side of the protocol with the bridge."""

import collections
import logging
import math
import threading
import time
from typing import NamedTuple, Protocol
import uuid

import oslo_messaging
from oslo_serialization import jsonutils

from channelguest import framing
from channelguest.address import Address
from channelguest.framing import Frame
from channelguest.stream import Stream

LOG = logging.getLogger(__name__)

#: How many message ids are kept, to recognise one that comes again.
REMEMBERED = 10_000
_HELLO_TIMEOUT = 30.0
_BUSY_PAUSE = 1.0
_CLOSING_GRACE = 5.0
_SHORTEST_CALL = 0.001
#: The frames in which the bridge says what has become of our message.
_ANSWERS = ("sent", "busy", "refused", "heartbeat", "answer", "expired")

# The conversions that oslo.messaging's own drivers make: dates, sets, ids.
_primitive = jsonutils.to_primitive


class Receiver(Protocol):
    """A server in this process."""

    topic: str

    def accept(self, frame: Frame) -> None: ...


class Patience(NamedTuple):
    """The seconds that a call may take. None is no limit."""

    in_all: float | None
    between_heartbeats: float | None
    to_send: float | None


class Link:
    """A session with the bridge, begun again whenever it is lost."""

    def __init__(self, address: Address) -> None:
        self.address = address
        #: The silence time-out, under its name in the ``welcome`` frame.
        self.patience = _HELLO_TIMEOUT
        self._lock = threading.Condition()
        self._nonce = ""
        #: The bridge's answer to our latest hello; None outside a session.
        self._welcome: Frame | None = None
        self._receivers: list[Receiver] = []
        self._seen: collections.OrderedDict[str, None] = (
            collections.OrderedDict()
        )
        #: The bridge's answer to each message that is being sent.
        self._answers: dict[str, Frame | None] = {}
        self._closed = False
        self._stream = Stream(address, self._lock, self)
        self._stream.start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._lock.notify_all()
        self._stream.stop(_CLOSING_GRACE)

    def abandon(self) -> None:
        """Close the descriptors that a forked child has inherited."""
        self._stream.abandon()

    def add_receiver(self, receiver: Receiver) -> None:
        with self._lock:
            self._receivers.append(receiver)
            if len(self._receivers) == 1:
                self._announce()

    def remove_receiver(self, receiver: Receiver) -> None:
        """Unregister a server. Once this returns, it gets no message."""
        with self._lock:
            if receiver in self._receivers:
                self._receivers.remove(receiver)
                if not self._receivers and not self._closed:
                    self._announce()
                    self._stream.wake()

    def tell(self, frame: Frame) -> None:
        """Send a reply or a heartbeat. Outside a session nobody awaits it.

        :raises ValueError: if it is more than the bridge takes.
        """
        data = framing.encode(frame, _primitive)
        with self._lock:
            if self._welcome is not None:
                _check_size(data, self._welcome)
                self._stream.write(data)

    def publish(self, frame: Frame, timeout: float | None) -> None:
        """Send a message, again in each new session, until the broker has it.

        :raises MessageDeliveryFailure: if it is refused, or time runs out.
        """
        message_id = uuid.uuid4().hex
        data = framing.encode(frame | {"id": message_id}, _primitive)
        deadline = None if timeout is None else time.monotonic() + timeout
        with self._lock:
            try:
                answer = self._exchange(message_id, data, deadline)
            except ValueError as error:
                answer = {"type": "refused", "reason": str(error)}
            finally:
                self._answers.pop(message_id, None)
        if answer["type"] != "sent":
            raise oslo_messaging.MessageDeliveryFailure(
                f"cannot send to {frame['topic']} through {self.address}: "
                f"{answer['reason']}"
            )

    def call(self, frame: Frame, patience: Patience) -> Frame:
        """Send a call and return its ``answer`` frame.

        It is not sent again in a new session, since it may have run.

        :raises MessageDeliveryFailure: if it is refused, cannot be sent in
            time, or its session is lost.
        :raises MessagingTimeout: if it was sent and time runs out.
        """
        message_id = uuid.uuid4().hex
        failed = f"cannot call {frame['topic']} through {self.address}"
        with self._lock:
            try:
                return self._call(frame | {"id": message_id}, patience)
            except ValueError as error:
                raise oslo_messaging.MessageDeliveryFailure(
                    f"{failed}: {error}"
                ) from None
            except TimeoutError as error:
                raise oslo_messaging.MessagingTimeout(
                    f"{failed}: {error}"
                ) from None
            finally:
                self._answers.pop(message_id, None)

    def _call(self, frame: Frame, patience: Patience) -> Frame:
        deadline = _after(patience.in_all)
        send_by = min(deadline, _after(patience.to_send))
        while True:
            welcome = self._await_session(send_by)
            if not welcome.get("takes_calls"):
                raise ValueError("the bridge is too old to take calls")
            left = max(deadline - time.monotonic(), _SHORTEST_CALL)
            times = {
                "timeout": None if left == math.inf else left,
                "heartbeat": patience.between_heartbeats or None,
            }
            data = framing.encode(frame | times, _primitive)
            _check_size(data, welcome)
            self._answers[frame["id"]] = None
            self._stream.write(data)
            answer = self._await_answer(frame["id"], deadline, patience)
            if answer["type"] == "answer":
                return answer
            if answer["type"] == "expired":
                raise TimeoutError(answer["reason"])
            if answer["type"] != "busy" or _after(_BUSY_PAUSE) >= send_by:
                raise ValueError(answer["reason"])
            self._lock.wait_for(lambda: self._closed, _BUSY_PAUSE)

    def _await_session(self, deadline: float) -> Frame:
        while not self._closed:
            if self._welcome is not None:
                return self._welcome
            if self.address.is_pipe():
                raise ValueError("a pipe carries messages to the guest only")
            if time.monotonic() >= deadline:
                raise ValueError(f"there is no bridge: {self._stream.fault}")
            self._wait_until(deadline)
        raise ValueError("the transport was cleaned up")

    def _await_answer(
        self, message_id: str, deadline: float, patience: Patience
    ) -> Frame:
        session = self._welcome
        silent_at = _after(patience.between_heartbeats)
        while True:
            if answer := self._answers[message_id]:
                if answer["type"] != "heartbeat":
                    return answer
                self._answers[message_id] = None
                silent_at = _after(patience.between_heartbeats)
            if self._closed or self._welcome is not session:
                raise ValueError(
                    "the link to the bridge was lost; the method may or may "
                    "not have run"
                )
            if time.monotonic() >= deadline:
                raise TimeoutError(f"no answer in {patience.in_all} s")
            if time.monotonic() >= silent_at:
                raise TimeoutError("the server's heartbeats have stopped")
            self._wait_until(min(deadline, silent_at))

    def _wait_until(self, moment: float) -> None:
        self._lock.wait(min(moment - time.monotonic(), _BUSY_PAUSE))

    def _exchange(
        self, message_id: str, data: bytes, deadline: float | None
    ) -> Frame:
        sent_in = None
        resume = 0.0
        while True:
            now = time.monotonic()
            if answer := self._answers.get(message_id):
                if answer["type"] != "busy":
                    return answer
                sent_in, resume = None, now + _BUSY_PAUSE
            self._answers[message_id] = None
            if self._closed:
                raise ValueError("the transport was cleaned up")
            if self._welcome is None and self.address.is_pipe():
                raise ValueError("a pipe carries messages to the guest only")
            if deadline is not None and now >= deadline:
                raise ValueError(
                    "the broker has not confirmed it"
                    if self._welcome
                    else f"there is no bridge: {self._stream.fault}"
                )
            if self._welcome and sent_in != self._nonce and now >= resume:
                _check_size(data, self._welcome)
                self._stream.write(data)
                sent_in = self._nonce
            self._lock.wait(_BUSY_PAUSE)

    # What follows is called by the stream, with the lock held.

    def wants_pipe(self) -> bool:
        return bool(self._receivers)

    def opened(self) -> None:
        # The nonce tells the answer to this hello from what a virtio-serial
        # port still holds for an earlier process.
        self.closed()
        self._nonce = uuid.uuid4().hex
        self._write(type="hello", version=framing.VERSION, nonce=self._nonce)

    def closed(self) -> None:
        self._welcome = None
        self.patience = _HELLO_TIMEOUT

    def damaged(self) -> None:
        # A message may be missing. A new session brings it again, in order.
        if self._welcome is not None:
            self.opened()

    def received(self, frame: Frame) -> None:
        kind = frame["type"]
        if kind == "reset":
            self.opened()
        elif kind == "welcome" and frame["nonce"] == self._nonce:
            LOG.info("Connected to the bridge at %s", self.address)
            self._welcome = frame
            self.patience = frame["patience"]
            self._stream.fault = "the session was lost"
            self._announce()
            self._lock.notify_all()
        elif kind == "deliver" and (self._welcome or self.address.is_pipe()):
            self._deliver(frame)
        elif kind == "ping" and self._welcome:
            self._write(type="pong")
        elif kind in _ANSWERS and frame["id"] in self._answers:
            self._answers[frame["id"]] = frame
            self._lock.notify_all()

    def _deliver(self, frame: Frame) -> None:
        if not self._receivers:
            return  # With no receipt, it goes back to its queue.
        repeat = frame["id"] in self._seen
        self._write(type="receipt", id=frame["id"], repeat=repeat)
        if repeat:
            return
        self._seen[frame["id"]] = None
        if len(self._seen) > REMEMBERED:
            self._seen.popitem(last=False)
        # The channel chooses the topic, so a lone server need not know it.
        matching = (
            each for each in self._receivers if each.topic == frame["topic"]
        )
        next(matching, self._receivers[0]).accept(frame)

    def _announce(self) -> None:
        if self._welcome is not None:
            self._write(type="listen", active=bool(self._receivers))

    def _write(self, **frame: object) -> None:
        self._stream.write(framing.encode(frame))


def _after(seconds: float | None) -> float:
    """Return the moment at which a limit ends. As in oslo, 0 is no limit."""
    return time.monotonic() + (seconds or math.inf)


def _check_size(data: bytes, welcome: Frame) -> None:
    if len(data) > welcome["max_bytes"]:
        raise ValueError(
            f"the message is {len(data)} bytes, and the bridge takes at most "
            f"{welcome['max_bytes']}"
        )
