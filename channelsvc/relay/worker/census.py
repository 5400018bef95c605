"""Lists and counts a channel's open connections in one worker."""

import collections
from collections.abc import Iterator

from channelsvc.relay.api import connections
from channelsvc.relay.api.connections import GetConnections, Server
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.inbound.connection import InboundConnection
from channelsvc.relay.worker.runtime import ActiveChannel
from channelsvc.relay.worker.session import Session
from channelsvc.relay.worker.tcp.connection import Connection
from channelsvc.relay.worker.upstream.pool import Member


def take(
    channel: ActiveChannel, request: GetConnections
) -> connections.Connections:
    """Make one pass over the sessions, and describe only those to list."""
    counts = collections.Counter[tuple[Member, int]]()
    listed: list[connections.Connection] = []
    matching = 0
    names = None if request.names is None else set(request.names)
    for session in _admitted(channel):
        if member := session.chosen_member():
            counts[member, session.port] += 1
        if _matches(session, request) and (
            names is None or _name(session) in names
        ):
            matching += 1
            if len(listed) < request.limit:
                listed.append(_describe(session))
    return connections.Connections(
        tuple(listed),
        matching,
        tuple(
            connections.Count(_server(*key), count)
            for key, count in counts.items()
        ),
        tuple(Server(*each.backend.key) for each in channel.pool.undrained),
    )


def _admitted(channel: ActiveChannel) -> Iterator[Session]:
    for binding in channel.bindings:
        for session in binding.sessions:
            if isinstance(session, Session) and session.stage == "admitted":
                yield session


def _matches(session: Session, request: GetConnections) -> bool:
    if request.servers is not None or request.server_port:
        member = session.chosen_member()
        if not (member and request.wants(_server(member, session.port))):
            return False
    return (
        request.project_id in (None, session.identity.project_id)
        and request.instance_id in (None, session.identity.instance_id)
        and request.network_id in (None, session.network_id)
    )


def _server(member: Member, port: int) -> Server:
    return Server(*member.address(port), member.backend.port_id)


def _name(session: Session) -> str | None:
    is_http = session.binding.channel.settings.protocol == "http"
    if is_http and isinstance(session, Connection):
        return session.name()
    return None


def _describe(session: Session) -> connections.Connection:
    now, member = session.context.loop.now, session.chosen_member()
    user_id = None
    if isinstance(session, InboundConnection):
        user_id = session.user_id
    return connections.Connection(
        session.TRANSPORT,
        session.binding.id,
        session.network_id,
        *session.identity,
        addresses.unpack(session.source),
        session.source_port,
        session.destination,
        session.port,
        now - session.started_at,
        now - session.active_at,
        *session.bytes_carried(),
        _server(member, session.port) if member else None,
        _name(session),
        user_id,
    )
