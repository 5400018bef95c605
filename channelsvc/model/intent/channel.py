"""A channel: a service on offer, and the ports that guests dial.

In JSON (the API, SQL and the wire) a channel is one flat object. In code, the
fields that only some protocols have are under ``kind``: see :mod:`.kinds`.
"""

from collections.abc import Generator
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field

from channelsvc.model import text
from channelsvc.model.base import Model, Since
from channelsvc.model.intent import history, kinds

Requirement = Literal["network", "project", "port", "instance"]
Visibility = Literal["private", "shared", "public"]
Callers = Literal["owner", "guest_project"]

#: The fields shown to a project that may use a channel but does not own it.
PUBLIC_FIELDS = (
    "id",
    "name",
    "description",
    "project_id",
    "protocol",
    "ports",
    "require",
    "visibility",
    "approval",
    "enabled",
    "tags",
    "created_at",
    "updated_at",
    "unreadable",
    "direction",
    "callers",
    "identity",
    "hostnames",
)

#: The fields that make no difference to what hosts serve. A change of
#: ``visibility`` reaches them through the bindings that it withdraws.
UNSERVED_FIELDS = frozenset(
    {"name", "description", "tags", "visibility", "approval"}
)

#: Those of them that hosts are sent all the same, for the catalogue.
LISTED_FIELDS = frozenset({"name", "description"})

Limit = Annotated[int, Field(ge=1, le=2**31 - 1)]


class Limits(Model):
    """Limits, which apply per host. Null means the host's default."""

    connections_per_guest: Limit | None = Field(
        default=None, description="Connections and UDP flows of one guest."
    )
    connections_per_network: Limit | None = Field(
        default=None, description="Connections and UDP flows of one network."
    )
    rate_per_guest: Limit | None = Field(
        default=None,
        description="Requests, connections or datagrams a second.",
    )
    bytes_per_second_per_guest: (
        Annotated[int, Field(ge=1, le=2**53)] | None
    ) = Field(default=None, description="Bandwidth; unlimited by default.")


class _CommonSettings(Model):
    protocol: kinds.Protocol = Field(description="Cannot be changed.")
    ports: text.Distinct[text.PortNumber] = Field(
        default=[],
        max_length=64,
        description="What guests dial or, if it is inbound, listen on.",
    )
    balance: Literal["round_robin", "source"] = Field(
        default="round_robin",
        description="With source, one guest stays on one backend.",
    )
    require: Requirement = Field(
        default="project",
        description="The least identity that a caller needs.",
    )
    source_address: Literal["guest", "stable"] = Field(
        default="guest",
        description="The source that backends are told: the guest's own "
        "address, or one that is unique to its network and address.",
    )
    idle_timeout: int | None = Field(
        default=None,
        ge=0,
        le=2_000_000,
        description="Seconds; 0 means never. When null: 300 for HTTP, never "
        "for TCP and 60 for UDP.",
    )
    limits: Limits = Field(default=Limits(), description="Allowances.")
    direction: Annotated[kinds.Direction, Since("1.1")] = Field(
        default="outbound",
        description="With outbound, guests dial its backends. With inbound, "
        "its callers dial guests through the proxy. Cannot be changed.",
    )
    identity: Annotated[Literal["strict", "holder"], Since("1.2")] = Field(
        default="strict",
        description="With strict, a caller is named only if no other port "
        "could have sent from its address. With holder, it is named as the "
        "port that holds the address, which a neighbour may be able to forge.",
    )


