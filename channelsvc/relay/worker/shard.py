"""The networks that one worker serves, and changes to them."""

from collections.abc import Iterator, Sequence
import socket

from channelsvc.host import framing
from channelsvc.relay.api import messages, snapshot
from channelsvc.relay.worker.admission import policy
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.listener import Listener
from channelsvc.relay.worker.runtime import (
    ServedBinding,
    ServedChannel,
    ServedNetwork,
)
from channelsvc.relay.worker.tcp.listener import TcpListener
from channelsvc.relay.worker.timer_wheel import TICK_SECONDS
from channelsvc.relay.worker.udp.listener import UdpListener

_SESSIONS_PER_BATCH = 64
_NO_ROOM = "the relay is out of file descriptors"


class Shard:
    """Takes changes that ``desired`` has checked and spelled out."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._channels: dict[str, ServedChannel] = {}
        self._networks: dict[str, ServedNetwork] = {}
        self._bindings: dict[str, ServedBinding] = {}
        self._listeners: dict[str, Listener] = {}
        context.loop.later(TICK_SECONDS, self._tick)

    def apply(self, change: messages.RelayUpdate) -> messages.Counters:
        """Make a change, and return the last usage of removed bindings."""
        last_usage = self._remove(change)
        touched: set[ServedBinding] = set()
        for channel in change.channels:
            if served_channel := self._channels.get(channel.id):
                served_channel.configure(channel)
                touched.update(served_channel.bindings)
            else:
                self._channels[channel.id] = ServedChannel(
                    self._context, channel
                )
        for network in change.networks:
            if served_network := self._networks.get(network.id):
                served_network.callers = policy.index(network)
                touched.update(served_network.bindings)
            else:
                self._networks[network.id] = ServedNetwork(
                    self._context, network
                )
        for binding in change.bindings:
            if served_binding := self._bindings.get(binding.id):
                served_binding.gate = policy.Gate(binding)
                touched.add(served_binding)
            else:
                self._add_binding(binding)
        for each in touched:
            for session in list(each.sessions):
                session.safely(session.review)
        return messages.Counters(bindings=last_usage)

    def listen(
        self, request: messages.AddListeners, descriptors: Sequence[int]
    ) -> messages.ListenersAdded:
        failures = {}
        for listener, descriptor in zip(
            request.listeners, descriptors, strict=True
        ):
            if descriptor == framing.LOST:
                failures[listener.tag] = _NO_ROOM
                continue
            sock = socket.SocketType(fileno=descriptor)
            is_tcp = sock.type == socket.SOCK_STREAM
            self._listeners[listener.tag] = (
                TcpListener if is_tcp else UdpListener
            )(
                self._context,
                self._bindings[listener.binding_id],
                listener.tag,
                sock,
            )
        return messages.ListenersAdded(failures)

    def hear_news(self, request: messages.RefreshRequest) -> None:
        if network := self._networks.get(request.network_id):
            network.room.hear_news(request.asked_at)

    def counters(self, since: float | None = None) -> messages.Counters:
        """Report on the bindings that may have been used since a time."""
        unused, log = messages.Usage(), self._context.access_log
        return messages.Counters(
            bindings={
                binding.id: binding.usage
                for binding in self._bindings.values()
                if (
                    since is None
                    or binding.sessions
                    or binding.used_at >= since
                )
                and binding.usage != unused
            },
            backends=tuple(
                health
                for channel in self._channels.values()
                for health in channel.health()
            ),
            buffered_bytes=self._context.memory.used,
            access_records_dropped=log.dropped if log else 0,
            taken_at=self._context.loop.now,
            partial=since is not None,
        )

    def save(self) -> Iterator[tuple[snapshot.Sessions, list[int]]]:
        """Yield every session, in batches. The loop must not turn between."""
        states: list[snapshot.Session] = []
        descriptors: list[int] = []
        for binding in self._bindings.values():
            for session in binding.sessions:
                state, owned = session.save()
                crowded = (
                    len(descriptors) + len(owned) > framing.MAX_DESCRIPTORS
                )
                if crowded or len(states) == _SESSIONS_PER_BATCH:
                    yield snapshot.Sessions(tuple(states)), descriptors
                    states, descriptors = [], []
                states.append(state)
                descriptors += owned
        if states:
            yield snapshot.Sessions(tuple(states)), descriptors

    def adopt(
        self, batch: snapshot.Sessions, descriptors: Sequence[int]
    ) -> None:
        if framing.LOST in descriptors:
            raise framing.Rejected(_NO_ROOM)
        sockets = (_non_blocking(descriptor) for descriptor in descriptors)
        for state in batch.sessions:
            listener = self._listeners[state.tag]
            listener.adopt(
                state, [next(sockets) for _ in range(state.descriptors)]
            )

    def adopt_health(self, backends: Sequence[messages.BackendHealth]) -> None:
        """Keep out the backends that failed the last relay's checks."""
        for health in backends:
            channel = self._channels[health.channel_id]
            if channel.settings.health_check and not health.healthy:
                backend = messages.Backend(health.address, health.port)
                channel.pool.member(backend).ailment = health.detail

    def _add_binding(self, binding: messages.Binding) -> None:
        served = self._bindings[binding.id] = ServedBinding(
            self._context,
            binding,
            self._channels[binding.channel_id],
            self._networks[binding.network_id],
        )
        served.channel.add(served)
        served.network.bindings.append(served)

    def _remove(
        self, change: messages.RelayUpdate
    ) -> dict[str, messages.Usage]:
        for tag in change.removed_listeners:
            # One that was lost on the way here is absent.
            if listener := self._listeners.pop(tag, None):
                listener.close()
        last_usage = {}
        for binding_id in change.removed_bindings:
            binding = self._bindings.pop(binding_id)
            binding.channel.remove(binding)
            binding.network.bindings.remove(binding)
            last_usage[binding_id] = binding.usage
        for network_id in change.removed_networks:
            del self._networks[network_id]
        for channel_id in change.removed_channels:
            del self._channels[channel_id]
        return last_usage

    def _tick(self) -> None:
        loop = self._context.loop
        loop.later(TICK_SECONDS, self._tick)
        self._context.memory.enforce()
        self._context.agenda.run()


def _non_blocking(descriptor: int) -> socket.SocketType:
    sock = socket.SocketType(fileno=descriptor)
    sock.setblocking(False)
    return sock
