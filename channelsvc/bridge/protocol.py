"""The messages between the agent and the bridge.

The two are upgraded separately, under the rules of ``host.codec``. The bridge
lists what it understands, and a guest that needs more is not served.
"""

from dataclasses import dataclass, field, replace
import functools
import pathlib
from typing import Literal

from channelsvc.host import codec

#: The bridge's directory under ``state_path``, and the files in it.
DIRECTORY = "bridge"
CONTROL_SOCKET = "control.sock"
GUESTS_SOCKET = "guests.sock"
PID_FILE = "bridge.pid"

#: The faults that a diagnosis names, for a channel whose guests may call.
REPORTED_FAULTS = frozenset(
    {
        "topic_from_guest",
        "method_from_guest",
        "pinned_argument",
        "unanswered",
        "answer_too_large",
        "too_many_calls",
    }
)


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
    #: None means those that ``context_keys`` names.
    guest_context_keys: tuple[str, ...] | None = None
    #: These two are None when empty, so that an older bridge can serve.
    guest_calls: dict[str, tuple[str, ...]] | None = None
    #: The values are this guest's own, filled in.
    pinned_arguments: dict[str, str] | None = None


@codec.message("Guest")
class Guest:
    """One instance on one binding, as the bridge should serve it."""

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
    #: No other guest has this topic, so it also gets messages that name no
    #: server.
    owns_topic: bool = False
    network_id: str | None = None
    #: Whose usage its link's traffic is. The relay counts a network link's.
    project_id: str | None = None
    #: Set by the reader, if the sender used something that it does not know.
    unsupported: str | None = None

    @property
    def key(self) -> str:
        return f"{self.binding_id}/{self.link or 'queues'}/{self.instance_id}"


@codec.message("Change", strict=True)
class BridgeUpdate:
    """Guests to add or replace, and the keys of guests to remove first."""

    guests: tuple[Guest, ...] = ()
    removed: tuple[str, ...] = ()


@codec.message("Attach", strict=True)
class Attach:
    """Gives a guest its link, in place of any that it has.

    One descriptor travels with it: a connected socket for virtio-serial, a
    listening socket, or the writing end of a pipe.
    """

    key: str


@codec.message("GetState")
class GetState:
    """Asks for ``State``."""


@dataclass(frozen=True, slots=True)
class GuestState:
    """How far the bridge has got with one guest."""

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
    #: The ``REPORTED_FAULTS`` that it has had in the last minute.
    recent_faults: tuple[str, ...] = ()
    #: A driver in the guest has a session. The first release does not say.
    connected: bool = False


@dataclass(frozen=True, slots=True)
class BusState:
    connected: bool
    exchanges: tuple[str, ...]


@codec.message("State")
class State:
    """What the bridge serves now, and has counted since it started."""

    pid: int
    guests: dict[str, GuestState] = field(default_factory=dict)
    buses: dict[str, BusState] = field(default_factory=dict)
    #: By channel, then by kind of message.
    messages: dict[str, dict[str, int]] = field(default_factory=dict)
    #: By channel, then by reason.
    faults: dict[str, dict[str, int]] = field(default_factory=dict)
    #: Its ``CAPABILITIES``. The first release sends none.
    capabilities: tuple[str, ...] | None = None
    #: Tells one whose guests were all removed from one that is new.
    had_guests: bool = False

    def recent_faults(self, binding_id: str) -> set[str]:
        """Return those of a binding's guests."""
        return {
            reason
            for key, guest in self.guests.items()
            if key.startswith(f"{binding_id}/")
            for reason in guest.recent_faults
        }

    def adapt(self, guest: Guest) -> Guest:
        """Leave out what this bridge does not know, and can do without."""
        if "Guest.project_id" in _missing(self.capabilities):
            return replace(guest, project_id=None)
        return guest

    def can_enforce(self, guest: Guest) -> bool:
        """Tell whether this bridge knows every setting that a guest has."""
        missing = _missing(self.capabilities)
        return not missing or missing.isdisjoint(
            codec.terms_used(self.adapt(guest))
        )


#: Each field and ``Literal`` value of an update that this release knows.
CAPABILITIES = tuple(codec.terms([BridgeUpdate]))


@functools.lru_cache(maxsize=1)
def _missing(capabilities: tuple[str, ...] | None) -> set[str]:
    first_release = pathlib.Path(__file__).with_name("first_release.txt")
    known = capabilities or first_release.read_text().split()
    return set(CAPABILITIES).difference(known)
