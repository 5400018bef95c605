"""Filters and rebuilds the messages that pass in each direction. No I/O.

Nothing from a guest is forwarded as it came: each message is built anew from
the fields that are named here.
"""

from collections.abc import Collection, Mapping
import hashlib
from typing import Any

from channelguest.framing import Frame
from channelsvc.bridge import protocol
from channelsvc.bridge.bus.base import OutgoingMessage, Queue
from channelsvc.bridge.messages import envelope
from channelsvc.model.base import quote
from channelsvc.model.intent.rpc import ANY

#: Starts each context key that the bridge stamps, and that no guest can set.
STAMP = "channel_"

_PRIORITIES = frozenset(
    {"audit", "debug", "info", "warn", "error", "critical", "sample"}
)
# "*" leaves out each key that holds one of these, such as auth_token,
# service_token, aws_creds and the profiler's HMAC key in trace_info.
_CREDENTIALS = ("token", "password", "secret", "cred", "trace_info")


class Refused(Exception):
    """A message that may not pass. ``reason`` labels its counter."""

    def __init__(self, reason: str, text: str) -> None:
        super().__init__(text)
        self.reason = reason


def queues(guest: protocol.Guest) -> tuple[Queue, ...]:
    """Return the queues that a guest is served from, by oslo's names.

    A topic that guests share has a queue too, from which any one server
    takes a message. No guest is given that, or it could take them all.
    """
    topic = guest.topic
    names = [f"{topic}.{server}" for server in guest.servers]
    if guest.owns_topic:
        names.append(topic)
    # Not random, as oslo's is: it outlasts a restart and follows a migration.
    suffix = guest.instance_id.replace("-", "")
    return (
        *(Queue(name, guest.exchange) for name in names),
        Queue(f"{topic}_fanout_{suffix}", f"{topic}_fanout", fanout=True),
    )


def to_guest(guest: protocol.Guest, request: envelope.Request) -> Frame:
    """Return the frame that delivers a request, or raise ``Refused``."""
    policy, is_call = guest.policy, request.caller is not None
    if is_call and guest.link == "pipe":
        raise Refused("one_way", "the guest is behind a pipe: it cannot reply")
    if not _is_allowed(
        request.method, policy.calls if is_call else policy.casts
    ):
        raise Refused(
            "method_to_guest",
            f"{quote(request.method)} is not in the channel's "
            f"rpc.{'calls' if is_call else 'casts'}",
        )
    return {
        "type": "deliver",
        "id": request.id,
        "topic": guest.topic,
        "call": is_call,
        "heartbeat": request.heartbeat,
        "message": request.message,
        "context": {
            key: value
            for key, value in request.context.items()
            if key in policy.context_keys
            or (ANY in policy.context_keys and not _is_credential(key))
        },
    }


def from_guest(
    guest: protocol.Guest, identity: Mapping[str, str], frame: Frame
) -> OutgoingMessage:
    """Return a guest's cast or notification, or raise ``Refused``.

    ``identity`` is what the relay knows of the guest's connection.
    """
    topic = field(frame, "topic", str)
    message = field(frame, "message", dict)
    priority = topic.rpartition(".")[2]
    is_notification = frame["type"] == "notify"
    if topic not in guest.policy.guest_casts:
        raise Refused(
            "topic_from_guest",
            f"{quote(topic)} is not in the channel's rpc.guest_casts",
        )
    if is_notification != ("." in topic and priority in _PRIORITIES):
        raise Refused(
            "topic_from_guest",
            f"{quote(topic)} takes only "
            f"{'casts' if is_notification else 'notifications'}",
        )
    if is_notification:
        fields = _notification(message, priority)
    else:
        fields = _cast(message)
    name = fields["event_type" if is_notification else "method"]
    if not _is_allowed(name, guest.policy.guest_casts[topic]):
        raise Refused(
            "method_from_guest",
            f"{quote(name)} is not listed for {quote(topic)} in the "
            "channel's rpc.guest_casts",
        )
    # Receivers drop a message whose id they have seen. A resent message
    # keeps its id, and no guest can take another's.
    seed = ascii((guest.instance_id, field(frame, "id", str)))
    body = envelope.message(
        fields,
        _context(guest, identity, field(frame, "context", dict)),
        hashlib.sha256(seed.encode()).hexdigest()[:32],
        wrapped=not is_notification or frame.get("envelope") is True,
    )
    return OutgoingMessage(
        guest.exchange, topic, body, needs_queue=is_notification
    )


def answer(caller: envelope.ReturnAddress, frame: Frame) -> str:
    """Return a guest's reply or failure, or raise ``Refused``."""
    if frame["type"] == "reply":
        return envelope.result(caller, frame.get("result"))
    traceback = field(frame, "traceback", list)
    if not all(type(line) is str for line in traceback):
        raise Refused("malformed", "traceback must be a list of text")
    return envelope.failure(
        caller, field(frame, "name", str), field(frame, "text", str), traceback
    )


def field(fields: Mapping[str, Any], name: str, kind: type) -> Any:
    """Return a field of a guest's frame, which must be of this type."""
    if type(fields.get(name)) is not kind:
        raise Refused("malformed", f"{name} must be a {kind.__name__}")
    return fields[name]


def _cast(message: dict[str, Any]) -> dict[str, Any]:
    return {
        "method": field(message, "method", str),
        "args": field(message, "args", dict),
        **_optional_text(message, "version", "namespace"),
    }


def _notification(message: dict[str, Any], priority: str) -> dict[str, Any]:
    return {
        "event_type": field(message, "event_type", str),
        "priority": priority.upper(),
        "payload": message.get("payload"),
        **_optional_text(message, "message_id", "publisher_id", "timestamp"),
    }


def _optional_text(message: dict[str, Any], *names: str) -> dict[str, str]:
    return {
        name: field(message, name, str)
        for name in names
        if message.get(name) is not None
    }


def _context(
    guest: protocol.Guest, identity: Mapping[str, str], sent: dict[str, Any]
) -> dict[str, Any]:
    allowed = guest.policy.guest_context_keys
    if allowed is None:
        allowed = guest.policy.context_keys
    # "*" does not apply this way: a guest would make itself is_admin.
    kept = {
        key: sent[key]
        for key in allowed
        if key in sent and key != ANY and not key.startswith(STAMP)
    }
    stamp = {**identity, "id": guest.channel_id}
    stamp["instance_id"] = guest.instance_id
    return kept | {STAMP + key: value for key, value in stamp.items()}


def _is_allowed(name: str, names: Collection[str]) -> bool:
    return name in names or ANY in names


def _is_credential(key: str) -> bool:
    return any(word in key.lower() for word in _CREDENTIALS)
