"""When a backend last answered or failed, for operating statuses. No I/O."""

import math
from typing import Any

from channelsvc.relay.api import messages

#: A backend that has replied before is silent once this many datagrams, the
#: first of them this many seconds old, have had no reply.
SILENT_DATAGRAMS = 3
SILENT_SECONDS = 5
#: An ICMP error may take this long: an unanswered ARP request takes 3 s.
ICMP_SECONDS = 5

#: A transport, and the port that the guest dialled.
Service = tuple[str, int]


def services(
    channel: messages.Channel, backend: messages.Backend
) -> list[set[Service]]:
    """Group what guests may dial by the backend's socket that it leads to."""
    ports = (
        [channel.ports] if backend.port else [(x,) for x in channel.ports]
    ) or [()]
    return [
        {(transport, port) for port in group}
        for transport in ("tcp", "udp")
        if transport in channel.protocol
        for group in ports
    ]


class Observations:
    """One worker's experience of one backend, since it last answered."""

    def __init__(self) -> None:
        self.answered_at: float | None = None
        #: Its health check has passed since the checks began.
        self.checked = False
        self._doubted_at: float | None = None
        self._failed_services: dict[Service, float] = {}
        self._failed_bindings: dict[tuple[str, str], float] = {}
        #: The UDP ports from which it has ever replied.
        self._replying: set[int] = set()
        #: By binding: datagrams with no reply, and the first and last's times.
        self._unanswered: dict[str, tuple[int, float, float]] = {}
        #: When the first datagram since the last ICMP error was sent.
        self._accepting_since: float | None = None

    def answered(self, now: float) -> None:
        self.answered_at, self._doubted_at = now, None
        if self._failed_bindings:
            self._failed_services, self._failed_bindings = {}, {}
        if self._unanswered:
            self._unanswered = {}

    def replied(self, port: int, now: float) -> None:
        """Note a datagram from the backend."""
        self._replying.add(port)
        self.answered(now)

    def passed_check(self) -> None:
        """Note a health check. It uses TCP, so it outweighs no UDP failure."""
        self.checked = True
        self._forget("tcp")

    def failed(self, service: Service, binding_id: str, now: float) -> None:
        self._failed_services[service] = now
        self._failed_bindings[service[0], binding_id] = now
        if service[0] == "udp":
            self._accepting_since = None

    def sent(self, port: int, binding_id: str, now: float) -> None:
        """Note a datagram to the backend."""
        if self._accepting_since is None:
            self._accepting_since = now
        if port in self._replying:
            count, first, _ = self._unanswered.get(binding_id, (0, now, now))
            self._unanswered[binding_id] = count + 1, first, now

    @property
    def expiring(self) -> bool:
        """Whether time alone will change its ``summary``."""
        return bool(
            self._failed_services or self._failed_bindings or self._unanswered
        )

    def summary(
        self, sockets: list[set[Service]], check_fails: bool, now: float
    ) -> messages.Observed:
        """:param sockets: what ``services`` returns for this backend."""
        self._forget_old(now)
        failed = self._failed_services
        # Otherwise a guest could dial a port on which nothing listens, and
        # have the backend count as down for everybody.
        down = len(failed) >= len(sockets) and all(
            not each or not each.isdisjoint(failed) for each in sockets
        )
        bindings = {
            binding_id: last
            for binding_id, (count, first, last) in self._unanswered.items()
            if count >= SILENT_DATAGRAMS and now - first >= SILENT_SECONDS
        }
        bindings |= {key: at for (_, key), at in self._failed_bindings.items()}
        if bindings:
            self._doubted_at = max(bindings.values())
        down_at = max(failed.values(), default=None) if down else None
        return messages.Observed(
            self.answered_at,
            down_at,
            bindings,
            self._doubted_at,
            self.checked and not check_fails,
            check_fails,
        )

    def _forget(self, transport: str, oldest: float = -math.inf) -> None:
        """Drop one transport's failures, and all up to a time."""
        both: list[dict[Any, float]]
        both = [self._failed_services, self._failed_bindings]
        for failures in both:
            for key, at in list(failures.items()):
                if key[0] == transport or at <= oldest:
                    del failures[key]

    def _forget_old(self, now: float) -> None:
        oldest, since = now - messages.FAILURE_SECONDS, self._accepting_since
        # A backend that never replies shows its return only by this.
        accepting = since is not None and now - since >= ICMP_SECONDS
        self._forget("udp" if accepting else "", oldest)
        self._unanswered = {
            key: each
            for key, each in self._unanswered.items()
            if each[2] > oldest
        }
