"""The agents' RPC interface: hints, and questions asked of one host.

Versions:

* 1.0: ``networks_changed`` and ``probe``.
* 1.1: ``connections``.
"""

import collections
from collections.abc import Callable, Iterable
from concurrent import futures
import logging
import threading

import oslo_messaging

from channelsvc import stuck_threads
from channelsvc.background import first_line
from channelsvc.model.wire.connections import Answer, Question
from channelsvc.model.wire.hint import Hint, NetworkRevision, Routed
from channelsvc.model.wire.probe import Probe
from channelsvc.rpc import backlog, serialization
from channelsvc.rpc import transport as bus
from channelsvc.rpc.calls import Calls, TooOld, Unavailable, client

LOG = logging.getLogger(__name__)

TOPIC = "channelsvc-agent"
VERSION = "1.1"

#: Seconds: enough for a backend to be slow to connect and to shake hands.
PROBE_TIMEOUT = 6.0
#: Seconds for a host to list a channel's connections.
CONNECTIONS_TIMEOUT = 5.0

_CHANGES_PER_CAST = 500
#: Hints for more hosts than this are cast by other threads, so that a change
#: of thousands of networks does not delay the next revocation.
_FEW_HOSTS = 20
_BULK_THREADS = 4
#: After this many failures in a row, the fault is not one host's queue.
_FAILURES_IN_OUTAGE = 3

#: Takes a channel's id and a binding's.
OnProbe = Callable[[str, str], Probe | None]
OnConnections = Callable[[Question], Answer]
#: Finds the hosts that changes concern.
Router = Callable[[list[NetworkRevision]], Routed]

_RequestIds = dict[str, str | None]


class _Unsent(dict[str | None, dict[str, NetworkRevision]]):
    """The latest change of each network, by host. So its size is bounded."""

    def add(
        self, host: str | None, changes: Iterable[NetworkRevision]
    ) -> None:
        own = self.setdefault(host, {})
        for change in changes:
            if queued := own.get(change.network_id):
                old, new = sorted((queued, change), key=lambda x: x.revision)
                own[change.network_id] = new.also_at(old.anchors)
            else:
                own[change.network_id] = change


class AgentClient:
    """Casts hints from threads of its own, so no request waits on the bus."""

    def __init__(
        self,
        transport: oslo_messaging.Transport,
        route: Router = lambda changes: {None: changes},
    ) -> None:
        self._client = client(transport, TOPIC)
        self._route = route
        self._sender = futures.ThreadPoolExecutor(1, "hints")
        self._bulk_senders = futures.ThreadPoolExecutor(_BULK_THREADS, "hints")
        self._bulk_jobs: list[futures.Future[None]] = []
        self._lock = threading.Lock()
        # Here None stands for those yet to be routed, and in the bulk for all.
        self._unsent, self._bulk = _Unsent(), _Unsent()
        #: How many hints have had each outcome.
        self.counts = collections.Counter(host=0, broadcast=0, dropped=0)

    def notify(self, hint: Hint, host: str | None = None) -> None:
        """Send a hint soon. Call this after the commit; it never fails.

        :param host: tell only this one, and not all that it concerns.
        """
        if not hint.changes:
            return
        with self._lock:
            idle = not self._unsent
            self._unsent.add(host, hint.changes)
            if idle:
                self._sender.submit(self._send, bus.request_ids())

    def flush(self) -> None:
        """Wait until the hints given so far have been sent or dropped."""
        futures.wait(self._sender.submit(lambda: self._bulk_jobs).result())

    @stuck_threads.watched("Sending hints", vital=False)
    def _send(self, request_ids: _RequestIds) -> None:
        with self._lock:
            unsent, self._unsent = self._unsent, _Unsent()
        unrouted = list(unsent.pop(None, {}).values())
        for host, changes in self._routed(unrouted).items():
            unsent.add(host, changes)
        if len(unsent) <= _FEW_HOSTS:
            return self._drain(unsent, request_ids)
        with self._lock:
            for host, some in unsent.items():
                self._bulk.add(host, some.values())
        jobs = self._bulk_jobs = [x for x in self._bulk_jobs if not x.done()]
        try:
            for _ in range(_BULK_THREADS):
                jobs.append(
                    self._bulk_senders.submit(self._send_bulk, request_ids)
                )
        except RuntimeError:  # The process is exiting.
            self._drain(self._bulk, request_ids)

    @stuck_threads.watched("Sending many hints", vital=False)
    def _send_bulk(self, request_ids: _RequestIds) -> None:
        self._drain(self._bulk, request_ids)

    def _drain(self, unsent: _Unsent, request_ids: _RequestIds) -> None:
        """Cast to one host after another, until none is left."""
        failures, dropped, cause = 0, 0, ""
        while True:
            with self._lock:
                if failures == _FAILURES_IN_OUTAGE:
                    dropped += len(unsent)
                    unsent.clear()
                if not unsent:
                    self.counts["dropped"] += dropped
                    break
                host = next(iter(unsent))
                changes = list(unsent.pop(host).values())
            try:
                self._cast(host, changes, request_ids)
            except Exception as error:  # Drivers raise their libraries' own.
                failures, dropped = failures + 1, dropped + 1
                cause = first_line(error)
            else:
                failures = 0
        if dropped:
            LOG.warning(
                "Could not tell agents of changes (%d hints); their next "
                "resync will: %s",
                dropped,
                cause,
            )

    def _cast(
        self,
        host: str | None,
        changes: list[NetworkRevision],
        request_ids: _RequestIds,
    ) -> None:
        to = self._client.prepare(server=host, fanout=host is None)
        for start in range(0, len(changes), _CHANGES_PER_CAST):
            part = changes[start : start + _CHANGES_PER_CAST]
            hint = serialization.dump(Hint(changes=part))
            to.cast(request_ids, "networks_changed", hint=hint)
            stuck_threads.progressed()
            with self._lock:
                self.counts["broadcast" if host is None else "host"] += 1

    def _routed(self, changes: list[NetworkRevision]) -> Routed:
        try:
            return self._route(changes) if changes else {}
        except Exception as error:  # Whatever it is, the hint must go out.
            LOG.warning(
                "Could not find the hosts of %d networks, so all are told: %s",
                len(changes),
                first_line(error),
            )
            return {None: changes}


