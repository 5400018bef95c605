"""oslo.messaging's format on the broker, as its rabbit driver writes it."""

import dataclasses
import json
import re
from typing import Any
import uuid

_CONTEXT = "_context_"
# A caller rebuilds an exception only from a module that it allows, and else
# raises RemoteError. No module can have this name.
_NO_MODULE = "<guest>"
# How oslo.messaging ends the last reply to a call. The result comes earlier.
_ANSWER_END = re.compile(
    rb', \\"ending\\": true, \\"_msg_id\\": \\"(\w+)\\", '
    rb'\\"_unique_id\\": \\"\w+\\"}"}\Z'
)


@dataclasses.dataclass(frozen=True, slots=True)
class ReturnAddress:
    """Where to send a call's reply. It is never shown to a guest."""

    queue: str
    message_id: str


@dataclasses.dataclass(frozen=True, slots=True)
class Request:
    """A cast or a call from the bus."""

    #: The same each time that the broker delivers it.
    id: str
    method: str
    message: dict[str, Any]
    context: dict[str, Any]
    #: None for a cast.
    caller: ReturnAddress | None
    #: The caller's ``call_monitor_timeout``.
    heartbeat: float | None


@dataclasses.dataclass(frozen=True, slots=True)
class Reply:
    """A server's answer to a guest's call, or a heartbeat before it."""

    message_id: str
    #: False for a heartbeat.
    ending: bool
    result: Any
    #: The exception, as oslo.messaging describes one.
    failure: dict[str, Any] | None


def parse(body: bytes | str) -> Request:
    """Read a message from the broker.

    :raises ValueError: if it is not RPC.
    """
    try:
        fields = _unwrap(body)
        caller = None
        if fields.get("_msg_id") and fields.get("_reply_q"):
            caller = ReturnAddress(
                str(fields["_reply_q"]), str(fields["_msg_id"])
            )
        return Request(
            id=str(fields.get("_unique_id") or uuid.uuid4().hex),
            method=str(fields["method"]),
            message={
                key: value
                for key, value in fields.items()
                if not key.startswith("_")
            },
            context={
                key.removeprefix(_CONTEXT): value
                for key, value in fields.items()
                if key.startswith(_CONTEXT)
            },
            caller=caller,
            heartbeat=fields.get("_timeout") if caller else None,
        )
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"not an RPC message: {error!r}") from None


def answered_id(body: bytes) -> str | None:
    """Return the id of the call that a reply ends, without parsing it.

    None means that only :func:`parse_reply` can tell.
    """
    found = _ANSWER_END.search(body[-256:])
    return found[1].decode() if found else None


def parse_reply(body: bytes) -> Reply:
    """Read a message from a reply queue.

    :raises ValueError: if it is not a reply.
    """
    try:
        fields = _unwrap(body)
        described = fields.get("failure")
        return Reply(
            str(fields["_msg_id"]),
            bool(fields.get("ending") or described),
            fields.get("result"),
            dict(json.loads(described)) if described else None,
        )
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"not a reply: {error!r}") from None


def _unwrap(body: bytes | str) -> Any:
    fields = json.loads(body)
    if "oslo.message" in fields:
        return json.loads(fields["oslo.message"])
    return fields


def message(
    fields: dict[str, Any],
    context: dict[str, Any],
    unique_id: str,
    wrapped: bool = True,
) -> str:
    """Return a message's body. Old notifiers do not wrap theirs."""
    packed = {_CONTEXT + key: value for key, value in context.items()}
    body = json.dumps(fields | packed | {"_unique_id": unique_id})
    if not wrapped:
        return body
    return json.dumps({"oslo.version": "2.0", "oslo.message": body})


def result(caller: ReturnAddress, value: Any) -> str:
    return _reply(caller, result=value)


def heartbeat(caller: ReturnAddress) -> str:
    return _reply(caller, ending=False)


def failure(
    caller: ReturnAddress, name: str, text: str, traceback: list[str]
) -> str:
    """Return a reply that raises ``RemoteError``, whatever ``name`` is."""
    described = {
        "class": name,
        "module": _NO_MODULE,
        "message": text,
        "tb": traceback,
        "args": [],
        "kwargs": {},
    }
    return _reply(caller, failure=json.dumps(described))


def _reply(caller: ReturnAddress, **fields: Any) -> str:
    defaults = {
        "result": None,
        "failure": None,
        "ending": True,
        "_msg_id": caller.message_id,
    }
    return message(defaults | fields, {}, uuid.uuid4().hex)
