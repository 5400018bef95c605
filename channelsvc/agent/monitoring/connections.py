"""Answers the API's questions about a channel's open connections.

Each answer costs the data plane a pass over the channel's connections. So one
is made at a time, with a pause after it.
"""

from collections.abc import Callable, Iterator, Mapping
import dataclasses
import threading
import time

from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.agent.haproxy import in_flight
from channelsvc.agent.haproxy.channel import HttpChannel, Unservable
from channelsvc.agent.haproxy.master import Master, Unavailable
from channelsvc.agent.haproxy.render import servers as haproxy_servers
from channelsvc.agent.sync.plan_store import PlanStore
from channelsvc.bridge.protocol import State
from channelsvc.host import framing
from channelsvc.model.wire.connections import (
    Answer,
    Connection,
    Question,
    Server,
)
from channelsvc.relay.api import connections as relay

#: Seconds for which a question waits its turn.
_WAIT = 2.0
#: The pause is as long as the answer took, up to this many seconds.
_LONGEST_PAUSE = 0.5


@dataclasses.dataclass(eq=False, repr=False)
class ConnectionLister:
    """Puts together what the relay, HAProxy and the bridge hold."""

    _channels: Callable[[], Mapping[str, ResolvedChannel]]
    _store: PlanStore
    _ask_relay: Callable[[relay.GetConnections], relay.Connections]
    _master: Master
    _bridge_state: Callable[[], State | None]

    def __post_init__(self) -> None:
        self._turn = threading.Lock()
        self._resume_at = 0.0
        self._busy = in_flight.BusyConnections(self._master)

    def answer(self, question: Question) -> Answer:
        if not self._turn.acquire(timeout=_WAIT):
            return Answer(fault="its agent is busy")
        try:
            time.sleep(max(0, self._resume_at - time.monotonic()))
            began = time.monotonic()
            answer = self._answer(question)
            now = time.monotonic()
            self._resume_at = now + min(now - began, _LONGEST_PAUSE)
            return answer
        finally:
            self._turn.release()

    def draining(self) -> dict[str, int]:
        """Count the connections of drained backends, by channel.

        Those to an address that is no backend's count too, since a drained
        name may have lost it. A channel is left out if no backend is drained,
        or if it cannot be counted, or in place of a 0 that may yet rise.
        """
        # A process that hangs would take as long to fail for each channel.
        counts, failed_protocols = {}, set()
        for plan in [each.plan for each in list(self._channels().values())]:
            drained = [each for each in plan.backends if each.drain]
            if not drained or plan.protocol in failed_protocols:
                continue
            answer = self._answer(Question(channel_id=plan.id))
            if answer.fault:
                failed_protocols.add(plan.protocol)
                continue
            leaving = [
                server
                for server in answer.servers
                if any(map(server.serves, drained))
                or not any(map(server.serves, plan.backends))
            ]
            count = sum(each.connections for each in leaving)
            if count or not any(each.undrained for each in leaving):
                counts[plan.id] = count
        return counts

    def _answer(self, question: Question) -> Answer:
        channel = self._channels().get(question.channel_id)
        try:
            if channel is None:
                return self._of_unknown_channel(question)
            request = _request(question, channel)
            if channel.plan.protocol == "http":
                return self._of_http(channel, request)
            answer = _of_relay(channel, self._ask_relay(request))
        except framing.Rejected:
            return Answer(fault="its relay needs an upgrade")
        except (Unavailable, Unservable):
            return Answer(fault="its HAProxy does not answer")
        except OSError:
            return Answer(fault="its relay does not answer")
        if channel.plan.protocol == "rpc":
            return self._with_links(answer, question)
        return answer

    def _of_unknown_channel(self, question: Question) -> Answer:
        """The relay outlives an agent, and may serve what its plan lacks."""
        held = self._ask_relay(relay.GetConnections(question.channel_id))
        if held.matching or held.undrained:
            return Answer(fault="its agent has yet to get the channel")
        return Answer()

    def _of_http(
        self, channel: ResolvedChannel, request: relay.GetConnections
    ) -> Answer:
        """The relay knows each connection's guest, and HAProxy its server."""
        plan = channel.plan
        loads = in_flight.loads(self._master, plan.id)
        tunnelled = {
            each.name: relay.Server(
                str(each.address), each.backend.port, each.backend.port_id
            )
            for each in haproxy_servers.servers(
                HttpChannel(plan, channel.addresses)
            )
            if each.sockets
        }
        servers = {
            x.name: tunnelled.get(x.name, relay.Server(x.address, x.port))
            for x in loads
        }
        by_server = request.servers is not None or request.server_port
        in_use: dict[str | None, relay.Server] = {}
        if (request.limit or by_server) and any(x.requests for x in loads):
            busy = self._busy.servers(plan.id)
            in_use = {x: servers[y] for x, y in busy.items() if y in servers}
        if by_server:
            names = tuple(
                x for x, y in in_use.items() if x and request.wants(y)
            )
            request = dataclasses.replace(
                request, servers=None, server_port=None, names=names
            )
        held = self._ask_relay(request)
        return _of_relay(
            channel,
            relay.Connections(
                tuple(
                    dataclasses.replace(each, server=in_use.get(each.name))
                    for each in held.listed
                ),
                held.matching,
                tuple(
                    relay.Count(servers[each.name], each.requests)
                    for each in loads
                    if each.requests
                ),
                tuple(servers[each.name] for each in loads if each.current),
            ),
        )

    def _with_links(self, answer: Answer, question: Question) -> Answer:
        """Add the guests that reach the bridge without passing the relay."""
        with self._store.lock:
            channel = self._store.channels.get(question.channel_id)
            if channel is None or channel.protocol != "rpc":
                return answer
            plans = [
                self._store.networks[each].plan
                for each in self._store.bound_to([question.channel_id])
            ]
        projects = {
            binding.id: plan.project_id
            for plan in plans
            for binding in plan.bindings
            if binding.link and binding.channel_id == question.channel_id
        }
        if not projects:
            return answer
        if (state := self._bridge_state()) is None:
            return Answer(fault="its bridge does not answer")
        links = [
            each
            for each in _links(state, projects)
            if question.project_id in (None, each.project_id)
            and question.instance_id in (None, each.instance_id)
            and not (question.network_id or question.backend)
            and not question.backend_port
        ]
        return Answer(
            connections=[*answer.connections, *links][: question.limit],
            matching=answer.matching + len(links),
        )


