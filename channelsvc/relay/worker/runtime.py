"""A worker's live state for each channel, network and binding."""

import collections
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
import functools
import math
import os
from socket import SocketType
import types
from typing import Any, Protocol

from channelsvc.host import heap
from channelsvc.host.meter import Tally
from channelsvc.host.token_bucket import TokenBucket
from channelsvc.relay.api import messages, snapshot
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker.admission import policy
from channelsvc.relay.worker.admission.pending_callers import PendingCallers
from channelsvc.relay.worker.admission.refused_callers import RefusedCallers
from channelsvc.relay.worker.context import LOCAL_SERVICES, Context
from channelsvc.relay.worker.limits import accounting
from channelsvc.relay.worker.upstream import observations
from channelsvc.relay.worker.upstream.health_check import HealthChecker
from channelsvc.relay.worker.upstream.pool import BackendPool

#: Takes the counts that are no project's usage, such as those of a refusal.
UNBILLED = Tally("", "")
# Shared by idle bindings, and never written.
_NOTHING: Any = types.MappingProxyType({})
_UNUSED = messages.Usage()


def _nothing() -> Any:
    return _NOTHING


class BoundSession(Protocol):
    """What a binding's owners need of its connections and flows."""

    @property
    def listener(self) -> object: ...

    def review(self) -> None: ...

    def save(self) -> tuple[snapshot.Session, list[int]]: ...

    def close(self, reason: Reason) -> None: ...


class OpenListener(Protocol):
    """What the catalogue needs of a socket that guests dial."""

    binding: "ActiveBinding"
    socket: SocketType
    address: str | None
    port: int


class ActiveChannel:
    """A channel, its backends' state and its bindings in this worker."""

    def __init__(self, context: Context, channel: messages.Channel) -> None:
        self._context = context
        self._checkers: list[HealthChecker] = []
        self.bindings: set[ActiveBinding] = set()
        self.pool = BackendPool()
        self.configure(channel)

    def configure(self, channel: messages.Channel) -> None:
        self.settings = channel
        self.limits = accounting.EffectiveLimits(
            channel, self._context.settings
        )
        #: Its connections go to HAProxy or the bridge, not to a backend.
        self.local = channel.protocol in LOCAL_SERVICES
        #: Its guests speak HTTP/1 in the clear, to HAProxy's common socket.
        self.plain_http = channel.protocol == "http" and not (
            channel.tls or channel.http2
        )
        self.local_socket = self._context.local_sockets.get(channel.protocol)
        if channel.protocol == "http" and not self.plain_http:
            self.local_socket = os.path.join(
                os.path.dirname(self._context.local_sockets["http"]),
                messages.HAPROXY_CHANNEL_SOCKET.format(channel.id),
            )
        #: A port backend's traffic is counted where the guest dialled.
        self.reported = channel.backend_of is None
        #: Whatever it connects to is told the caller's ids.
        self.sends_ids = self.local or (
            channel.proxy_protocol and channel.proxy_tlvs is not False
        )
        self.pool.configure(channel)
        self._restart_checkers()

    def add(self, binding: "ActiveBinding") -> None:
        self.bindings.add(binding)
        if len(self.bindings) == 1:
            self._restart_checkers()

    def remove(self, binding: "ActiveBinding") -> None:
        self.bindings.remove(binding)
        if not self.bindings:
            self._restart_checkers()

    def end_sessions(self) -> None:
        for binding in self.bindings:
            for session in list(binding.sessions):
                session.close("unbound")

    def health(self) -> Iterator[messages.BackendHealth]:
        for member in self.pool.undrained if self._uses_backends() else ():
            now = self._context.loop.now
            error = member.last_error(now)
            observed = member.observed.summary(
                observations.services(self.settings, member.backend),
                bool(member.health_error),
                now,
            )
            address, port, port_id = member.backend.key
            yield messages.BackendHealth(
                self.settings.id,
                address,
                port,
                not error,
                error,
                observed,
                port_id,
            )

    def settled(self) -> bool:
        """Tell whether only traffic or an update can change ``health``."""
        now = self._context.loop.now
        return not self._checkers and not any(
            member.last_error(now) or member.observed.expiring
            for member in (
                self.pool.undrained if self._uses_backends() else ()
            )
        )

    def _uses_backends(self) -> bool:
        return bool(self.bindings) and not self.local

    def _restart_checkers(self) -> None:
        while self._checkers:
            self._checkers.pop().stop()
        context, channel = self._context, self.settings
        for member in self.pool.members:
            checked = channel.health_check and not member.backend.drain
            if checked and self._uses_backends():
                self._checkers.append(HealthChecker(context, channel, member))
            else:
                member.health_error = None
                member.observed.checked = False


