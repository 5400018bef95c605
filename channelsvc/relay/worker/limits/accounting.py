"""Allowances of guests and networks, and their share of the host."""

from dataclasses import dataclass
import resource
from typing import Self

from channelsvc.host.token_bucket import TokenBucket
from channelsvc.relay.api import messages
from channelsvc.relay.settings import Settings

#: Seconds' worth of a bandwidth limit that may be used at once.
BANDWIDTH_BURST = 0.25


@dataclass(frozen=True, slots=True)
class InForce:
    """A channel's limits, with this host's defaults in the gaps."""

    per_guest: int
    per_network: int
    #: What one of each costs in a bucket.
    connection_cost: float
    datagram_cost: float
    bytes_per_second: int | None

    @classmethod
    def of(cls, channel: messages.Channel, settings: Settings) -> Self:
        limits = channel.limits
        rate = limits.rate_per_guest
        # For HTTP it counts requests, which HAProxy does.
        connection_rate = rate or settings.connection_rate_per_guest
        if channel.protocol == "http":
            connection_rate = max(
                connection_rate, settings.connection_rate_per_guest
            )
        return cls(
            limits.connections_per_guest or settings.connections_per_guest,
            limits.connections_per_network
            or max(
                settings.connections_per_network,
                2 * (limits.connections_per_guest or 0),
            ),
            1 / connection_rate,
            1 / (rate or settings.datagram_rate_per_guest),
            limits.bytes_per_second_per_guest,
        )


class Allowance:
    """What one guest is using of one binding."""

    __slots__ = (
        "arrivals",
        "bandwidth",
        "connections",
        "datagrams",
        "flows",
        "large_buffers",
        "refusals",
    )

    def __init__(self) -> None:
        self.connections = 0
        #: Oldest first.
        self.flows: dict[object, None] = {}
        #: Connections that HAProxy is answering with a 403 or a 503.
        self.refusals = 0
        self.large_buffers = 0
        self.arrivals = TokenBucket()
        self.datagrams = TokenBucket()
        #: To the guest, and from it.
        self.bandwidth = (TokenBucket(), TokenBucket())

    def occupied(self) -> bool:
        return bool(self.connections or self.flows or self.refusals)

    def full_at(self) -> float:
        buckets = (self.arrivals, self.datagrams, *self.bandwidth)
        return max(bucket.full_at for bucket in buckets)


def spare_descriptors() -> int:
    """Return how many a process may use and still do its own work."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return limit - min(512, limit // 4)


class Ceiling:
    """Shares out descriptors or flows so that some are always left.

    Nobody may hold more than a multiple of what is still free. So a guest
    stops at 4/5 of them and a network at 8/9, and the next at as much of the
    rest, with no need to know how many will come.
    """

    def __init__(self, capacity: int) -> None:
        self.free = capacity
        self._held: dict[str, int] = {}

    def has_room(self, network: str, guest: str, count: int) -> bool:
        free = self.free - count
        return (
            self._held.get(guest, 0) <= 4 * free
            and self._held.get(network, 0) <= 8 * free
        )

    def charge(self, network: str, guest: str, count: int) -> None:
        """Take some, or with a negative count give them back."""
        self.free -= count
        held = self._held
        for holder in (network, guest):
            if total := held.get(holder, 0) + count:
                held[holder] = total
            else:
                del held[holder]
