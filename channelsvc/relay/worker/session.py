"""What connections and flows share: limits, accounting and the access record.

::

    new --caller known-----------------------> admit --> admitted --> closed
     '--uncertain--> pending --refresh or time-out-^ '--> refused ----^
"""

import abc
from collections.abc import Callable
from dataclasses import InitVar, dataclass, field, replace
from typing import Any, ClassVar, Literal, Protocol, TypeVarTuple

from channelsvc.host import proxy_v2
from channelsvc.host.meter import Tally
from channelsvc.relay.api import snapshot
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.admission import policy
from channelsvc.relay.worker.admission.pending_callers import Waiter
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.limits.accounting import GuestLimiter
from channelsvc.relay.worker.listener import Listener
from channelsvc.relay.worker.runtime import UNBILLED, ActiveBinding
from channelsvc.relay.worker.upstream.pool import Member

Args = TypeVarTuple("Args")
Stage = Literal["new", "pending", "admitted", "refused", "closed"]

_REFUSAL_RECORDS_PER_SECOND = 50


class Identifier(Protocol):
    """Finds out who a caller is, and then calls ``Session.admit``."""

    def identify(self, session: "Session") -> None: ...

    def release(self, session: "Session", refreshed: bool) -> None: ...

    def review(self, session: "Session") -> None: ...


