"""The workers, seen as one: routes by network, and replaces the dead."""

from collections.abc import Callable, Collection, Iterator, Sequence
import dataclasses
import logging
import socket
from typing import TypeVar
import zlib

from channelsvc.host import codec, framing
from channelsvc.relay.api import messages, snapshot, socket_options
from channelsvc.relay.event_loop import READABLE, Loop
from channelsvc.relay.supervisor.counter_totals import Ledger
from channelsvc.relay.supervisor.desired_state import Desired
from channelsvc.relay.supervisor.worker_process import WorkerProcess
from channelsvc.relay.worker.context import Surroundings
from channelsvc.relay.worker.limits import accounting
from channelsvc.relay.worker.main import Freeze, Resume

LOG = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_RESTART_SECONDS = 0.2


class Crew:
    """Keeps every worker in step with what is desired."""

    def __init__(
        self,
        surroundings: Surroundings,
        shared: Collection[int],
        loop: Loop,
        on_question: Callable[[messages.RefreshRequest], None],
    ) -> None:
        self._surroundings = surroundings
        self._shared = shared
        self._loop = loop
        self._on_question = on_question
        self._size = surroundings.settings.workers
        self._workers: dict[int, WorkerProcess] = {}
        self.desired = Desired()
        self.ledger = Ledger()
        # When totals last changed in a way that no worker's report shows.
        self._shaken_at = loop.clock()

    @property
    def whole(self) -> bool:
        return len(self._workers) == self._size

    def start(self) -> None:
        """Start the workers, frozen."""
        for index in range(self._size):
            self._start(index)

    def resume(self) -> None:
        for index in range(self._size):
            self._order(index, Resume(), framing.Done)

    def stop(self) -> None:
        while self._workers:
            self._workers.popitem()[1].kill()

    def apply(self, change: messages.RelayUpdate) -> None:
        desired = self.desired
        exact = desired.spell_out(change)
        for index in range(self._size):
            part = self._part(exact, index)
            if part == messages.RelayUpdate():
                continue
            if last := self._order(index, part, messages.Counters):
                self.ledger.keep(last, desired.bindings)
                for binding_id in last.bindings:
                    self._workers[index].counters.bindings.pop(
                        binding_id, None
                    )
        if exact.removed_bindings:
            self._shaken_at = self._loop.clock()
        self.ledger.forget(exact)
        desired.record(exact)

    def listen(
        self, request: messages.AddListeners, descriptors: Sequence[int]
    ) -> messages.ListenersAdded:
        """Take listeners, and with them the duty to close the descriptors."""
        failures = {}
        parts: dict[int, dict[messages.Listener, int]] = {}
        for listener, descriptor in zip(
            request.listeners, descriptors, strict=True
        ):
            if reason := self._objection(listener, descriptor):
                failures[listener.tag] = reason
                framing.close_all([descriptor])
            else:
                self.desired.add_listener(listener, descriptor)
                index = self._index(self.desired.network_of(listener.tag))
                parts.setdefault(index, {})[listener] = descriptor
        for index, part in parts.items():
            order, attached = (
                messages.AddListeners(tuple(part)),
                [*part.values()],
            )
            answer = self._order(
                index, order, messages.ListenersAdded, attached
            )
            if answer and answer.failures:
                failures |= answer.failures
                self.desired.record(
                    messages.RelayUpdate(
                        removed_listeners=tuple(answer.failures)
                    )
                )
        return messages.ListenersAdded(failures)

    def deliver_news(self, news: messages.RefreshDone) -> None:
        self._order(self._index(news.request.network_id), news, framing.Done)

    def counters(self, since: float | None = None) -> messages.Counters:
        """Return the totals. Idle bindings cost next to nothing."""
        now, used = self._loop.clock(), set[str]()
        for index, worker in list(self._workers.items()):
            known = worker.counters
            order = messages.GetCounters(
                min(known.taken_at, now if since is None else since)
            )
            if report := self._order(index, order, messages.Counters):
                used.update(report.bindings)
                known.bindings.update(report.bindings)
                worker.counters = dataclasses.replace(
                    report, bindings=known.bindings
                )
        total = self.ledger.total(
            [worker.counters for worker in self._workers.values()],
            self.desired.bindings,
            None if since is None or since <= self._shaken_at else used,
        )
        return dataclasses.replace(total, taken_at=now)

    def freeze(self) -> Iterator[tuple[snapshot.Sessions, list[int]]]:
        """Stop the workers and yield their sessions, with descriptors."""
        for index, worker in list(self._workers.items()):
            while True:
                try:
                    worker.orders.send(Freeze())
                    batch, descriptors = worker.orders.receive(
                        snapshot.Sessions
                    )
                except framing.ConnectionBroken:
                    self._lose(index)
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
        """Pass sessions on; the last relay may have had other shards."""
        parts: dict[int, tuple[list[snapshot.Session], list[int]]] = {}
        remaining = iter(descriptors)
        for session in batch.sessions:
            index = self._index(self.desired.network_of(session.tag))
            sessions, attached = parts.setdefault(index, ([], []))
            sessions.append(session)
            attached += [next(remaining) for _ in range(session.descriptors)]
        for index, (sessions, attached) in parts.items():
            part = snapshot.Sessions(tuple(sessions))
            self._order(index, part, framing.Done, attached)

    def inherit(self, counters: messages.Counters) -> None:
        self.ledger.inherit(counters)
        self._shaken_at = self._loop.clock()
        health = messages.Counters(backends=counters.backends)
        for index in range(self._size):
            self._order(index, health, framing.Done)

    def _index(self, network_id: str) -> int:
        return zlib.crc32(network_id.encode()) % self._size

    def _part(
        self, exact: messages.RelayUpdate, index: int
    ) -> messages.RelayUpdate:
        """Return one worker's part of a change. All have every channel."""

        def ours(network_id: str) -> bool:
            return self._index(network_id) == index

        desired = self.desired
        return dataclasses.replace(
            exact,
            networks=tuple(n for n in exact.networks if ours(n.id)),
            bindings=tuple(b for b in exact.bindings if ours(b.network_id)),
            removed_networks=tuple(filter(ours, exact.removed_networks)),
            removed_bindings=tuple(
                each
                for each in exact.removed_bindings
                if ours(desired.bindings[each].network_id)
            ),
            removed_listeners=tuple(
                tag
                for tag in exact.removed_listeners
                if ours(desired.network_of(tag))
            ),
        )

    def _objection(
        self, listener: messages.Listener, descriptor: int
    ) -> str | None:
        desired = self.desired
        full = len(desired.listeners) >= accounting.spare_descriptors()
        if full or descriptor == framing.LOST:
            return "the relay is out of file descriptors"
        if listener.unsupported:
            return f"the relay cannot enforce {listener.unsupported}"
        if listener.tag in desired.listeners:
            return "the tag is in use"
        binding = desired.bindings.get(listener.binding_id)
        if binding is None:
            return f"there is no binding {listener.binding_id}"
        try:
            sock = socket.socket(fileno=descriptor)
        except OSError:
            return "the descriptor is not a socket"
        try:
            kind = desired.channels[binding.channel_id].protocol
            return socket_options.listener_error(sock, kind)
        finally:
            sock.detach()

    def _order(
        self,
        index: int,
        order: object,
        answer: type[Answer],
        descriptors: Sequence[int] = (),
    ) -> Answer | None:
        """Give an order. A worker that misses one is rebuilt without it."""
        if index in self._workers:
            try:
                orders = self._workers[index].orders
                return orders.call(order, answer, descriptors)
            except framing.ConnectionBroken:
                self._lose(index)
        return None

    def _start(self, index: int) -> WorkerProcess:
        worker = WorkerProcess(self._surroundings, self._shared)
        self._workers[index] = worker

        def on_ready(events: int) -> None:
            if data := worker.questions.recv(4096):
                self._on_question(
                    codec.decode(data, [messages.RefreshRequest])
                )
            else:
                self._lose(index)

        self._loop.watch(worker.questions.fileno(), READABLE, on_ready)
        return worker

    def _lose(self, index: int) -> None:
        worker = self._workers.pop(index)
        self._loop.forget(worker.questions.fileno())
        LOG.error(
            "Relay worker %d ended with %d and its connections were reset",
            worker.pid,
            worker.kill(),
        )
        self.ledger.keep(worker.counters, self.desired.bindings)
        self.ledger.worker_restarts += 1
        self._shaken_at = self._loop.clock()
        self._loop.later(_RESTART_SECONDS, lambda: self._replace(index))

    def _replace(self, index: int) -> None:
        """Make a worker again. Meanwhile its callers wait in the backlog."""
        try:
            self._start(index)
        except OSError as error:
            LOG.error("Cannot start a relay worker: %s", error)
            self._loop.later(1, lambda: self._replace(index))
            return
        networks = self.desired.networks
        ours = [each for each in networks if self._index(each) == index]
        for order, descriptors in self.desired.replay(ours):
            answer = (
                messages.ListenersAdded if descriptors else messages.Counters
            )
            self._order(index, order, answer, descriptors)
        self._order(index, Resume(), framing.Done)
