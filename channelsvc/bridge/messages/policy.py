"""Filters and rebuilds the messages that pass in each direction. No I/O.

Nothing from a guest is forwarded as it came: each message is built anew from
the fields that are named here.
"""

from collections.abc import Collection, Mapping
import dataclasses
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
# oslo.messaging beats at half of this, and not at all if that is under 1 s.
_SHORTEST_HEARTBEAT = 2
_TRACEBACK = "Traceback (most recent call last)"


@dataclasses.dataclass(frozen=True, slots=True)
class GuestCall:
    """A guest's call that may pass."""

    topic: str
    method: str
    #: The id that its answer will bear.
    message_id: str
    #: Seconds for which the answer is awaited.
    lifetime: float
    message: OutgoingMessage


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
    _check_topic(guest.policy.guest_casts, "guest_casts", topic)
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
    _check_method(guest.policy.guest_casts, "guest_casts", topic, name)
    if not is_notification:
        _pin(guest.policy, fields)
    message_id = _message_id(guest.instance_id, frame)
    body = envelope.message(
        fields,
        _context(guest, identity, field(frame, "context", dict)),
        message_id,
        wrapped=not is_notification or frame.get("envelope") is True,
    )
    return OutgoingMessage(
        guest.exchange, topic, body, needs_queue=is_notification
    )


def call_from_guest(
    guest: protocol.Guest,
    identity: Mapping[str, str],
    frame: Frame,
    reply_queue: str,
    longest: float,
) -> GuestCall:
    """Return a guest's call, or raise ``Refused``.

    ``longest`` caps the seconds that the guest asks to wait.
    """
    topic = field(frame, "topic", str)
    fields = _cast(field(frame, "message", dict))
    check_call(guest.policy, topic, fields["method"])
    _pin(guest.policy, fields)
    lifetime = _seconds(frame, "timeout", longest) or longest
    heartbeat = _seconds(frame, "heartbeat", longest)
    message_id = _message_id(guest.key, frame)
    routing = {
        "_msg_id": message_id,
        "_reply_q": reply_queue,
        "_timeout": heartbeat and max(heartbeat, _SHORTEST_HEARTBEAT),
    }
    body = envelope.message(
        fields | routing,
        _context(guest, identity, field(frame, "context", dict)),
        message_id,
    )
    message = OutgoingMessage(guest.exchange, topic, body, lifetime=lifetime)
    return GuestCall(topic, fields["method"], message_id, lifetime, message)


def check_call(policy: protocol.Policy, topic: str, method: str) -> None:
    """Raise ``Refused`` unless a guest may call this method."""
    _check_topic(policy.guest_calls or {}, "guest_calls", topic)
    _check_method(policy.guest_calls or {}, "guest_calls", topic, method)


def answer_to_guest(reply: envelope.Reply) -> Frame:
    """Return the frame that ends a guest's call, less its id.

    The server's traceback stays behind: it shows a controller's code.
    """
    if reply.failure is None:
        return {"type": "answer", "result": reply.result}
    names = ("class", "module", "message", "args", "kwargs")
    kept = {key: reply.failure[key] for key in names if key in reply.failure}
    kept["message"] = str(kept.get("message", ""))
    # An exception that came from a further server has that one's traceback.
    return {"type": "answer", "failure": _without_tracebacks(kept)}


def _without_tracebacks(value: Any) -> Any:
    """Return decoded JSON, with each text cut where a traceback starts."""
    if isinstance(value, str):
        before, found, _ = value.partition(_TRACEBACK)
        return before.removesuffix("\n") if found else value
    if isinstance(value, dict):
        return {
            _without_tracebacks(key): _without_tracebacks(each)
            for key, each in value.items()
        }
    if isinstance(value, list):
        kept = []
        for each in value:
            kept.append(_without_tracebacks(each))
            if isinstance(each, str) and each.endswith(f"{_TRACEBACK}:\n"):
                break  # The rest are its lines.
        return kept
    return value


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


def _message_id(sender: str, frame: Frame) -> str:
    """Return an id that a resent message keeps, and no other guest can take.

    Receivers drop a message whose id they have seen, and a call's answer goes
    to whoever awaits its id.
    """
    seed = ascii((sender, field(frame, "id", str)))
    return hashlib.sha256(seed.encode()).hexdigest()[:32]


def _check_topic(listed: Collection[str], setting: str, topic: str) -> None:
    if topic not in listed:
        raise Refused(
            "topic_from_guest",
            f"{quote(topic)} is not in the channel's rpc.{setting}",
        )


def _check_method(
    listed: Mapping[str, Collection[str]], setting: str, topic: str, name: str
) -> None:
    if not _is_allowed(name, listed[topic]):
        raise Refused(
            "method_from_guest",
            f"{quote(name)} is not listed for {quote(topic)} in the "
            f"channel's rpc.{setting}",
        )


def _pin(policy: protocol.Policy, fields: dict[str, Any]) -> None:
    """Overwrite the pinned arguments of a cast or a call.

    One that is absent is not added. Its pin may be misspelt, and the
    argument that was meant would then pass as the guest wrote it.
    """
    for pin, value in (policy.pinned_arguments or {}).items():
        method, _, path = pin.partition(":")
        if method != fields["method"]:
            continue
        *parents, last = path.split(".")
        holder = fields["args"]
        for key in parents:
            holder = holder.get(key) if type(holder) is dict else None
        if type(holder) is not dict or last not in holder:
            raise Refused(
                "pinned_argument",
                f"{quote(method)} lacks {quote(path)}, which is in the "
                "channel's rpc.pinned_arguments",
            )
        holder[last] = value


def _seconds(frame: Frame, name: str, longest: float) -> float | None:
    value = frame.get(name)
    if value is None:
        return None
    if type(value) not in (int, float) or not value > 0:  # Also for NaN.
        raise Refused("malformed", f"{name} must be a positive number")
    return float(min(value, longest))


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
