"""Sharding networks over the worker processes, and replacing failed ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
import contextlib
import dataclasses
import functools
import logging
import math
import socket
import zlib

from channelsvc.host import codec, framing, meter
from channelsvc.host.codec import Message
from channelsvc.relay.api import (
    messages,
    snapshot,
    socket_options,
    usage_pages,
)
from channelsvc.relay.api.connections import Connections, GetConnections
from channelsvc.relay.api.messages import RelayUpdate
from channelsvc.relay.event_loop import READABLE, EventLoop
from channelsvc.relay.supervisor.counter_totals import CounterTotals
from channelsvc.relay.supervisor.desired_state import DesiredState
from channelsvc.relay.supervisor.tunnel_listener import TunnelListener
from channelsvc.relay.supervisor.worker_process import WorkerProcess
from channelsvc.relay.worker.context import WorkerConfig
from channelsvc.relay.worker.limits import accounting
from channelsvc.relay.worker.main import (
    Freeze,
    Ping,
    Resume,
    TakeUsage,
    UsageTaken,
)
from channelsvc.relay.worker.timer_wheel import TICK_SECONDS

LOG = logging.getLogger(__name__)

_RESTART_SECONDS = 0.2


@dataclasses.dataclass(eq=False, repr=False)
class WorkerPool:
    """Keeps each worker in step with its part of the desired state."""

    _config: WorkerConfig
    _loop: EventLoop
    _on_event: Callable[[messages.Event], None]

    def __post_init__(self) -> None:
        self._size = self._config.settings.workers
        self._workers: dict[int, WorkerProcess] = {}
        self.desired = DesiredState()
        self.totals = CounterTotals()
        self.tunnels = TunnelListener(self._loop, self._deliver)
        # When totals last changed in a way that no worker's report shows.
        self._totals_reset_at = self._loop.clock()

    @property
    def all_running(self) -> bool:
        return len(self._workers) == self._size

    def start(self) -> None:
        """Start the workers, frozen."""
        for index in range(self._size):
            self._start(index)

    def resume(self) -> None:
        for index in range(self._size):
            self._call(index, Resume(), framing.Done)

    def watch(self) -> None:
        """From now on, find hung workers even while no command comes."""
        pause = self._config.settings.worker_timeout / 4
        self._loop.call_later(pause, self.watch)
        stale = self._loop.clock() - min(pause, 1.2 * TICK_SECONDS)
        for index, worker in list(self._workers.items()):
            if worker.pulse.beat_at < stale:
                self._call(index, Ping(), framing.Done)

    def record_usage(self, usage: meter.Meter) -> None:
        """From now on, pass the workers' traffic to a meter."""
        self._loop.call_later(meter.INTERVAL, lambda: self.record_usage(usage))
        taken: list[meter.Tally] = []
        for index, worker in list(self._workers.items()):
            if worker.pulse.quiet_since < math.inf:
                continue
            if answer := self._call(index, TakeUsage(), UsageTaken):
                taken += answer.tallies
        usage.add(taken)

    def stop(self) -> list[meter.Tally]:
        """End the workers, and return the last of their traffic."""
        taken: list[meter.Tally] = []
        while self._workers:
            _, worker = self._workers.popitem()
            with contextlib.suppress(framing.ConnectionBroken):
                last = TakeUsage(last=True)
                taken += worker.commands.call(last, UsageTaken).tallies
            worker.kill()
        return taken

    def apply(self, update: RelayUpdate) -> None:
        desired = self.desired
        resolved = desired.resolve(update)
        for index in range(self._size):
            part = self._worker_update(resolved, index)
            if part == RelayUpdate():
                continue
            if last := self._call(index, part, messages.Counters):
                self.totals.add_final(last.bindings.items(), desired.bindings)
                self._workers[index].reports.forget(
                    last.bindings, desired.bindings
                )
        if resolved.removed_bindings:
            self._totals_reset_at = self._loop.clock()
        self.totals.drop_removed(resolved)
        desired.commit(resolved)

    def listen(
        self, listeners: Sequence[messages.Listener], descriptors: list[int]
    ) -> messages.ListenersAdded:
        """Add listeners. The pool owns all the descriptors from now on."""
        failures = {}
        parts: dict[int, list[str]] = {}
        for listener, own in snapshot.pair(listeners, descriptors):
            if reason := self._listener_error(listener, own):
                failures[listener.tag] = reason
                framing.close_all(own)
            else:
                self.desired.add_listener(listener, *own)
                index = self._index(self.desired.network_of(listener.tag))
                parts.setdefault(index, []).append(listener.tag)
        for index, tags in parts.items():
            command, own = self.desired.add_command(tags)
            reply = self._call(index, command, messages.ListenersAdded, own)
            if reply and reply.failures:
                failures |= reply.failures
                refused = tuple(reply.failures)
                self.desired.commit(RelayUpdate(removed_listeners=refused))
        return messages.ListenersAdded(failures)

    def refresh_done(self, done: messages.RefreshDone) -> None:
        self._call(self._index(done.request.network_id), done, framing.Done)

    def tell_all(self, reply: messages.DepartureReply) -> None:
        for index in range(self._size):
            self._call(index, reply, framing.Done)

    def counters(
        self,
        since: float | None = None,
        collect: Callable[
            [Iterable[tuple[str, messages.Usage]]], dict[str, messages.Usage]
        ] = dict,
    ) -> messages.Counters:
        """Return the totals. Idle bindings cost nothing.

        :param collect: makes their ``bindings``, and may send some ahead.
        """
        now, bindings = self._loop.clock(), self.desired.bindings
        used: list[str] = []
        for index, worker in list(self._workers.items()):
            if since is not None and worker.pulse.quiet_since < since:
                continue
            known = worker.reports
            try:
                known.latest = usage_pages.ask(
                    worker.commands,
                    min(
                        known.latest.taken_at, now if since is None else since
                    ),
                    functools.partial(known.merge, bindings, used),
                )
            except framing.ConnectionBroken:
                self._on_worker_lost(index)
        reports = [worker.reports for worker in self._workers.values()]
        partial = since is not None and since > self._totals_reset_at
        total = self.totals.total(reports)
        usage = self.totals.usage(
            reports, bindings, used if partial else bindings
        )
        return dataclasses.replace(
            total,
            bindings=collect(usage),
            partial=partial,
            taken_at=now,
            tunnels_refused=dict(self.tunnels.refused),
        )

    def connections(self, request: GetConnections) -> Connections:
        """Ask each worker. One that is lost has lost its connections too."""
        total = Connections()
        for index in range(self._size):
            room = request.limit - len(total.listed)
            command = dataclasses.replace(request, limit=room)
            if part := self._call(index, command, Connections):
                total = Connections(
                    total.listed + part.listed,
                    total.matching + part.matching,
                    total.counts + part.counts,
                    part.undrained,
                )
        return total

    def freeze(self) -> Iterator[snapshot.Batch]:
        """Stop the workers and yield their sessions, with descriptors."""
        for index, worker in list(self._workers.items()):
            commands = worker.commands
            while True:
                try:
                    commands.send(Freeze())
                    batch, descriptors = commands.receive(snapshot.Sessions)
                except framing.ConnectionBroken:
                    self._on_worker_lost(index)
                    raise
                if not batch.sessions:
                    break
                try:
                    if framing.LOST in descriptors:
                        raise OSError("out of file descriptors")
                    yield batch, descriptors
                finally:
                    framing.close_all(descriptors)

    def adopt(
        self, batch: snapshot.Sessions, descriptors: Sequence[int]
    ) -> None:
        """Give the previous relay's sessions to their networks' workers."""
        parts: dict[int, tuple[list[snapshot.Session], list[int]]] = {}
        for session, own in snapshot.pair(batch.sessions, descriptors):
            index = self._index(self.desired.network_of(session.tag))
            sessions, attached = parts.setdefault(index, ([], []))
            sessions.append(session)
            attached += own
        for index, (sessions, attached) in parts.items():
            part = snapshot.Sessions(tuple(sessions))
            self._call(index, part, framing.Done, attached)

    def restore_counters(self, counters: messages.Counters) -> None:
        self.totals.restore(counters)
        self._totals_reset_at = self._loop.clock()
        self.tunnels.refused.update(counters.tunnels_refused)
        health = messages.Counters(
            backends=counters.backends, dialled=counters.dialled
        )
        for index in range(self._size):
            self._call(index, health, framing.Done)

    def _deliver(self, tunnel: snapshot.Tunnel, descriptor: int) -> bool:
        """Pass a tunnel to its network's worker, without waiting for it."""
        worker = self._workers.get(self._index(tunnel.network_id))
        if worker is not None:
            with contextlib.suppress(OSError):
                data = codec.encode(tunnel)
                socket.send_fds(worker.events, [data], [descriptor])
                return True
        return False

    def _index(self, network_id: str) -> int:
        return zlib.crc32(network_id.encode()) % self._size

    def _worker_update(self, resolved: RelayUpdate, index: int) -> RelayUpdate:
        """Return one worker's part of an update. All have every channel."""

        def ours(network_id: str) -> bool:
            return self._index(network_id) == index

        desired = self.desired
        return dataclasses.replace(
            resolved,
            networks=tuple(n for n in resolved.networks if ours(n.id)),
            bindings=tuple(b for b in resolved.bindings if ours(b.network_id)),
            removed_networks=tuple(filter(ours, resolved.removed_networks)),
            removed_bindings=tuple(
                each
                for each in resolved.removed_bindings
                if ours(desired.bindings[each].network_id)
            ),
            removed_listeners=tuple(
                tag
                for tag in resolved.removed_listeners
                if ours(desired.network_of(tag))
            ),
        )

    def _listener_error(
        self, listener: messages.Listener, descriptors: list[int]
    ) -> str | None:
        desired = self.desired
        full = desired.descriptors >= accounting.spare_descriptors()
        if full or framing.LOST in descriptors:
            return accounting.NO_DESCRIPTORS
        if listener.unsupported:
            return f"the relay cannot enforce {listener.unsupported}"
        if listener.tag in desired.listeners:
            return "the tag is in use"
        binding = desired.bindings.get(listener.binding_id)
        if binding is None:
            return f"there is no binding {listener.binding_id}"
        channel = desired.channels[binding.channel_id]
        if bool(channel.direction) != bool(listener.dial):
            return "inbound bindings take dialers, and no others do"
        checks = _socket_checks(listener, channel)
        errors = map(socket_options.descriptor_error, descriptors, checks)
        return next(filter(None, errors), None)

    def _call(
        self,
        index: int,
        command: object,
        answer: type[Message],
        descriptors: Sequence[int] = (),
    ) -> Message | None:
        """Send a command. If the worker fails, restart it and return None."""
        if index in self._workers:
            try:
                commands = self._workers[index].commands
                return commands.call(command, answer, descriptors)
            except framing.ConnectionBroken:
                self._on_worker_lost(index)
        return None

    def _start(self, index: int) -> None:
        worker = WorkerProcess(self._config)
        self._workers[index] = worker

        def on_ready(events: int) -> None:
            try:
                data = worker.events.recv(4096)
            except ConnectionResetError:  # It died with tunnels unread.
                data = b""
            if data:
                self._on_event(codec.decode(data, messages.EVENTS))
            else:
                self._on_worker_lost(index)

        self._loop.register(worker.events.fileno(), READABLE, on_ready)

    def _on_worker_lost(self, index: int) -> None:
        worker = self._workers.pop(index)
        self._loop.unregister(worker.events.fileno())
        LOG.error(
            "Relay worker %d ended with %d and its connections were reset",
            worker.pid,
            worker.kill(),
        )
        self.totals.add_final(worker.reports.usage(), self.desired.bindings)
        self.totals.records_dropped += (
            worker.reports.latest.access_records_dropped
        )
        self.totals.worker_restarts += 1
        self._totals_reset_at = self._loop.clock()
        self._loop.call_later(_RESTART_SECONDS, lambda: self._replace(index))

    def _replace(self, index: int) -> None:
        """Restart a worker. Meanwhile its callers wait in the backlog."""
        try:
            self._start(index)
        except OSError as error:
            LOG.error("Cannot start a relay worker: %s", error)
            self._loop.call_later(1, lambda: self._replace(index))
            return
        networks = self.desired.networks
        ours = [each for each in networks if self._index(each) == index]
        for command, descriptors in self.desired.replay(ours):
            answer = (
                messages.ListenersAdded if descriptors else messages.Counters
            )
            self._call(index, command, answer, descriptors)
        self._call(index, Resume(), framing.Done)


def _socket_checks(
    listener: messages.Listener, channel: messages.Channel
) -> list[socket_options.Check]:
    """Return a check for each of a listener's sockets."""
    if listener.dial:
        tcp = functools.partial(
            socket_options.dial_socket_error, source=listener.dial.source
        )
        return [tcp, tcp, socket_options.route_socket_error]
    if channel.backend_of:
        return [socket_options.unix_listener_error]
    protocol = channel.protocol
    return [
        functools.partial(socket_options.listener_error, protocol=protocol)
    ]
