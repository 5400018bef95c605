"""The ``channel://`` transport."""

import json
from typing import Any, NoReturn

import oslo_messaging
from oslo_messaging._drivers import base, common

from channelguest import address, sharing
from channelguest.framing import Frame
from channelguest.link import Link, Patience
from channelguest.listener import Inbox

#: Seconds allowed for the first attempt, and again for each ``retry``.
ATTEMPT_SECONDS = 10.0


class ChannelDriver(base.BaseDriver):
    """Talks to the bridge on the guest's host, in place of a broker.

    The link opens on first use, so a transport may be made before a fork.
    """

    def __init__(
        self,
        conf: Any,
        url: oslo_messaging.TransportURL,
        default_exchange: str | None = None,
        allowed_remote_exmods: list[str] | None = None,
    ) -> None:
        super().__init__(conf, url, default_exchange, allowed_remote_exmods)
        self._address = address.from_url(url)

    def listen(
        self,
        target: oslo_messaging.Target,
        batch_size: int,
        batch_timeout: float | None,
    ) -> base.Listener:
        return base.PollStyleListenerAdapter(
            Inbox(self._link(), target.topic), batch_size, batch_timeout
        )

    def send(
        self,
        target: oslo_messaging.Target,
        ctxt: Any,
        message: dict[str, Any],
        wait_for_reply: bool | None = None,
        timeout: float | None = None,
        call_monitor_timeout: float | None = None,
        retry: int | None = None,
        transport_options: Any = None,
    ) -> Any:
        if target.fanout:
            raise oslo_messaging.MessageDeliveryFailure(
                f"cannot send {message.get('method')} to {target.topic}: a "
                "guest can cast and call, but cannot fan out"
            )
        topic = target.topic
        if target.server:
            topic = f"{topic}.{target.server}"
        if not wait_for_reply:
            cast = {"type": "cast", "topic": topic}
            self._publish(cast, ctxt, message, retry)
            return None
        answer = self._link().call(
            {"type": "call", "topic": topic} | _content(ctxt, message),
            Patience(timeout, call_monitor_timeout, _attempts(retry)),
        )
        if "failure" in answer:
            raise common.deserialize_remote_exception(
                json.dumps(answer["failure"]), self._allowed_remote_exmods
            )
        return answer["result"]

    def send_notification(
        self,
        target: oslo_messaging.Target,
        ctxt: Any,
        message: dict[str, Any],
        version: float,
        retry: int | None = None,
    ) -> None:
        frame = {
            "type": "notify",
            "topic": target.topic,
            "envelope": version == 2.0,
        }
        self._publish(frame, ctxt, message, retry)

    def listen_for_notifications(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "a channel does not carry notifications to a guest"
        )

    def cleanup(self) -> None:
        sharing.release(self._address, self)

    def _link(self) -> Link:
        return sharing.acquire(self._address, self)

    def _publish(
        self,
        frame: Frame,
        ctxt: Any,
        message: dict[str, Any],
        retry: int | None,
    ) -> None:
        self._link().publish(frame | _content(ctxt, message), _attempts(retry))


def _content(ctxt: Any, message: dict[str, Any]) -> Frame:
    context = ctxt if isinstance(ctxt, dict) else ctxt.to_dict()
    return {"context": context, "message": message}


def _attempts(retry: int | None) -> float | None:
    """Return the seconds in which a message must be sent, if limited."""
    if retry is None or retry < 0:
        return None
    return (retry + 1) * ATTEMPT_SECONDS
