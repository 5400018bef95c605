"""What one relay says to the next when it is upgraded in place.

Two releases meet here, so ``protocol``'s rules for changes apply.
"""

from dataclasses import dataclass

from channelsvc.host import codec
from channelsvc.relay.api import messages
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker.tcp import half_stream


@codec.message("TakeOver")
class TakeOver:
    """A new relay, its workers running, asks for everything."""


@dataclass(frozen=True, slots=True)
class HalfStream:
    state: half_stream.State
    pending: bytes
    carried: int
    deaf: bool


@codec.message("Session")
class Session:
    """A connection or a flow."""

    #: The tag of its listener.
    tag: str
    #: How many of the message's descriptors are its own: a connection's
    #: guest socket, then the upstream socket, then a flow's former ones.
    descriptors: int
    source: str
    source_port: int
    destination: str
    started_at: float
    active_at: float
    held: bool
    mac: bytes | None
    #: Project, port and instance.
    identity: tuple[str, ...]
    refusal: Reason | None
    backend: messages.Backend | None
    #: A connection that is open: the guest's side, then the upstream's.
    sides: tuple[HalfStream, ...] = ()
    large_buffers: bool = False
    #: A flow: the device that it came by, its bytes each way, and the
    #: datagrams that it keeps while it is held.
    scope: int = 0
    bytes_from_guest: int = 0
    bytes_to_guest: int = 0
    datagrams: tuple[bytes, ...] = ()


@codec.message("Sessions")
class Sessions:
    """A batch, with the descriptors of each in order."""

    sessions: tuple[Session, ...]


@codec.message("Deeds")
class HandoverComplete:
    """The last message. The lock and the control socket travel with it."""

    counters: messages.Counters
