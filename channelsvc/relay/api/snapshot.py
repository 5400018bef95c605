"""The messages by which a running relay hands over to a new one.

The two may be of different releases, so the rules in ``messages`` apply.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
import itertools
from typing import Literal, TypeVar

from channelsvc.host import codec
from channelsvc.relay.api import messages
from channelsvc.relay.api.reasons import Reason

StreamState = Literal["reading", "blocked", "discarding", "finished"]


@codec.message("TakeOver")
class TakeOver:
    """A new relay asks for everything, and lists the terms that it knows."""

    capabilities: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class HalfStream:
    """One direction of an open connection."""

    state: StreamState
    pending: bytes
    bytes_read: int = field(metadata={"wire": "carried"})
    unwritable: bool = field(metadata={"wire": "deaf"})


@codec.message("Tunnel")
class Tunnel:
    """What a good ticket asks for. The supervisor tells a worker so, too."""

    #: These are a ``ticket.Target``.
    scope_id: str
    network_id: str
    port_id: str
    address: str
    port: int
    instance_id: str
    #: A ``ticket.Caller``.
    caller: tuple[str, ...]
    #: The proxy, or the other host.
    source: str
    source_port: int


@dataclass(frozen=True, slots=True)
class Handshake:
    """A connection to the tunnel listener that no worker has yet."""

    source: str
    source_port: int
    started_at: float
    greeting: bytes
    received: bytes


@codec.message("Handshakes", strict=True)
class Handshakes:
    """A batch, with one descriptor for each."""

    handshakes: tuple[Handshake, ...]


@codec.message("Session")
class Session:
    """A connection or a flow."""

    #: The tag of its listener.
    tag: str
    #: How many of the message's descriptors are its own: a connection's
    #: guest socket, then the upstream socket, then a flow's previous ones.
    descriptors: int
    source: str
    source_port: int
    destination: str
    started_at: float
    active_at: float
    pending: bool = field(metadata={"wire": "held"})
    mac: bytes | None
    #: Project, port and instance.
    identity: tuple[str, ...]
    refusal: Reason | None
    backend: messages.Backend | None
    #: A connection that is open: the guest's side, then the upstream's.
    sides: tuple[HalfStream, ...] = ()
    large_buffers: bool = False
    #: A flow: the device that it came by, its bytes each way, and the
    #: datagrams that wait while its caller is pending.
    scope: int = 0
    bytes_from_guest: int = 0
    bytes_to_guest: int = 0
    datagrams: tuple[bytes, ...] = ()
    #: True if the backend was sent the ids, though the channel no longer
    #: sends them.
    ids_sent: bool | None = None
    #: True if the guest was sent the first byte of an answer that HAProxy has
    #: yet to begin. A relay that would repeat that byte resets instead.
    early_byte: bool | None = None
    #: An inbound connection, whose tag is a dialer's. Its tunnel is the
    #: upstream socket, or its only one while it has no ``sides``.
    tunnel: Tunnel | None = None
    #: From HAProxy to a port backend: the name of the guest's connection.
    on_behalf_of: str | None = None
    #: It ends when its channel loses one of these.
    hostnames: tuple[str, ...] | None = None
    unsupported: str | None = None


@codec.message("Sessions", strict=True)
class Sessions:
    """A batch, with the descriptors of each in order."""

    sessions: tuple[Session, ...]


#: Sessions, and their descriptors.
Batch = tuple[Sessions, list[int]]


@codec.message("Deeds")
class HandoverComplete:
    """The last message. The pid file and the control socket go with it."""

    counters: messages.Counters


Owner = TypeVar("Owner", Session, messages.Listener)


def pair(
    owners: Iterable[Owner], descriptors: Iterable[int]
) -> Iterator[tuple[Owner, list[int]]]:
    """Yield each session or listener of a batch with its own descriptors."""
    remaining = iter(descriptors)
    for owner in owners:
        yield owner, list(itertools.islice(remaining, owner.descriptors))
