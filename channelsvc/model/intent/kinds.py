"""The kinds of channel: one type for each ``protocol``, and ``Inbound``.

A kind holds the settings that only such a channel has, and states how it
behaves. ``channel.ChannelSettings`` holds those that all channels have.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from channelsvc.model import text
from channelsvc.model.base import Model, Since
from channelsvc.model.intent.http import HttpSettings, Path
from channelsvc.model.intent.rpc import RpcSettings

Protocol = Annotated[
    Literal["http", "tcp", "udp", "tcp_udp", "rpc", "tls"],
    Since("1.2", value="tls", shown_as="tcp"),
]
Transport = Literal["tcp", "udp"]
Direction = Literal["outbound", "inbound"]

#: Claimed like a name, which it cannot be. Such a connection gives none before
#: the server has spoken, so only one channel on a port can take it.
CLEAR_HTTP2 = "HTTP/2 in the clear"


class Backend(Model):
    """One server behind a channel."""

    host: text.Host | None = Field(
        default=None,
        description="An IP address or a host name. Required, unless the "
        "backend is a Neutron port.",
    )
    port: text.PortNumber | None = Field(
        default=None, description="The port that the guest dialled when null."
    )
    weight: int = Field(
        default=1, ge=1, le=256, description="Its share of new connections."
    )
    backup: bool = Field(
        default=False, description="Used only while all others are down."
    )
    port_id: Annotated[text.Uuid | None, Since("1.1", replaces="host")] = (
        Field(
            default=None,
            description="In place of host: a Neutron port of the channel's "
            "project, which is reached on its own network.",
        )
    )
    drain: Annotated[bool, Since("1.2")] = Field(
        default=False,
        description="It gets no new connection, and keeps those that it has.",
    )

    @model_validator(mode="after")
    def _is_one_server(self) -> Self:
        if (self.host is None) == (self.port_id is None):
            raise ValueError("needs either a host or a port_id, and not both")
        return self

    @property
    def name(self) -> str:
        """Its host or, if it is a Neutron port, that port's id."""
        return self.host or self.port_id or ""


class HealthCheck(Model):
    """A probe that takes dead backends out of use."""

    type: Literal["tcp", "http"] = Field(description="Connect, or GET path.")
    path: Path = Field(default="/", description="The path of an http check.")
    interval: int = Field(
        default=10, ge=1, le=3600, description="Seconds between probes."
    )


class Kind(Model):
    """The base of every kind. Other kinds accept a field's default."""

    #: What hosts listen with, on each of the channel's ports.
    transports: ClassVar[tuple[Transport, ...]] = ("tcp",)
    #: The scheme of its endpoints' URLs; the transport's name when None.
    scheme: ClassVar[str | None] = None
    #: The fields, its own or common ones, that must not be empty.
    required: ClassVar[tuple[str, ...]] = ()
    #: The default idle time-out of its TCP connections; 0 means never.
    idle_seconds: ClassVar[int] = 0


class Proxied(Kind):
    """A kind whose traffic goes to backends."""

    required: ClassVar[tuple[str, ...]] = ("ports", "backends")

    backends: list[Backend] = Field(
        default=[], max_length=64, description="The servers behind it."
    )
    health_check: HealthCheck | None = Field(
        default=None, description="How each host probes the backends."
    )


class Named(Proxied):
    """A kind whose guests name the service, so that several share a port."""

    hostnames: Annotated[text.Distinct[text.Hostname], Since("1.2")] = Field(
        default=[],
        max_length=32,
        description="The names that guests must ask for, in Host or SNI, "
        "without regard to case. Channels whose names differ may share a "
        "port. For http channels, and required for tls.",
    )


class Http(Named):
    """HTTP, which HAProxy filters and adds the caller's identity to."""

    scheme = "http"
    idle_seconds = 300

    http: HttpSettings | None = Field(
        default=None, description="For http channels."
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

    @property
    def ends_tls(self) -> bool:
        """Tell whether guests speak TLS, which HAProxy ends."""
        return bool(self.http and self.http.certificate)

    @property
    def http2(self) -> bool:
        """Tell whether the backends speak HTTP/2, and so guests may."""
        return bool(self.http and self.http.backend_protocol == "h2")


class Passthrough(Proxied):
    """A kind whose bytes the relay copies to a backend unchanged."""

    proxy_protocol: bool = Field(
        default=False,
        description="Send a PROXY v2 header before each TCP connection or "
        "UDP datagram.",
    )
    proxy_tlvs: Annotated[bool, Since("1.1")] = Field(
        default=True,
        description="Put the caller's ids in the PROXY v2 header. Turn it "
        "off for a backend that takes only a short header.",
    )


class Tcp(Passthrough):
    """TCP connections."""


class Tls(Passthrough, Named):
    """TLS, chosen by SNI, which the guest and the backend end themselves."""

    scheme = "tls"
    required = ("ports", "backends", "hostnames")


class Udp(Passthrough):
    """UDP datagrams."""

    transports = ("udp",)


class TcpUdp(Passthrough):
    """Both on the same ports, as DNS needs."""

    transports = ("tcp", "udp")


class Rpc(Kind):
    """oslo.messaging between a guest and a broker, through the bridge."""

    scheme = "channel"
    required = ("rpc",)

    rpc: RpcSettings = Field(description="For rpc channels.")


class Inbound(Kind):
    """TCP connections into guests. Hosts listen on nothing, and only dial."""

    transports = ()
    required = ("ports",)


KINDS: dict[Protocol, type[Kind]] = {
    "rpc": Rpc,
    "http": Http,
    "tcp": Tcp,
    "udp": Udp,
    "tcp_udp": TcpUdp,
    "tls": Tls,
}

#: The fields of all the kinds, by name.
FIELDS = {
    name: field
    for kind in KINDS.values()
    for name, field in kind.model_fields.items()
}


def build(protocol: Protocol, fields: Mapping[str, Any]) -> Kind:
    """Return a protocol's kind, made from a channel's flat fields.

    :raises ValueError: if a field is missing, or belongs to another kind.
    """
    kind, when = KINDS[protocol], f"the protocol is {protocol}"
    if fields.get("direction") == "inbound":
        kind, when = Inbound, "the direction is inbound"
        if protocol != "tcp":
            raise ValueError(f"protocol: must be tcp when {when}")
    for name in kind.required:
        if not fields.get(name):
            raise ValueError(
                f"{name}: is required, and must not be empty, when {when}"
            )
    for name, field in FIELDS.items():
        value = fields.get(name)
        is_set = value is False if field.default is True else bool(value)
        if is_set and name not in kind.model_fields:
            raise ValueError(
                f"{name}: does not apply when {when}; leave it out"
            )
    built = kind(**{n: fields[n] for n in kind.model_fields if n in fields})
    if isinstance(built, Proxied) and "udp" in built.transports:
        for index, backend in enumerate(built.backends):
            if backend.port_id:
                raise ValueError(
                    f"backends[{index}].port_id: does not apply when {when}, "
                    "since a Neutron port is reached only over TCP"
                )
    if isinstance(built, Http) and len(fields["ports"]) > 1:
        for index, backend in enumerate(built.backends):
            if backend.port_id and backend.port is None:
                raise ValueError(
                    f"backends[{index}].port: is required with a port_id, "
                    "when an http channel has several ports"
                )
    return built
