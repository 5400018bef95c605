"""The messages between the agent and the relay.

The two are upgraded separately. A new setting must default to None, so that
``capabilities`` can tell whether it is in use. Changing a wire name or a
field's type needs a new ``framing.VERSION``.
"""

from dataclasses import dataclass, field
from typing import Literal

from channelsvc.host import codec

#: The relay's directory under ``state_path``, and the files in it.
DIRECTORY = "relay"
CONTROL_SOCKET = "control.sock"
PID_FILE = "relay.pid"
#: A symbolic link beside HAProxy's socket, whose target is the number of
#: connections that it can hold. Any user can read one, and it needs no block.
HAPROXY_MAXCONN = "maxconn"

#: Seconds for which a failure or a refusal counts, unless it is put right.
FAILURE_SECONDS = 60

Requirement = Literal["network", "project", "port", "instance"]


@dataclass(frozen=True, slots=True)
class Backend:
    """One server. ``address`` is literal: the relay resolves no names."""

    address: str
    #: None means the port that the guest dialled.
    port: int | None = None
    weight: int = 1
    backup: bool = False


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
    interval: float = 10
    #: The Host of an http probe, for each of the channel's backends in turn.
    #: None means their addresses.
    hosts: tuple[str, ...] | None = None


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


@codec.message("Network")
class Network:
    """A network and all of its known callers."""

    id: str
    callers: tuple[Caller, ...] = ()
    unsupported: str | None = None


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
    unsupported: str | None = None


@codec.message("Listener")
class Listener:
    """Names a listening socket. The relay does not interpret ``tag``."""

    tag: str
    binding_id: str
    unsupported: str | None = None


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
    """New listeners. One descriptor for each travels with the message."""

    listeners: tuple[Listener, ...]


@codec.message("Listening")
class ListenersAdded:
    """Answers ``AddListeners``, with the reason for each refused tag."""

    failures: dict[str, str] = field(default_factory=dict)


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


@codec.message("Subscribe")
class Subscribe:
    """Turns a connection into a stream of ``RefreshRequest``."""

    #: Send ``Abandoned`` too, which the first release's agent cannot read.
    abandoned: bool | None = None


@codec.message("Done")
class Subscribed:
    """Answers ``Subscribe`` with the terms that this relay knows."""

    capabilities: tuple[str, ...] | None = None


@codec.message("NewsWanted")
class RefreshRequest:
    """Asks the agent to reload a network's callers, since one is unknown."""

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


Event = RefreshRequest | Abandoned
EVENTS: tuple[type[Event], ...] = (RefreshRequest, Abandoned)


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


@codec.message("GetCounters")
class GetCounters:
    """Asks for ``Counters``."""

    #: The ``taken_at`` of earlier counters, to allow a ``partial`` answer.
    since: float | None = None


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
    taken_at: float = 0
    #: Lists only the bindings that may have changed after ``since``.
    partial: bool = False
    #: The bindings that refuse guests for their identity. None from the first
    #: release, which has no ``observed`` either.
    refusing: tuple[str, ...] | None = None