class ChannelSettings(_CommonSettings):
    """The part of a channel that hosts need in order to serve it.

    It is built from flat fields, and dumps and iterates as flat fields.
    """

    kind: pydantic.SerializeAsAny[kinds.Kind]

    @pydantic.model_validator(mode="before")
    @classmethod
    def _nest(cls, flat: Any) -> Any:
        if not isinstance(flat, dict):
            return flat
        if "kind" in flat:
            raise ValueError("kind: is not a field that can be set")
        common = {n: flat[n] for n in flat if n not in kinds.FIELDS}
        if flat.get("protocol") not in list(kinds.KINDS):
            return common  # The check of that field reports it.
        return common | {"kind": kinds.build(flat["protocol"], flat)}

    @pydantic.model_serializer(mode="wrap")
    def _flatten(self, dump: pydantic.SerializerFunctionWrapHandler) -> Any:
        fields = dump(self)
        return fields.pop("kind", {}) | fields

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        yield from (pair for pair in super().__iter__() if pair[0] != "kind")
        yield from self.kind

    @property
    def backends(self) -> list[kinds.Backend]:
        """Its backends; empty for a kind that has none."""
        kind = self.kind
        return kind.backends if isinstance(kind, kinds.Proxied) else []

    @property
    def undrained_backends(self) -> list[kinds.Backend]:
        """Those that may get new connections."""
        return [each for each in self.backends if not each.drain]

    @property
    def is_nova_metadata(self) -> bool:
        """Tell whether it stands in for Neutron's metadata proxy."""
        http = self.kind.http if isinstance(self.kind, kinds.Http) else None
        return bool(http and http.nova_metadata)

    @property
    def hostnames(self) -> list[str]:
        """The names that guests must ask for; empty if any will do."""
        kind = self.kind
        return kind.hostnames if isinstance(kind, kinds.Named) else []

    @property
    def claimed_names(self) -> list[str]:
        """What no other binding may have on any of its ports."""
        kind, names = self.kind, self.hostnames
        clear = (
            isinstance(kind, kinds.Http) and kind.http2 and not kind.ends_tls
        )
        return [*names, kinds.CLEAR_HTTP2] if names and clear else names

    @property
    def scheme(self) -> str | None:
        """The scheme of its URLs; the transport's name when None."""
        ends_tls = isinstance(self.kind, kinds.Http) and self.kind.ends_tls
        return "https" if ends_tls else self.kind.scheme

    def idle_seconds(self, transport: kinds.Transport) -> int:
        """Return the idle time-out in force; 0 means never."""
        if self.idle_timeout is not None:
            return self.idle_timeout
        return 60 if transport == "udp" else self.kind.idle_seconds


def _flat_settings() -> Any:
    """Return a model with the common fields and, optional, every kind's."""
    fields = _CommonSettings.model_fields | kinds.FIELDS
    # The order of the API's fields and errors. Newer fields come after these.
    first = (
        "protocol ports backends balance require proxy_protocol "
        "source_address idle_timeout limits health_check http rpc"
    )
    declared: dict[str, Any] = {}
    for name in dict.fromkeys([*first.split(), *fields]):
        annotation: Any = fields[name].annotation
        if name in kinds.FIELDS and fields[name].is_required():
            declared[name] = Annotated[annotation | None, fields[name]], None
        else:
            declared[name] = annotation, fields[name]
    return pydantic.create_model("FlatSettings", __base__=Model, **declared)


_FlatSettings: Any = _flat_settings()
#: The names of the fields that hosts are sent.
SETTINGS_FIELDS = frozenset(_FlatSettings.model_fields)


class _Metadata(Model):
    """What a channel's owner sets that hosts do not need."""

    name: text.Name = Field(description="A name for people; not unique.")
    description: text.Description = Field(
        default="", description="What the service is."
    )
    visibility: Visibility = Field(
        default="private", description="Which projects may use it."
    )
    approval: Literal["auto", "manual"] = Field(
        default="auto",
        description="With manual, the owner approves each binding.",
    )
    enabled: bool = Field(
        default=True, description="A disabled channel serves nobody."
    )
    tags: text.Tags = Field(default=[], description="Labels to filter by.")
    callers: Annotated[Callers, Since("1.1")] = Field(
        default="owner",
        description="Who may dial an inbound channel: members of its own "
        "project, or of each guest's. Cannot be changed.",
    )


class ChannelSpec(_Metadata, _FlatSettings):
    """Everything that a channel's owner sets, flat, as the API takes it."""

    @pydantic.model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        kinds.build(self.protocol, dict(self))
        if self.callers != "owner" and self.direction != "inbound":
            raise ValueError(
                "callers: applies only when the direction is inbound; leave "
                "it out"
            )
        if self.identity != "strict" and (
            self.direction == "inbound" or self.protocol == "rpc"
        ):
            raise ValueError(
                "identity: does not apply to an inbound or rpc channel; "
                "leave it out"
            )
        return self


class ChannelRecord(history.Stored):
    """What the service adds to a channel when it stores it."""

    id: text.Uuid = Field(description="The channel's id.")
    project_id: text.ProjectId = Field(description="The project that owns it.")
    delegated: bool = Field(
        default=False,
        description="Its project manages it, and its backends are confined "
        "to the backend_cidrs of that project's quota.",
    )


class Channel(ChannelRecord, _Metadata, ChannelSettings):
    """A stored channel."""

    @property
    def served(self) -> bool:
        """Tell whether hosts serve those of its bindings that are admitted."""
        return self.enabled and not self.unreadable
