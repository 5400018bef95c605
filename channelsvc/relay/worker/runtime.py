"""Channels, networks and bindings as a worker keeps them."""

from typing import TYPE_CHECKING

from channelsvc.host.token_bucket import TokenBucket
from channelsvc.relay.api import messages
from channelsvc.relay.worker.admission import policy
from channelsvc.relay.worker.admission.pending_callers import WaitingRoom
from channelsvc.relay.worker.context import LOCAL_SERVICES, Context
from channelsvc.relay.worker.limits.accounting import (
    Allowance,
    InForce,
)
from channelsvc.relay.worker.upstream.health_check import Probe
from channelsvc.relay.worker.upstream.pool import Pool

if TYPE_CHECKING:
    from channelsvc.relay.worker.session import Session


class ServedChannel:
    """A channel, its backends' state and its bindings in this worker."""

    def __init__(self, context: Context, channel: messages.Channel) -> None:
        self._context = context
        self._probes: list[Probe] = []
        self.bindings: set[ServedBinding] = set()
        self.pool = Pool()
        self.configure(channel)

    def configure(self, channel: messages.Channel) -> None:
        self.settings = channel
        self.limits = InForce.of(channel, self._context.settings)
        #: HAProxy or the bridge stands in for the backends.
        self.local = channel.protocol in LOCAL_SERVICES
        self.pool.configure(channel)
        self._restart_probes()

    def add(self, binding: "ServedBinding") -> None:
        self.bindings.add(binding)
        if len(self.bindings) == 1:
            self._restart_probes()

    def remove(self, binding: "ServedBinding") -> None:
        self.bindings.remove(binding)
        if not self.bindings:
            self._restart_probes()

    def health(self) -> list[messages.BackendHealth]:
        if self.local or not self.bindings:
            return []
        now = self._context.loop.now
        return [
            messages.BackendHealth(
                self.settings.id,
                member.backend.address,
                member.backend.port,
                not member.trouble(now),
                member.trouble(now),
            )
            for member in self.pool.members
        ]

    def _restart_probes(self) -> None:
        while self._probes:
            self._probes.pop().stop()
        probing = self.settings.health_check and self.bindings
        for member in self.pool.members:
            if probing and not self.local:
                loop = self._context.loop
                self._probes.append(Probe(loop, self.settings, member))
            else:
                member.ailment = None


class ServedNetwork:
    """A network's callers, and those who wait to become one."""

    __slots__ = ("bindings", "callers", "id", "refusal_records", "room")

    def __init__(self, context: Context, network: messages.Network) -> None:
        self.id = network.id
        self.callers = policy.index(network)
        self.bindings: list[ServedBinding] = []
        self.room = WaitingRoom(self.id, context.loop, context.ask_for_news)
        #: Refusals cost a guest nothing, so their records are rationed.
        self.refusal_records = TokenBucket()

    def guest(self, identity: policy.Identity) -> str:
        """Name a guest, alike on every host.

        Guests that cannot be told apart count as one, or forging addresses
        would multiply an allowance.
        """
        if identity.port_id:
            return "port:" + identity.port_id
        return "network:" + self.id


class ServedBinding:
    """A binding with its live sessions and its counters."""

    __slots__ = (
        "_context",
        "allowances",
        "channel",
        "gate",
        "id",
        "network",
        "sessions",
        "usage",
        "used_at",
    )

    def __init__(
        self,
        context: Context,
        binding: messages.Binding,
        channel: ServedChannel,
        network: ServedNetwork,
    ) -> None:
        self._context = context
        self.id = binding.id
        self.channel = channel
        self.network = network
        self.gate = policy.Gate(binding)
        self.sessions: dict[Session, None] = {}
        self.allowances: dict[str, Allowance] = {}
        self.usage = messages.Usage()
        #: While it has no session, ``usage`` has not changed since then.
        self.used_at = 0.0

    def judge(self, address: bytes, mac: bytes | None) -> policy.Judgement:
        require = self.channel.settings.require
        return self.gate.judge(self.network.callers, require, address, mac)

    def allowance(self, guest: str) -> Allowance:
        allowance = self.allowances.get(guest)
        if allowance is None:
            allowance = self.allowances[guest] = Allowance()
        return allowance

    def count_refused(self, reason: str, count: int = 1) -> None:
        refused = self.usage.refused
        refused[reason] = refused.get(reason, 0) + count
        self.used_at = self._context.loop.now

    def leave(self, session: "Session") -> None:
        del self.sessions[session]
        self.used_at = self._context.loop.now
        self._context.agenda.soon(self)

    def on_tick(self, now: float) -> None:
        """Forget the guests that have gone and owe nothing."""
        for guest, allowance in list(self.allowances.items()):
            if not allowance.occupied():
                if allowance.full_at() <= now:
                    del self.allowances[guest]
                else:
                    self._context.agenda.at(self, allowance.full_at())
