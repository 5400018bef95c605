"""The settings of an ``rpc`` channel, and the links that reach a guest."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from channelsvc.model import text
from channelsvc.model.base import Model, Since, quote
from channelsvc.model.intent import template

#: How a server that is bound without a network is reached.
Link = Literal["virtio_serial", "unix", "pipe"]
DEFAULT_LINK: Link = "virtio_serial"

#: In a list of methods or context keys: all of them.
ANY = "*"

_FIELDS = ("instance_id", "alias")
# No "*" or "#", which are wildcards in the key that binds an AMQP queue.
_WORD = r"[A-Za-z0-9_:-]+"
_DOTTED = rf"{_WORD}(\.{_WORD})*"
_LONGEST_ALIAS = 64
# AMQP allows 255 bytes; the rest is for a server or a fanout suffix.
_LONGEST_TOPIC = 180

_dotted = text.matching(
    _DOTTED,
    "must be words of ASCII letters, digits, '_', ':' and '-', with single "
    "dots between them",
)
# With a dot, topic "a.b" of one guest could be server "b" of another.
_alias = text.matching(
    _WORD, "must be one word of ASCII letters, digits, '_', ':' and '-'"
)


_pinned_argument = text.matching(
    r"[A-Za-z0-9_]+:[A-Za-z0-9_:-]+(\.[A-Za-z0-9_:-]+)*",
    "must be METHOD:ARGUMENT, or METHOD:ARGUMENT.KEY for a key within one",
)


def _broker_name(value: str) -> str:
    if value.startswith("amq."):
        raise ValueError(
            f"{quote(value)} must not start with 'amq.', which the broker "
            "reserves"
        )
    return _dotted(value)


def _selector(value: str) -> str:
    return value if value == ANY else _dotted(value)


def _named(keys: list[str]) -> list[str]:
    if ANY in keys:
        raise ValueError(
            "'*' would let a guest claim to be anyone; name each key"
        )
    return keys


def _fill(topic: str, instance_id: str, alias: str) -> str:
    values = {"instance_id": instance_id, "alias": alias}
    return "".join(
        part if isinstance(part, str) else values[part.field]
        for part in template.parse(topic, _FIELDS)
    )


def _topic_template(value: str) -> str:
    longest = _fill(value, "0" * 36, "0" * _LONGEST_ALIAS)
    if not re.fullmatch(_DOTTED, longest) or longest.startswith("amq."):
        _broker_name(value)
    if len(longest) > _LONGEST_TOPIC:
        raise ValueError(
            f"can grow to {len(longest)} characters once it is filled in; "
            f"shorten it to {_LONGEST_TOPIC}"
        )
    return value


def _pinned_value(value: str) -> str:
    template.parse(value, _FIELDS)
    return value


Alias = Annotated[
    str, Field(max_length=_LONGEST_ALIAS), AfterValidator(_alias)
]
_BrokerName = Annotated[
    str, Field(max_length=255), AfterValidator(_broker_name)
]
_Selectors = Annotated[
    list[Annotated[str, Field(max_length=255), AfterValidator(_selector)]],
    Field(max_length=256),
    AfterValidator(text.distinct),
]
_Pins = dict[
    Annotated[str, Field(max_length=255), AfterValidator(_pinned_argument)],
    Annotated[str, Field(max_length=255), AfterValidator(_pinned_value)],
]


class RpcSettings(Model):
    """Where a guest appears on the bus, and what may pass each way."""

    bus: Annotated[str, Field(max_length=64), AfterValidator(_dotted)] = Field(
        description="The NAME of a [bus:NAME] section on the hosts."
    )
    exchange: _BrokerName = Field(description="The oslo.messaging exchange.")
    topic: Annotated[
        str, Field(max_length=255), AfterValidator(_topic_template)
    ] = Field(description="The topic; may hold {instance_id} or {alias}.")
    casts: _Selectors = Field(
        default=[ANY], description="Methods that may be cast to the guest."
    )
    calls: _Selectors = Field(
        default=[], description="Methods that may be called on the guest."
    )
    guest_casts: dict[_BrokerName, _Selectors] = Field(
        default={},
        max_length=32,
        description="What the guest may send: a topic to its methods, or a "
        "notification's TOPIC.PRIORITY to its event types.",
    )
    context_keys: _Selectors = Field(
        default=[],
        description="The request context keys that pass. * sends the guest "
        "every key but credentials.",
    )
    guest_context_keys: Annotated[
        Annotated[_Selectors, AfterValidator(_named)] | None, Since("1.1")
    ] = Field(
        default=None,
        description="The request context keys that a guest may send, with "
        "any value. When null, those that context_keys names.",
    )
    guest_calls: Annotated[dict[_BrokerName, _Selectors], Since("1.1")] = (
        Field(
            default={},
            max_length=32,
            description="What the guest may call: a topic to its methods.",
        )
    )
    pinned_arguments: Annotated[_Pins, Since("1.1")] = Field(
        default={},
        max_length=256,
        description="Arguments of the guest's calls and casts that the bridge "
        "overwrites: METHOD:ARGUMENT[.KEY...] to a text, which may hold "
        "{instance_id} or {alias}.",
    )

    @model_validator(mode="after")
    def _pins_name_allowed_methods(self) -> Self:
        # A misspelt method would otherwise leave the real one unpinned.
        allowed = {
            method
            for topics in (self.guest_calls, self.guest_casts)
            for methods in topics.values()
            for method in methods
        }
        for pin in self.pinned_arguments:
            if pin.partition(":")[0] not in allowed:
                raise ValueError(
                    f"pinned_arguments has {quote(pin)}, whose method is "
                    "named in neither guest_calls nor guest_casts; list it "
                    "by name, even beside '*', or remove the pin"
                )
        return self

    @property
    def needs_alias(self) -> bool:
        return any(
            template.Placeholder("alias") in template.parse(each, _FIELDS)
            for each in (self.topic, *self.pinned_arguments.values())
        )

    def pins_of(self, instance_id: str, alias: str | None) -> dict[str, str]:
        """Return one guest's pinned arguments. See ``needs_alias`` first."""
        return {
            pin: _fill(value, instance_id, alias or "")
            for pin, value in self.pinned_arguments.items()
        }

    def topic_of(self, instance_id: str, alias: str | None) -> str:
        """Return one guest's topic.

        :raises ValueError: if the topic needs an alias and there is none.
        """
        if alias is None and self.needs_alias:
            raise ValueError(
                "the channel uses {alias}, and the binding has none"
            )
        return _fill(self.topic, instance_id, alias or "")


#: An anchor that every bound server also has. A host that keeps queues for
#: servers on other hosts asks for plans by it, and never reports it.
EVERY_SERVER = "server:*"
#: What a host that asks by ``EVERY_SERVER`` reports. No network has it, so the
#: host counts in no binding's status.
HOLDS_QUEUES_ANCHOR = "holds-queues"


def server_anchor(server_id: str) -> str:
    """Return the anchor of a server's libvirt domain, or of its directory."""
    return f"server:{server_id}"


def link_name(channel_id: str, link: Link) -> str:
    """Return the name of a link's port, socket or pipe."""
    if link == "virtio_serial":
        # libvirt names a unix socket after the port, in a directory that
        # leaves as few as 31 of an address's 107 bytes.
        return f"channel.{channel_id[:13]}"
    return f"{channel_id}.{'sock' if link == 'unix' else 'pipe'}"


def link_url(channel_id: str, link: Link) -> str:
    """Return the guest's ``transport_url``.

    For a socket or a pipe, it assumes that the server's directory is mounted
    at /run/channel in the guest.
    """
    place = "dev/virtio-ports" if link == "virtio_serial" else "run/channel"
    return f"channel:///{place}/{link_name(channel_id, link)}"
