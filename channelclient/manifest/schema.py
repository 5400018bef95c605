"""What a manifest may hold: the API's fields, with names in place of ids.

Only types and defaults are here. The service judges the values.
"""

from collections.abc import Iterator, Mapping
import re
import typing
from typing import Annotated, Any, Self, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

Document = dict[str, Any]

_Item = TypeVar("_Item")
#: A list. One item may be written without the brackets.
Many = Annotated[
    list[_Item],
    BeforeValidator(lambda x: [x] if _is_one_item(x) else x),
]
#: One line. YAML ends a block, such as one after ``>``, with a line break.
Line = Annotated[str, AfterValidator(lambda x: x.rstrip("\n"))]
Number = Annotated[int, Field(ge=-(2**63), le=2**63)]
Name = Annotated[str, Field(min_length=1)]

# Left blank by a template, these would mean everything, everybody, no TLS, or
# another project.
_NEVER_BLANK = {
    "project",
    "projects",
    "network_tags",
    "port_ids",
    "allow",
    "methods",
    "path_prefix",
    "casts",
    "server_id",
    "approval",
    "certificate",
}
_HOST_AND_PORT = re.compile(r"(?:\[(.*)\]|([^:]*)):([^:]*)")


def _is_one_item(value: object) -> bool:
    # An empty mapping stays an error: as an item it would have every default.
    return isinstance(value, str) or (isinstance(value, dict) and bool(value))


def is_bare_template(value: object) -> bool:
    """Tell whether YAML has made a mapping of an unquoted ``{field}``."""
    return isinstance(value, dict) and [*value.values()] == [None]


class Blank(ValueError):
    """A key that must have a value has none."""

    def __init__(self, key: str, remedy: str) -> None:
        super().__init__(f"has no value; {remedy}")
        self.key = key


class Part(pydantic.BaseModel):
    """A mapping. As a rule, a key with no value is as if left out."""

    model_config = pydantic.ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _read(cls, typed: Any) -> Any:
        typed = cls.expand(typed)
        if not isinstance(typed, dict):
            return typed
        for key in sorted(_NEVER_BLANK & cls.model_fields.keys()):
            if typed.get(key, "") is None:
                raise Blank(key, "give one, or leave it out")
        return {
            key: value
            for key, value in typed.items()
            if value is not None or key not in cls.model_fields
        }

    @classmethod
    def expand(cls, typed: Any) -> Any:
        """Return the mapping that a short form stands for."""
        return typed


class Text(Part):
    """Text that is in the manifest, in a file or in the environment."""

    text: str | None = Field(default=None, repr=False)
    file: Name | None = None
    env: Name | None = None
    #: If the file or variable is not there, keep what the service has.
    or_keep: bool = False
    remove: bool = False

    @classmethod
    def expand(cls, typed: Any) -> Any:
        if is_bare_template(typed) and typed.keys() - cls.model_fields.keys():
            raise ValueError("starts with {, so put it in quotes")
        return {"text": typed} if isinstance(typed, str) else typed

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        sources = self.text, self.file, self.env, self.remove or None
        if sum(each is not None for each in sources) != 1:
            raise ValueError("needs just one of file, env and remove")
        return self


class Secret(Text):
    """Text that must not be in the manifest itself."""

    @model_validator(mode="after")
    def _is_elsewhere(self) -> Self:
        if self.text is not None:
            raise ValueError(
                "is a secret, so it must not be in this file; write "
                "{file: PATH} or {env: VARIABLE}"
            )
        return self


class Reference(Part):
    """A channel or a network, by name or id, and the project that owns it."""

    name: Name
    project: Name | None = None

    @classmethod
    def expand(cls, typed: Any) -> Any:
        return {"name": typed} if isinstance(typed, str) else typed


class Backend(Part):
    host: str | None = None
    port_id: str | None = None
    port: Number | None = None
    weight: Number = 1
    backup: bool = False
    drain: bool = False

    @classmethod
    def expand(cls, typed: Any) -> Any:
        if not isinstance(typed, str):
            return typed
        if found := _HOST_AND_PORT.fullmatch(typed):
            return {"host": found[1] or found[2], "port": found[3]}
        return {"host": typed}


class Limits(Part):
    connections_per_guest: Number | None = None
    connections_per_network: Number | None = None
    rate_per_guest: Number | None = None
    bytes_per_second_per_guest: Number | None = None


class HealthCheck(Part):
    type: str
    path: str = "/"
    interval: Number = 10


class Allow(Part):
    methods: Many[str] | None = None
    path_prefix: str = "/"
    exact: bool = False


class Tls(Part):
    server_name: str | None = None
    ca_certificate: Text | None = None
    client_certificate: Text | None = None
    client_key: Secret | None = None


