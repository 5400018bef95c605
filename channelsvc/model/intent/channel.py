"""A channel: a service on offer, the ports to dial and its backends."""

import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from channelsvc.model import text
from channelsvc.model.base import Model
from channelsvc.model.intent.http import HttpSettings, Path
from channelsvc.model.intent.rpc import RpcSettings

Protocol = Literal["http", "tcp", "udp", "tcp_udp", "rpc"]
Transport = Literal["tcp", "udp"]
Requirement = Literal["network", "project", "port", "instance"]

TRANSPORTS: dict[Protocol, tuple[Transport, ...]] = {
    "http": ("tcp",),
    "tcp": ("tcp",),
    "udp": ("udp",),
    "tcp_udp": ("tcp", "udp"),
    "rpc": ("tcp",),
}

#: All that is shown of a channel to a project that only uses it.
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
)

Limit = Annotated[int, Field(ge=1, le=2**31 - 1)]


class Backend(Model):
    """One server behind a channel."""

    host: text.Host = Field(description="An IP address or a host name.")
    port: text.PortNumber | None = Field(
        default=None, description="The port that the guest dialled when null."
    )
    weight: int = Field(
        default=1, ge=1, le=256, description="Its share of new connections."
    )
    backup: bool = Field(
        default=False, description="Used only while all others are down."
    )


class Limits(Model):
    """Allowances on each host. Null means the host's default."""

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


class HealthCheck(Model):
    """A probe that takes dead backends out of use."""

    type: Literal["tcp", "http"] = Field(description="Connect, or GET path.")
    path: Path = Field(default="/", description="The path of an http check.")
    interval: int = Field(
        default=10, ge=1, le=3600, description="Seconds between probes."
    )


class ChannelSettings(Model):
    """The part of a channel that hosts need in order to serve it."""

    protocol: Protocol = Field(description="Cannot be changed.")
    ports: Annotated[list[text.PortNumber], AfterValidator(text.distinct)] = (
        Field(default=[], max_length=64, description="What guests dial.")
    )
    backends: list[Backend] = Field(
        default=[], max_length=64, description="The servers behind it."
    )
    balance: Literal["round_robin", "source"] = Field(
        default="round_robin",
        description="With source, one guest stays on one backend.",
    )
    require: Requirement = Field(
        default="project",
        description="The least identity that a caller needs.",
    )
    proxy_protocol: bool = Field(
        default=False,
        description="Send a PROXY v2 header before each TCP connection or "
        "UDP datagram.",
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
    health_check: HealthCheck | None = Field(
        default=None, description="How each host probes the backends."
    )
    http: HttpSettings | None = Field(
        default=None, description="For http channels."
    )
    rpc: RpcSettings | None = Field(
        default=None, description="For rpc channels."
    )
    signing_secret: (
        Annotated[
            str,
            Field(min_length=1, max_length=256),
            AfterValidator(text.printable),
        ]
        | None
    ) = Field(
        default=None,
        repr=False,
        description="The key of X-Channel-Signature. Write-only.",
    )

    @model_validator(mode="after")
    def _fits_protocol(self) -> Self:
        is_rpc, is_http = self.protocol == "rpc", self.protocol == "http"
        for field in ["rpc"] if is_rpc else ["ports", "backends"]:
            if not getattr(self, field):
                raise ValueError(
                    f"{field}: is required, and must not be empty, when the "
                    f"protocol is {self.protocol}"
                )
        applies = {
            "backends": not is_rpc,
            "health_check": not is_rpc,
            "rpc": is_rpc,
            "http": is_http,
            "signing_secret": is_http,
            "proxy_protocol": not (is_rpc or is_http),
        }
        for field, fits in applies.items():
            if getattr(self, field) and not fits:
                raise ValueError(
                    f"{field}: does not apply when the protocol is "
                    f"{self.protocol}; leave it out"
                )
        return self

    def idle_seconds(self, transport: Transport) -> int:
        """Return the idle time-out in force; 0 means never."""
        if self.idle_timeout is not None:
            return self.idle_timeout
        if self.protocol == "http":
            return 300
        return 60 if transport == "udp" else 0


class ChannelSpec(ChannelSettings):
    """Everything that a channel's owner sets."""

    name: text.Name = Field(description="A name for people; not unique.")
    description: text.Description = Field(
        default="", description="What the service is."
    )
    visibility: Literal["private", "shared", "public"] = Field(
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


class Channel(ChannelSpec):
    """A stored channel."""

    id: text.Uuid = Field(description="The channel's id.")
    project_id: text.ProjectId = Field(description="The project that owns it.")
    delegated: bool = Field(
        default=False,
        description="Its project manages it, and its backends are confined "
        "to the backend_cidrs of that project's quota.",
    )
    revision: int = Field(description="Grows with each change.")
    created_at: datetime.datetime = Field(description="When it was made.")
    updated_at: datetime.datetime = Field(description="When it last changed.")
