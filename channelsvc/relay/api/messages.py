"""The messages between the agent and the relay.

The two are upgraded separately. A new setting must default to None, so that
``capabilities`` can tell whether it is in use. Changing a wire name or a
field's type needs a new ``framing.VERSION``.
"""

from dataclasses import dataclass, field
from typing import Literal

from channelsvc.host import codec, framing

#: The relay's directory under ``state_path``, and the files in it.
DIRECTORY = "relay"
CONTROL_SOCKET = "control.sock"
PID_FILE = "relay.pid"
#: A symbolic link beside HAProxy's socket, whose target is the number of
#: connections that it can hold. Any user can read one, and it needs no block.
HAPROXY_MAXCONN = "maxconn"

#: Beside it too, by the channel's id: HAProxy's own socket for an http channel
#: that has ``tls`` or ``http2``.
HAPROXY_CHANNEL_SOCKET = "channel-{}.sock"

DIALER_DESCRIPTORS = 3
LISTENERS_PER_MESSAGE = framing.MAX_DESCRIPTORS // DIALER_DESCRIPTORS

#: Seconds for which a failure or a refusal counts, unless it is put right.
FAILURE_SECONDS = 60

Requirement = Literal["network", "project", "port", "instance"]


@dataclass(frozen=True, slots=True)
class Route:
    """A host's tunnel listener, and the key to one port of a guest there."""

    address: str
    port: int
    guest_port: int
    #: What ``ticket.target_key`` gives, with the channel's id as the scope.
    key: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Backend:
    """One server. ``address`` is literal: the relay resolves no names."""

    address: str
    #: None means the port that the guest dialled.
    port: int | None = None
    weight: int = 1
    backup: bool = False
    #: A port backend has both. It is reached only through a tunnel.
    port_id: str | None = None
    network_id: str | None = None
    #: Tried in turn. With none for a port, the backend is down there.
    routes: tuple[Route, ...] | None = None
    #: It keeps its connections and flows, and gets no others and no probes.
    drain: bool | None = None

    @property
    def key(self) -> tuple[str, int | None, str | None]:
        """Return what tells it from the channel's other backends."""
        return self.address, self.port, self.port_id


@dataclass(frozen=True, slots=True)
class Limits:
    """A channel's limits. None means the relay's default."""

    connections_per_guest: int | None = None
    connections_per_network: int | None = None
    rate_per_guest: int | None = None
    bytes_per_second_per_guest: int | None = None


@dataclass(frozen=True, slots=True)
class HealthCheck:
    """A probe of each backend."""

    type: Literal["tcp", "http"]
    path: str = "/"
    interval: float = 10.0
    #: The Host of an http probe, for each of the channel's backends in turn.
    #: None means their addresses.
    hosts: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class Listing:
    """What the catalogue tells the guests that a channel admits."""

    name: str
    description: str
    protocol: str
    hostnames: tuple[str, ...] = ()
    #: Of its endpoints' URLs. None means the transport's name.
    scheme: str | None = None


@codec.message("Channel")
class Channel:
    """A channel's settings. An http or rpc channel needs no backends."""

    id: str
    protocol: Literal["http", "tcp", "udp", "tcp_udp", "rpc"]
    #: The first is probed on backends that have no port of their own.
    ports: tuple[int, ...] = ()
    backends: tuple[Backend, ...] = ()
    balance: Literal["round_robin", "source"] = "round_robin"
    require: Requirement = "project"
    proxy_protocol: bool = False
    source_address: Literal["guest", "stable"] = "guest"
    #: Seconds; 0 means never. None means 60 for UDP, and else never.
    idle_timeout: float | None = None
    limits: Limits = Limits()
    health_check: HealthCheck | None = None
    #: False leaves the ids out of the PROXY header. None means true.
    proxy_tlvs: bool | None = None
    #: An inbound channel is tcp, has no backends, and ``ports`` are the
    #: guests' own. None means outbound.
    direction: Literal["inbound"] | None = None
    #: The channel whose port backend this stands for; see ``port_backends``.
    backend_of: str | None = None
    #: None means strict.
    identity: Literal["holder"] | None = None
    #: In lower case. They choose among the listeners of a ``Listener.group``.
    hostnames: tuple[str, ...] | None = None
    #: Guests begin with a TLS handshake, so the name is its SNI, not a Host.
    tls: bool | None = None
    #: Guests of an http channel may speak HTTP/2.
    http2: bool | None = None
    #: None leaves it out of the catalogue.
    listing: Listing | None = None
    #: It is the catalogue, which the relay answers itself.
    catalogue: bool | None = None
    unsupported: str | None = None


@dataclass(frozen=True, slots=True)
class Caller:
    """The identity of the addresses whose longest match is ``prefix``."""

    prefix: str
    project_id: str | None = None
    port_id: str | None = None
    instance_id: str | None = None
    #: The MACs that may send from it; empty means any.
    macs: tuple[str, ...] = ()
    #: The identity may yet be completed, so a refusal is not final.
    provisional: bool = False
    #: Only channels whose ``identity`` is holder use it, in place of any other
    #: entry for the same prefix.
    holder: bool | None = None


