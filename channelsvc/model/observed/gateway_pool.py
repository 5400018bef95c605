"""The gateways, and which of them should hold a ``port`` mode port."""

from collections.abc import Mapping, Set
import dataclasses

from channelsvc.model.observed.agent import Agent

#: A gateway reports this, which no network has, while its relay is down.
RELAY_DOWN_ANCHOR = "relay-down"


@dataclasses.dataclass(frozen=True)
class GatewayPool:
    #: The agents that offer to be gateways, alive or not, by host.
    gateways: Mapping[str, Agent]
    #: How many ports each host holds.
    load: Mapping[str | None, int]
    now: float
    #: The hosts that report ``RELAY_DOWN_ANCHOR``.
    relay_down: Set[str] = frozenset()

    def live(self) -> list[str]:
        """Return the gateways that can take a port, the best first."""
        hosts = [
            x.host
            for x in self.gateways.values()
            if x.on_time(self.now) and not x.drain
        ]
        return sorted(
            hosts, key=lambda x: (x in self.relay_down, self.load.get(x, 0), x)
        )

    def serving(self) -> list[str]:
        """Return those of ``live`` that would serve a port at once."""
        return [host for host in self.live() if host not in self.relay_down]

    def only_drained(self) -> bool:
        """Tell whether gateways are running, but every one is drained."""
        running = [x for x in self.gateways.values() if x.on_time(self.now)]
        return bool(running) and all(each.drain for each in running)

    def successors(self, holder: str) -> list[str]:
        """Return the gateways to which a port on ``holder`` should move.

        Silence alone proves nothing: the broker, the database or the
        conductors may be what failed, while the holder serves on. So a port
        moves only to a gateway that kept reporting, without a gap, while its
        holder was silent, unless the holder is drained.
        """
        silent = self.gateways.get(holder)
        if silent is None or silent.drain:
            return self.live()
        if silent.alive(self.now):
            return []
        return [
            host
            for host in self.live()
            if self._reported_meanwhile(self.gateways[host], silent)
        ]

    def _reported_meanwhile(self, candidate: Agent, silent: Agent) -> bool:
        since = max(silent.reported_at, candidate.steady_since)
        return self.now - since > max(silent.timeout, candidate.timeout)