@dataclass(slots=True, eq=False, repr=False)
class Session(abc.ABC):
    """One caller's connection or flow, from accepting it to closing it."""

    TRANSPORT: ClassVar[str]
    DESCRIPTORS: ClassVar[int]

    listener: Listener
    identifier: Identifier
    #: The caller's socket address.
    peer: InitVar[tuple[Any, ...]]
    destination: str
    mac: bytes | None
    context: Context = field(init=False)
    binding: ActiveBinding = field(init=False)
    source: bytes = field(init=False)
    source_port: int = field(init=False)
    started_at: float = field(init=False)
    active_at: float = field(init=False)
    stage: Stage = field(init=False, default="new")
    identity: policy.Identity = field(init=False, default=policy.NETWORK_ONLY)
    #: The guest that its descriptors are charged to, or "".
    guest: str = field(init=False, default="")
    #: Its network's share when it began, which is charged too.
    share: str = field(init=False)
    limiter: GuestLimiter = field(init=False)
    tally: Tally = field(init=False)
    _ids_sent: bool = field(init=False, default=False)
    #: It was decided on after a refresh of its network's callers.
    refreshed: bool = field(init=False, default=False)
    refusal: Reason | None = field(init=False, default=None)
    member: Member | None = field(init=False, default=None)

    def __post_init__(self, peer: tuple[Any, ...]) -> None:
        self.context = self.listener.context
        self.binding = self.listener.binding
        self.share = self.binding.share
        self.tally = UNBILLED
        self.source, self.source_port = addresses.pack(peer[0]), peer[1]
        self.started_at = self.active_at = self.context.loop.now
        self.binding.add_session(self)

    @abc.abstractmethod
    def _tick(self, now: float) -> None:
        """Act on deadlines, and schedule the next tick if one is needed."""

    @abc.abstractmethod
    def save(self) -> tuple[snapshot.Session, list[int]]:
        """Return its state and descriptors for a handover; change nothing."""

    @abc.abstractmethod
    def _over_limit(self, guest: str) -> Reason | None:
        """Return the limit that admitting it would break."""

    @abc.abstractmethod
    def _count_open(self, step: int) -> None:
        """Count it among the guest's open sessions (1), or no longer (-1)."""

    @abc.abstractmethod
    def _connect(self) -> None:
        """Start connecting upstream."""

    @abc.abstractmethod
    def _close_sockets(self, reason: Reason) -> tuple[int, int]:
        """Close its sockets; return the bytes from and to the guest."""

    @property
    def network_id(self) -> str:
        return self.binding.network.id

    @property
    def port(self) -> int:
        """Return the port that the caller dialled."""
        return self.listener.port

    @property
    def identity_told(self) -> bool:
        """Tell whether its upstream has been, or will be, sent its ids."""
        return self._ids_sent or self.binding.channel.sends_ids

    def chosen_member(self) -> Member | None:
        """Return the backend that it is connected, or connecting, to."""
        return self.member

    def bytes_carried(self) -> tuple[int, int]:
        """Return the bytes so far from the guest, and to it."""
        return 0, 0

    def refine(self, identity: policy.Identity) -> None:
        """Take a fuller identity, unless a header has already fixed it."""
        if not self._ids_sent:
            self._rename(identity)

    def _rename(self, identity: policy.Identity) -> None:
        """Change an admitted caller's identity, and with it who pays."""
        self.identity = identity
        self.tally = self.binding.tally(identity, self.source)

    def guarded(self, step: Callable[[*Args], None], *args: *Args) -> None:
        """Call ``step``, so that a bug in it ends only this session."""
        if self.stage == "closed":
            return
        try:
            step(*args)
        except Exception:
            self.fail()

    def fail(self) -> None:
        """Log the current exception, and end this session alone."""
        self.context.loop.log_exception()
        self.close("internal_error")

    def on_tick(self, now: float) -> None:
        self.guarded(self._tick, now)

    def tick_soon(self) -> None:
        self.context.timers.soon(self)

    def identify(self) -> None:
        self.guarded(self.identifier.identify, self)

    def review(self) -> None:
        """Act on an update to its channel, network or binding."""
        self.guarded(self.identifier.review, self)
        if self.stage == "admitted":
            self.tick_soon()  # Its deadlines may have changed.

    def hold_if_room(self, guest: str) -> bool:
        """Ask for a refresh, and wait for it if there is room."""
        pending = self.binding.network.pending
        if pending.has_room(self.source) and self.has_descriptors(guest):
            self._hold(guest)
            return True
        pending.request_refresh()
        return False

    def admit(self, identity: policy.Identity, refusal: Reason | None) -> None:
        """Apply the limits to an identified caller, and connect or refuse."""
        network = self.binding.network
        if self.stage == "pending":
            network.pending.remove(self)
            self._charge("")
            self.stage = "new"
        self.identity = identity
        guest = network.guest(identity)
        self.limiter = self.binding.limiters[guest]
        self.refusal = refusal = refusal or self._over_limit(guest)
        if refusal and not self._explains_refusal(guest):
            self.close(refusal)
        elif not self.has_descriptors(guest):
            self.close("descriptor_ceiling")
        else:
            if refusal:
                self.binding.count_refused(refusal)
            self._activate(guest)
            self._connect()

    def close(self, reason: Reason) -> None:
        if self.stage == "closed":
            return
        stage, self.stage = self.stage, "closed"
        binding = self.binding
        binding.remove_session(self)
        self.context.timers.cancel(self)
        if stage == "pending":
            binding.network.pending.remove(self)
        elif stage != "new":
            self._count_open(-1)
        self._charge("")
        if stage == "admitted":
            ended = binding.usage.ended
            ended[reason] = ended.get(reason, 0) + 1
        elif stage != "refused":
            self.refusal = reason
            binding.count_refused(reason)
        totals = self._close_sockets(reason)
        if self.context.access_log is not None:
            self._log_access(reason, *totals)

    def has_descriptors(self, guest: str) -> bool:
        return self.context.descriptors.has_room(
            self.share, guest, self.DESCRIPTORS
        )

    def _hold(self, guest: str) -> None:
        """Stay pending until a refresh, or until ``hold_timeout``."""
        pending, release = (
            self.binding.network.pending,
            self.identifier.release,
        )
        pending.request_refresh()
        self.stage = "pending"
        self._charge(guest)
        waiter = Waiter(
            self.source,
            self.started_at,
            lambda refreshed: self.guarded(release, self, refreshed),
        )
        pending.add(self, waiter, self.context.settings.hold_timeout)

    def _charge(self, guest: str) -> None:
        ceiling = self.context.descriptors
        if self.guest:
            ceiling.charge(self.share, self.guest, -self.DESCRIPTORS)
        if guest:
            ceiling.charge(self.share, guest, self.DESCRIPTORS)
        self.guest = guest

    def _explains_refusal(self, guest: str) -> bool:
        """Tell whether a refused caller goes upstream, to get an answer."""
        return False

    def _activate(self, guest: str) -> None:
        self.stage = "refused" if self.refusal else "admitted"
        if not self.refusal:
            self.tally = self.binding.tally(self.identity, self.source)
        self._charge(guest)
        self._count_open(1)
        self.context.timers.soon(self)

    def _header(self, values: bytes = b"") -> bytes:
        """Return a PROXY header; by default with the channel's TLVs."""
        channel, network_id = self.binding.channel.settings, self.network_id
        source = self.source
        if channel.source_address == "stable":
            source = addresses.stable(network_id, source)
        if self.binding.channel.sends_ids:
            self._ids_sent = True
            values = values or proxy_v2.for_backend(
                channel.id, network_id, self.identity
            )
        return proxy_v2.build(
            (source, self.source_port),
            (addresses.pack(self.destination), self.listener.port),
            self.TRANSPORT == "udp",
            values,
        )

    def _snapshot(self, descriptors: int, **more: Any) -> snapshot.Session:
        implied = self.binding.channel.sends_ids
        # A relay that does not know ``drain`` would drop the session for it.
        backend = self.member.backend if self.member else None
        if backend and backend.drain:
            backend = replace(backend, drain=None)
        return snapshot.Session(
            tag=self.listener.tag,
            descriptors=descriptors,
            source=addresses.unpack(self.source),
            source_port=self.source_port,
            destination=self.destination,
            started_at=self.started_at,
            active_at=self.active_at,
            pending=self.stage == "pending",
            mac=self.mac,
            identity=self.identity,
            refusal=self.refusal,
            backend=backend,
            ids_sent=True if self._ids_sent and not implied else None,
            **more,
        )

    def _restore(self, state: snapshot.Session) -> None:
        """Resume as the previous relay decided, whatever the limits now."""
        network = self.binding.network
        self.started_at, self.active_at = state.started_at, state.active_at
        self.identity = policy.Identity(*state.identity)
        self.refusal = state.refusal
        self._ids_sent = not state.pending and (
            state.ids_sent or self.binding.channel.sends_ids
        )
        if state.backend:
            self.member = self.binding.channel.pool.member(state.backend)
        guest = network.guest(self.identity)
        if state.pending:
            self._hold(guest)
        else:
            self.limiter = self.binding.limiters[guest]
            self._activate(guest)

    def _record(self) -> dict[str, object]:
        """Return what its access record has beyond the common fields."""
        port_id = self.member.backend.port_id if self.member else None
        return {"backend_port_id": port_id} if port_id else {}

    def _log_access(self, reason: Reason, received: int, sent: int) -> None:
        log, binding = self.context.access_log, self.binding
        assert log is not None
        now = self.context.loop.now
        cost = 1 / _REFUSAL_RECORDS_PER_SECOND
        bucket = binding.network.refusal_records
        if self.refusal and not bucket.take(cost, now):
            log.skip()
            return
        log.add(
            {
                **self._ends(),
                "admitted": not self.refusal,
                "reason": self.refusal or reason,
                "seconds": round(now - self.started_at, 3),
                "bytes_from_guest": received,
                "bytes_to_guest": sent,
                **self._record(),
            }
        )

    def _log_opening(self) -> None:
        log = self.context.open_log
        if log is not None and self.stage == "admitted":
            log.add(
                {
                    "event": "open",
                    **self._ends(),
                    "admitted": True,
                    **self._record(),
                }
            )

    def _ends(self) -> dict[str, object]:
        """Return the fields of a record that say who spoke to whom."""
        binding, port = self.binding, self.port
        backend = self.member.address(port) if self.member else (None, None)
        return {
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
        }