@codec.message("Network")
class Network:
    """A network and all of its known callers."""

    id: str
    callers: tuple[Caller, ...] = ()
    unsupported: str | None = None
    #: Its owner. None from the first release's agent or conductor.
    project_id: str | None = None


@dataclass(frozen=True, slots=True)
class Target:
    """An address of a Neutron port, which tunnels may lead to."""

    port_id: str
    address: str
    project_id: str | None = None
    instance_id: str | None = None
    #: The MACs that may answer; empty means any. They keep a plan that is out
    #: of date from leading to the address's next holder.
    macs: tuple[str, ...] = ()
    #: None means the channel's.
    ports: tuple[int, ...] | None = None


@codec.message("Binding")
class Binding:
    """Opens a channel on a network. Both are fixed for the binding's life."""

    id: str
    channel_id: str
    network_id: str
    #: Only these ports may call. None means all; empty means none.
    port_ids: tuple[str, ...] | None = None
    #: Only these sources may call. None means all; empty means none.
    source_cidrs: tuple[str, ...] | None = None
    #: Where a delegated channel's connections may have been led. The relay
    #: only keeps this, as long as it keeps them, for any agent to read back.
    backend_cidrs: tuple[str, ...] | None = None
    #: All that this host may dial for an inbound channel, within ``port_ids``.
    targets: tuple[Target, ...] | None = None
    unsupported: str | None = None


@dataclass(frozen=True, slots=True)
class Dial:
    """Where in a site connections to guests start."""

    #: It must be local there. Only targets of its family are dialled.
    source: str
    #: The index of the device on the guests' network; 0 lets routes choose.
    device: int = 0


@codec.message("Listener")
class Listener:
    """Names a listening socket. The relay does not interpret ``tag``."""

    tag: str
    binding_id: str
    #: Makes it a *dialer*, the only kind that an inbound binding takes: the
    #: sockets of ``socket_options.dial_sockets``, from inside one site.
    dial: Dial | None = None
    #: A unix listener for health checks. It carries no traffic, and answers
    #: ``port_backends.PROBE_ANSWER`` if the backend accepts a connection.
    probe: bool | None = None
    #: A network's TCP listeners with the same group share an address and a
    #: port. Whichever accepts a connection, the name in it picks the binding.
    group: str | None = None
    unsupported: str | None = None

    @property
    def descriptors(self) -> int:
        return 1 if self.dial is None else DIALER_DESCRIPTORS


@codec.message("Change", strict=True)
class RelayUpdate:
    """Records to add or replace, by id, and ids to remove.

    Removals come first, and cascade: from a channel or a network to its
    bindings, from a binding to its listeners, and from a listener to its
    connections. Replacing a record by its equal, or removing one that is
    absent, does nothing.
    """

    channels: tuple[Channel, ...] = ()
    networks: tuple[Network, ...] = ()
    bindings: tuple[Binding, ...] = ()
    removed_channels: tuple[str, ...] = ()
    removed_networks: tuple[str, ...] = ()
    removed_bindings: tuple[str, ...] = ()
    removed_listeners: tuple[str, ...] = ()


@codec.message("Done")
class UpdateApplied:
    """Answers ``RelayUpdate``."""

    #: The ids that were removed instead, each with the unsupported term.
    closed: dict[str, str] = field(default_factory=dict)


@codec.message("Listen", strict=True)
class AddListeners:
    """New listeners, with the descriptors of each in order."""

    listeners: tuple[Listener, ...]


@codec.message("Listening")
class ListenersAdded:
    """Answers ``AddListeners``, with the reason for each refused tag."""

    failures: dict[str, str] = field(default_factory=dict)


@codec.message("TunnelListener", strict=True)
class SetTunnelListener:
    """Sets the host's key, and with a descriptor its tunnel listener too."""

    #: None closes the listener. Open tunnels go on.
    key: bytes | None = field(repr=False)


@codec.message("GetHoldings")
class GetState:
    """Asks for ``RelayState``."""


@codec.message("Holdings")
class RelayState:
    """What the relay serves now, for an agent to adopt."""

    pid: int
    channel_ids: tuple[str, ...] = ()
    network_ids: tuple[str, ...] = ()
    bindings: tuple[Binding, ...] = ()
    listeners: tuple[Listener, ...] = ()
    #: Tells one whose bindings were all removed from one that is new.
    had_bindings: bool = False
    #: Where the tunnel listener is, if there is one.
    tunnel_address: str | None = None
    tunnel_port: int | None = None


@codec.message("Subscribe")
class Subscribe:
    """Turns a connection into a stream of ``RefreshRequest``."""

    #: Send the other events too, which the first release's agent cannot read.
    abandoned: bool | None = None


@codec.message("Done")
class Subscribed:
    """Answers ``Subscribe`` with the terms that this relay knows."""

    capabilities: tuple[str, ...] | None = None