class ActiveNetwork:
    """A network's known callers, and those waiting to be identified."""

    __slots__ = (
        "bindings",
        "callers",
        "holders",
        "id",
        "listeners",
        "owner",
        "pending",
        "projects",
        "refusal_records",
        "share",
    )

    def __init__(self, context: Context, network: messages.Network) -> None:
        self.id = network.id
        self.configure(network)
        self.bindings: list[ActiveBinding] = []
        self.listeners: list[OpenListener] = []
        self.pending = PendingCallers(
            self.id, context.loop, context.request_refresh
        )
        #: Refusals cost a guest nothing, so logging them is rate-limited.
        self.refusal_records = TokenBucket()

    def configure(self, network: messages.Network) -> None:
        self.owner = heap.shared(network.project_id)
        self.callers = policy.index_callers(network)
        strict = [each for each in network.callers if not each.holder]
        #: The callers of channels with ``identity: holder``.
        self.holders = self.callers
        if len(strict) < len(network.callers):
            self.holders = policy.index_callers(network, holders=True)
        projects = {x.project_id for x in strict if x.project_id}
        #: The other projects that its callers are proved to belong to.
        self.projects: Container[str] = projects - {self.owner} or ()
        project = projects.pop() if len(projects) == 1 else network.project_id
        #: Whose share of each ceiling it uses. More networks must not earn a
        #: project more, so one whose callers name no project, or several, is
        #: charged to its owner.
        self.share = heap.shared(
            "project:" + project if project else "own:" + self.id
        )

    def guest(self, identity: policy.Identity) -> str:
        """Return the key that a guest's limits go by, the same on every host.

        Guests that cannot be told apart share a key. Otherwise forging
        addresses would multiply a guest's limits.
        """
        if identity.port_id:
            return "port:" + identity.port_id
        return "network:" + self.id


@dataclass(slots=True, eq=False)
class ActiveBinding:
    """A binding with its live sessions and its counters.

    Most are idle, and so have containers of their own only while in use.
    """

    _context: Context
    id: str
    channel: ActiveChannel
    network: ActiveNetwork
    admission: policy.AdmissionPolicy
    sessions: dict[BoundSession, None] = field(default_factory=_nothing)
    limiters: dict[str, accounting.GuestLimiter] = field(
        default_factory=_nothing
    )
    usage: messages.Usage = field(default_factory=lambda: _UNUSED)
    #: While it has no session, ``usage`` has not changed since then.
    used_at: float = 0.0
    refused_callers: RefusedCallers | None = None
    #: At a port backend's own end, the project that publishes it.
    publisher: str | None = None

    @property
    def share(self) -> str:
        """Whose share of each ceiling it uses.

        A network's owner has no say in a port backend, and so does not pay.
        """
        if self.publisher:
            return "project:" + self.publisher
        return self.network.share

    @property
    def callers(self) -> policy.Callers:
        """Its network's callers, as its channel identifies them."""
        if self.channel.settings.identity == "holder":
            return self.network.holders
        return self.network.callers

    def refusing(self) -> bool:
        """Tell whether it refuses guests for their identity."""
        if self.refused_callers:
            evaluate = functools.partial(
                self.admission.evaluate,
                self.callers,
                self.channel.settings.require,
            )
            self.refused_callers.review(evaluate, self._context.loop.now)
        return bool(self.refused_callers)

    def tally(self, identity: policy.Identity, source: bytes) -> Tally:
        """Return where an admitted guest's traffic is counted for billing."""
        if not self.channel.reported or self.channel.settings.catalogue:
            return UNBILLED
        # A tunnel's target has a project even where the network's owner could
        # answer in its place, and so run up that project's bill.
        known = identity.project_id in self.network.projects
        if known and self.channel.settings.identity == "holder":
            # A neighbour may be posing as the holder.
            proved = self.admission.evaluate(
                self.network.callers, "network", source, None
            )
            known = proved.identity.project_id == identity.project_id
        project_id = identity.project_id if known else self.network.owner
        tallies = self._context.tallies.setdefault(self, {})
        if project_id not in tallies:
            tallies[project_id] = Tally.of(
                self.channel.settings.id, project_id, self.network.id
            )
        return tallies[project_id]

    def add_session(self, session: BoundSession) -> None:
        if not self.sessions:
            self._note_use()
            if self.sessions is _NOTHING:
                self.sessions = {}
                self.limiters = collections.defaultdict(
                    accounting.GuestLimiter
                )
        self.sessions[session] = None

    def note_refused(self, source: bytes, mac: bytes | None) -> None:
        """Remember a caller that was refused for its identity."""
        self.refused_callers = self.refused_callers or RefusedCallers()
        self.refused_callers.add(source, mac, self._context.loop.now)

    def _note_use(self) -> None:
        context = self._context
        if self.usage is _UNUSED:
            self.usage = messages.Usage(refused=_UNUSED.refused)
        if self.id not in context.active:
            context.active.add(self.id)
            if context.pulse.quiet_since < math.inf:
                context.pulse.quiet_since = math.inf
                # A sample may have passed this worker by since the iteration
                # began, and the next asks only for what is later.
                context.loop.now = context.loop.clock()

    def count_refused(self, reason: str, count: int = 1) -> None:
        self._note_use()
        refused = self.usage.refused = self.usage.refused or {}
        refused[reason] = refused.get(reason, 0) + count
        self.used_at = self._context.loop.now

    def remove_session(self, session: BoundSession) -> None:
        del self.sessions[session]
        self.used_at = self._context.loop.now
        self._context.timers.soon(self)

    def on_tick(self, now: float) -> None:
        """Drop the limiters of guests with no sessions and full buckets."""
        for guest, limiter in list(self.limiters.items()):
            if not limiter.in_use():
                if limiter.full_at() <= now:
                    del self.limiters[guest]
                else:
                    self._context.timers.at(self, limiter.full_at())
        if not self.sessions:
            if self.limiters:
                self.sessions = {}  # A dictionary keeps its largest table.
            else:
                self.sessions = self.limiters = _NOTHING
        elif not self.limiters:
            self.limiters.clear()