class ProbeClient:
    """Asks one agent for its part of a diagnosis, or for its connections."""

    def __init__(self, transport: oslo_messaging.Transport) -> None:
        self._calls = Calls(transport, TOPIC, "agent")

    def probe(self, host: str, channel_id: str, binding_id: str) -> Probe:
        """Have a host look at a binding, or raise :class:`Unavailable`."""
        answer = self._calls.call(
            "probe",
            PROBE_TIMEOUT,
            host,
            channel_id=channel_id,
            binding_id=binding_id,
        )
        if answer is None:
            raise Unavailable("the agent is busy, or lacks the channel")
        return serialization.load(Probe, answer)

    def connections(self, host: str, question: Question) -> Answer:
        """Have a host list connections, or raise :class:`Unavailable`."""
        try:
            answer = self._calls.call(
                "connections",
                CONNECTIONS_TIMEOUT,
                host,
                "1.1",
                question=serialization.dump(question),
            )
        except TooOld:
            return Answer(fault="its agent needs an upgrade")
        return serialization.load(Answer, answer)


class _Endpoint:
    target = oslo_messaging.Target(version=VERSION)

    def __init__(
        self,
        on_hint: Callable[[Hint], None],
        on_probe: OnProbe,
        on_connections: OnConnections,
    ) -> None:
        self._on_connections = on_connections
        self._on_hint = on_hint
        self._on_probe = on_probe

    def networks_changed(self, context: object, hint: str) -> None:
        self._on_hint(serialization.load(Hint, hint))

    def probe(
        self, context: object, channel_id: str, binding_id: str
    ) -> str | None:
        found = self._on_probe(channel_id, binding_id)
        return serialization.dump(found) if found else None

    def connections(self, context: object, question: str) -> str:
        asked = serialization.load(Question, question)
        return serialization.dump(self._on_connections(asked))


def hint_server(
    transport: oslo_messaging.Transport,
    host: str,
    on_hint: Callable[[Hint], None],
    on_probe: OnProbe = lambda *_: None,
    on_connections: OnConnections = lambda _: Answer(),
) -> backlog.Server:
    """Return a server of hints. ``start()`` blocks until the broker is up."""
    endpoint = _Endpoint(on_hint, on_probe, on_connections)
    return bus.server(transport, TOPIC, host, endpoint)