@codec.message("NewsWanted")
class RefreshRequest:
    """Asks the agent to reload a network.

    One of its callers or targets is unknown, or a tunnel to a port backend on
    it failed. In the last case this host may not serve the network.
    """

    network_id: str
    #: When it was asked, on the host's monotonic clock.
    asked_at: float


@codec.message("Abandoned")
class Abandoned:
    """HTTP connections whose guests have gone, and that HAProxy still holds.

    It may be lost. A connection is named again for as long as it is held.
    """

    #: As in their PROXY headers.
    names: tuple[str, ...]


@codec.message("HalfClosed")
class HalfClosed:
    """Reused HTTP connections whose guests sent a FIN, and may have gone.

    It asks for ``Unanswered``. Either may be lost, and neither is repeated.
    """

    #: How much the relay has read from HAProxy, by the connection's name.
    bytes_read: dict[str, int]


@codec.message("Unanswered")
class Unanswered:
    """Those of ``HalfClosed`` on which HAProxy has begun no answer."""

    bytes_read: dict[str, int]


@codec.message("EndRequests")
class EndRequests:
    """Those of ``Abandoned`` whose whole request has left for a port backend.

    The relay holds that backend's connection, so only it can end them.
    """

    names: tuple[str, ...]


#: What the agent says of HTTP guests that have gone, or may have.
DepartureReply = Unanswered | EndRequests
Event = RefreshRequest | Abandoned | HalfClosed
EVENTS: tuple[type[Event], ...] = (RefreshRequest, Abandoned, HalfClosed)


@codec.message("NewsDelivered")
class RefreshDone:
    """The network's callers were reloaded after ``request`` was made."""

    request: RefreshRequest


@dataclass(slots=True)
class Usage:
    """Traffic counters, which only grow, and the two ``open_`` gauges.

    They survive an upgrade. A crash loses what was not yet reported.
    """

    open_connections: int = 0
    open_flows: int = 0
    connections: int = 0
    flows: int = 0
    bytes_from_guests: int = 0
    bytes_to_guests: int = 0
    datagrams_from_guests: int = 0
    datagrams_to_guests: int = 0
    #: Connections and datagrams turned away, by ``reasons.Reason``.
    refused: dict[str, int] = field(default_factory=dict)
    #: Connections and flows that ended, by ``reasons.Reason``.
    ended: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Observed:
    """How a backend has fared. Times are on the host's monotonic clock.

    Failures are left out once an answer has followed them.
    """

    answered_at: float | None = None
    #: Its latest failure, if it has lately failed on every port.
    down_at: float | None = None
    #: When it lately failed each binding's guests, on any port.
    failed_at: dict[str, float] = field(default_factory=dict)
    #: Its latest failure of any kind, however old.
    doubted_at: float | None = None
    #: Both are false with no health check, and until that has a result.
    check_passes: bool = False
    check_fails: bool = False


@dataclass(frozen=True, slots=True)
class BackendHealth:
    """What this host has seen of one backend of a tcp or udp channel."""

    channel_id: str
    address: str
    port: int | None
    healthy: bool
    #: Why it is not healthy.
    detail: str = ""
    observed: Observed | None = None
    #: Tells apart port backends that have the same address.
    port_id: str | None = None


@dataclass(frozen=True, slots=True)
class Dialled:
    """How an inbound binding's targets fared when each was last dialled."""

    #: How many accepted the connection, and when the last one did.
    answering: int = 0
    answered_at: float | None = None
    #: How many did not, within ``FAILURE_SECONDS``, and when the last failed.
    failing: int = 0
    failed_at: float | None = None
    #: Those of the failing that were silent, as behind a security group.
    silent: int = 0


@codec.message("GetCounters")
class GetCounters:
    """Asks for ``Counters``."""

    #: The ``taken_at`` of earlier counters, to allow a ``partial`` answer.
    since: float | None = None
    #: Any number of ``UsagePage`` may come first. Older relays ignore this.
    paged: bool | None = None


@codec.message("UsagePage")
class UsagePage:
    """More ``bindings`` of the ``Counters`` that follow it."""

    bindings: dict[str, Usage]


@codec.message("Counters")
class Counters:
    """Usage and health. Bindings that were never dialled are left out."""

    bindings: dict[str, Usage] = field(default_factory=dict)
    #: Includes what the channel's former bindings carried.
    channels: dict[str, Usage] = field(default_factory=dict)
    backends: tuple[BackendHealth, ...] = ()
    buffered_bytes: int = 0
    access_records_dropped: int = 0
    worker_restarts: int = 0
    #: On the host's monotonic clock.
    taken_at: float = 0.0
    #: Lists only the bindings that may have changed after ``since``.
    partial: bool = False
    #: The bindings that refuse guests for their identity. None from the first
    #: release, which has no ``observed`` either.
    refusing: tuple[str, ...] | None = None
    #: By inbound binding, for those that have dialled. Never partial.
    dialled: dict[str, Dialled] | None = None
    #: By ``reasons.TunnelRefusal``.
    tunnels_refused: dict[str, int] | None = None
