"""Messages from the bridge, as oslo.messaging's server wants them."""

import queue
import traceback
from types import TracebackType
from typing import Any

import oslo_messaging
from oslo_messaging._drivers import base

from channelguest.framing import Frame
from channelguest.link import Link

Failure = tuple[type[BaseException], BaseException, TracebackType | None]

# So that even the report of a huge exception is small enough to send.
_LONGEST_TEXT = 2048
_LAST_LINES = 16


class Incoming(base.RpcIncomingMessage):
    """A cast or a call."""

    def __init__(self, link: Link, frame: Frame) -> None:
        super().__init__(frame["context"], frame["message"])
        self.msg_id = frame["id"]
        self.client_timeout = frame.get("heartbeat")
        self._link = link
        self._awaited = frame["call"]

    def reply(self, reply: Any = None, failure: Failure | None = None) -> None:
        if not self._awaited:
            return
        self._awaited = False
        if failure is not None:
            self._fail(failure[1])
            return
        try:
            self._tell(type="reply", result=reply)
        except (TypeError, ValueError, RecursionError) as error:
            self._fail(
                oslo_messaging.MessageDeliveryFailure(
                    f"the method ran, but its result cannot be sent: {error}"
                )
            )

    def heartbeat(self) -> None:
        # oslo.messaging keeps sending heartbeats for a method that does not
        # exist, until one fails.
        if not self._awaited:
            raise oslo_messaging.MessageDeliveryFailure("the call has ended")
        self._tell(type="heartbeat")

    def requeue(self) -> None:
        """Do nothing: as on RabbitMQ, RPC is acknowledged on arrival."""

    def _fail(self, error: BaseException) -> None:
        lines = traceback.format_exception(error)[-_LAST_LINES:]
        self._tell(
            type="failure",
            name=type(error).__name__,
            text=str(error)[:_LONGEST_TEXT],
            traceback=[line[:_LONGEST_TEXT] for line in lines],
        )

    def _tell(self, **frame: object) -> None:
        self._link.tell(frame | {"id": self.msg_id})


class Inbox(base.PollStyleListener):
    """What has been received for one server and not yet dispatched."""

    def __init__(self, link: Link, topic: str) -> None:
        super().__init__()
        self.topic = topic
        self._link = link
        self._messages: queue.Queue[Incoming | None] = queue.Queue()
        link.add_receiver(self)

    def accept(self, frame: Frame) -> None:
        self._messages.put(Incoming(self._link, frame))

    def poll(
        self,
        timeout: float | None = None,
        batch_size: int = 1,
        batch_timeout: float | None = None,
    ) -> list[Incoming]:
        try:
            message = self._messages.get(timeout=batch_timeout or timeout)
        except queue.Empty:
            return []
        if message is None:
            self._messages.put(None)
            return []
        return [message]

    def stop(self) -> None:
        """Stop receiving. Acknowledged messages are still dispatched."""
        self._link.remove_receiver(self)
        self._messages.put(None)

    def cleanup(self) -> None:
        self._link.remove_receiver(self)
