"""Limits on each guest and network, and their shares of a worker."""

from dataclasses import dataclass, field
import resource
from typing import Protocol

from channelsvc.host.token_bucket import TokenBucket
from channelsvc.relay.api import messages
from channelsvc.relay.settings import Settings

#: Seconds' worth of a bandwidth limit that may be used at once.
BANDWIDTH_BURST = 0.25
#: How many TLS handshakes HAProxy makes for one guest on one binding.
HANDSHAKES_PER_SECOND = 200
NO_DESCRIPTORS = "the relay is out of file descriptors"
NO_LISTENERS = (
    "the network or its project has its full share of this host's listeners; "
    "bind fewer ports, or have an admin raise [relay] max_descriptors"
)


class EffectiveLimits:
    """A channel's limits, with this host's defaults for those not set."""

    def __init__(self, channel: messages.Channel, defaults: Settings) -> None:
        limits = channel.limits
        per_guest, rate = limits.connections_per_guest, limits.rate_per_guest
        self.per_guest = per_guest or defaults.connections_per_guest
        self.per_network = limits.connections_per_network or max(
            defaults.connections_per_network, 2 * (per_guest or 0)
        )
        self.bytes_per_second = limits.bytes_per_second_per_guest
        opening = rate or defaults.connection_rate_per_guest
        if channel.protocol == "http":  # Its rate counts requests, in HAProxy.
            opening = max(opening, defaults.connection_rate_per_guest)
            if channel.tls:
                opening = min(opening, HANDSHAKES_PER_SECOND)
        #: What one connection or datagram costs in a token bucket.
        self.connection_cost = 1 / opening
        self.datagram_cost = 1 / (rate or defaults.datagram_rate_per_guest)


class Active(Protocol):
    active_at: float


@dataclass(slots=True)
class GuestLimiter:
    """One guest's open sessions and token buckets on one binding."""

    connections: int = 0
    flows: dict[Active, None] = field(default_factory=dict)
    #: The flows as last sorted, idlest last, each with its time then.
    _sorted: list[tuple[float, Active]] | None = None
    #: Connections that HAProxy is answering with a 403 or a 503.
    refusals: int = 0
    large_buffers: int = 0
    new_sessions: TokenBucket = field(default_factory=TokenBucket)
    datagrams: TokenBucket = field(default_factory=TokenBucket)
    #: What is searched for a name, on a port that is shared.
    searched: TokenBucket = field(default_factory=TokenBucket)
    #: To the guest, and from it.
    bandwidth: tuple[TokenBucket, TokenBucket] = field(
        default_factory=lambda: (TokenBucket(), TokenBucket())
    )

    def in_use(self) -> bool:
        return bool(self.connections or self.flows or self.refusals)

    def idlest_flow(self) -> Active:
        """Return the flow that has been quiet for longest, to be closed.

        Keeping them in order would cost every datagram. A sorted list stays
        right for those that have not been used since, so it is seldom made.
        """
        while True:
            if not self._sorted:
                times = ((each.active_at, each) for each in self.flows)
                self._sorted = sorted(times, key=lambda pair: pair[0])[::-1]
            active_at, flow = self._sorted.pop()
            if flow in self.flows and flow.active_at == active_at:
                return flow

    def full_at(self) -> float:
        buckets = self.new_sessions, self.datagrams, self.searched
        return max(each.full_at for each in (*buckets, *self.bandwidth))


def spare_descriptors() -> int:
    """Return the descriptor limit, less a reserve for the process itself."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return limit - min(512, limit // 4)


class Ceiling:
    """Shares out a resource, such as descriptors, so that some is always left.

    Nobody may use more than a multiple of what is still free. A guest stops at
    4/5 of it and its ``share``, as a rule its project, at 8/9. The next stops
    at that part of the rest, so there is no need to know how many will come.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = self.free = capacity
        self._used: dict[str, int] = {}

    def resize(self, capacity: int) -> None:
        self.free += capacity - self.capacity
        self.capacity = capacity

    def used(self, owner: str) -> int:
        return self._used.get(owner, 0)

    def has_room(self, share: str, guest: str, count: int) -> bool:
        free = self.free - count
        return (
            self._used.get(guest, 0) <= 4 * free
            and self._used.get(share, 0) <= 8 * free
        )

    def charge(self, share: str, guest: str, count: int) -> None:
        """Take some, or with a negative count give them back."""
        self.free -= count
        used = self._used
        for owner in (share, guest):
            if total := used.get(owner, 0) + count:
                used[owner] = total
            else:
                del used[owner]