class Http(Part):
    host: str | None = None
    headers: dict[str, Text] = {}
    allow: Many[Allow] = []
    max_body: Number | None = None
    websocket: bool = False
    keep_alive_after_body: bool = False
    nova_metadata: bool = False
    backend_protocol: str = "http/1.1"
    tls: Tls | None = None
    certificate: Text | None = None
    private_key: Secret | None = None

    @classmethod
    def expand(cls, typed: Any) -> Any:
        # Read as "left out", it would send in the clear what was meant not to.
        if isinstance(typed, dict) and typed.get("tls", {}) is None:
            raise Blank(
                "tls",
                "write tls: {} for TLS with the defaults, or leave it out for "
                "none",
            )
        return typed


class Rpc(Part):
    bus: str
    exchange: str
    topic: str
    casts: Many[str] = ["*"]
    calls: Many[str] = []
    guest_casts: dict[str, Many[str]] = {}
    guest_calls: dict[str, Many[str]] = {}
    context_keys: Many[str] = []
    guest_context_keys: Many[str] | None = None
    pinned_arguments: dict[str, str] = {}


class ChannelFields(Part):
    """What the API takes under the same names. So are the next three."""

    name: Name
    description: Line = ""
    protocol: str
    direction: str = "outbound"
    callers: str = "owner"
    ports: Many[Number] = []
    hostnames: Many[str] = []
    backends: Many[Backend] = []
    balance: str = "round_robin"
    health_check: HealthCheck | None = None
    require: str = "project"
    identity: str = "strict"
    source_address: str = "guest"
    proxy_protocol: bool = False
    proxy_tlvs: bool = True
    idle_timeout: Number | None = None
    limits: Limits = Limits.model_construct()
    http: Http | None = None
    signing_secret: Secret | None = None
    rpc: Rpc | None = None
    enabled: bool = True
    #: Left out, it stays as it is, or the service decides by who creates it.
    delegated: bool | None = None
    tags: Many[str] = []
    approval: str = "auto"
    visibility: str = "private"


class BindingFields(Part):
    alias: str | None = None
    link: str | None = None
    mode: str = "link_local"
    subnet_id: str | None = None
    ip_address: str | None = None
    port_ids: Many[str] = []


class RuleFields(Part):
    name: str = ""
    description: Line = ""
    all_networks: bool = False
    network_tags: Many[str] = []
    servers: bool = False
    link: str | None = None
    alias_key: str | None = None
    mode: str = "link_local"
    mandatory: bool = False
    enabled: bool = True


class QuotaFields(Part):
    channels: Number | None = None
    bindings: Number | None = None
    backend_cidrs: Many[str] = []
    port_backends: bool = False


class Channel(ChannelFields):
    project: Name | None = None
    renamed_from: Name | None = None
    shared_with: Many[Name] = []


class Binding(BindingFields):
    channel: Reference
    network: Reference | None = None
    server_id: Name | None = None


class Rule(RuleFields):
    channel: Reference
    projects: Many[Name] = []
    networks: Many[Reference] = []


class Quota(QuotaFields):
    project: Name


class OptOut(Part):
    channel: Reference
    network: Reference


class Manifest(Part):
    """A section that is None says nothing, so nothing is pruned by it."""

    #: Whose the channels and networks are that name no project.
    project: Name | None = None
    quotas: list[Quota] | None = None
    channels: list[Channel] | None = None
    rules: list[Rule] | None = None
    bindings: list[Binding] | None = None
    opt_outs: list[OptOut] | None = None

    @classmethod
    def expand(cls, typed: Any) -> Any:
        if not isinstance(typed, dict):
            return typed
        # Such keys hold anchors for the rest of the file.
        return {k: v for k, v in typed.items() if not k.startswith("x-")}


#: The API's fields that a manifest spells otherwise.
RENAMED = {
    "channel_id": "channel",
    "network_id": "network",
    "network_ids": "networks",
    "project_id": "project",
    "project_ids": "projects",
}


def part_in(annotation: Any) -> type[Part] | None:
    """Return the part that a field holds, be it optional or in a list."""
    return next(_parts_in(annotation), None)


def _parts_in(annotation: Any) -> Iterator[type[Part]]:
    if isinstance(annotation, type) and issubclass(annotation, Part):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _parts_in(argument)


def without_defaults(
    part: type[Part], document: Mapping[str, Any]
) -> Document:
    """Return those of a part's fields that differ from their defaults.

    They are in the part's order, and other mappings are sorted by key.
    """
    kept = {}
    for name, field in part.model_fields.items():
        value, inner = document.get(name), part_in(field.annotation)
        if inner and not issubclass(inner, Text):
            if isinstance(value, list):
                value = [without_defaults(inner, each) for each in value]
            elif value is not None:
                value = without_defaults(inner, value)
        elif isinstance(value, dict):
            value = dict(sorted(value.items()))
        default = {} if isinstance(field.default, Part) else field.default
        if value not in (None, default):
            kept[name] = value
    return kept
