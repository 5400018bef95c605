"""What the agent and the bridge say to each other.

It travels as the relay's protocol does, under the same rule: a reader
ignores fields that it does not know, and a new field needs a default.
"""

from dataclasses import dataclass, field
from typing import Literal

#: The bridge's directory under ``state_path``, and the files in it.
DIRECTORY = "bridge"
CONTROL_SOCKET = "control.sock"
GUESTS_SOCKET = "guests.sock"
PID_FILE = "bridge.pid"


@dataclass(frozen=True, slots=True)
class Policy:
    """What may pass; see ``model.rpc.RpcSettings``."""

    casts: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()
    guest_casts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    context_keys: tuple[str, ...] = ()
    #: None means the bridge's default.
    rate: int | None = None
    bytes_per_second: int | None = None


@dataclass(frozen=True, slots=True)
class Guest:
    """One instance on one binding."""

    binding_id: str
    channel_id: str
    instance_id: str
    #: None for a server that is elsewhere: only its queues are kept.
    link: Literal["virtio_serial", "unix", "pipe", "network"] | None
    bus: str
    exchange: str
    topic: str
    policy: Policy
    #: The names that it answers to as ``Target(topic, server=NAME)``.
    servers: tuple[str, ...] = ()
    #: The topic is its alone, so it gets what names no server too.
    owns_topic: bool = False
    network_id: str | None = None

    @property
    def key(self) -> str:
        return f"{self.binding_id}/{self.link or 'queues'}/{self.instance_id}"


@dataclass(frozen=True, slots=True)
class Change:
    """Guests to add or replace, and the keys of guests to remove first."""

    guests: tuple[Guest, ...] = ()
    removed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Attach:
    """Gives a guest its link, in place of any that it has.

    One descriptor travels with it: a connected socket for virtio-serial, a
    listening socket, or the writing end of a pipe.
    """

    key: str


@dataclass(frozen=True, slots=True)
class GetState:
    """Asks for ``State``."""


@dataclass(frozen=True, slots=True)
class GuestState:
    #: Its queues exist, so casts wait for it.
    queued: bool = False
    #: The broker will not declare them.
    refused: bool = False
    #: The bridge holds the descriptor of its link.
    attached: bool = False
    #: An RPC server in the guest is taking messages.
    listening: bool = False
    #: Its queues wait for the service to declare its exchange.
    awaits_exchange: bool = False


@dataclass(frozen=True, slots=True)
class BusState:
    connected: bool
    exchanges: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class State:
    """What the bridge serves now, and has counted since it started."""

    pid: int
    guests: dict[str, GuestState] = field(default_factory=dict)
    buses: dict[str, BusState] = field(default_factory=dict)
    #: By channel, then by kind of message.
    messages: dict[str, dict[str, int]] = field(default_factory=dict)
    #: By channel, then by reason.
    faults: dict[str, dict[str, int]] = field(default_factory=dict)
