"""The networks that one worker serves, and updates to them."""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence
import math
import socket

from channelsvc.host import framing, meter
from channelsvc.relay.api import messages, snapshot
from channelsvc.relay.api.connections import Connections, GetConnections
from channelsvc.relay.worker import census, identifier
from channelsvc.relay.worker.admission import policy
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.inbound import connection as inbound
from channelsvc.relay.worker.inbound.dialer import Dialer
from channelsvc.relay.worker.inbound.targets import Targets
from channelsvc.relay.worker.limits import accounting
from channelsvc.relay.worker.listener import GuestListener, Listener
from channelsvc.relay.worker.runtime import (
    ActiveBinding,
    ActiveChannel,
    ActiveNetwork,
)
from channelsvc.relay.worker.tcp.listener import TcpListener
from channelsvc.relay.worker.tcp.named_listener import Groups, NamedListener
from channelsvc.relay.worker.tcp.unix_listener import (
    HaproxyConnection,
    ProbeListener,
    UnixListener,
)
from channelsvc.relay.worker.timer_wheel import TICK_SECONDS
from channelsvc.relay.worker.udp.listener import UdpListener

_SESSIONS_PER_BATCH = 64


class Shard:
    """Applies updates that the supervisor has validated and resolved."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._channels: dict[str, ActiveChannel] = {}
        self._networks: dict[str, ActiveNetwork] = {}
        self._bindings: dict[str, ActiveBinding] = {}
        self._listeners: dict[str, Listener] = {}
        #: Those of each inbound binding, by ``_scope``.
        self._targets: dict[tuple[str, str], Targets] = {}
        self._groups = Groups()
        #: No binding outside ``context.active`` has been used after this.
        self._pruned_to = -math.inf
        context.loop.call_later(TICK_SECONDS, self._tick)

    def apply(self, update: messages.RelayUpdate) -> messages.Counters:
        """Apply an update, and return the final usage of removed bindings."""
        last_usage = self._remove(update)
        context, touched = self._context, set[ActiveBinding]()
        for channel in update.channels:
            if active_channel := self._channels.get(channel.id):
                if channel.tls != active_channel.settings.tls:
                    # Or a request in the clear would be passed on as https.
                    active_channel.end_sessions()
                active_channel.configure(channel)
                touched.update(active_channel.bindings)
            else:
                self._channels[channel.id] = ActiveChannel(context, channel)
        for network in update.networks:
            if active_network := self._networks.get(network.id):
                active_network.configure(network)
                touched.update(active_network.bindings)
            else:
                self._networks[network.id] = ActiveNetwork(context, network)
        for binding in update.bindings:
            if active_binding := self._bindings.get(binding.id):
                active_binding.admission = policy.admission(binding)
                if targets := self._targets.get(_scope(active_binding)):
                    targets.configure(binding)
                touched.add(active_binding)
            else:
                self._add_binding(binding)
        for each in touched:
            for session in list(each.sessions):
                session.review()
        return last_usage

    def listen(
        self,
        request: messages.AddListeners,
        descriptors: Sequence[int],
        restoring: bool = False,
    ) -> messages.ListenersAdded:
        """Add listeners.

        :param restoring: another process had them, so no share applies.
        """
        failures = {}
        for listener, own in snapshot.pair(request.listeners, descriptors):
            if framing.LOST in own:
                failures[listener.tag] = accounting.NO_DESCRIPTORS
                framing.close_all(own)
                continue
            binding, tag = self._bindings[listener.binding_id], listener.tag
            network, ceiling = binding.network, self._context.listeners
            if not (
                restoring
                or ceiling.has_room(binding.share, network.id, len(own))
            ):
                failures[tag] = accounting.NO_LISTENERS
                framing.close_all(own)
                continue
            self._listeners[tag] = self._open(binding, listener, _sockets(own))
        return messages.ListenersAdded(failures)

    def open_tunnel(
        self, tunnel: snapshot.Tunnel, sock: socket.SocketType
    ) -> None:
        """Serve a tunnel whose ticket the supervisor has checked."""
        targets = self._targets.get((tunnel.scope_id, tunnel.network_id))
        inbound.open_tunnel(targets, tunnel, sock)

    def refresh_done(self, request: messages.RefreshRequest) -> None:
        if network := self._networks.get(request.network_id):
            network.pending.refresh_done(request.asked_at)

    def end_requests(self, names: Container[str]) -> None:
        """End HAProxy's connections to port backends for guests that left."""
        for binding in self._bindings.values():
            if binding.channel.settings.backend_of:
                for each in binding.sessions:
                    if isinstance(each, HaproxyConnection):
                        each.end_if_for(names)

    def counters(self, since: float | None = None) -> messages.Counters:
        """Report on the bindings that may have been used since a time."""
        unused, logs = messages.Usage(), self._context.logs
        recent = self._recent(since)
        counters = messages.Counters(
            bindings={
                each.id: each.usage
                for each in recent
                if since is None or each.sessions or each.used_at >= since
                if each.usage != unused and each.channel.reported
            },
            backends=tuple(
                health
                for channel in self._channels.values()
                if channel.reported
                for health in channel.health()
            ),
            buffered_bytes=self._context.memory.used,
            access_records_dropped=sum(log.dropped for log in logs),
            taken_at=self._context.loop.now,
            partial=since is not None,
            refusing=tuple(
                each.id
                for each in recent
                if each.refused_callers and each.refusing()
            ),
            dialled={
                each.binding.id: summary
                for each in self._targets.values()
                if each.binding.channel.reported
                if (summary := each.summary(self._context.loop.now))
            },
        )
        if since is not None:
            self._prune(since, counters)
        return counters

    def _recent(self, since: float | None) -> Collection[ActiveBinding]:
        """Return at least the bindings that were used since a time."""
        known = self._bindings
        if since is None or since <= self._pruned_to:
            return known.values()
        return [known[each] for each in self._context.active if each in known]

    def _prune(self, since: float, reported: messages.Counters) -> None:
        """Stop looking at idle bindings, and show when all of them are."""
        context, active = self._context, set[str]()
        for binding_id in context.active:
            if each := self._bindings.get(binding_id):
                if (
                    each.sessions
                    or each.refused_callers
                    or each.used_at >= since
                ):
                    active.add(binding_id)
                else:
                    self._pruned_to = max(self._pruned_to, each.used_at)
        context.active = active
        quiet = not (
            active
            or context.tallies
            or reported.buffered_bytes
            or any(each.failing for each in (reported.dialled or {}).values())
        ) and all(each.settled() for each in self._channels.values())
        context.pulse.quiet_since = self._pruned_to if quiet else math.inf

    def connections(self, request: GetConnections) -> Connections:
        channel = self._channels.get(request.channel_id)
        return census.take(channel, request) if channel else Connections()

    def take_usage(self) -> tuple[meter.Tally, ...]:
        """Return the traffic since the last call."""
        context = self._context
        before = context.tallies
        context.tallies = {x: before[x] for x in before if x.sessions}
        return meter.take(x for each in before.values() for x in each.values())

    def save(self) -> Iterator[snapshot.Batch]:
        """Yield every session, in batches. The loop must not run meanwhile."""
        states: list[snapshot.Session] = []
        descriptors: list[int] = []
        for binding in self._bindings.values():
            for session in binding.sessions:
                state, owned = session.save()
                full = len(descriptors) + len(owned) > framing.MAX_DESCRIPTORS
                if full or len(states) == _SESSIONS_PER_BATCH:
                    yield snapshot.Sessions(tuple(states)), descriptors
                    states, descriptors = [], []
                states.append(state)
                descriptors += owned
        if states:
            yield snapshot.Sessions(tuple(states)), descriptors

    def adopt(self, batch: snapshot.Sessions, descriptors: list[int]) -> None:
        for state, own in snapshot.pair(batch.sessions, descriptors):
            listener, sockets = self._listeners[state.tag], _sockets(own)
            if state.tunnel is None:
                assert isinstance(listener, GuestListener)
                listener.adopt(state, sockets)
            else:
                targets = self._targets[_scope(listener.binding)]
                inbound.InboundConnection(
                    listener, targets, state.tunnel, sockets[0]
                ).restore(state, sockets[1] if state.sides else None)

    def adopt_health(self, backends: Sequence[messages.BackendHealth]) -> None:
        """Keep avoiding backends that failed the previous relay's checks."""
        for health in backends:
            channel = self._channels[health.channel_id]
            backend = messages.Backend(
                health.address, health.port, port_id=health.port_id
            )
            member = channel.pool.member(backend)
            if channel.settings.health_check and not health.healthy:
                member.health_error = health.detail
            if health.observed and health.observed.doubted_at is None:
                member.observed.answered_at = health.observed.answered_at

    def adopt_dialled(self, dialled: Mapping[str, messages.Dialled]) -> None:
        """Keep knowing which inbound bindings' guests have answered."""
        for targets in self._targets.values():
            if seen := dialled.get(targets.binding.id):
                targets.inherited = messages.Dialled(
                    seen.answering, seen.answered_at
                )

    def _open(
        self,
        binding: ActiveBinding,
        listener: messages.Listener,
        sockets: list[socket.SocketType],
    ) -> Listener:
        if listener.dial:
            dialer = Dialer(self._context, binding, listener, sockets)
            self._targets[_scope(binding)].dialers.append(dialer)
            return dialer
        (sock,) = sockets
        if listener.group:
            return NamedListener(
                self._context, binding, listener, sock, self._groups
            )
        kind: type[GuestListener]
        if sock.family == socket.AF_UNIX:
            kind = ProbeListener if listener.probe else UnixListener
        else:
            is_tcp = sock.type == socket.SOCK_STREAM
            kind = TcpListener if is_tcp else UdpListener
        return kind(self._context, binding, listener.tag, sock)

    def _add_binding(self, binding: messages.Binding) -> None:
        active = self._bindings[binding.id] = ActiveBinding(
            self._context,
            binding.id,
            self._channels[binding.channel_id],
            self._networks[binding.network_id],
            policy.admission(binding),
        )
        active.channel.add(active)
        active.network.bindings.append(active)
        if active.channel.settings.direction:
            self._targets[_scope(active)] = Targets(active, binding)

    def _remove(self, update: messages.RelayUpdate) -> messages.Counters:
        for tag in update.removed_listeners:
            # It is absent if there was no descriptor to receive it with.
            if listener := self._listeners.pop(tag, None):
                if isinstance(listener, Dialer):
                    targets = self._targets[_scope(listener.binding)]
                    targets.dialers.remove(listener)
                listener.close()
        last_usage = {}
        for binding_id in update.removed_bindings:
            binding = self._bindings.pop(binding_id)
            binding.channel.remove(binding)
            binding.network.bindings.remove(binding)
            self._targets.pop(_scope(binding), None)
            if binding.channel.reported:
                last_usage[binding_id] = binding.usage
        for network_id in update.removed_networks:
            del self._networks[network_id]
        for channel_id in update.removed_channels:
            del self._channels[channel_id]
        return messages.Counters(bindings=last_usage)

    def _tick(self) -> None:
        loop = self._context.loop
        loop.call_later(TICK_SECONDS, self._tick)
        self._context.pulse.beat_at = loop.now
        self._context.memory.enforce()
        self._context.time_wait.expire()
        self._context.timers.run()
        self._context.departures.report()
        identifier.recent_decisions.cache_clear()


def _scope(binding: ActiveBinding) -> tuple[str, str]:
    """Return the scope and the network by which tickets name a binding."""
    scope_id = binding.channel.settings.backend_of or binding.id
    return scope_id, binding.network.id


def _sockets(descriptors: list[int]) -> list[socket.SocketType]:
    sockets = [socket.SocketType(fileno=each) for each in descriptors]
    for sock in sockets:
        sock.setblocking(False)
    return sockets