def _links(
    state: State, projects: Mapping[str, str | None]
) -> Iterator[Connection]:
    """:param projects: the project of each binding to list."""
    for key, guest in state.guests.items():
        binding_id, link, instance_id = key.split("/")
        if binding_id in projects and (guest.connected or guest.listening):
            yield Connection(
                transport=link,
                binding_id=binding_id,
                project_id=projects[binding_id],
                instance_id=instance_id,
            )


def _request(
    question: Question, channel: ResolvedChannel
) -> relay.GetConnections:
    servers = None
    if (name := question.backend) is not None:
        is_port = any(name == x.port_id for x in channel.plan.backends)
        servers = (name, *(() if is_port else channel.addresses.get(name, ())))
    return relay.GetConnections(
        question.channel_id,
        question.limit,
        question.project_id,
        question.network_id,
        question.instance_id,
        servers,
        question.backend_port,
    )


def _of_relay(channel: ResolvedChannel, held: relay.Connections) -> Answer:
    """Name the relay's servers as the channel's owner does."""
    hosts: dict[str, list[str]] = {}
    for host in dict.fromkeys(x.host for x in channel.plan.backends if x.host):
        for address in channel.addresses[host]:
            hosts.setdefault(address, []).append(host)

    def names(server: relay.Server) -> list[str]:
        if server.port_id:
            return [server.port_id]
        return hosts.get(server.address, [server.address])

    return Answer(
        connections=[
            _connection(each, names(each.server)[0] if each.server else None)
            for each in held.listed
        ],
        matching=held.matching,
        servers=[
            Server(
                names=names(each.server),
                is_port=bool(each.server.port_id),
                port=each.server.port,
                connections=each.connections,
            )
            for each in held.counts
        ]
        + [
            Server(names=names(each), port=each.port, undrained=True)
            for each in held.undrained
        ],
    )


def _connection(held: relay.Connection, backend: str | None) -> Connection:
    server = held.server
    return Connection(
        transport=held.transport,
        binding_id=held.binding_id,
        network_id=held.network_id,
        project_id=held.project_id or None,
        port_id=held.port_id or None,
        instance_id=held.instance_id or None,
        source=held.source,
        source_port=held.source_port,
        destination=held.destination,
        destination_port=held.destination_port,
        backend=backend,
        backend_address=server.address if server else None,
        backend_port=(server.port or held.destination_port)
        if server
        else None,
        user_id=held.user_id,
        seconds=max(0.0, round(held.seconds, 3)),
        idle_seconds=round(held.idle_seconds, 3),
        bytes_from_guest=held.bytes_from_guest,
        bytes_to_guest=held.bytes_to_guest,
    )
