"""What connections and flows share: admission, revocation and accounting.

::

    arrive --caller known--------------------> decide --> admitted --> closed
       '--in doubt--> held --news, or time----^   '-----> refused ---^
"""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, Literal, ParamSpec

from channelsvc.host import proxy_v2
from channelsvc.relay.api import snapshot
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.admission import policy
from channelsvc.relay.worker.limits.accounting import Allowance
from channelsvc.relay.worker.listener import Listener
from channelsvc.relay.worker.upstream.pool import Member

Arguments = ParamSpec("Arguments")
Stage = Literal["new", "held", "admitted", "refused", "closed"]

_REFUSAL_RECORDS_PER_SECOND = 50


class Session(abc.ABC):
    """One guest's use of one listener."""

    TRANSPORT: ClassVar[str]
    DESCRIPTORS: ClassVar[int]

    __slots__ = (
        "active_at",
        "allowance",
        "binding",
        "context",
        "destination",
        "guest",
        "identity",
        "listener",
        "mac",
        "member",
        "refusal",
        "source",
        "source_port",
        "stage",
        "started_at",
    )

    allowance: Allowance

    def __init__(
        self,
        listener: Listener,
        source: str,
        source_port: int,
        destination: str,
        mac: bytes | None,
    ) -> None:
        self.listener = listener
        self.context = listener.context
        self.binding = listener.binding
        self.source = addresses.pack(source)
        self.source_port = source_port
        self.destination = destination
        self.mac = mac
        self.stage: Stage = "new"
        self.identity = policy.NETWORK_ONLY
        #: Whom its descriptors are charged to, once they are.
        self.guest = ""
        self.refusal: Reason | None = None
        self.member: Member | None = None
        self.started_at = self.active_at = self.context.loop.now
        self.binding.sessions[self] = None

    @abc.abstractmethod
    def _tick(self, now: float) -> None:
        """Act on deadlines, and book the next tick if one is needed."""

    @abc.abstractmethod
    def save(self) -> tuple[snapshot.Session, list[int]]:
        """Describe it for another process, and change nothing."""

    @abc.abstractmethod
    def _over_limit(self) -> Reason | None:
        """Return the limit that admitting it would break."""

    @abc.abstractmethod
    def _occupy(self, step: int) -> None:
        """Take its place in the allowance (1), or give it up (-1)."""

    @abc.abstractmethod
    def _begin(self) -> None:
        """Act on the decision."""

    @abc.abstractmethod
    def _end(self, reason: Reason) -> tuple[int, int]:
        """Close its sockets; return the bytes from and to the guest."""

    @property
    def network_id(self) -> str:
        return self.binding.network.id

    def safely(
        self,
        step: Callable[Arguments, None],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> None:
        """Take a step, so that a bug in it ends only this session."""
        if self.stage == "closed":
            return
        try:
            step(*arguments, **keywords)
        except Exception:
            self.context.loop.report_bug()
            self.close("internal_error")

    def on_tick(self, now: float) -> None:
        self.safely(self._tick, now)

    def tick_soon(self) -> None:
        self.context.agenda.soon(self)

    def arrive(self) -> None:
        judgement = self.binding.judge(self.source, self.mac)
        if judgement.doubt:
            network = self.binding.network
            network.room.ask_for_news()
            guest = network.guest(judgement.identity)
            if network.room.has_room(self.source) and self._fits(guest):
                self._hold(guest)
                return
        self._decide(judgement, fresh=False)

    def release(self, fresh: bool) -> None:
        """End the hold, with news or for lack of time."""
        if fresh and self.mac == policy.LOST_WITNESS:
            self.mac = None  # The address's holder is known to be current.
        judgement = self.binding.judge(self.source, self.mac)
        self.safely(self._decide, judgement, fresh)

    def review(self) -> None:
        """Judge it again after a change, and revoke it if need be."""
        judgement = self.binding.judge(self.source, self.mac)
        if self.stage == "held" and not judgement.doubt:
            self._decide(judgement, fresh=False)
        elif self.stage == "admitted":
            self.tick_soon()  # Its deadlines may have changed.
            if judgement.identity != self.identity:
                # A port that only changed its MAC is the same caller.
                judgement = self.binding.judge(self.source, None)
            if judgement.refusal == "source_not_allowed":
                self.close(judgement.refusal)
            elif judgement.identity != self.identity:
                self.close("identity_changed")
            elif judgement.refusal:
                self.close(judgement.refusal)

    def close(self, reason: Reason) -> None:
        if self.stage == "closed":
            return
        stage, self.stage = self.stage, "closed"
        binding = self.binding
        binding.leave(self)
        self.context.agenda.cancel(self)
        if stage == "held":
            binding.network.room.leave(self)
        elif stage != "new":
            self._occupy(-1)
        self._charge("")
        if stage == "admitted":
            ended = binding.usage.ended
            ended[reason] = ended.get(reason, 0) + 1
        elif stage != "refused":
            self.refusal = reason
            binding.count_refused(reason)
        totals = self._end(reason)
        if self.context.access_log is not None:
            self._record(reason, *totals)

    def _fits(self, guest: str) -> bool:
        return self.context.descriptors.has_room(
            self.binding.network.id, guest, self.DESCRIPTORS
        )

    def _charge(self, guest: str) -> None:
        ceiling, network_id = self.context.descriptors, self.binding.network.id
        if self.guest:
            ceiling.charge(network_id, self.guest, -self.DESCRIPTORS)
        if guest:
            ceiling.charge(network_id, guest, self.DESCRIPTORS)
        self.guest = guest

    def _hold(self, guest: str) -> None:
        self.stage = "held"
        self._charge(guest)
        seconds = self.context.settings.hold_timeout
        self.binding.network.room.hold(self, seconds)

    def _decide(self, judgement: policy.Judgement, fresh: bool) -> None:
        network = self.binding.network
        if self.stage == "held":
            network.room.leave(self)
            self._charge("")
            self.stage = "new"
        self.identity = judgement.identity
        guest = network.guest(self.identity)
        self.allowance = self.binding.allowance(guest)
        refusal = policy.final_refusal(judgement, fresh)
        self.refusal = refusal = refusal or self._over_limit()
        if refusal and not self._is_answered():
            self.close(refusal)
        elif not self._fits(guest):
            self.close("descriptor_ceiling")
        else:
            if refusal:
                self.binding.count_refused(refusal)
            self._enter(guest)
            self._begin()

    def _is_answered(self) -> bool:
        """Tell whether a refusal is explained, not just closed."""
        return False

    def _enter(self, guest: str) -> None:
        self.stage = "refused" if self.refusal else "admitted"
        self._charge(guest)
        self._occupy(1)
        self.context.agenda.soon(self)

    def _header(self, values: bytes | None = None) -> bytes:
        """Return a PROXY header; by default with the identity's TLVs."""
        channel, network_id = self.binding.channel.settings, self.network_id
        source = self.source
        if channel.source_address == "stable":
            source = addresses.stable(network_id, source)
        return proxy_v2.build(
            (source, self.source_port),
            (addresses.pack(self.destination), self.listener.port),
            self.TRANSPORT == "udp",
            values
            or proxy_v2.for_backend(channel.id, network_id, self.identity),
        )

    def _saved(self, descriptors: int, **more: Any) -> snapshot.Session:
        return snapshot.Session(
            tag=self.listener.tag,
            descriptors=descriptors,
            source=addresses.unpack(self.source),
            source_port=self.source_port,
            destination=self.destination,
            started_at=self.started_at,
            active_at=self.active_at,
            held=self.stage == "held",
            mac=self.mac,
            identity=self.identity,
            refusal=self.refusal,
            backend=self.member.backend if self.member else None,
            **more,
        )

    def _restore(self, state: snapshot.Session) -> None:
        """Take up another process's decision, whatever the limits are now."""
        network = self.binding.network
        self.started_at, self.active_at = state.started_at, state.active_at
        self.identity = policy.Identity(*state.identity)
        self.refusal = state.refusal
        if state.backend:
            self.member = self.binding.channel.pool.member(state.backend)
        guest = network.guest(self.identity)
        if state.held:
            network.room.ask_for_news()
            self._hold(guest)
        else:
            self.allowance = self.binding.allowance(guest)
            self._enter(guest)

    def _record(self, reason: Reason, received: int, sent: int) -> None:
        log, binding = self.context.access_log, self.binding
        assert log is not None
        now, port = self.context.loop.now, self.listener.port
        cost = 1 / _REFUSAL_RECORDS_PER_SECOND
        if self.refusal and not binding.network.refusal_records.take(
            cost, now
        ):
            log.skip()
            return
        backend = self.member.address(port) if self.member else (None, None)
        log.add(
            {
                "transport": self.TRANSPORT,
                "channel_id": binding.channel.settings.id,
                "binding_id": binding.id,
                "network_id": binding.network.id,
                "project_id": self.identity.project_id or None,
                "port_id": self.identity.port_id or None,
                "instance_id": self.identity.instance_id or None,
                "source": addresses.unpack(self.source),
                "source_port": self.source_port,
                "destination": self.destination,
                "destination_port": port,
                "backend": backend[0],
                "backend_port": backend[1],
                "admitted": not self.refusal,
                "reason": self.refusal or reason,
                "seconds": round(now - self.started_at, 3),
                "bytes_from_guest": received,
                "bytes_to_guest": sent,
            }
        )
