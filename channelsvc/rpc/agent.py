"""The agents' RPC interface: hints cast to all, and questions asked of one.

Versions:

* 1.0: ``networks_changed`` and ``probe``.
* 1.1: ``connections``.
"""

from collections.abc import Callable
from concurrent import futures
import logging
import threading

import oslo_messaging

from channelsvc import stuck_threads
from channelsvc.model.wire.connections import Answer, Question
from channelsvc.model.wire.hint import Hint, NetworkRevision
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

#: Takes a channel's id and a binding's.
OnProbe = Callable[[str, str], Probe | None]
OnConnections = Callable[[Question], Answer]


class AgentClient:
    """Casts hints from a thread of its own, so no request waits on the bus."""

    def __init__(self, transport: oslo_messaging.Transport) -> None:
        self._client = client(transport, TOPIC).prepare(fanout=True)
        self._sender = futures.ThreadPoolExecutor(1, "hints")
        self._lock = threading.Lock()
        self._unsent: dict[str, NetworkRevision] = {}

    def notify(self, hint: Hint) -> None:
        """Send a hint soon. Call this after the commit; it never fails."""
        with self._lock:
            idle = not self._unsent
            for change in hint.changes:
                queued = self._unsent.get(change.network_id)
                if queued is None or queued.revision <= change.revision:
                    self._unsent[change.network_id] = change
            if idle and self._unsent:
                self._sender.submit(self._send, bus.request_ids())

    def flush(self) -> None:
        """Wait until the hints given so far have been sent or dropped."""
        self._sender.submit(lambda: None).result()

    @stuck_threads.watched("Sending hints", vital=False)
    def _send(self, request_ids: dict[str, str | None]) -> None:
        with self._lock:
            changes, self._unsent = list(self._unsent.values()), {}
        try:
            for start in range(0, len(changes), _CHANGES_PER_CAST):
                hint = Hint(changes=changes[start : start + _CHANGES_PER_CAST])
                self._client.cast(
                    request_ids,
                    "networks_changed",
                    hint=serialization.dump(hint),
                )
        except Exception as error:  # Drivers raise their libraries' own.
            LOG.warning(
                "Could not tell agents about %d networks; their next resync "
                "will: %s",
                len(changes),
                error,
            )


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
