"""Choosing among a channel's backends. No I/O."""

import hashlib
import math
from typing import NamedTuple

from channelsvc.relay.api import messages
from channelsvc.relay.api.messages import Backend
from channelsvc.relay.worker.upstream.observations import Observations, Service

#: Seconds for which a backend is avoided after a failure on a port.
AVOID_SECONDS = 10
#: Seconds for which it is reported, unless a success follows.
REPORT_SECONDS = 60


class Failure(NamedTuple):
    at: float
    detail: str


class Member:
    """A backend, and what this worker has seen of it."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        #: Why its health check fails.
        self.health_error: str | None = None
        #: Kept by service, or a guest that dials a port on which nothing
        #: listens could take the backend away from everybody.
        self.failures: dict[Service, Failure] = {}
        self.observed = Observations()
        self.credit = 0
        #: For a port backend: the scope of its tickets, when a failed tunnel
        #: last led to a refresh, and the hosts that failed, latest last.
        self.scope_id = ""
        self.refreshed_at = -math.inf
        self._demoted: list[tuple[str, int]] = []

    def address(self, port: int) -> tuple[str, int]:
        return self.backend.address, self.backend.port or port

    def routes(self, port: int) -> list[messages.Route]:
        """Return the ways to a port backend; hosts that failed come last."""
        ranks = {host: rank for rank, host in enumerate(self._demoted)}
        wanted = self.backend.port or port
        return sorted(
            (x for x in self.backend.routes or () if x.guest_port == wanted),
            key=lambda route: ranks.get((route.address, route.port), -1),
        )

    def demote(self, route: messages.Route) -> None:
        host = route.address, route.port
        others = {(x.address, x.port) for x in self.backend.routes or ()}
        others.discard(host)
        self._demoted = [*(x for x in self._demoted if x in others), host]

    def peers(self, port: int) -> list[tuple[str, int]]:
        """Return what this host may connect to, to reach the backend."""
        if self.backend.port_id is None:
            return [self.address(port)]
        return [(route.address, route.port) for route in self.routes(port)]

    def usable(self, service: Service, now: float) -> bool:
        return not (self.health_error or self.avoided(service, now))

    def avoided(self, service: Service, now: float) -> bool:
        failure = self.failures.get(service)
        return failure is not None and now < failure.at + AVOID_SECONDS

    def last_error(self, now: float) -> str:
        recent = (
            f"{transport} port {self.backend.port or port}: {failure.detail}"
            for (transport, port), failure in self.failures.items()
            if now < failure.at + REPORT_SECONDS
        )
        return self.health_error or next(recent, "")

    def affinity(self, guest: str) -> float:
        """Return a guest's weighted rendezvous hash, the same on every host.

        Adding or removing a backend moves only the guests that it must.
        """
        backend = self.backend
        text = f"{guest}|{backend.address}|{backend.port}"
        if backend.port_id:
            text += f"|{backend.port_id}"
        digest = hashlib.blake2b(text.encode(), digest_size=6).digest()
        uniform = (int.from_bytes(digest) + 0.5) / 2**48
        return backend.weight / -math.log(uniform)


class BackendPool:
    """The backends of one channel."""

    def __init__(self) -> None:
        self.members: list[Member] = []
        #: Those that may get new connections.
        self.undrained: list[Member] = []
        self._by_source = False

    def configure(self, channel: messages.Channel) -> None:
        """Take new settings, and keep what is known of unchanged backends."""
        self._by_source = channel.balance == "source"
        members = [self.member(each) for each in channel.backends]
        pairs = list(zip(members, channel.backends, strict=True))
        # Two names may share an address, and so a member. The undrained one
        # goes last, and so keeps it in use.
        for member, backend in sorted(pairs, key=lambda x: not x[1].drain):
            member.backend = backend
            member.scope_id = channel.backend_of or channel.id
        self.members = members
        self.undrained = [member for member, x in pairs if not x.drain]

    def member(self, backend: Backend) -> Member:
        """Return the member at a backend's address, or else a detached one."""
        for member in self.members:
            if member.backend.key == backend.key:
                return member
        return Member(backend)

    def all_unhealthy(self) -> bool:
        """Tell whether every health check fails, so that they are no guide.

        They use TCP, on which the backends of a UDP channel may not listen.
        """
        return all(member.health_error for member in self.undrained)

    def order(self, guest: str, service: Service, now: float) -> list[Member]:
        """Return the members to try, best first.

        Those believed dead come last, not never: the belief may be stale.
        """
        if len(self.undrained) < 2:
            return list(self.undrained)
        ranks = {
            member: (not member.usable(service, now), member.backend.backup)
            for member in self.undrained
        }
        if self._by_source:
            return sorted(
                ranks, key=lambda each: (ranks[each], -each.affinity(guest))
            )
        # Smooth weighted round robin among the best rank.
        best = min(ranks.values())
        candidates = [member for member in ranks if ranks[member] == best]
        for member in candidates:
            member.credit += member.backend.weight
        order = sorted(ranks, key=lambda each: (ranks[each], -each.credit))
        order[0].credit -= sum(member.backend.weight for member in candidates)
        return order
